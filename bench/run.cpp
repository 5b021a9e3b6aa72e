#include "bench/run.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

/// Tells how long a count has stood still.
class Stillness {
 public:
  explicit Stillness(const Run& run)
      : count_{run.ledger->signals().handled}, limit_{3min + run.settings.handler_wait} {}

  /// Throws once even a lost lease would have been reclaimed.
  Clock::duration measure() {
    if (const std::int64_t now = count_; now != seen_) {
      seen_ = now;
      since_ = Clock::now();
    }
    const Clock::duration still = Clock::now() - since_;
    if (still > limit_) {
      throw std::runtime_error{"events are unsettled, and no handler has run for " +
                               format_duration(limit_)};
    }
    return still;
  }

 private:
  const std::atomic<std::int64_t>& count_;
  Duration limit_;
  std::int64_t seen_ = 0;
  Clock::time_point since_ = Clock::now();
};

void refuse_foreign(Sql& sql, const std::string& what, const std::string& table,
                    const std::string& column) {
  const std::string prefix = own("");
  const Rows found =
      sql.query("SELECT " + column + " FROM " + table + " WHERE substr(" + column + ", 1, " +
                std::to_string(prefix.size()) + ") <> '" + prefix + "' LIMIT 1");
  if (found.empty()) return;
  throw InvalidInput{"the database holds " + what + " that are not the bench's own, such as \"" +
                     found[0][0] + "\"; give the bench a database that nothing else uses"};
}

}  // namespace

bool is_postgres(std::string_view db) {
  return db.starts_with("postgres://") || db.starts_with("postgresql://");
}

std::unique_ptr<Target> target_for(const Settings& settings) {
  if (is_postgres(settings.db)) return postgres_target(settings);
  if (settings.db.empty() || settings.db.find("://") != std::string::npos) {
    throw InvalidInput{"--db and --to-db take a SQLite file or a postgres:// URL"};
  }
  return sqlite_target(settings);
}

void take_over(Target& target) {
  if (target.has_outbox()) {
    refuse_foreign(target.sql(), "events", "outbox_events", "event_tag");
    refuse_foreign(target.sql(), "subscribers", "outbox_subscribers", "name");
    if (target.sql().number("SELECT count(*) FROM outbox_migrations WHERE name = 'tables'") > 0) {
      refuse_foreign(target.sql(), "timers", "outbox_timers", "event_tag");
    }
  }
  target.reset();
}

void append_samples(const Run& run, std::int64_t first, std::int64_t end) {
  std::vector<NewEvent> events;
  for (std::int64_t n = first; n < end; ++n) {
    NewEvent& event = events.emplace_back(make_sample(run.settings, n));
    if (run.settings.workload == Workload::grouped || run.settings.workload == Workload::limited) {
      event.options.group = std::to_string(n % organisations);
    } else if (has_keys(run.settings.workload)) {
      event.options.key = std::to_string(n % organisations);
    } else if (run.settings.workload == Workload::nats_chaos ||
               run.settings.workload == Workload::kafka_chaos) {
      event.options.key = std::to_string(skewed_key(n));
    } else if (run.settings.workload == Workload::timers) {
      event.options.timer = timer_name(n);
    }
  }
  run.target.append(events);
}

void preload(const Run& run) {
  const std::int64_t events = run.settings.events;
  const std::int64_t batch = batch_events(run.settings);
  Progress progress{"appending", events};
  for (std::int64_t n = 0; n < events; n += batch) {
    progress.show(n);
    append_samples(run, n, std::min(n + batch, events));
  }
  run.target.analyze_and_checkpoint();
}

// The timers are read first, as each becomes a row.
bool unsettled(Target& target) {
  const Rows first = target.sql().query("SELECT due_at FROM outbox_timers ORDER BY due_at LIMIT 1");
  return (!first.empty() && std::stoll(first[0][0]) < epoch_ms_in(1h)) ||
         target.unsettled(own("absent"));
}

void await_handled(const Run& run, std::int64_t deliveries, const std::function<void()>& tick) {
  Stillness stillness{run};
  Clock::duration next_look = 500ms;
  while (run.ledger->signals().handled < deliveries) {
    std::this_thread::sleep_for(2ms);
    tick();
    // A lost event never reaches a handler, and only the database can tell that from a slow one.
    const Clock::duration still = stillness.measure();
    if (still < next_look) continue;
    if (!unsettled(run.target)) return;
    next_look = still + 500ms;
  }
}

Clock::time_point await_settled(const Run& run, std::int64_t deliveries,
                                const std::function<void()>& tick) {
  await_handled(run, deliveries, tick);
  Stillness stillness{run};
  const Clock::time_point handled_at = Clock::now();
  while (true) {
    // The query sees the rows as they were when it began, however long it takes.
    const Clock::time_point asked_at = Clock::now();
    if (!unsettled(run.target)) return asked_at;
    tick();
    stillness.measure();
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>((asked_at - handled_at) / 10, 1ms, 100ms));
  }
}

void audit_count(const std::string& place, std::int64_t found, std::int64_t due,
                 Problems& problems) {
  if (found == due) return;
  problems.push_back(place + ": " + std::to_string(std::abs(found - due)) +
                     (found < due ? " lost" : " doubled"));
}

void audit_dead_letters(Target& target, Problems& problems) {
  const Rows dead = target.sql().query(
      "SELECT count(*), min(last_error) FROM outbox_events WHERE failed_at IS NOT NULL");
  if (dead[0][0] != "0") problems.push_back(dead[0][0] + " dead letters, such as: " + dead[0][1]);
}

}  // namespace onceward::bench
