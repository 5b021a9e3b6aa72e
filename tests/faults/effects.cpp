#include "effects.hpp"

#include <array>

namespace onceward::test {

using namespace std::chrono_literals;

void write_effect(StoreKind store, const Transaction& tx, const std::string& effect) {
  sql(store, tx, "INSERT INTO effects (effect) VALUES (" + literal(effect) + ")");
}

std::string to_string(Kind kind) {
  constexpr std::array names{"sets", "adds", "calls", "calls_async"};
  return names.at(static_cast<std::size_t>(kind));
}

Handled<Driver, Event> subscribe_ledger(Relay& relay, StoreKind store, Kind kind,
                                        const Script& script, const SubscriberOptions& options) {
  const auto write = [store, script](const Delivery& delivery, Transaction& tx) {
    write_effect(store, tx, delivery.event().payload);
    if (script.after) script.after(delivery, tx);
  };
  const auto in_transaction = [script, write](const Event&, Transaction& tx,
                                              const Delivery& delivery) {
    if (script.before) script.before(delivery);
    write(delivery, tx);
  };
  auto subscription = relay.on("ledger", {order_tag}, options);
  if (kind == Kind::sets) return subscription.sets(in_transaction);
  if (kind == Kind::adds) return subscription.adds(in_transaction);
  if (kind == Kind::calls) {
    return subscription.calls([script, write](const Event&, Call& call) {
      if (script.before) script.before(call);
      call.commit([&](Transaction& tx) { write(call, tx); });
    });
  }
  return subscription.calls_async([script, write](const Event&, any::Pending pending) {
    if (script.before) script.before(pending);
    pending.commit([write, delivery = Delivery{pending}](Transaction& tx) { write(delivery, tx); });
  });
}

RelayOptions quick_options() {
  return {.retry_delay = 1ms, .max_retry_delay = 20ms, .poll_interval = 20ms};
}

}  // namespace onceward::test
