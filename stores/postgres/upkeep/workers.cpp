#include <spdlog/fmt/fmt.h>

#include "stores/postgres/operations/operations.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {1} now, {2} id, {3} alive until, {4} about. A beat that a crash loses is simply made again.
constexpr std::string_view write_heartbeat = R"(
  SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '2s';
  DELETE FROM {0}.outbox_workers WHERE id IN (
    SELECT id FROM {0}.outbox_workers WHERE alive_until <= {1} FOR UPDATE SKIP LOCKED);
  INSERT INTO {0}.outbox_workers (id, alive_until, about) VALUES ('{2}', {3}, {4})
  ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until, about = excluded.about)";

// {1} now, {2} whether a row is leased, {3} the last due time that is overdue.
constexpr std::string_view select_longest_waits = R"(
  WITH first AS (
    SELECT DISTINCT ON (lane, ordering_key) subscriber, event_tag, coalesce(origin_id, id) AS event,
      attempts, available_at, seq, failed_at, {2} AS leased
    FROM {0}.outbox_events WHERE position IS NOT NULL AND processed_at IS NULL
    ORDER BY lane, ordering_key, position),
  takeable AS (
    SELECT * FROM first WHERE failed_at IS NULL
    UNION ALL
    SELECT subscriber, event_tag, coalesce(origin_id, id), attempts, available_at, seq, failed_at, {2}
    FROM {0}.outbox_events
    WHERE (processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*'))
      OR (ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL))
  SELECT DISTINCT ON (subscriber, event_tag) subscriber, event_tag, event, attempts, available_at,
    count(*) FILTER (WHERE available_at <= {3}) OVER (PARTITION BY subscriber, event_tag)
  FROM takeable WHERE available_at <= {1} AND NOT leased
  ORDER BY subscriber, event_tag, available_at, seq)";

}  // namespace

std::vector<Heartbeat> PostgresUpkeep::heartbeats(Timestamp now) {
  std::vector<Heartbeat> all;
  for (const auto& row : execute(fmt::format("SELECT id, alive_until, about FROM {}.outbox_workers "
                                             "WHERE alive_until > {} ORDER BY id",
                                             outbox_->schema, milliseconds(now)))) {
    all.push_back({id_of(row[0]), time_of(row[1]).value(), std::string{text_of(row[2])}});
  }
  return all;
}

void PostgresUpkeep::beat(const Heartbeat& heartbeat, Timestamp now,
                          const std::stop_token& /*stop*/) {
  execute(fmt::format(write_heartbeat, outbox_->schema, milliseconds(now), heartbeat.worker.str(),
                      milliseconds(heartbeat.alive_until), literal(heartbeat.about)),
          Pool::Use::relay);
}

void PostgresUpkeep::leave(const EventId& worker) {
  execute(
      fmt::format("SET LOCAL lock_timeout = '1s'; DELETE FROM {}.outbox_workers WHERE id = '{}'",
                  outbox_->schema, worker.str()),
      Pool::Use::relay);
}

std::vector<LongestWait> PostgresUpkeep::longest_waits(Timestamp now, Duration overdue_after) {
  std::vector<LongestWait> all;
  const std::string sql = fmt::format(select_longest_waits, outbox_->schema, milliseconds(now),
                                      is_leased(*outbox_, now), milliseconds(now - overdue_after));
  for (const auto& row : execute(sql)) {
    all.push_back({optional_text_of(row[0]), std::string{text_of(row[1])}, id_of(row[2]),
                   integer_of(row[3]), time_of(row[4]).value(), integer_of(row[5])});
  }
  return all;
}

}  // namespace onceward::postgres
