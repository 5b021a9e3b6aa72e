// The application's handlers: their effects, their mischief, and the bounds that they can see.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

using Deliveries = std::vector<const Delivery*>;

/// One call of a handler.
class Invocation {
 public:
  Invocation(World& world, Program::Life& life, const SubscriberPlan& subscriber,
             const Deliveries& deliveries, bool holds_lock)
      : world_{&world},
        life_{&life},
        subscriber_{&subscriber},
        holds_lock_{holds_lock},
        disturbances_{life.process->disturbances} {
    world.ledger.note_call(subscriber, deliveries);
    const Number first = number_of(deliveries.front()->event());
    call_ = life.calls.insert(life.calls.end(), {&subscriber, deliveries.front()->stop_token(),
                                                 world.scheduler.now() + world.plan.relay.timeout,
                                                 life.leases.at({subscriber.name, first})});
    for (const Delivery* each : deliveries) call_->bytes += each->event().payload.size();
    check_bounds(deliveries);
  }
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation() { life_->calls.erase(call_); }

  /// Returns if the handler is to succeed for the event.
  void misbehave(const Event& event) {
    world_->scheduler.point();
    name_ = name_of(number_of(event));
    if (world_->faulty == subscriber_) indulge(world_->vice);
    if (!world_->storm) return;
    const Mischief& mischief = world_->plan.mischief;
    Random& random = world_->random;
    const std::uint64_t fate = hash_text(0, event.id.str() + subscriber_->name);
    if (static_cast<double>(fate % 100'000) < mischief.kills * 100'000) {
      confess("kills its process");
      world_->kill(*life_->process);
    }
    if (random.chance(mischief.hangs)) hang(random.chance(0.5), random.up_to(5000ms));
    if (random.chance(mischief.dawdles)) {
      world_->scheduler.sleep(random.up_to(world_->plan.relay.timeout / 4));
    }
    if (random.chance(mischief.fails)) fail();
  }

 private:
  void check_bounds(const Deliveries& deliveries) const {
    const SubscriberOptions& options = subscriber_->options;
    const std::string name = name_of(number_of(deliveries.front()->event()));
    const auto check = [&](bool holds, std::string_view otherwise) {
      if (!holds) world_->trace.fail(fmt::format("{} {}", subscriber_->name, otherwise), {name});
    };
    check(deliveries.size() <= options.max_batch, "got a batch that is too large");
    check(!call_->lease.suspect || deliveries.size() == 1, "got a suspect in a batch");
    for (const Delivery* each : deliveries) {
      check(each->event().attempt <= options.max_attempts, "got more attempts than it allows");
    }
    // A crash of an actor abandons calls at once, and their tokens fire a moment later.
    if (life_->relay == nullptr || life_->relay->health().restarts > 0) return;
    int own = 0;
    int suspects = 0;
    bool trial = false;
    for (const Program::Life::Call& call : life_->calls) {
      if (call.stop.stop_requested() || world_->scheduler.now() > call.deadline) continue;
      own += call.subscriber == subscriber_ ? 1 : 0;
      suspects += call.lease.suspect ? 1 : 0;
      trial = trial || call.lease.on_trial;
    }
    check(own <= options.concurrency, "runs more handlers than its concurrency");
    check(!trial || suspects == 1, "runs a suspect beside another, and one is on trial");
  }

  void indulge(Vice vice) {
    // While a handler is within its deadline, it may keep the write lock from everybody.
    constexpr int most_hangs_with_lock = 3;
    if (vice == Vice::cannot_settle) return;
    if (vice == Vice::fails || (holds_lock_ && world_->hangs_with_lock == most_hangs_with_lock)) {
      fail();
    }
    if (holds_lock_) ++world_->hangs_with_lock;
    if (vice == Vice::dawdles) {
      world_->scheduler.sleep(world_->plan.relay.timeout * 9 / 10);
    } else {
      hang(vice == Vice::hangs_deaf, 1h);
    }
  }

  // One that is deaf goes on after its token has fired, for `longer` at most.
  void hang(bool deaf, Duration longer) {
    confess(deaf ? "hangs, and ignores its stop token" : "hangs");
    Scheduler& scheduler = world_->scheduler;
    const auto told_to_stop = [&] { return call_->stop.stop_requested(); };
    const SteadyTime due = std::max(call_->deadline, scheduler.now()) + 100ms;
    if (!scheduler.wait(due, told_to_stop) && life_->process->disturbances == disturbances_ &&
        life_->process->threads < life_->process->thread_limit) {
      world_->trace.fail("the stop token of " + name_ + " has not fired at its deadline", {name_});
    }
    scheduler.wait(SteadyTime::max(), told_to_stop);
    if (!deaf) return;
    scheduler.wait(scheduler.now() + longer,
                   [&] { return !world_->storm && world_->faulty == nullptr; });
  }

  [[noreturn]] void fail() {
    confess("throws");
    const Duration delay = world_->random.up_to(300ms);
    switch (world_->random.below(8)) {
      case 0:
        throw PermanentError{"never"};
      case 1:
        throw RetryAfter{delay};
      case 2:
        throw Snooze{delay};
      case 3:
        throw std::runtime_error{std::string(2 * limits::error_bytes, 'x')};
      default:
        throw std::runtime_error{"not now"};
    }
  }

  void confess(std::string_view what) const {
    world_->trace.note("{} {} at {}", subscriber_->name, what, name_);
    ++world_->handler_faults;
  }

  World* world_;
  Program::Life* life_;
  const SubscriberPlan* subscriber_;
  bool holds_lock_;
  int disturbances_;
  std::list<Program::Life::Call>::iterator call_;
  std::string name_;
};

template <class Each>
Deliveries pointers_to(std::span<Each> deliveries) {
  Deliveries pointers;
  for (const Delivery& each : deliveries) pointers.push_back(&each);
  return pointers;
}

}  // namespace

