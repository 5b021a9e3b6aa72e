#include "tests/sim/app/plan.hpp"

#include <algorithm>
#include <array>

#include "runtime/event/names.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

enum class Trade : std::uint8_t { any, only_calls, projection };

HandlerPlan draw_handler(Random& random, Trade trade, const char* tag) {
  const bool calls = trade == Trade::any ? random.chance(0.5) : trade == Trade::only_calls;
  if (!calls) {
    return {tag, random.one_of({Kind::sets, Kind::adds}),
            random.one_of({Form::single, Form::single, Form::batch})};
  }
  return {tag, random.one_of({Kind::calls, Kind::commits}),
          random.one_of({Form::single, Form::single, Form::batch, Form::async, Form::async})};
}

SubscriberPlan draw_subscriber(Random& random, std::size_t number, const RelayOptions& relay) {
  const Trade trade = random.one_of({Trade::any, Trade::any, Trade::only_calls, Trade::projection});
  SubscriberPlan subscriber{.name = fmt::format("s{}", number),
                            .mourns = random.chance(0.4),
                            .is_projection = trade == Trade::projection};
  std::vector<HandlerPlan>& handlers = subscriber.handlers;
  handlers.push_back(draw_handler(random, trade, random.one_of({"a.*", "a.1", "a.2"})));
  if (random.chance(0.5))
    handlers.push_back(draw_handler(random, trade, random.one_of({"b", "c"})));
  subscriber.options = {.timeout = relay.timeout,
                        .lease = relay.lease,
                        .max_attempts = random.one_of({1, 2, 3, 5, 10}),
                        .concurrency = random.one_of({1, 2, 4, 10}),
                        .max_batch = random.one_of<std::size_t>({2, 30, 1000}),
                        .shared_commit = random.chance(0.75)};
  const auto is_async = [](const HandlerPlan& each) { return each.form == Form::async; };
  if (std::ranges::all_of(handlers, is_async) && random.chance(0.3)) {
    subscriber.options.concurrency = 100;
  }
  return subscriber;
}

// A renewed lease is as short as the handlers that hold the write lock allow.
void draw_renewed_leases(Random& random, Plan& plan) {
  const bool has_locker =
      plan.has_undertaker || !std::ranges::all_of(plan.subscribers, &SubscriberPlan::only_calls);
  const Duration lease = has_locker ? 2 * plan.relay.timeout : random.one_of({100ms, 400ms});
  for (SubscriberPlan& each : plan.subscribers) {
    if (!each.only_calls() || random.chance(0.4)) continue;
    each.options.lease = lease;
    each.options.timeout = 4 * lease;
  }
}

void draw_gates(Random& random, SubscriberOptions& options) {
  const Limit all = draw_limit(random, false);
  options.max_running = all.max_running;
  options.rate = all.rate;
  const Limit each_group = random.chance(0.6) ? draw_limit(random, true) : Limit{};
  options.group_max_running = each_group.max_running;
  options.group_rate = each_group.rate;
  if (random.chance(0.5)) return;
  options.breaker_failures = random.one_of({1, 3, 10});
  options.breaker_wait = random.one_of({20ms, 200ms});
}

void draw_flow(Random& random, Plan& plan, bool flood) {
  plan.groups = random.one_of({0, 0, 1, 3, 6});
  plan.mixes_groups_in_keys = plan.groups > 0 && random.chance(0.2);
  plan.has_gates = !flood && random.chance(plan.groups > 0 ? 0.6 : 0.2);
  if (!plan.has_gates) return;
  // Under a limit, an event takes many more claims and commits.
  plan.events /= 2;
  plan.mischief.holds = random.one_of({0.0, 0.01, 0.03});
  plan.has_long_holds = plan.mischief.holds > 0 && random.chance(0.3);
  for (SubscriberPlan& each : plan.subscribers) {
    if (random.chance(0.8)) draw_gates(random, each.options);
  }
}

}  // namespace

Limit draw_limit(Random& random, bool of_group) {
  Limit limit;
  if (random.chance(0.5)) limit.max_running = random.between(1, of_group ? 2 : 5);
  if (random.chance(0.5)) {
    const Duration window = random.one_of({50ms, 200ms, 1000ms});
    const int each_second = of_group ? random.one_of({40, 100}) : random.one_of({60, 300});
    limit.rate = {each_second * window / 1s, window};
  }
  return limit;
}

std::string describe_limit(const Limit& limit, std::string_view prefix) {
  std::string text;
  if (limit.max_running) text += fmt::format(", {}max_running {}", prefix, *limit.max_running);
  if (limit.rate) text += fmt::format(", {}rate {}", prefix, format_rate(*limit.rate));
  return text;
}

std::string group_name(std::size_t number) { return fmt::format("g{}", number); }

const HandlerPlan* SubscriberPlan::handler_for(std::string_view tag) const {
  const auto found = std::ranges::find_if(
      handlers, [&](const HandlerPlan& handler) { return detail::matches(handler.tag, tag); });
  return found == handlers.end() ? nullptr : &*found;
}

