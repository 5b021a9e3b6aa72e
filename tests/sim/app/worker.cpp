// The program that runs a relay until it is told to stop.

#include <algorithm>

#include "runtime/delivery/sizing.hpp"
#include "tests/sim/app/middleware.hpp"
#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

void wait_until(World& world, const SteadyTime& time) {
  world.scheduler.wait(time, [&] { return time <= world.scheduler.now(); });
}

RelayOptions options_for(World& world, Program::Life& life) {
  RelayOptions options = world.plan.relay;
  options.log_sink = [&](const LogRecord& record) {
    wait_until(world, life.log_blocked_until);
    if (record.level == LogLevel::debug) return;
    const std::string line = to_text(record);
    world.trace.note("logs {:.200}", line);
    const bool unprovoked =
        line.find(" crashed: ") != std::string::npos && !line.ends_with("\"a bug\"");
    const bool false_alarm = line.find("mended now") != std::string::npos ||
                             line.find("are stalled") != std::string::npos;
    if (false_alarm && !world.keys_were_deleted) world.trace.fail(line);
    if (unprovoked && record.level == LogLevel::error) world.trace.fail(line);
  };
  if (world.plan.has_observer) {
    options.observer = [&](const Observation&) {
      if (life.observer_blocked_until > world.scheduler.now())
        wait_until(world, life.observer_blocked_until);
    };
  }
  return options;
}

// Asynchronous calls need threads only to be started and committed, however many are unfinished.
std::size_t most_runners(const SubscriberPlan& subscriber) {
  const std::size_t concurrency = subscriber.options.concurrency.value();
  const bool blocks = std::ranges::any_of(
      subscriber.handlers, [](const HandlerPlan& each) { return each.form != Form::async; });
  return blocks ? concurrency
                : std::min(concurrency, detail::bounds::starters + detail::bounds::committers);
}

// For each subscriber: its runners, those that are stuck, and two to interrupt each that runs. The
// rest are for the relay itself. A companion is never stuck.
void check_threads(World& world, const Program::Life& life) {
  std::size_t most = 16 + 3 * companion_concurrency * world.plan.companions().size();
  for (const SubscriberPlan& each : world.plan.subscribers) {
    most += 3 * most_runners(each) + detail::stuck_limit(most_runners(each));
  }
  const std::size_t threads = life.process->threads - life.own_threads;
  if (threads > most) world.trace.fail(fmt::format("it has {} threads", threads));
}

void subscribe(World& world, Program& program, Relay<sqlite::Driver>& relay) {
  const bool old = world.plan.has_old_worker && program.index == world.plan.workers - 1;
  for (const SubscriberPlan& subscriber : world.plan.subscribers) {
    if (subscriber.late && !world.late_subscriber_is_deployed) continue;
    for (const HandlerPlan& handler : std::span{subscriber.handlers}.first(
             old && !subscriber.late ? 1 : subscriber.handlers.size())) {
      add_handler(world, program.life(), relay, subscriber, handler);
    }
  }
  if (world.plan.has_undertaker) add_undertaker(world, relay);
  wrap_attempts(world, relay);
}

// The stop begins before the caller next waits.
void expect_handlers_to_hear_of_stop(World& world, Program::Life& life) {
  if (!life.stopping_token) return;
  const auto check = [&world, &life, before = life.process->disturbances](const auto&) {
    const auto has_fired = [&] { return life.stopping_token->stop_requested(); };
    if (!world.scheduler.wait(world.scheduler.now() + 20ms, has_fired) &&
        life.process->is_undisturbed_since(before)) {
      world.trace.fail("stopping() has not fired as the grace period began");
    }
  };
  world.scheduler.start(*life.process, check).detach();
}

void stop_relay(World& world, Program::Life& life, AnyRelay& relay) {
  Scheduler& scheduler = world.scheduler;
  const SteadyTime due = scheduler.now() + world.plan.relay.shutdown_grace + 5s;
  const SteadyTime frozen_until = life.process->frozen_until;
  const int requests = world.random.between(0, 2);
  world.trace.headline(fmt::format("stops, with {} requests", requests));
  life.relay = nullptr;
  life.stopping = true;
  expect_handlers_to_hear_of_stop(world, life);

  const auto callbacks = std::make_shared<int>(0);
  const std::uint64_t steps = scheduler.steps();
  for (int made = 0; made < requests; ++made) {
    relay.request_stop([&life, callbacks](Stopped) {
      ++*callbacks;
      life.stopped = true;
    });
  }
  if (scheduler.steps() != steps) world.trace.fail("request_stop has waited");
  const auto all_came = [&] { return *callbacks == requests; };
  if (requests == 0 || world.random.chance(0.3)) {
    relay.stop();
    life.stopped = true;
  } else {
    scheduler.wait(due + 1ms, all_came);
  }
  if (scheduler.now() > due && life.process->frozen_until == frozen_until) {
    world.trace.fail("the stop took too long");
  }
  // What is left of the relay gets the chance to misbehave.
  scheduler.sleep(world.random.up_to(200ms));
  if (!scheduler.wait(scheduler.now() + 5s, all_came) &&
      life.process->frozen_until == frozen_until) {
    world.trace.fail(fmt::format("{} stop requests have {} callbacks", requests, *callbacks));
  }
}

}  // namespace

void run_worker(World& world, Program& program) {
  Scheduler& scheduler = world.scheduler;
  Program::Life& life = program.life();
  const sqlite::Store store = world.open_store(&life);
  life.store = &store;
  Relay relay{store, options_for(world, life)};
  subscribe(world, program, relay);
  try {
    relay.start();
  } catch (const Error& error) {
    if (dynamic_cast<const InvalidInput*>(&error) != nullptr) world.trace.fail(error.what());
    world.trace.note("cannot start: {}", error.what());
    return;
  }
  life.relay = &relay;
  if (program.index == 0) {
    scheduler.start(*life.process, [&world, store](const auto&) { produce(world, store, false); })
        .detach();
  }
  while (!scheduler.wait(scheduler.now() + 500ms, [&] { return life.told_to_stop; })) {
    check_threads(world, life);
  }
  stop_relay(world, life, relay);
}

}  // namespace onceward::sim
