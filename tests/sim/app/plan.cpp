#include "tests/sim/app/plan.hpp"

#include <algorithm>
#include <array>

#include "runtime/event/names.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

SubscriberPlan draw_subscriber(Random& random, std::size_t number) {
  SubscriberPlan subscriber{fmt::format("s{}", number)};
  const auto draw_handler = [&](const char* tag) {
    subscriber.handlers.push_back(
        {tag, random.one_of({Kind::sets, Kind::adds, Kind::calls, Kind::commits}),
         random.chance(0.3)});
  };
  draw_handler(random.one_of({"a.*", "a.1", "a.2"}));
  if (random.chance(0.5)) draw_handler(random.one_of({"b", "c"}));
  subscriber.options = {.max_attempts = random.one_of({1, 2, 3, 5, 10}),
                        .concurrency = random.one_of({1, 2, 4, 10}),
                        .max_batch = random.one_of<std::size_t>({2, 30, 1000}),
                        .shared_commit = random.chance(0.75)};
  return subscriber;
}

}  // namespace

const HandlerPlan* SubscriberPlan::handler_for(std::string_view tag) const {
  const auto found = std::ranges::find_if(
      handlers, [&](const HandlerPlan& handler) { return detail::matches(handler.tag, tag); });
  return found == handlers.end() ? nullptr : &*found;
}

Plan::Plan(std::uint64_t seed) {
  Random random{~seed};
  machine = {random.one_of({0.0, 0.05, 0.3}), random.one_of({100us, 1000us, 3000us})};
  relay.timeout = random.one_of({200ms, 500ms, 1000ms});
  relay.lease = random.between(2, 4) * relay.timeout;
  relay.max_attempts = 2;
  relay.retry_delay = random.one_of({1ms, 20ms, 100ms});
  relay.max_retry_delay = random.one_of({100ms, 1000ms});
  relay.poll_interval = random.one_of({1s, 10s});
  relay.shutdown_grace = random.one_of({0ms, 100ms, 2000ms});
  relay.cleanup_interval = 3s;

  for (int left = random.between(1, 4); left > 0; --left) {
    subscribers.push_back(draw_subscriber(random, subscribers.size()));
  }
  cleans_up = random.chance(0.3);
  if (!cleans_up && subscribers.size() > 1 && random.chance(0.3)) {
    subscribers.back().late = true;
    subscribers.back().options.start = Start::beginning;
  }
  workers = random.between(1, 3);
  has_old_worker = workers > 1 && random.chance(0.3);
  has_observer = random.chance(0.5);

  const bool flood = random.chance(0.03);
  events = flood ? 6000 : random.between(400, 1300);
  most_per_transaction = flood ? 3000 : random.one_of({10, 50, 300});
  keys = random.one_of({3, 20, 200});
  keyed = random.one_of({0.0, 0.0, 0.3, 1.0});
  delayed = random.one_of({0.0, 0.02});
  large = !flood && random.chance(0.005) ? 0.005 : 0;

  storm = random.one_of({3s, 6s, 12s});
  const double share = random.one_of({0.2, 0.5, 1.0});
  for (std::size_t kind = 0; kind < fault_kinds; ++kind) {
    if (random.chance(share)) faults.push_back(static_cast<Fault>(kind));
  }
  mischief = {.fails = random.one_of({0.0, 0.01, 0.1}),
              .dawdles = random.one_of({0.0, 0.01, 0.05}),
              .hangs = random.one_of({0.0, 0.003, 0.02}),
              .kills = random.one_of({0.0, 0.0, 0.003})};
}

bool Plan::has(Fault fault) const { return std::ranges::count(faults, fault) > 0; }

std::string Plan::describe() const {
  constexpr std::array kinds{"sets", "adds", "calls", "commits"};
  std::string text = fmt::format(
      "{} workers{}, {} events, {}% of them on {} keys, timeout {}, lease {}, poll {}", workers,
      has_old_worker ? " (one old)" : "", events, 100 * keyed, keys, format_duration(relay.timeout),
      format_duration(relay.lease.value()), format_duration(relay.poll_interval.value()));
  for (const SubscriberPlan& each : subscribers) {
    const SubscriberOptions& options = each.options;
    text += fmt::format("\n  {}{}: max_attempts {}, concurrency {}, max_batch {}, shared_commit {}",
                        each.name, each.late ? " (late)" : "", options.max_attempts.value(),
                        options.concurrency.value(), options.max_batch.value(),
                        options.shared_commit.value());
    for (const HandlerPlan& handler : each.handlers) {
      text +=
          fmt::format(", {} {}{}", handler.tag, kinds.at(static_cast<std::size_t>(handler.kind)),
                      handler.batch ? "_batch" : "");
    }
  }
  return text;
}

}  // namespace onceward::sim
