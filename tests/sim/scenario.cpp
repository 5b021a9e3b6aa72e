// The course of one run: a storm of faults, the recovery, one faulty subscriber, long calls, and
// the calm.

#include "tests/sim/scenario.hpp"

#include <algorithm>
#include <csignal>
#include <onceward/doctor.hpp>
#include <onceward/operations.hpp>

#include "runtime/store/operations_backend.hpp"
#include "runtime/transaction/store_core.hpp"
#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

class Scenario {
 public:
  explicit Scenario(World& world)
      : world_{&world}, plan_{&world.plan}, scheduler_{&world.scheduler} {}

  std::uint64_t run() {
    install();
    world_->storm = true;
    scheduler_
        ->start(scheduler_->process(), [this](const auto&) { keep_programs_running(*world_); })
        .detach();
    blow_storm(*world_);
    // It is opened only now, as it would not survive a loss of power.
    store_ = world_->open_store(nullptr);
    if (plan_->has_long_holds) scheduler_->sleep(long_hold);
    recover();
    await_free_rates();
    try_one_faulty_subscriber();
    recover();
    await_free_rates();
    try_long_calls();
    try_calm();
    return judge();
  }

 private:
  void install() {
    sqlite::Store store = world_->open_store(nullptr);
    if (plan_->cleans_up) store.set_retention({.processed = 2s, .keep = plan_->kept_tags()});
    store.transact([&](sqlite::Transaction& tx) {
      Ledger::create_tables(tx.db());
      create_death_tables(tx.db());
      TimerLedger::create_tables(tx.db());
      ErasureLedger::create_tables(tx.db());
      if (plan_->has_gates) create_lease_trigger(tx.db());
      break_database(world_->broken, tx.db());
      tx.db().exec(R"(
        CREATE TRIGGER refuse AFTER UPDATE OF processed_at ON outbox_events
        WHEN NEW.processed_at IS NOT NULL AND refused(NEW.subscriber, NEW.payload)
        BEGIN SELECT RAISE(ABORT, 'the trigger refuses'); END)");
    });
    for (const SubscriberPlan& subscriber : plan_->subscribers) {
      for (const HandlerPlan& handler : subscriber.handlers) {
        if (!subscriber.late) Operations{store}.subscribe(subscriber.name, {handler.tag});
      }
    }
    if (plan_->has_undertaker) {
      Operations{store}.subscribe(undertaker, {std::string{DeadLetter::event_tag}});
    }
    for (int at = 0; at < plan_->workers; ++at) {
      world_->programs.push_back({fmt::format("worker{}", at), run_worker, at, true});
    }
    world_->programs.push_back({"producer", run_producer});
    world_->programs.push_back({"operator", run_operator});
    if (plan_->has_timers) world_->programs.push_back({"timers", run_timer_clients});
    if (plan_->has_erasure) world_->programs.push_back({"eraser", run_eraser});
  }

  template <class Test>
  void expect_within(SteadyDuration time, std::string_view what, const Test& holds) {
    for (const SteadyTime due = scheduler_->now() + time; !holds(); scheduler_->sleep(50ms)) {
      if (scheduler_->now() > due)
        fail_with_backlog(fmt::format("it took too long until {}", what));
    }
  }

