#include <algorithm>
#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

/// Notes each observation as `payload subscriber outcome error`.
struct Observed : Outbox {
  using Outbox::Outbox;

  [[nodiscard]] RelayOptions options(RelayOptions given = {}) const {
    given.observer = [lines = lines_, lags = lags, times = times](const Observation& seen) {
      lags.add(seen.lag);
      if (seen.handler_time) times.add(*seen.handler_time);
      lines.add(seen.event.payload + " " + std::string{seen.subscriber} + " " +
                std::string{to_string(seen.outcome)} + " " + std::string{seen.error.substr(0, 11)});
    };
    return logged(std::move(given));
  }

  [[nodiscard]] Lines lines() const {
    Lines lines = lines_.entries();
    std::ranges::sort(lines);
    return lines;
  }

  Journal<Duration> lags;
  Journal<std::chrono::nanoseconds> times;

 private:
  Journal<std::string> lines_;
};

TEST_CASE("an observer is told how each attempt ended, and how late") {
  ON_EACH_STORE(kind);
  Observed box{kind};
  testing::ManualClock clock{box.store};
  box.append_all(up_to(4));
  box.append({"Stray", "0"});
  clock.advance(90s);
  Relay relay{box.store, box.options()};
  relay.on<Ping>("worker").calls([](const Ping& ping, Call& /*call*/) {
    if (ping.n == 2) throw std::runtime_error{"not now"};
    if (ping.n == 3) throw PermanentError{"never"};
    if (ping.n == 4) throw Snooze{1h};
  });
  relay.drain_once();
  CHECK(box.lines() == Lines{"0  retried no subscrip", R"({"n":1} worker processed )",
                             R"({"n":2} worker retried not now)", R"({"n":3} worker dead never)",
                             R"({"n":4} worker snoozed )"});
  CHECK(box.lags.entries() == std::vector<Duration>(5, 90s));
  CHECK(box.times.size() == 4);
}

TEST_CASE("an observer gets the time of a handler that passed its deadline") {
  ON_EACH_STORE(kind);
  Observed box{kind};
  box.append(1);
  Relay relay{box.store, box.options({.timeout = 50ms, .lease = 2min})};
  relay.on<Ping>("worker").calls([](const Ping&, Call& call) { wait_for_stop(call.stop_token()); });
  relay.drain_once();
  CHECK(box.lines() == Lines{R"({"n":1} worker retried the handler)"});
  CHECK(box.times.entries().at(0) >= 50ms);
}

TEST_CASE("the events of a batch share its time") {
  ON_EACH_STORE(kind);
  Observed box{kind};
  box.append_all(up_to(5));
  Relay relay{box.store, box.options()};
  relay.on<Ping>("worker").sets_batch([](std::span<const Ping> /*pings*/, Transaction& /*tx*/) {});
  const auto start = std::chrono::steady_clock::now();
  testing::drain(relay);
  const auto elapsed = std::chrono::steady_clock::now() - start;
  const auto share = box.times.entries().at(0);
  CHECK(box.times.entries() == std::vector(5, share));
  CHECK(share > 0ns);
  CHECK(5 * share <= elapsed);
}

TEST_CASE("an observer that throws harms no event, and is logged once") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(3));
  Relay relay{box.store,
              box.logged({.observer = [](const Observation&) { throw std::logic_error{"bug"}; }})};
  relay.on<Ping>("worker").adds(box.add_effect);
  CHECK(describe(relay.drain_once()) == "3 processed");
  CHECK(box.log.text() == "error: the observer threw; this is logged only once\n");
}

}  // namespace
}  // namespace onceward::test
