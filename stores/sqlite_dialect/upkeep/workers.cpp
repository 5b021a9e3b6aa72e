#include <array>

#include "stores/sqlite_dialect/rules.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

constexpr std::string_view waiting_columns =
    "subscriber, event_tag, coalesce(origin_id, id) AS event, attempts, available_at, "
    "claimed_until, lease_ms";

// ?1 now, ?2 the last due time that is overdue.
// With min(), SQLite takes the bare columns from the row that has the least value.
constexpr std::string_view select_longest_waits = R"(
  WITH first AS (
    SELECT {1}, failed_at, min(position) FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE position IS NOT NULL AND processed_at IS NULL GROUP BY lane, ordering_key),
  takeable AS (
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND available_at <= ?1
    UNION ALL
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_new_keyed
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
    UNION ALL
    SELECT subscriber, event_tag, event, attempts, available_at, claimed_until, lease_ms FROM first
    WHERE failed_at IS NULL)
  SELECT subscriber, event_tag, event, attempts, min(available_at), sum(available_at <= ?2) FROM takeable
  WHERE available_at <= ?1 AND NOT {0} GROUP BY subscriber, event_tag)";

}  // namespace

std::vector<Heartbeat> SqlUpkeep::heartbeats(Timestamp now) {
  const Sql sql{
      "SELECT id, alive_until, about FROM outbox_workers WHERE alive_until > ? ORDER BY id", now};
  std::vector<Heartbeat> all;
  for (const Cells& row : executor_->select(3, sql)) {
    all.push_back({row[0].id(), row[1].time().value(), row[2].text()});
  }
  return all;
}

void SqlUpkeep::beat(const Heartbeat& heartbeat, Timestamp now, const std::stop_token& stop) {
  const std::array statements{
      Sql{"DELETE FROM outbox_workers WHERE alive_until <= ?", now},
      Sql{"INSERT OR REPLACE INTO outbox_workers (id, alive_until, about) VALUES (?, ?, ?)",
          heartbeat.worker, heartbeat.alive_until, heartbeat.about}};
  executor_->write_unless(stop, statements, Executor::Loss::harmless);
}

void SqlUpkeep::leave(const EventId& worker) {
  executor_->write(std::array{Sql{"DELETE FROM outbox_workers WHERE id = ?", worker}},
                   Executor::Loss::harmless);
}

std::vector<LongestWait> SqlUpkeep::longest_waits(Timestamp now, Duration overdue_after) {
  const Sql sql{fmt::format(select_longest_waits, is_leased("?1"), waiting_columns), now,
                now - overdue_after};
  std::vector<LongestWait> all;
  for (const Cells& row : executor_->select(6, sql)) {
    all.push_back({row[0].optional_text(), row[1].text(), row[2].id(), row[3].integer(),
                   row[4].time().value(), row[5].integer()});
  }
  return all;
}

}  // namespace onceward::sqlite_dialect
