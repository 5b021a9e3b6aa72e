// A sender of text messages stays under its provider's limits, and waits when it is told to.

#include <chrono>
#include <onceward/operations.hpp>
#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

using namespace std::chrono_literals;

struct TextDue {
  static constexpr std::string_view tag = "TextDue";
  std::string account;
};
ONCEWARD_EVENT(TextDue, account)

/// Stands for the provider's API, at which one account has used up its quota.
bool send_text(const TextDue& text) { return text.account != "acme"; }

void limits() {
  auto store = onceward::sqlite::open("texts.db");
  onceward::Relay relay{store};
  const auto append = [&](const std::string& account) {
    store.transact([&](auto& tx) { tx.append(TextDue{account}, {.group = account}); });
  };

  relay.on<TextDue>("sms", {.max_running = 8, .rate = "3000/1m", .breaker_failures = 20})
      .calls([](const TextDue& text) {
        if (!send_text(text)) throw onceward::RetryAfter{10min, "no quota", onceward::Hold::group};
      });

  append("acme");
  example::check(relay.drain_once().retried == 1, "the provider refused one account");
  append("acme");
  append("zeta");
  const onceward::Drained drained = relay.drain_once();
  example::check(drained.processed == 1 && drained.retried == 0,
                 "that account was held, while another went on");

  onceward::Operations{store}.limit("sms", {.groups = {{"zeta", {.rate = "2/1h"}}}});

  for (int n = 0; n < 5; ++n) append("zeta");
  example::check(relay.drain_once().processed == 2, "an account kept to a rate of its own");
}

}  // namespace

int main() { return example::run(limits); }
