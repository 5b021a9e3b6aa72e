#include "runtime/operations/flow/configuring.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/operations/flow/gates.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {
namespace {

// What the heir has already stays, so a start that was cut short can do this again.
void inherit(Gate& heir, const Gate& former) {
  heir.overridden = overlaid(former.overridden, heir.overridden);
  if (former.held_until <= heir.held_until) return;
  heir.held_until = former.held_until;
  heir.held_by = former.held_by;
  if (!former.is_open) return;
  heir.is_open = true;
  heir.ramp = former.ramp;
  heir.opened_by = former.opened_by;
}

void take_over_gates(Backend& backend, const std::string& name, const std::string& former_name) {
  for (const StoredGate& stored : backend.flow().gates(former_name, {}).gates) {
    change_limits(backend, name, stored.scope, [&](Gate& gate) { inherit(gate, stored.gate()); });
  }
  backend.flow().pass_on_starts(former_name, name);
  backend.flow().forget(former_name);
}

void forget_breaker(Gate& gate) {
  if (gate.is_open) gate.release();
  gate.failed.clear();
  gate.end_ramp();
}

/// A rate that keeps to both. It has the smaller count, in a window so long that the other's window
/// cannot hold too many of them.
Rate within(Rate smaller, const Rate& larger) {
  const std::int64_t windows = larger.events / smaller.events;
  smaller.window = std::max(smaller.window, (larger.window + Duration{windows - 1}) / windows);
  return smaller;
}

/// The same for any order of `all`, so that the workers agree.
Limit strictest_of(std::span<const Limit> all) {
  Limit strictest;
  for (const auto& [most, rate] : all) {
    if (most) strictest.max_running = std::min(*most, strictest.max_running.value_or(*most));
    if (rate && (!strictest.rate || rate->events < strictest.rate->events)) strictest.rate = rate;
  }
  for (const Limit& each : all) {
    if (each.rate) strictest.rate = within(strictest.rate.value(), *each.rate);
  }
  return strictest;
}

FlowSettings strictest_of(std::span<const FlowSettings> all) {
  const auto of = [&](Limit FlowSettings::* scope) {
    std::vector<Limit> limits;
    std::ranges::transform(all, std::back_inserter(limits), scope);
    return strictest_of(limits);
  };
  return {of(&FlowSettings::all), of(&FlowSettings::each_group),
          std::ranges::any_of(all, &FlowSettings::has_breaker)};
}

template <class Settings>
Settings stricter_of(const Settings& left, const Settings& right) {
  return strictest_of(std::array{left, right});
}

FlowSettings strictest_for(const WorkerRecord::Duty& own, std::span<const WorkerRecord> workers) {
  std::vector all{own.flow};
  for (const WorkerRecord& worker : workers) {
    const WorkerRecord::Duty* const duty = worker.duty_to(own.subscriber);
    if (duty != nullptr) all.push_back(duty->flow);
  }
  return strictest_of(all);
}

/// A breaker shows only by its state.
FlowSettings stored_in(const SubscriberGates& gates) {
  const Gate& all = gates.all;
  return {all.configured, gates.each_group.configured,
          all.is_open || all.ramp.has_value() || !all.failed.empty()};
}

/// Where nothing is stored or asked for, the other workers need not be read.
bool has_settings(const Gates& gates, LimitKeeper::Duties duties) {
  return std::ranges::any_of(duties, [&](const WorkerRecord::Duty& duty) {
    return stricter_of(duty.flow, stored_in(gates.of(duty.subscriber))) != FlowSettings{};
  });
}

void store_settings(Backend& backend, const std::string& name, const SubscriberGates& gates,
                    const FlowSettings& settings) {
  const auto store = [&](const Scope& scope, const Gate& seen, const Limit& limit) {
    const auto change = [&](Gate& gate) {
      // What another worker has stored meanwhile is not in `settings`.
      const bool is_as_seen = gate.configured == seen.configured;
      gate.configured = is_as_seen ? limit : stricter_of(limit, gate.configured);
      if (!settings.has_breaker) forget_breaker(gate);
    };
    Gate wanted = seen;
    change(wanted);
    if (wanted != seen) change_limits(backend, name, scope, change);
  };
  store(Scope::all(), gates.all, settings.all);
  store(Scope::each_group(), gates.each_group, settings.each_group);
}

/// Not after someone has unsubscribed or renamed it, which deleted its gates.
bool is_still_subscribed(Backend& backend, const std::string& name) {
  const Registry registry = backend.operations().registry();
  return registry.rename_from(name) == nullptr && !registry.recipient(name).tags.empty();
}

}  // namespace

