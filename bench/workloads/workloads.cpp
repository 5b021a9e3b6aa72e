#include "bench/workloads/workloads.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "bench/workers.hpp"
#include "bench/workloads/handlers.hpp"

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

Figure peak_of(const Memory& memory) { return {"peak_rss_mb", memory.peak_mb, 1}; }

void crowd(const Run& run) {
  const Progress progress{"adding other rows", run.settings.crowd};
  // A drain with nothing due only records its subscriptions.
  const std::unique_ptr<Subscribers> subscribers = measured_subscribers(run);
  subscribers->raw({.name = own("absent"),
                    .tags = {own("other")},
                    .form = Form::calls_batch,
                    .enter = [](std::span<const Event>) {}});
  subscribers->relay().drain_once();
  run.target.add_crowd(run.settings.crowd, subscriber_names(Workload::crowded)[0], own("absent"));
}

/// Sets timers for tomorrow.
void crowd_with_timers(const Run& run) {
  const std::int64_t batch = batch_events(run.settings);
  Progress progress{"setting other timers", run.settings.crowd};
  for (std::int64_t first = 0; first < run.settings.crowd; first += batch) {
    progress.show(first);
    std::vector<NewEvent> timers;
    for (std::int64_t n = first; n < std::min(first + batch, run.settings.crowd); ++n) {
      timers.push_back(make_sample(run.settings, forbidden));
      timers.back().options = {.delay = 24h, .timer = timer_name(run.settings.events + n)};
    }
    run.target.append(timers);
  }
  run.target.analyze_and_checkpoint();
}

Figure percentile(std::string name, const std::vector<Clock::duration>& sorted, std::size_t rank) {
  const std::chrono::duration<double, std::milli> value = sorted[(sorted.size() - 1) * rank / 100];
  return {std::move(name), value.count(), 2};
}

void expect_rows(Sql& sql, const std::string& table, std::int64_t due, Problems& problems) {
  audit_count(table, sql.number("SELECT count(*) FROM " + table), due, problems);
}

}  // namespace

Report drain(const Settings& settings, Target& target) {
  const std::size_t subscribers = subscriber_names(settings.workload).size();
  const std::size_t copies = settings.workload == Workload::mixed ? 1 : subscribers;
  const std::int64_t deliveries = settings.events * static_cast<std::int64_t>(copies);
  const Run run{settings, target, Ledger::create(subscribers, settings.events)};
  if (settings.workload == Workload::crowded) crowd(run);
  preload(run);
  const bool is_pinned =
      settings.workload == Workload::pinned || settings.workload == Workload::ordered_pinned;
  const auto snapshot = is_pinned ? target.pin_snapshot() : nullptr;

  Workers workers{run};
  Progress progress{"delivering", deliveries};
  const Clock::time_point began = Clock::now();
  workers.start();
  const Clock::time_point ended = await_settled(run, deliveries, [&] {
    workers.check();
    progress.show(run.ledger->signals().handled);
  });
  const Memory memory = workers.memory();
  workers.stop();

  return {.figures = {count("events", settings.events),
                      per_second("events_per_s", deliveries, ended - began), peak_of(memory)},
          .problems = audit_measured(run, settings.events)};
}

Report latency(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  const Signals& signals = run.ledger->signals();
  const bool of_timers = settings.workload == Workload::timer_latency;
  if (of_timers) crowd_with_timers(run);
  Workers workers{run};
  const auto check = [&] { workers.check(); };
  workers.start();
  std::this_thread::sleep_for(500ms);

  Progress progress{"timing", settings.events};
  std::vector<Clock::duration> delays;
  for (std::int64_t n = 0; n < settings.events; ++n) {
    NewEvent event = make_sample(settings, n);
    if (of_timers) event.options = {.delay = Duration{n * 37 % 200}, .timer = timer_name(n)};
    const std::int64_t handled = signals.handled;
    const Clock::time_point due = Clock::now() + event.options.delay;
    if (settings.workload == Workload::insert_latency) {
      // A sample's text has no single quote.
      target.sql().execute("INSERT INTO outbox_events (event_tag, payload) VALUES ('" + event.tag +
                           "', '" + event.payload + "')");
    } else {
      target.append({&event, 1});
    }
    std::this_thread::sleep_for(20ms);
    await_handled(run, handled + 1, check);
    delays.push_back(Clock::duration{signals.handler_started_at} - due.time_since_epoch());
    progress.show(n);
  }
  await_settled(run, 0, check);
  const Memory memory = workers.memory();
  workers.stop();

  std::ranges::sort(delays);
  return {.figures = {count("events", settings.events), percentile("p50_ms", delays, 50),
                      percentile("p99_ms", delays, 99), peak_of(memory)},
          .problems = audit_measured(run, settings.events)};
}

Report append(const Settings& settings, Target& target) {
  const auto add_row = [](Sql& sql, std::int64_t n) {
    sql.run(Statement::add_row, {std::to_string(n), std::to_string(n % organisations)});
  };
  const auto with_outbox = [&](std::int64_t n) {
    const NewEvent event = make_sample(settings, n);
    target.transact([&](AnyTransaction& tx, Sql& sql) {
      add_row(sql, 2 * n);
      tx.append(event);
    });
  };
  Sql& plain = target.sql();
  const auto without = [&](std::int64_t n) {
    const NewEvent event = make_sample(settings, n);
    plain.execute("BEGIN");
    add_row(plain, 2 * n + 1);
    plain.run(Statement::add_baseline, {EventId::generate().str(), event.tag, event.payload});
    plain.execute("COMMIT");
  };

  // The two take turns, so that a slow spell of the disk falls on both.
  constexpr std::int64_t turn = 250;
  Clock::duration outbox_time{};
  Clock::duration baseline_time{};
  Progress progress{"appending", settings.events};
  for (std::int64_t first = 0; first < settings.events; first += turn) {
    const auto timed = [&](const auto& transaction) {
      const Clock::time_point began = Clock::now();
      for (std::int64_t n = first; n < std::min(first + turn, settings.events); ++n) transaction(n);
      return Clock::now() - began;
    };
    outbox_time += timed(with_outbox);
    baseline_time += timed(without);
    progress.show(first);
  }

  Report report{
      {count("events", settings.events), per_second("events_per_s", settings.events, outbox_time),
       per_second("baseline_per_s", settings.events, baseline_time), peak_of(memory_of(getpid()))}};
  expect_rows(plain, "outbox_events", settings.events, report.problems);
  expect_rows(plain, "onceward_bench_rows", 2 * settings.events, report.problems);
  return report;
}

Report floor(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  preload(run);
  const Progress progress{"delivering", settings.events};
  const Clock::duration elapsed = target.drain_by_hand(
      subscriber_names(Workload::floor)[0],
      [&](std::string_view payload) { run.ledger->note(0, number_in(payload)); });

  Report report{.figures = {count("events", settings.events),
                            per_second("events_per_s", settings.events, elapsed),
                            peak_of(memory_of(getpid()))},
                .problems = audit_measured(run, settings.events)};
  if (unsettled(target)) report.problems.emplace_back("rows were left unsettled");
  return report;
}

}  // namespace onceward::bench