  [[noreturn]] void fail_with_backlog(const std::string& why) {
    Operations operations{*store_};
    std::vector<std::string> names;
    for (const RowState state : {RowState::running, RowState::pending, RowState::failed}) {
      std::vector<Row> rows = operations.list({}, {.state = state, .limit = 10'000}).rows;
      std::erase_if(rows, [&](const Row& row) {
        return (state == RowState::failed && !row.subscriber) ||
               (world_->faulty != nullptr && row.subscriber == world_->faulty->name);
      });
      for (const Row& row : std::span{rows}.last(std::min<std::size_t>(rows.size(), 3))) {
        names.push_back(name_of(number_in(operations.show(row.id, 20).payload)));
        world_->trace.headline(fmt::format("{} is still {} for {}", names.back(), to_string(state),
                                           row.subscriber.value_or("nobody")));
      }
    }
    world_->trace.fail(why, names);
  }

  /// With `sound_only`, of the subscribers that are not faulty.
  std::int64_t unfinished(bool sound_only = false) {
    const Backlog backlog = Operations{*store_}.backlog();
    if (!sound_only) return backlog.size.pending + backlog.size.running;
    std::int64_t rows = 0;
    for (const Backlog::Subscriber& each : backlog.subscribers) {
      if (each.name != world_->faulty->name)
        rows += each.size.pending + each.size.running + each.size.failed;
    }
    return rows;
  }

  [[nodiscard]] bool workers_are_healthy() const {
    return std::ranges::all_of(world_->programs, [this](Program& each) {
      return !each.is_worker || (each.is_running() && !each.life().told_to_stop &&
                                 each.life().process->frozen_until <= scheduler_->now() &&
                                 each.life().relay != nullptr && each.life().relay->health().ok());
    });
  }

  [[nodiscard]] bool is_rebuilding() const {
    const detail::Registry registry =
        detail::Access::core(*store_)->backend().operations().registry();
    return std::ranges::any_of(plan_->subscribers, [&](const SubscriberPlan& each) {
      return registry.rebuild_of(each.name) != detail::Registry::Rebuild::none;
    });
  }

  // The longest that anything waits after a fault is the backoff of 30 s, and what the clock lost.
  void recover() {
    constexpr auto longest_wait = 60s;
    expect_within(longest_wait, "all was appended", [&] {
      return world_->events_left == 0 && world_->operator_has_left && world_->eraser_has_left;
    });
    expect_within(longest_wait, "the workers were healthy", [&] { return workers_are_healthy(); });
    expect_within(longest_wait, "the rebuilds had ended", [&] { return !is_rebuilding(); });
    await_timers(*world_, *store_);
    Operations operations{*store_};
    for (const SubscriberPlan& each : plan_->subscribers) resume(*world_, operations, each);
    const auto requeue = [&] {
      std::int64_t rows = 0;
      for (const std::string& name : plan_->names()) {
        const Filter own{.subscriber = name};
        if (operations.count_dead_letters(own) > 0) rows += operations.requeue(own);
      }
      return rows;
    };
    for (std::int64_t left = unfinished(); requeue() > 0 || left > 0; left = unfinished()) {
      left = unfinished();
      expect_within(longest_wait, "the backlog shrank",
                    [&] { return left == 0 || requeue() > 0 || unfinished() < left; });
      scheduler_->sleep(100ms);
    }
    expect_within(longest_wait, "the workers were healthy", [&] { return workers_are_healthy(); });
    world_->trace.headline("all is delivered");
  }

  // The steps that follow have bounds on time, which the backlog's starts must not use up.
  void await_free_rates() {
    if (!plan_->has_gates) return;
    SQLite::Database db{database_file, SQLite::OPEN_READWRITE, busy_timeout.count()};
    const auto last_expiry = db.execAndGet("SELECT max(expires_at) FROM outbox_starts").getInt64();
    const Duration left = Timestamp{Duration{last_expiry}} - world_->wall_time();
    if (left > 60s)
      world_->trace.fail("a start counts against a rate for " + format_duration(left));
    scheduler_->sleep(std::max(left, Duration::zero()));
  }

  void try_one_faulty_subscriber() {
    constexpr int events = 40;
    Random& random = world_->random;
    const SubscriberPlan& faulty = plan_->subscribers[random.below(plan_->subscribers.size())];
    world_->faulty = &faulty;
    world_->vice = random.one_of(
        {Vice::fails, Vice::hangs, Vice::hangs_deaf, Vice::dawdles, Vice::cannot_settle});
    constexpr std::array vices{"fails", "hangs", "hangs and is deaf", "dawdles", "cannot settle"};
    world_->trace.fault(
        fmt::format("{} always {}", faulty.name, vices.at(static_cast<std::size_t>(world_->vice))));
    if (world_->vice == Vice::cannot_settle) {
      world_->refuses = [&](std::string_view subscriber, Number) {
        return subscriber == faulty.name;
      };
    }
    if (random.chance(0.5)) {
      world_->trace.fault("all logs and observers block");
      for (Program& each : world_->programs) {
        each.life().log_blocked_until = each.life().observer_blocked_until = SteadyTime::max();
      }
    }

    const std::string held_up = "the others have not finished while " + faulty.name + " is faulty";
    for (int round = 0; round < 2; ++round) {
      try {
        store_->transact([&](sqlite::Transaction& tx) { append_events(*world_, tx, events); });
      } catch (const Contention&) {
        fail_with_backlog(held_up + ", as they cannot append");
      }
      const SteadyTime began = scheduler_->now();
      while (unfinished(true) > 0) {
        const SteadyDuration work =
            events * 2 * std::ssize(plan_->names()) * plan_->machine.sync_time;
        const SteadyDuration locked = world_->hangs_with_lock * (plan_->relay.timeout + 100ms);
        // The lowest rate lets all of the events through in a second.
        const SteadyDuration paced = world_->flow.paced_at() > began ? 2s : 0s;
        if (scheduler_->now() > began + 2s + work + locked + paced) {
          fail_with_backlog(held_up);
        }
        scheduler_->sleep(50ms);
      }
      scheduler_->sleep(random.up_to(2 * plan_->relay.timeout));
    }
    end_faults(*world_);
  }

  void try_long_calls() {
    for (const SubscriberPlan& each : plan_->subscribers) {
      if (!each.renews()) continue;
      for (const Upset upset : {Upset::none, Upset::lease_taken, Upset::freeze, Upset::crash}) {
        try_long_call(*world_, *store_, each, upset);
        recover();
      }
    }
  }

  void try_calm() {
    const SubscriberPlan& first = plan_->subscribers.front();
    const std::string tag = first.handler_for(tags[0]) != nullptr ? tags[0] : tags[1];
    try_timers(*world_, *store_, first, tag);
    for (int probe = 0; probe < 5; ++probe) {
      scheduler_->sleep(world_->random.up_to(200ms));
      NewEvent event{tag, ""};
      if (world_->random.chance(0.5)) event.options.key = "probe";
      const Number number = store_->transact(
          [&](sqlite::Transaction& tx) { return world_->ledger.append(tx, event); });
      const std::string name = name_of(number);
      if (!scheduler_->wait(scheduler_->now() + 500ms,
                            [&] { return world_->ledger.succeeded(first, number); })) {
        world_->trace.fail("no idle worker has woken for " + name, {name});
      }
      expect_within(1s, "the event was settled", [&] { return unfinished() == 0; });
      if (world_->ledger.calls(first, number) > 1)
        world_->trace.fail(name + " ran twice with no fault", {name});
    }
    const std::uint64_t before = world_->claims;
    scheduler_->sleep(1s);
    if (world_->claims > before + 20 * plan_->workers)
      world_->trace.fail("idle workers keep claiming");
    expect_no_false_finding();
    if (plan_->cleans_up) {
      expect_within(60s, "the cleanup was done", [&] { return only_kept_rows_are_left(); });
    }
  }

  [[nodiscard]] bool only_kept_rows_are_left() const {
    return store_->transact([&](sqlite::Transaction& tx) {
      SQLite::Statement left{
          tx.db(), "SELECT DISTINCT event_tag FROM outbox_events WHERE processed_at IS NOT NULL"};
      while (left.executeStep()) {
        if (!plan_->keeps(left.getColumn(0).getText())) return false;
      }
      return true;
    });
  }

  // What a killed worker has said of itself stands until it has missed three beats.
  void expect_no_false_finding() {
    const auto is_true = [&](const Finding& finding) {
      return finding.kind == Finding::Kind::no_subscription ||
             (finding.kind == Finding::Kind::dead_letters && !finding.subscriber);
    };
    for (const SteadyTime due = scheduler_->now() + 180s;; scheduler_->sleep(1s)) {
      const std::vector<Finding> findings = doctor(*store_).findings;
      const auto other = std::ranges::find_if_not(findings, is_true);
      if (other == findings.end()) return;
      if (scheduler_->now() > due) fail_with_backlog("doctor still finds: " + other->problem);
    }
  }

  std::uint64_t judge() {
    return store_->transact([&](sqlite::Transaction& tx) {
      const auto check_none = [&](std::string_view what, const std::string& sql) {
        if (tx.db().execAndGet(sql).getInt() != 0) world_->trace.fail(what);
      };
      check_none("the file is corrupt", "SELECT quick_check <> 'ok' FROM pragma_quick_check");
      check_none("a row has too long an error, or too many failures",
                 fmt::format("SELECT count(*) FROM outbox_events WHERE length(last_error) > {} "
                             "OR json_array_length(failures) > 20",
                             limits::error_bytes));
      world_->timers.judge(tx.db());
      const std::set<Number> erased = world_->erasures.judge(tx.db());
      const std::uint64_t events = world_->ledger.judge(tx.db(), erased);
      judge_deaths(*world_, tx.db(), erased);
      return events;
    });
  }

  World* world_;
  const Plan* plan_;
  Scheduler* scheduler_;
  std::optional<sqlite::Store> store_;
};

const Trace* running_trace = nullptr;

}  // namespace

Tally run_seed(std::uint64_t seed, Break broken, bool whole_trace) {
  // Neither is ever destroyed, as the threads that are left behind use them.
  auto* const world = new World{Plan{seed}, seed, broken, whole_trace};
  auto* const scenario = new Scenario{*world};
  running_trace = &world->trace;
  std::signal(SIGABRT,
              [](int) { running_trace->fail("an assertion failed, or the program aborted"); });
  world->trace.headline(fmt::format("seed {}: {}", seed, world->plan.describe()));
  std::uint64_t events = 0;
  try {
    events = scenario->run();
  } catch (const std::exception& error) {
    world->trace.fail(error.what());
  }
  if (whole_trace) world->trace.print();
  return {events, world->trace.faults(), world->handler_faults, world->trace.hash()};
}

}  // namespace onceward::sim