FlowSettings flow_settings_of(const SubscriberOptions& options) {
  return {{options.max_running, options.rate},
          {options.group_max_running, options.group_rate},
          options.breaker_failures.has_value()};
}

void LimitKeeper::configure(Backend& backend, const Registry& registry, Duties duties) {
  Gates gates{backend.flow()};
  for (const WorkerRecord::Duty& duty : duties) {
    const Recipient recipient = registry.recipient(duty.subscriber);
    for (const std::string& former : recipient.names) {
      if (former == recipient.name || !gates.has(former)) continue;
      take_over_gates(backend, recipient.name, former);
      gates = Gates{backend.flow()};
    }
  }
  if (!backend.tuning().has_limits || !has_settings(gates, duties)) return;
  const std::vector<WorkerRecord> workers = live_workers(backend, backend.operations().now());
  for (const WorkerRecord::Duty& duty : duties) {
    const FlowSettings agreed = strictest_for(duty, workers);
    store_settings(backend, duty.subscriber, gates.of(duty.subscriber), agreed);
    warn_if_overruled(duty, agreed);
  }
}

void LimitKeeper::keep(Backend& backend, Duties duties, Timestamp now) {
  if (!backend.tuning().has_limits) return;
  const std::map<std::string, Surplus> earlier = std::exchange(surpluses_, {});
  const Gates gates{backend.flow()};
  if (!has_settings(gates, duties)) return;
  const std::vector<WorkerRecord> workers = live_workers(backend, now);
  for (const WorkerRecord::Duty& duty : duties) {
    const std::string& name = duty.subscriber;
    const FlowSettings agreed = strictest_for(duty, workers);
    warn_if_overruled(duty, agreed);
    FlowSettings stored = stored_in(gates.of(name));
    stored.has_breaker |= agreed.has_breaker;
    FlowSettings wanted = stricter_of(agreed, stored);
    if (wanted != agreed) {
      const auto known = earlier.find(name);
      const bool is_known = known != earlier.end() && known->second.stored == wanted;
      const Timestamp since = is_known ? std::min(known->second.since, now) : now;
      surpluses_[name] = {wanted, since};
      if (now - since >= backend.tuning().beat_interval) wanted = agreed;
    }
    if (wanted != stored && is_still_subscribed(backend, name)) {
      store_settings(backend, name, gates.of(name), wanted);
    }
  }
}

void LimitKeeper::warn_if_overruled(const WorkerRecord::Duty& duty, const FlowSettings& agreed) {
  std::vector<std::string> stricter;
  const auto compare = [&](std::string_view prefix, const Limit& own, const Limit& holds) {
    if (holds.max_running && holds.max_running != own.max_running) {
      stricter.push_back(fmt::format("{}max_running {}", prefix, *holds.max_running));
    }
    if (holds.rate && holds.rate != own.rate) {
      stricter.push_back(fmt::format("{}rate {}", prefix, format_rate(*holds.rate)));
    }
  };
  compare("", duty.flow.all, agreed.all);
  compare("group_", duty.flow.each_group, agreed.each_group);
  if (agreed.has_breaker != duty.flow.has_breaker) stricter.emplace_back("a breaker");
  const std::string words = fmt::format("{}", fmt::join(stricter, ", "));
  {
    const std::scoped_lock lock{mutex_};
    if (std::exchange(warned_of_[duty.subscriber], words) == words || words.empty()) return;
  }
  log_->warning(
      "another live worker has stricter settings, which hold in place of this one's while it "
      "lives; give all workers the same",
      {{"subscriber", duty.subscriber}, {"settings", words}});
}

}  // namespace onceward::detail
