// The programs that run on the simulated machine.

#include <algorithm>
#include <onceward/operations.hpp>

#include "runtime/delivery/sizing.hpp"
#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

struct ChangedItsMind {};

void wait_until(World& world, const SteadyTime& time) {
  world.scheduler.wait(time, [&] { return time <= world.scheduler.now(); });
}

// One transaction. It is repeated under `once` for as long as the store fails it.
void place_order(World& world, const sqlite::Store& store) {
  const int count =
      std::min(world.events_left, world.random.between(1, world.plan.most_per_transaction));
  const bool rolls_back = world.random.chance(0.05);
  const std::string id = std::to_string(world.random.bits());
  for (;; world.scheduler.sleep(50ms)) {
    std::vector<Number> numbers;
    try {
      const Verdict verdict = store.once("shop", id, [&](sqlite::Transaction& tx) {
        numbers = append_events(world, tx, count);
        world.scheduler.point();
        if (rolls_back) throw ChangedItsMind{};
      });
      if (verdict == Verdict::applied) world.ledger.note_committed(numbers);
      world.events_left -= std::min(count, world.events_left);
      return;
    } catch (const ChangedItsMind&) {
      world.ledger.note_rolled_back(numbers);
      return;
    } catch (const StoreError& error) {
      world.trace.note("cannot append: {}", error.what());
    } catch (const SQLite::Exception& error) {
      world.trace.note("cannot append: {}", error.what());
    }
  }
}

void produce(World& world, const sqlite::Store& store) {
  const Plan& plan = world.plan;
  const Duration pause =
      plan.storm * std::min(plan.most_per_transaction, plan.events) / plan.events;
  while (world.events_left > 0) {
    place_order(world, store);
    if (world.storm) world.scheduler.sleep(world.random.up_to(pause));
  }
}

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
      return operations.resume(subscriber.name);
    case 3:
      says("requeues the dead letters of");
      operations.requeue(own);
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

// For each subscriber: its runners, those that are stuck, and two to interrupt each that runs. The
// rest are for the relay itself.
void check_threads(World& world, const Process& process) {
  std::size_t most = 16;
  for (const SubscriberPlan& each : world.plan.subscribers) {
    const std::size_t concurrency = each.options.concurrency.value();
    most += 3 * concurrency + detail::stuck_limit(concurrency);
  }
  if (process.threads > most) world.trace.fail(fmt::format("it has {} threads", process.threads));
}

}  // namespace

std::vector<Number> append_events(World& world, sqlite::Transaction& tx, int count) {
  const Plan& plan = world.plan;
  Random& random = world.random;
  std::vector<Number> numbers;
  while (std::ssize(numbers) < count) {
    NewEvent event{random.chance(0.01) ? tags.back() : tags[random.below(tags.size() - 1)], ""};
    if (random.chance(plan.keyed)) event.options.key = fmt::format("k{}", random.below(plan.keys));
    if (world.storm && random.chance(plan.delayed)) event.options.delay = random.up_to(500ms);
    const std::size_t padding_bytes = random.chance(plan.large) ? random.below(24 << 20) : 0;
    numbers.push_back(world.ledger.append(tx, std::move(event), padding_bytes));
  }
  return numbers;
}

void run_producer(World& world, Program& program) {
  produce(world, world.open_store(&program.life()));
  world.scheduler.sleep(24h);
}

void run_operator(World& world, Program& program) {
  const sqlite::Store store = world.open_store(&program.life());
  Operations operations{store};
  for (world.scheduler.sleep(world.random.up_to(1000ms)); world.storm;
       world.scheduler.sleep(world.random.up_to(1000ms))) {
    try {
      operate(world, operations);
      if (world.random.chance(0.02)) delete_keys(world, store);
    } catch (const Error& error) {
      world.trace.note("is refused: {}", error.what());
    }
  }
  world.operator_has_left = true;
  world.scheduler.sleep(24h);
}

void run_worker(World& world, Program& program) {
  Scheduler& scheduler = world.scheduler;
  Program::Life& life = program.life();
  const sqlite::Store store = world.open_store(&life);
  Relay relay{store, options_for(world, life)};
  const bool old = world.plan.has_old_worker && program.index == world.plan.workers - 1;
  for (const SubscriberPlan& subscriber : world.plan.subscribers) {
    if (subscriber.late && !world.late_subscriber_is_deployed) continue;
    for (const HandlerPlan& handler : std::span{subscriber.handlers}.first(
             old && !subscriber.late ? 1 : subscriber.handlers.size())) {
      add_handler(world, life, relay, subscriber, handler);
    }
  }
  try {
    relay.start();
  } catch (const Error& error) {
    if (dynamic_cast<const InvalidInput*>(&error) != nullptr) world.trace.fail(error.what());
    world.trace.note("cannot start: {}", error.what());
    return;
  }
  life.relay = &relay;
  if (program.index == 0) {
    scheduler.start(*life.process, [&world, store](const auto&) { produce(world, store); })
        .detach();
  }
  while (!scheduler.wait(scheduler.now() + 500ms, [&] { return life.told_to_stop; })) {
    check_threads(world, *life.process);
  }

  const SteadyTime due = scheduler.now() + world.plan.relay.shutdown_grace + 5s;
  const SteadyTime frozen_until = life.process->frozen_until;
  world.trace.headline("stops");
  life.relay = nullptr;
  relay.stop();
  life.stopped = true;
  if (scheduler.now() > due && life.process->frozen_until == frozen_until) {
    world.trace.fail("the stop took too long");
  }
  // What is left of the relay gets the chance to misbehave.
  scheduler.sleep(world.random.up_to(200ms));
}

void keep_programs_running(World& world) {
  const auto needs_start = [](const Program& program) {
    return program.start_at == SteadyTime::max() && !program.is_running();
  };
  for (;;) {
    SteadyTime next = SteadyTime::max();
    for (Program& program : world.programs) {
      if (needs_start(program))
        program.start_at = world.scheduler.now() + world.random.up_to(500ms);
      if (program.start_at > world.scheduler.now()) {
        next = std::min(next, program.start_at);
        continue;
      }
      program.start_at = SteadyTime::max();
      Process& process = world.scheduler.new_process(program.name);
      program.lives.push_back({&process});
      world.scheduler
          .start(process,
                 [&](const auto&) {
                   world.trace.headline("starts");
                   program.main(world, program);
                   world.kill(process);
                 })
          .detach();
    }
    world.scheduler.wait(next, [&] { return std::ranges::any_of(world.programs, needs_start); });
  }
}

}  // namespace onceward::sim
