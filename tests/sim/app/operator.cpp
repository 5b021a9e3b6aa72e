// The program that repairs and rebuilds at random.

#include <onceward/operations.hpp>
#include <onceward/rebuild.hpp>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

void operate(World& world, Operations& operations) {
  const std::vector<SubscriberPlan>& subscribers = world.plan.subscribers;
  const SubscriberPlan& subscriber = subscribers[world.random.below(subscribers.size())];
  const Filter own{.subscriber = subscriber.name};
  const auto says = [&](std::string_view what) {
    world.trace.note("{} {}", what, subscriber.name);
  };
  switch (world.random.below(7)) {
    case 0:
      says("pauses");
      return operations.pause(subscriber.name);
    case 1:
    case 2:
      says("resumes");
      return resume(world, operations, subscriber);
    case 3:
      says("requeues the dead letters of");
      operations.requeue(own);
      for (const std::string& name : world.plan.companions()) {
        operations.requeue({.subscriber = name});
      }
      return;
    case 4:
      says("retries the rows of");
      operations.retry(own);
      return;
    case 5:
      for (const Row& row : operations.list(own, {.state = RowState::failed, .limit = 2}).rows) {
        world.ledger.note_discard(subscriber.name, number_in(operations.show(row.id, 20).payload));
        operations.discard({.ids = {row.id}, .subscriber = subscriber.name});
      }
      return;
    default:
      // Only receipts keep a replay from repeating an effect.
      for (const HandlerPlan& handler : subscriber.handlers) {
        if (handler.kind != Kind::adds) continue;
        says("replays to");
        operations.replay({.tag = handler.tag, .subscriber = subscriber.name});
      }
  }
}

// A lookout needs a few rounds to find that out, and the recovery does not wait for slow ones.
void delete_keys(World& world, const sqlite::Store& store) {
  if (world.plan.relay.poll_interval > 2s) return;
  world.trace.fault("someone empties outbox_keys");
  world.keys_were_deleted = true;
  try {
    store.transact([](sqlite::Transaction& tx) { tx.db().exec("DELETE FROM outbox_keys"); });
  } catch (const SQLite::Exception& error) {
    world.trace.note("cannot delete: {}", error.what());
  }
}

void lay_ambush(World& world, const sqlite::Store& store, const SubscriberPlan& projection) {
  world.ambush = {&projection};
  store.transact([&](sqlite::Transaction& tx) { append_events(world, tx, 10); });
  world.scheduler.wait(world.scheduler.now() + 100ms, [&] { return world.ambush.is_sprung; });
}

// The worker that was held back gets its turn before the rows are made pending again.
void reset_projection(World& world, sqlite::Transaction& tx, const SubscriberPlan& projection) {
  Ledger::reset(tx, projection);
  tx.after_commit([&world] {
    if (std::exchange(world.ambush, {}).is_sprung) world.scheduler.sleep(50ms);
  });
}

void rebuild_projection(World& world, const sqlite::Store& store,
                        const SubscriberPlan& projection) {
  world.trace.headline("rebuilds " + projection.name);
  sometimes_crash_soon(world);
  try {
    if (world.random.chance(0.5)) lay_ambush(world, store, projection);
    const Rebuilt rebuilt = rebuild(store, projection.name, [&](sqlite::Transaction& tx) {
      reset_projection(world, tx, projection);
    });
    world.trace.headline(
        fmt::format("has rebuilt {} from {} events", projection.name, rebuilt.events));
  } catch (const InvalidInput& refusal) {
    // Until a worker has recorded the projection, a refusal is right.
    if (std::string_view{refusal.what()}.find("cleanup") == std::string_view::npos) throw;
    world.trace.fail(refusal.what());
  } catch (const SQLite::Exception& error) {
    world.trace.note("cannot reset: {}", error.what());
  }
}

}  // namespace

void run_operator(World& world, Program& program) {
  world.flow.end_resume();
  const sqlite::Store store = world.open_store(&program.life());
  Operations operations{store};
  for (world.scheduler.sleep(world.random.up_to(1000ms)); world.storm || world.limit_change;
       world.scheduler.sleep(world.random.up_to(1000ms))) {
    try {
      if (world.limit_change || (world.plan.has_gates && world.random.chance(0.3))) {
        change_limits(world, operations);
      }
      if (!world.storm) continue;
      for (const SubscriberPlan& each : world.plan.subscribers) {
        if (each.is_projection && world.random.chance(0.25)) rebuild_projection(world, store, each);
      }
      operate(world, operations);
      if (world.random.chance(0.02)) delete_keys(world, store);
    } catch (const Error& error) {
      world.flow.end_resume();
      world.trace.note("is refused: {}", error.what());
    }
  }
  world.operator_has_left = true;
  world.scheduler.sleep(24h);
}

}  // namespace onceward::sim
