#include "runtime/operations/flow/gates.hpp"

#include <algorithm>

#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {

LimitsInForce SubscriberGates::limits() const {
  LimitsInForce limits{{all.configured, each_group.configured},
                       {all.overridden, each_group.overridden},
                       {all.limit(), each_group.limit()}};
  for (const auto& [group, gate] : groups) {
    if (gate.overridden == Limit{}) continue;
    limits.overrides.groups[group] = gate.overridden;
    limits.in_force.groups[group] = overlaid(each_group.limit(), gate.overridden);
  }
  return limits;
}

std::vector<std::string> SubscriberGates::groups_held_after(Timestamp time) const {
  std::vector<std::string> held;
  for (const auto& [group, gate] : groups) {
    if (gate.held_until > time) held.push_back(group);
  }
  return held;
}

bool SubscriberGates::limits_groups() const {
  const auto has_limit = [](const auto& group) { return group.second.limit() != Limit{}; };
  return each_group.limit() != Limit{} || std::ranges::any_of(groups, has_limit);
}

Gates::Gates(FlowBackend& backend, std::optional<std::string_view> subscriber) {
  for (const StoredGate& stored : backend.gates(subscriber, {}).gates) {
    SubscriberGates& own = all_[stored.subscriber];
    if (stored.scope == Scope::all()) own.all = stored.gate();
    if (stored.scope == Scope::each_group()) own.each_group = stored.gate();
    if (const auto group = stored.scope.group()) own.groups[*group] = stored.gate();
  }
}

const SubscriberGates& Gates::of(std::string_view subscriber) const {
  static const SubscriberGates none;
  const auto found = all_.find(subscriber);
  return found == all_.end() ? none : found->second;
}

void change_limits(Backend& backend, std::string_view subscriber, const Scope& scope,
                   const std::function<void(Gate&)>& change) {
  bool had_limit = false;
  const Gate stored = change_gate(backend.flow(), subscriber, scope, [&](Gate& gate, Timestamp) {
    had_limit = gate.limit().max_running.has_value();
    change(gate);
  });
  if (had_limit || !stored.limit().max_running) return;
  // A claim that began before the change gives its rows no permits.
  backend.operations().await_claims();
  backend.flow().count_running(subscriber);
}

Limit overlaid(const Limit& under, const Limit& over) { return Gate{under, over}.limit(); }

void release_gates(FlowBackend& backend, std::string_view subscriber) {
  for (const StoredGate& stored : backend.gates(subscriber, {}).gates) {
    change_gate(backend, subscriber, stored.scope, [](Gate& gate, Timestamp) { gate.release(); });
  }
}

}  // namespace onceward::detail
