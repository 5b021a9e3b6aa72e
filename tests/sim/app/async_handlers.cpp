// The application's `calls_async` handlers, and all the ways in which they end a `Pending`.

#include "runtime/delivery/sizing.hpp"
#include "tests/sim/app/handler_call.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

class AsyncCall {
 public:
  AsyncCall(World& world, Program::Life& life, const SubscriberPlan& subscriber, Kind kind,
            sqlite::Pending pending)
      : world_{&world},
        life_{&life},
        subscriber_{&subscriber},
        kind_{kind},
        pending_{std::move(pending)},
        call_{std::in_place, world, life, subscriber, Deliveries{&pending_}} {}

  /// It takes as long as the handler's mischief does, and so may be too late.
  void finish() {
    std::exception_ptr error;
    try {
      call_->misbehave(pending_.event());
    } catch (...) {
      error = std::current_exception();
    }
    if (!is_mishandled()) return end(error);
    switch (world_->random.below(3)) {
      case 0:
        call_->confess("drops its Pending");
        return;
      case 1:
        return keep_for_ever();
      default:
        call_->confess("ends its Pending twice");
        end(error);
        world_->scheduler.sleep(world_->random.up_to(5ms));
        end_in_vain();
    }
  }

  [[nodiscard]] bool is_mishandled() const {
    return world_->storm && world_->random.chance(world_->plan.mischief.mishandles);
  }

 private:
  void end(const std::exception_ptr& error) {
    call_.reset();
    const std::uint64_t steps = world_->scheduler.steps();
    if (pending_.stop_token().stop_requested() || world_->scheduler.now() > pending_.deadline()) {
      end_in_vain();
    } else if (error) {
      pending_.fail(error);
    } else {
      succeed();
    }
    if (world_->scheduler.steps() != steps) world_->trace.fail("to end a Pending has blocked");
  }

  void succeed() {
    const Number number = number_of(pending_.event());
    world_->trace.note("{} ends {}", subscriber_->name, name_of(number));
    world_->ledger.note_success(*subscriber_, number);
    if (kind_ == Kind::calls) return pending_.done();
    pending_.commit([world = world_, subscriber = subscriber_,
                     delivery = static_cast<const Delivery&>(pending_)](sqlite::Transaction& tx) {
      write_result(*world, tx, *subscriber, delivery);
    });
  }

  // The ledger is told of no success, so the event is lost if the relay heeds this `done`.
  void end_in_vain() const {
    if (kind_ == Kind::calls) return pending_.done();
    pending_.commit(
        [world = world_, name = name_of(number_of(pending_.event()))](sqlite::Transaction&) {
          world->trace.fail("a late or second ending of " + name + " is committed", {name});
        });
  }

  // Large ones would stall the subscriber for good, as they are meant to.
  void keep_for_ever() {
    call_->confess("never ends its Pending");
    call_->await_token();
    if (pending_.event().payload.size() > detail::bounds::least_pending_bytes) return;
    life_->kept_for_ever.push_back(std::move(pending_));
  }

  World* world_;
  Program::Life* life_;
  const SubscriberPlan* subscriber_;
  Kind kind_;
  sqlite::Pending pending_;
  std::optional<HandlerCall> call_;
};

void finish_later(World& world, Program::Life& life, std::shared_ptr<AsyncCall> call) {
  ++life.own_threads;
  world.scheduler
      .start(*life.process,
             [&world, &life, call = std::move(call)](const auto&) {
               world.scheduler.sleep(world.random.up_to(2000us));
               call->finish();
               --life.own_threads;
             })
      .detach();
}

}  // namespace

HandledEvents add_async_handler(World& world, Program::Life& life, Subscribed on,
                                const SubscriberPlan& subscriber, Kind kind) {
  return on.calls_async([&, kind](const Event& event, sqlite::Pending pending) {
    const std::string mark = mark_of(number_of(event));
    auto call = std::make_shared<AsyncCall>(world, life, subscriber, kind, std::move(pending));
    const bool throws = call->is_mishandled();
    if (world.random.chance(0.3)) {
      std::exchange(call, nullptr)->finish();
    } else {
      finish_later(world, life, std::move(call));
    }
    if (!throws) return;
    ++world.handler_faults;
    throw_any(world.random, mark);
  });
}

}  // namespace onceward::sim
