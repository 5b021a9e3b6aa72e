// What a client writes to `onceward attach`.

#include "apps/onceward/config/hello.hpp"
#include "connectors/attach/link.hpp"
#include "tests/fuzz/targets.hpp"

namespace onceward::fuzz {
namespace {

namespace reports = detail::reports;

constexpr std::size_t steps_per_run = 3;

/// Checks what the engine relies on in the reports of one run, and gives their steps.
std::string account_of(attach::Link& link, attach::RunId run) {
  std::string account;
  std::size_t step = 0;
  std::size_t steps = steps_per_run;
  const auto reach = [&](std::size_t reported, std::size_t limit) {
    require(step <= reported && reported <= limit);
    account += std::to_string(step = reported);
  };
  for (;;) {
    const reports::Report report = link.next_report(run);
    if (const auto* started = std::get_if<reports::Started>(&report)) {
      reach(started->step, steps - 1);
      if (started->is_last) steps = step + 1;
    } else if (const auto* wish = std::get_if<reports::WantsScript>(&report)) {
      reach(wish->step, steps - 1);
      require(wish->event == 0);
    } else if (const auto* ended = std::get_if<reports::Ended>(&report)) {
      reach(ended->step, ended->failure ? steps - 1 : steps);
      require(ended->commit_time >= Duration::zero() && ended->commit_time <= limits::duration);
      return account + (ended->failure ? ended->failure->outcome.error : ".");
    } else {
      return account;
    }
  }
}

/// All that comes of `input`, if it arrives in pieces of that size while two runs are open.
std::string account_of(std::string_view input, std::size_t piece_bytes) {
  const auto read = [&] {
    const std::string_view piece = input.substr(0, piece_bytes);
    input.remove_prefix(piece.size());
    return piece;
  };
  attach::Link link{{read, [](std::string_view /*message*/) { return true; }}};
  link.serve([] {});
  const Event event;
  detail::Order order;
  order.steps.resize(steps_per_run, {.deliveries = {Delivery{event, "s"}}});
  const attach::RunId calls = link.open_run(order, attach::Kind::calls);
  const attach::RunId adds = link.open_run(order, attach::Kind::adds);

  std::string account;
  try {
    for (bool is_first = true; const auto message = link.read(); is_first = false) {
      const auto* const hello = std::get_if<attach::Hello>(&*message);
      require(is_first == (hello != nullptr));
      if (hello != nullptr) accepted([&] { return cli::read_client_settings(*hello); });
      account += std::to_string(message->index());
    }
  } catch (const InvalidInput& error) {
    account += error.what();
  }
  return account + '|' + account_of(link, calls) + '|' + account_of(link, adds);
}

}  // namespace

void messages(std::string_view input) {
  require(account_of(input, input.size()) == account_of(input, 3));
}

}  // namespace onceward::fuzz
