#include <array>

#include "stores/sqlite_dialect/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// ?1 ids, ?2 the due time. Triggers wake the rows' keys. With no fence, no earlier claim can settle
// the row. A suspect stays one, so that it runs alone again.
constexpr std::string_view requeue_rows = R"(
  UPDATE outbox_events
  SET failed_at = NULL, attempts = 0, available_at = ?2, claimed_until = NULL, fence = NULL,
      expiries = 0, put_offs = 0
  WHERE id IN (SELECT value FROM json_each(?1)) AND failed_at IS NOT NULL AND +processed_at IS NULL)";

constexpr std::string_view discard_rows = R"(
  DELETE FROM outbox_events
  WHERE id IN (SELECT value FROM json_each(?1)) AND failed_at IS NOT NULL AND +processed_at IS NULL)";

constexpr std::string_view retry_rows = R"(
  UPDATE outbox_events SET available_at = ?2
  WHERE id IN (SELECT value FROM json_each(?1)) AND processed_at IS NULL AND failed_at IS NULL
    AND claimed_until IS NULL AND available_at > ?2)";

// ?1 pairs of an id and a source, ?2 subscriber, ?3 now. A keyed copy is new, so that the router
// gives it a position. An event whose delay has not passed keeps it. A snooze, which leaves a
// fence, is not one.
constexpr std::string_view copy_rows = R"(
  INSERT INTO outbox_events (id, origin_id, event_tag, payload, headers, created_at, available_at,
                             ordering_key, subscriber, lane, first_position)
  SELECT copy.value ->> 0, coalesce(e.origin_id, e.id), e.event_tag, e.payload, e.headers, e.created_at,
    iif(e.attempts = 0 AND e.fence IS NULL, max(e.available_at, ?3), ?3), e.ordering_key, ?2,
    iif(e.ordering_key IS NULL, ?2, ''), coalesce(e.first_position, e.position)
  FROM json_each(?1) copy CROSS JOIN outbox_events e ON e.id = copy.value ->> 1
  WHERE true ORDER BY copy.key ON CONFLICT DO NOTHING)";

constexpr std::string_view drop_rows = R"(
  DELETE FROM outbox_events
  WHERE id IN (SELECT value FROM json_each(?1)) AND processed_at IS NULL AND coalesce(subscriber, ?2) = ?2)";

constexpr std::array<std::string_view, 3> forget_subscriber{
    "DELETE FROM outbox_subscriptions WHERE subscriber = ?1",
    "DELETE FROM outbox_subscribers WHERE name = ?1", R"(
  DELETE FROM outbox_keys WHERE lane = ?1 AND NOT EXISTS (
    SELECT 1 FROM outbox_events e INDEXED BY outbox_events_keyed
    WHERE e.lane = ?1 AND e.ordering_key = outbox_keys.ordering_key
      AND e.position IS NOT NULL AND e.processed_at IS NULL))"};

template <class... Values>
std::int64_t write(Engine& engine, std::string_view statement, const Values&... values) {
  return engine.write(std::array{Sql{statement, values...}}, Engine::Loss::harmful);
}

}  // namespace

std::int64_t SqlOperations::change(Change change, std::span<const EventId> rows, Timestamp due) {
  if (change == Change::discard) return write(*engine_, discard_rows, id_list(rows));
  return write(*engine_, change == Change::requeue ? requeue_rows : retry_rows, id_list(rows), due);
}

std::int64_t SqlOperations::copy(std::string_view subscriber, std::span<const Copy> copies) {
  std::string pairs;
  for (const Copy& each : copies) {
    pairs += (pairs.empty() ? "" : ",") + id_list(std::array{each.id, each.source});
  }
  return write(*engine_, copy_rows, '[' + pairs + ']', subscriber, now());
}

bool SqlOperations::set_paused(std::string_view subscriber, bool paused) {
  return write(*engine_, "UPDATE outbox_subscribers SET paused = ? WHERE name = ?", paused,
               subscriber) > 0;
}

std::int64_t SqlOperations::drop(std::string_view subscriber, std::span<const EventId> rows) {
  return write(*engine_, drop_rows, id_list(rows), subscriber);
}

void SqlOperations::forget(std::string_view subscriber) {
  std::vector<Sql> steps;
  steps.reserve(forget_subscriber.size());
  for (const std::string_view step : forget_subscriber) steps.emplace_back(step, subscriber);
  engine_->write(steps, Engine::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
