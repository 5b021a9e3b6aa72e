// Those who set, replace and cancel timers: a program with two clients, handlers, and the scenario.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

struct RolledBack {};

using TimerWork = std::function<void(const TimerClient&)>;

/// With no store, in plain SQL on a connection of its own.
void as_client(World& world, const sqlite::Store* store, const TimerWork& work) {
  if (store != nullptr) {
    return store->transact([&](sqlite::Transaction& tx) { work({&tx.db(), &tx}); });
  }
  SQLite::Database db{database_file, SQLite::OPEN_READWRITE, busy_timeout.count()};
  world.connect(db);
  db.exec("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  work({&db});
  db.exec("COMMIT");
}

std::string draw_timer_name(World& world) {
  const std::string& latest = world.timers.latest().first;
  if (!latest.empty() && world.random.chance(0.5)) return latest;
  return fmt::format("t{}", world.random.below(4));
}

void change_timer(World& world, const TimerClient& client, const Ledger::Inherited& inherited) {
  Random& random = world.random;
  const std::string name = draw_timer_name(world);
  if (random.chance(0.25)) return world.timers.cancel(client, name);
  NewEvent event = draw_event(world);
  // What a timer's handler sets could otherwise go on for ever.
  event.options.headers.erase(header::begets);
  event.options.timer = name;
  event.options.delay = random.up_to(random.one_of({0ms, 50ms, 600ms, 600ms}));
  if (client.library != nullptr && random.chance(0.4)) {
    event.options.max_delay = random.up_to(600ms);
  }
  // All events of a key have one group, which is none only if they inherit none.
  if (!event.options.group && inherited.group) event.options.key.reset();
  world.timers.set(client, std::move(event), inherited);
}

// Half of the time it aims at the moment when a timer is due.
void await_next_change(World& world) {
  const Duration left = world.timers.latest().second - world.wall_time();
  if (left > 0ms && left < 1s && world.random.chance(0.5)) {
    world.scheduler.sleep(left - 2ms + world.random.up_to(4000us));
  } else {
    world.scheduler.sleep(world.random.up_to(world.plan.storm / 8));
  }
}

void keep_changing_timers(World& world, const sqlite::Store* store) {
  Random& random = world.random;
  const TimerWork work = [&](const TimerClient& client) {
    // A worker may find the timer due meanwhile, and wait for the lock to fire it.
    if (random.chance(0.3)) world.scheduler.sleep(random.up_to(20ms));
    for (int left = random.between(1, 3); left > 0 && world.storm; --left) {
      change_timer(world, client, {});
    }
    if (random.chance(0.1)) throw RolledBack{};
  };
  for (await_next_change(world); world.storm; await_next_change(world)) {
    try {
      as_client(world, store, work);
    } catch (const RolledBack&) {
      world.trace.note("rolls back");
    } catch (const StoreError& error) {
      world.trace.note("cannot change timers: {}", error.what());
    } catch (const SQLite::Exception& error) {
      world.trace.note("cannot change timers: {}", error.what());
    }
  }
}

}  // namespace

void run_timer_clients(World& world, Program& program) {
  const sqlite::Store store = world.open_store(&program.life());
  world.scheduler
      .start(*program.life().process,
             [&world](const auto&) { keep_changing_timers(world, nullptr); })
      .detach();
  keep_changing_timers(world, &store);
  world.scheduler.sleep(24h);
}

void change_timer_in_handler(World& world, sqlite::Transaction& tx, const Event& cause,
                             Ledger::Begetting begetting) {
  if (!world.plan.has_timers || begetting == Ledger::Begetting::none) return;
  const TimerClient client{&tx.db(), world.random.chance(0.7) ? &tx : nullptr};
  if (begetting == Ledger::Begetting::again) {
    world.timers.change_in_vain(client, draw_timer_name(world), number_of(cause));
  } else if (world.storm) {
    change_timer(
        world, client,
        client.library != nullptr ? world.ledger.inherited_from(cause) : Ledger::Inherited{});
  }
}

// No timer is set after the storm, and the write lock waits for those that were set in it.
void await_timers(World& world, const sqlite::Store& store) {
  if (!world.plan.has_timers) return;
  // A worker learns that the clock has jumped only when it next looks.
  const Duration allowed =
      2s + (world.plan.has(Fault::clock_jump) ? world.plan.relay.poll_interval.value() : 0ms);
  const Timestamp began = world.wall_time();
  const auto is_any_left = [&](sqlite::Transaction& tx) {
    SQLite::Statement first{tx.db(), "SELECT number, due_at FROM timers ORDER BY due_at LIMIT 1"};
    if (!first.executeStep()) return false;
    const Timestamp due{Duration{first.getColumn(1).getInt64()}};
    if (world.wall_time() <= std::max(due, began) + allowed) return true;
    const std::string name = name_of(Number{first.getColumn(0).getInt64()});
    world.trace.fail("the timer of " + name + " has not fired, though it is due", {name});
  };
  while (store.transact(is_any_left)) world.scheduler.sleep(100ms);
}

void try_timers(World& world, const sqlite::Store& store, const SubscriberPlan& subscriber,
                const std::string& tag) {
  if (!world.plan.has_timers) return;
  for (const sqlite::Store* through : {&store, static_cast<const sqlite::Store*>(nullptr)}) {
    const Duration last_delay = world.random.up_to(200ms);
    Number number{};
    // The workers have gone to sleep over the first setting when the second comes.
    for (const Duration delay : {Duration{1h}, last_delay}) {
      world.scheduler.sleep(100ms);
      as_client(world, through, [&](const TimerClient& client) {
        number = world.timers.set(client, {tag, "", {.delay = delay, .timer = "probe"}});
      });
    }
    if (world.scheduler.wait(world.scheduler.now() + last_delay + 500ms,
                             [&] { return world.ledger.succeeded(subscriber, number); })) {
      continue;
    }
    world.trace.fail("no idle worker has fired the timer of " + name_of(number), {name_of(number)});
  }
}

}  // namespace onceward::sim