bool SubscriberPlan::only_calls() const {
  return std::ranges::all_of(handlers, &HandlerPlan::calls_outside);
}

bool SubscriberPlan::takes_batches() const {
  return std::ranges::all_of(handlers,
                             [](const HandlerPlan& each) { return each.form == Form::batch; });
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
  relay.concurrency = companion_concurrency;
  if (random.chance(0.5)) relay.inherit_headers = {header::tenant};

  for (int left = random.between(1, 4); left > 0; --left) {
    subscribers.push_back(draw_subscriber(random, subscribers.size(), relay));
  }
  has_undertaker = random.chance(0.5);
  draw_renewed_leases(random, *this);
  cleans_up = random.chance(0.3);
  if (!cleans_up && subscribers.size() > 1 && random.chance(0.3)) {
    subscribers.back().late = true;
    subscribers.back().options.start = Start::beginning;
  }
  workers = random.between(1, 3);
  has_old_worker = workers > 1 && random.chance(0.3);
  has_observer = random.chance(0.5);
  has_middleware = random.chance(0.5);
  producer_joins = random.chance(0.4);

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
              .kills = random.one_of({0.0, 0.0, 0.003}),
              .mishandles = random.one_of({0.0, 0.01, 0.1})};
  draw_flow(random, *this, flood);
  has_timers = random.chance(0.5);
  has_erasure = random.chance(0.4);
}

bool Plan::has(Fault fault) const { return std::ranges::count(faults, fault) > 0; }

const SubscriberPlan* Plan::subscriber(std::string_view name) const {
  const auto found = std::ranges::find(subscribers, name, &SubscriberPlan::name);
  return found == subscribers.end() ? nullptr : &*found;
}

std::vector<std::string> Plan::companions() const {
  std::vector<std::string> all;
  if (has_undertaker) all.push_back(undertaker);
  for (const SubscriberPlan& each : subscribers) {
    if (each.mourns) all.push_back(each.name + ":on_dead");
  }
  return all;
}

std::vector<std::string> Plan::names() const {
  std::vector<std::string> all = companions();
  for (const SubscriberPlan& each : subscribers) all.push_back(each.name);
  return all;
}

std::vector<std::string> Plan::kept_tags() const {
  std::vector<std::string> kept;
  for (const SubscriberPlan& each : subscribers) {
    if (!each.is_projection) continue;
    for (const HandlerPlan& handler : each.handlers) kept.push_back(handler.tag);
  }
  return kept;
}

bool Plan::keeps(std::string_view tag) const {
  return std::ranges::any_of(kept_tags(),
                             [&](const std::string& kept) { return detail::matches(kept, tag); });
}

std::string Plan::describe() const {
  constexpr std::array kinds{"sets", "adds", "calls", "commits"};
  constexpr std::array forms{"", "_batch", "_async"};
  std::string text = fmt::format(
      "{} workers{}, {} events, {}% of them on {} keys, timeout {}, lease {}, poll {}", workers,
      has_old_worker ? " (one old)" : "", events, 100 * keyed, keys, format_duration(relay.timeout),
      format_duration(relay.lease.value()), format_duration(relay.poll_interval.value()));
  if (groups > 0) text += fmt::format(", {} groups", groups);
  if (mixes_groups_in_keys) text += ", mixed in keys";
  if (has_gates) text += ", gates";
  if (has_long_holds) text += ", long holds";
  if (cleans_up) text += ", cleanup";
  if (has_undertaker) text += ", an undertaker";
  if (has_middleware) text += ", middleware";
  if (producer_joins) text += ", join";
  if (has_timers) text += ", timers";
  if (has_erasure) text += ", erasure";
  for (const SubscriberPlan& each : subscribers) {
    const SubscriberOptions& options = each.options;
    text += fmt::format("\n  {}{}: max_attempts {}, concurrency {}, max_batch {}, shared_commit {}",
                        each.name, each.late ? " (late)" : "", options.max_attempts.value(),
                        options.concurrency.value(), options.max_batch.value(),
                        options.shared_commit.value());
    if (each.renews()) {
      text += fmt::format(", timeout {}, renewed lease {}", format_duration(*options.timeout),
                          format_duration(options.lease.value()));
    }
    text += describe_limit({options.max_running, options.rate}, "");
    text += describe_limit({options.group_max_running, options.group_rate}, "group_");
    if (options.breaker_failures) {
      text += fmt::format(", breaker {} and {}", *options.breaker_failures,
                          format_duration(options.breaker_wait.value()));
    }
    if (each.mourns) text += ", on_dead";
    if (each.is_projection) text += ", projection";
    for (const HandlerPlan& handler : each.handlers) {
      text +=
          fmt::format(", {} {}{}", handler.tag, kinds.at(static_cast<std::size_t>(handler.kind)),
                      forms.at(static_cast<std::size_t>(handler.form)));
    }
  }
  return text;
}

}  // namespace onceward::sim
