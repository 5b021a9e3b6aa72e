#include "tests/sim/app/handler_call.hpp"

#include <algorithm>

#include "tests/sim/app/middleware.hpp"

namespace onceward::sim {

using namespace std::chrono_literals;

HandlerCall::HandlerCall(World& world, Program::Life& life, const SubscriberPlan& subscriber,
                         const Deliveries& deliveries, const sqlite::Transaction* tx)
    : world_{&world},
      life_{&life},
      subscriber_{&subscriber},
      holds_lock_{tx != nullptr},
      disturbances_{life.process->disturbances} {
  world.ledger.note_call(subscriber, deliveries);
  const Delivery& first = *deliveries.front();
  const Number number = number_of(first.event());
  name_ = name_of(number);
  if (deliveries.size() == 1) mark_ = mark_of(number);
  call_ = life.calls.insert(life.calls.end(), {&subscriber, first.stop_token(), first.deadline()});
  for (const Delivery* each : deliveries) {
    call_->leases.push_back(life.leases.at({subscriber.name, number_of(each->event())}));
    call_->bytes += each->event().payload.size();
  }
  life.stopping_token = first.stopping();
  check_wrapped(world, deliveries, tx, Wrapped::handler);
  check_bounds(deliveries);
  running_ = world.flow.note_start(subscriber, deliveries);
}

HandlerCall::~HandlerCall() {
  life_->calls.erase(call_);
  world_->flow.note_end(running_);
}

void HandlerCall::misbehave(const Event& event) {
  world_->scheduler.point();
  name_ = name_of(number_of(event));
  if (world_->faulty == subscriber_) indulge(world_->vice);
  const LongCall& long_call = world_->long_call;
  if (long_call.subscriber == subscriber_ && long_call.number == number_of(event) &&
      long_call.process == nullptr) {
    take_long();
  }
  if (!world_->storm) return;
  const Mischief& mischief = world_->plan.mischief;
  Random& random = world_->random;
  const std::uint64_t fate = hash_text(0, event.id.str() + subscriber_->name);
  if (static_cast<double>(fate % 100'000) < mischief.kills * 100'000) {
    confess("kills its process");
    world_->kill(*life_->process);
  }
  // So that an event which is requeued dies again.
  if (subscriber_->mourns && !event.key && fate % 101 == 0) {
    confess("refuses it for good");
    throw PermanentError{mark_ + "never this one"};
  }
  if (offer_for_erasure(*world_, event.id)) meet_eraser(event);
  if (random.chance(mischief.hangs)) {
    const bool deaf = random.chance(0.5);
    hang(deaf, random.up_to(5000ms));
  }
  if (random.chance(mischief.dawdles)) {
    const Duration quarter = subscriber_->options.timeout.value() / 4;
    world_->scheduler.sleep(random.up_to(subscriber_->renews() ? 3 * quarter : quarter));
  }
  if (random.chance(mischief.fails)) fail();
  if (world_->plan.has_gates) meet_service(event);
}

void HandlerCall::meet_service(const Event& event) {
  Random& random = world_->random;
  // Calls must take time, or no limit on handlers would ever be reached.
  if (!holds_lock_ && random.chance(0.3)) world_->scheduler.sleep(random.up_to(5000us));
  if (world_->scheduler.now() < world_->outages[subscriber_->name]) {
    confess("meets the outage");
    throw std::runtime_error{world_->flow.note_failure(event, mark_)};
  }
  if (random.chance(world_->plan.mischief.holds)) hold_for_a_while(event);
}

void HandlerCall::hold_for_a_while(const Event& event) {
  Random& random = world_->random;
  const Hold hold = random.one_of({Hold::group, Hold::group, Hold::subscriber});
  const Duration time =
      world_->plan.has_long_holds && random.chance(0.3) ? long_hold : random.up_to(400ms);
  confess(fmt::format("holds its {} for {}", hold == Hold::group ? "group" : "subscriber",
                      format_duration(time)));
  throw RetryAfter{random.up_to(300ms), world_->flow.note_failure(event, mark_, hold, time), hold,
                   time};
}

// It outlasts the erasure, or else leaves an error for that to find.
void HandlerCall::meet_eraser(const Event& event) {
  Random& random = world_->random;
  if (!holds_lock_ && random.chance(0.7)) {
    world_->scheduler.wait(world_->scheduler.now() + subscriber_->options.timeout.value() / 4,
                           [&] { return world_->erasures.is_gone(number_of(event)); });
    if (random.chance(0.7)) return;
  }
  if (random.chance(0.6)) fail();
  if (random.chance(0.5)) {
    confess("pauses its subscriber");
    throw PauseSubscriber{mark_ + "someone must look"};
  }
  if (world_->plan.has_gates) hold_for_a_while(event);
}

void HandlerCall::await_token() {
  Scheduler& scheduler = world_->scheduler;
  const auto told_to_stop = [&] { return call_->stop.stop_requested(); };
  const SteadyTime due = std::max(call_->deadline, scheduler.now()) + 100ms;
  if (!scheduler.wait(due, told_to_stop) && life_->process->is_undisturbed_since(disturbances_)) {
    world_->trace.fail("the stop token of " + name_ + " has not fired at its deadline", {name_});
  }
  scheduler.wait(SteadyTime::max(), told_to_stop);
}

void HandlerCall::confess(std::string_view what) const {
  world_->trace.note("{} {} at {}", subscriber_->name, what, name_);
  ++world_->handler_faults;
}

void HandlerCall::check_bounds(const Deliveries& deliveries) const {
  const SubscriberOptions& options = subscriber_->options;
  const SteadyTime now = world_->scheduler.now();
  const auto check = [&](bool holds, std::string_view otherwise) {
    if (!holds) world_->trace.fail(fmt::format("{} {}", subscriber_->name, otherwise), {name_});
  };
  check(deliveries.size() <= options.max_batch, "got a batch that is too large");
  check(!call_->leases.front()->suspect || deliveries.size() == 1, "got a suspect in a batch");
  check(call_->deadline <= now + options.timeout.value(), "got too late a deadline");
  check(life_->stopping || !life_->stopping_token->stop_requested(),
        "was told of a stop that has not begun");
  for (const Delivery* each : deliveries) {
    check(each->event().attempt <= options.max_attempts, "got more attempts than it allows");
  }
  // A crash of an actor abandons calls at once, and their tokens fire a moment later.
  if (life_->relay == nullptr || life_->relay->health().restarts > 0) return;
  int own = 0;
  int suspects = 0;
  bool trial = false;
  for (const Program::Life::Call& call : life_->calls) {
    if (!life_->counts(call, now)) continue;
    own += call.subscriber == subscriber_ ? 1 : 0;
    suspects += call.leases.front()->suspect ? 1 : 0;
    trial = trial || call.leases.front()->on_trial;
  }
  check(own <= options.concurrency, "has more unfinished calls than its concurrency");
  check(!trial || suspects == 1, "runs a suspect beside another, and one is on trial");
}

void HandlerCall::indulge(Vice vice) {
  // While a handler is within its deadline, it may keep the write lock from everybody.
  constexpr int most_hangs_with_lock = 3;
  if (vice == Vice::cannot_settle) return;
  if (vice == Vice::fails || (holds_lock_ && world_->hangs_with_lock == most_hangs_with_lock)) {
    fail();
  }
  if (holds_lock_) ++world_->hangs_with_lock;
  if (vice == Vice::dawdles) {
    world_->scheduler.sleep(subscriber_->options.timeout.value() * 9 / 10);
  } else {
    hang(vice == Vice::hangs_deaf, 1h);
  }
}

void HandlerCall::take_long() {
  world_->long_call.process = life_->process;
  world_->long_call.stop = call_->stop;
  world_->scheduler.wait(
      world_->scheduler.now() + long_call_leases * subscriber_->options.lease.value(),
      [&] { return call_->stop.stop_requested(); });
  if (call_->stop.stop_requested()) throw std::runtime_error{"told to stop"};
}

// One that is deaf goes on after its token has fired, for `longer` at most.
void HandlerCall::hang(bool deaf, Duration longer) {
  confess(deaf ? "hangs, and ignores its stop token" : "hangs");
  await_token();
  if (!deaf) return;
  world_->scheduler.wait(world_->scheduler.now() + longer,
                         [&] { return !world_->storm && world_->faulty == nullptr; });
}

void HandlerCall::fail() {
  confess("throws");
  throw_any(world_->random, mark_);
}

void throw_any(Random& random, const std::string& mark) {
  const Duration delay = random.up_to(300ms);
  switch (random.below(8)) {
    case 0:
      throw PermanentError{mark + "never"};
    case 1:
      throw RetryAfter{delay, mark + "later"};
    case 2:
      throw Snooze{delay};
    case 3:
      throw std::runtime_error{mark + std::string(2 * limits::error_bytes, 'x')};
    default:
      throw std::runtime_error{mark + "not now"};
  }
}

void forbid_commit_if_stopped(World& world, sqlite::Transaction& tx, const Delivery& delivery) {
  if (!delivery.stop_token().stop_requested()) return;
  tx.after_commit([&world, name = name_of(number_of(delivery.event()))] {
    world.trace.fail(name + " has committed after its stop token fired", {name});
  });
}

void write_effect(World& world, sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                  const Event& event) {
  change_timer_in_handler(world, tx, event, world.ledger.write_effect(tx, subscriber, event));
  world.erasures.note_write(tx.db(), number_of(event), "an effect");
}

void write_result(World& world, sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                  const Delivery& delivery) {
  check_wrapped(world, {&delivery}, &tx, Wrapped::commit);
  write_effect(world, tx, subscriber, delivery.event());
  forbid_commit_if_stopped(world, tx, delivery);
}

}  // namespace onceward::sim
