// What a renewed lease promises, tried on one call at a time while nothing else goes wrong.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

Number append_long_call(World& world, const sqlite::Store& store,
                        const SubscriberPlan& subscriber) {
  const std::vector<HandlerPlan>& handlers = subscriber.handlers;
  const HandlerPlan* handler = &handlers[world.random.below(handlers.size())];
  NewEvent event{*std::ranges::find_if(
                     tags, [&](const auto& tag) { return subscriber.handler_for(tag) == handler; }),
                 ""};
  if (world.random.chance(0.5)) event.options.key = "long";
  return store.transact([&](sqlite::Transaction& tx) {
    world.long_call = {&subscriber, world.ledger.append(tx, event)};
    return world.long_call.number;
  });
}

// The row is left as the claim of a worker that died at once would leave it.
void take_lease(const sqlite::Store& store, const SubscriberPlan& subscriber) {
  store.transact([&](sqlite::Transaction& tx) {
    tx.db().exec(fmt::format(
        "UPDATE outbox_events SET fence = 1 WHERE subscriber = '{}' AND claimed_until IS NOT NULL",
        subscriber.name));
  });
}

}  // namespace

void try_long_call(World& world, const sqlite::Store& store, const SubscriberPlan& subscriber,
                   Upset upset) {
  Scheduler& scheduler = world.scheduler;
  const Duration lease = subscriber.options.lease.value();
  const LongCall& call = world.long_call;
  const Number number = append_long_call(world, store, subscriber);
  const std::string name = name_of(number);
  const auto expect = [&](Duration within, std::string_view otherwise, const auto& holds) {
    if (scheduler.wait(scheduler.now() + within, holds)) return;
    world.trace.fail(fmt::format("the long call {} of {} {}", name, subscriber.name, otherwise),
                     {name});
  };
  const auto is_stopped = [&] { return call.stop.stop_requested(); };
  const auto has_run_again = [&] { return world.ledger.calls(subscriber, number) > 1; };

  expect(500ms, "has not started: no idle worker has woken",
         [&] { return call.process != nullptr; });
  if (upset == Upset::none) {
    scheduler.sleep((long_call_leases + 2) * lease);
    return expect({}, "has not kept its lease", [&] {
      return world.ledger.succeeded(subscriber, number) && !is_stopped() && !has_run_again();
    });
  }

  // A worker whose last claim was slow asks for a longer lease, for which these bounds do not hold.
  if (call.lease > lease) return;
  // The call must not come to its own end during a freeze, or soon after.
  scheduler.sleep(
      world.random.up_to(upset == Upset::freeze ? lease * 4 / 5 : (long_call_leases - 1) * lease));
  if (upset == Upset::crash) {
    world.trace.fault(call.process->name + " crashes in a long call");
    world.kill(*call.process);
    // A program is started again within half a second, and a poll finds the lease ended.
    expect(lease + world.plan.relay.poll_interval.value() + 700ms,
           "has not started again after a crash", has_run_again);
  } else if (upset == Upset::freeze) {
    world.trace.fault(call.process->name + " freezes in a long call");
    scheduler.freeze(*call.process, lease + 10ms);
    expect(lease + 110ms, "goes on after its lease has run out", is_stopped);
  } else {
    world.trace.fault("the lease of a long call is taken");
    take_lease(store, subscriber);
    // The next renewal finds that out, a third of a lease after the last.
    expect(lease * 2 / 3, "goes on after its lease was taken", is_stopped);
  }
}

}  // namespace onceward::sim