void add_handler(World& world, Program::Life& life, Relay<sqlite::Driver>& relay,
                 const SubscriberPlan& subscriber, const HandlerPlan& handler) {
  const auto write = [&](sqlite::Transaction& tx, std::span<const Delivery> deliveries) {
    Invocation invocation{world, life, subscriber, pointers_to(deliveries), true};
    for (const Delivery& delivery : deliveries) {
      const Event& event = delivery.event();
      world.ledger.write_effect(tx, subscriber, number_of(event));
      if (world.storm && event.tag == tags.front() && world.random.chance(0.05)) {
        world.ledger.append(tx, {"b", "", {.key = event.key}});
      }
      invocation.misbehave(event);
      world.ledger.note_success(subscriber, number_of(event));
    }
  };
  const auto call = [&](std::span<sqlite::Call> calls) {
    Invocation invocation{world, life, subscriber, pointers_to(calls), false};
    for (sqlite::Call& each : calls) {
      const Number number = number_of(each.event());
      invocation.misbehave(each.event());
      world.ledger.note_success(subscriber, number);
      if (handler.kind != Kind::commits) continue;
      each.commit(
          [&](sqlite::Transaction& tx) { world.ledger.write_effect(tx, subscriber, number); });
      if (world.storm) invocation.misbehave(each.event());
    }
  };
  const auto write_one = [write](const Event&, sqlite::Transaction& tx, const Delivery& delivery) {
    write(tx, {&delivery, 1});
  };
  const auto write_batch = [write](std::span<const Event>, sqlite::Transaction& tx,
                                   std::span<const Delivery> all) { write(tx, all); };

  auto on = relay.on(subscriber.name, {handler.tag}, subscriber.options);
  if (handler.kind == Kind::sets) {
    handler.batch ? on.sets_batch(write_batch) : on.sets(write_one);
  } else if (handler.kind == Kind::adds) {
    handler.batch ? on.adds_batch(write_batch) : on.adds(write_one);
  } else if (handler.batch) {
    on.calls_batch([call](std::span<const Event>, std::span<sqlite::Call> all) { call(all); });
  } else {
    on.calls([call](const Event&, sqlite::Call& one) { call({&one, 1}); });
  }
}

}  // namespace onceward::sim
