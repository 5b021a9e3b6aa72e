#include "runtime/operations/flow/configuring.hpp"

namespace onceward::detail {
namespace {

// What the heir has already stays, so a start that was cut short can do this again.
void inherit(Gate& heir, const Gate& former) {
  heir.overridden = overlaid(former.overridden, heir.overridden);
  if (former.held_until <= heir.held_until) return;
  heir.held_until = former.held_until;
  heir.hold_reason = former.hold_reason;
  if (!former.is_open) return;
  heir.is_open = true;
  heir.ramp = former.ramp;
}

void take_over_gates(Backend& backend, const std::string& name, const std::string& former_name) {
  for (const StoredGate& stored : backend.flow().gates(former_name, {}).gates) {
    change_limits(backend, name, stored.scope, [&](Gate& gate) { inherit(gate, stored.gate()); });
  }
  backend.flow().forget(former_name);
}

void forget_breaker(Gate& gate) {
  if (gate.is_open) gate.release();
  gate.failed.clear();
  gate.ramp.reset();
}

}  // namespace

void configure_gates(Backend& backend, const Gates& gates, const Recipient& subscriber,
                     const SubscriberOptions& options) {
  bool has_inherited = false;
  for (const std::string& former : subscriber.names) {
    if (former == subscriber.name || !gates.has(former)) continue;
    take_over_gates(backend, subscriber.name, former);
    has_inherited = true;
  }
  const auto configure = [&](const Scope& scope, const Gate& seen, const Limit& limit) {
    const auto change = [&](Gate& gate) {
      gate.configured = limit;
      if (!options.breaker_failures) forget_breaker(gate);
    };
    Gate wanted = seen;
    change(wanted);
    if (has_inherited || wanted != seen) change_limits(backend, subscriber.name, scope, change);
  };
  const SubscriberGates& own = gates.of(subscriber.name);
  configure(Scope::all(), own.all, {options.max_running, options.rate});
  configure(Scope::each_group(), own.each_group, {options.group_max_running, options.group_rate});
}

}  // namespace onceward::detail
