// The application's handlers that have finished when they return.

#include "tests/sim/app/handler_call.hpp"

namespace onceward::sim {
namespace {

template <class Each>
Deliveries pointers_to(std::span<Each> deliveries) {
  Deliveries pointers;
  for (const Delivery& each : deliveries) pointers.push_back(&each);
  return pointers;
}

HandledEvents add_writer(World& world, Program::Life& life, Subscribed on,
                         const SubscriberPlan& subscriber, const HandlerPlan& handler) {
  const auto write = [&](sqlite::Transaction& tx, std::span<const Delivery> deliveries) {
    HandlerCall call{world, life, subscriber, pointers_to(deliveries), &tx};
    for (const Delivery& delivery : deliveries) {
      const Event& event = delivery.event();
      write_effect(world, tx, subscriber, event);
      call.misbehave(event);
      world.ledger.note_success(subscriber, number_of(event));
      forbid_commit_if_stopped(world, tx, delivery);
    }
  };
  const auto one = [write](const Event&, sqlite::Transaction& tx, const Delivery& delivery) {
    write(tx, {&delivery, 1});
  };
  const auto batch = [write](std::span<const Event>, sqlite::Transaction& tx,
                             std::span<const Delivery> all) { write(tx, all); };
  if (handler.form == Form::batch) {
    return handler.kind == Kind::sets ? on.sets_batch(batch) : on.adds_batch(batch);
  }
  return handler.kind == Kind::sets ? on.sets(one) : on.adds(one);
}

HandledEvents add_caller(World& world, Program::Life& life, Subscribed on,
                         const SubscriberPlan& subscriber, const HandlerPlan& handler) {
  if (handler.form == Form::async) {
    return add_async_handler(world, life, std::move(on), subscriber, handler.kind);
  }
  const auto make = [&](std::span<sqlite::Call> calls) {
    HandlerCall call{world, life, subscriber, pointers_to(calls)};
    for (sqlite::Call& each : calls) {
      call.misbehave(each.event());
      write_beside_call(world, life, each.event());
      world.ledger.note_success(subscriber, number_of(each.event()));
      if (handler.kind != Kind::commits) continue;
      each.commit([&](sqlite::Transaction& tx) { write_result(world, tx, subscriber, each); });
      if (world.storm) call.misbehave(each.event());
    }
  };
  if (handler.form == Form::batch) {
    return on.calls_batch(
        [make](std::span<const Event>, std::span<sqlite::Call> all) { make(all); });
  }
  return on.calls([make](const Event&, sqlite::Call& one) { make({&one, 1}); });
}

}  // namespace

void add_handler(World& world, Program::Life& life, Relay<sqlite::Driver>& relay,
                 const SubscriberPlan& subscriber, const HandlerPlan& handler) {
  const auto add = handler.calls_outside() ? add_caller : add_writer;
  const HandledEvents handled =
      add(world, life, relay.on(subscriber.name, {handler.tag}, subscriber.options), subscriber,
          handler);
  if (subscriber.mourns) add_on_dead(world, handled, subscriber);
}

}  // namespace onceward::sim
