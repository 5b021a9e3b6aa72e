#include "stores/sqlite_dialect/timers.hpp"

#include <spdlog/fmt/fmt.h>

#include <array>

#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// ?1 is the `known_time`.
constexpr std::string_view present_time =
    "coalesce(?1, CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER))";

// ?2 and ?3 the place to go on from, ?4 the most timers.
constexpr std::string_view select_timers = R"(
  SELECT now, t.* FROM (SELECT {} AS now) LEFT JOIN (
    SELECT name, due_at, substr(event_tag, 1, 1000), ordering_key, group_key, created_at
    FROM outbox_timers INDEXED BY outbox_timers_due
    WHERE (due_at, name) > (?2, ?3) ORDER BY due_at, name LIMIT ?4) t
  ORDER BY due_at, name)";

// ?1 and ?2 the place, ?3 the most timers, ?4 the time that they are due by, ?5 the payloads'
// bytes. The window gives its rows one by one, so no payload is read beyond the one that passes the
// bound.
constexpr std::string_view pick_timers = R"(
  INSERT INTO outbox_firing (name, id, event_tag, payload, headers, ordering_key, group_key)
  SELECT name, id, event_tag, payload, headers, ordering_key, group_key FROM outbox_timers INDEXED BY outbox_timers_due
  WHERE (due_at, name) > (?1, ?2) AND due_at <= ?4 ORDER BY due_at, name
  LIMIT coalesce((
    SELECT place FROM (
      SELECT count(*) OVER so_far AS place, sum(length(CAST(payload AS BLOB))) OVER so_far AS bytes
      FROM outbox_timers INDEXED BY outbox_timers_due WHERE (due_at, name) > (?1, ?2) AND due_at <= ?4
      WINDOW so_far AS (ORDER BY due_at, name ROWS UNBOUNDED PRECEDING))
    WHERE place = ?3 OR bytes > ?5 LIMIT 1), ?3))";

// A new id is made as the default of outbox_events is.
constexpr std::string_view append_timers = R"(
  INSERT INTO outbox_events (id, event_tag, payload, headers, ordering_key, group_key, created_at, available_at)
  SELECT iif(t.id IS NULL OR EXISTS (SELECT 1 FROM outbox_events e WHERE e.id = t.id),
             printf('%08x-%04x-7%03x-%04x-%012x', {0} >> 16, {0} & 65535,
                    random() & 4095, 32768 | (random() & 16383), random() & 281474976710655), t.id),
    event_tag, payload, headers, ordering_key, group_key, {0}, {0}
  FROM outbox_firing t ORDER BY rowid)";

constexpr std::string_view erase_timers = R"(
  DELETE FROM outbox_timers WHERE rowid IN (
    SELECT rowid FROM outbox_timers
    WHERE id IN (SELECT value FROM json_each(?1)) OR ordering_key = ?2 OR group_key = ?3 LIMIT ?4))";

}  // namespace

TimerPage SqlTimers::list(const TimerPlace& after, std::size_t timers, TimerReader reader) {
  static const std::string select = fmt::format(select_timers, present_time);
  Reader& source = reader == TimerReader::relay ? *for_relay_ : *executor_;
  TimerPage page;
  for (const Cells& row :
       source.select(7, Sql{select, executor_->known_time(), after.due_at, after.name, timers})) {
    page.at = row[0].time().value();
    if (row[1].is_null()) continue;
    page.timers.push_back({row[1].text(), row[2].time().value(), row[3].text(),
                           row[4].optional_text(), row[5].optional_text(), row[6].time().value()});
  }
  return page;
}

std::size_t SqlTimers::fire(const Firing& firing) {
  static const std::string append = fmt::format(append_timers, present_time);
  const std::array steps{
      Sql{pick_timers, firing.after.due_at, firing.after.name, firing.timers, firing.due_by,
          firing.payload_bytes},
      Sql{"DELETE FROM outbox_timers WHERE name IN (SELECT name FROM outbox_firing)"},
      Sql{append, executor_->known_time()}, Sql{"DELETE FROM outbox_firing"}};
  return executor_->write_unless(firing.stop, steps, Executor::Loss::harmful);
}

std::int64_t SqlTimers::erase(const Erasure& erasure, std::size_t timers) {
  const Sql sql{erase_timers, id_list(erasure.ids.only.value_or(std::vector<EventId>{})),
                erasure.key, erasure.group, timers};
  return executor_->write({&sql, 1}, Executor::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
