#include <spdlog/fmt/fmt.h>

#include <array>

#include "stores/postgres/operations.hpp"
#include "stores/postgres/values.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// In the order of `Change`: {1} ids, {2} the due time. Triggers wake the rows' keys. With no fence,
// no earlier claim can settle a requeued row. A suspect stays one, so that it runs alone again.
// IS TRUE keeps the planner to the ids, whatever it believes about the number of dead letters.
constexpr std::array<std::string_view, 3> changes{R"(
  UPDATE {0}.outbox_events
  SET failed_at = NULL, attempts = 0, available_at = {2}, claimed_until = NULL, fence = NULL,
      expiries = 0, put_offs = 0
  WHERE id = ANY ({1}) AND (failed_at IS NOT NULL AND processed_at IS NULL) IS TRUE)",
                                                  R"(
  DELETE FROM {0}.outbox_events
  WHERE id = ANY ({1}) AND (failed_at IS NOT NULL AND processed_at IS NULL) IS TRUE)",
                                                  R"(
  UPDATE {0}.outbox_events SET available_at = {2}
  WHERE id = ANY ({1}) AND processed_at IS NULL AND failed_at IS NULL
    AND claimed_until IS NULL AND available_at > {2})"};

// {1} ids, {2} sources, {3} subscriber, {4} now. A keyed copy is new, so that the router gives it a
// position. An event whose delay has not passed keeps it. A snooze, which leaves a fence, is not
// one.
constexpr std::string_view copy_rows = R"(
  INSERT INTO {0}.outbox_events (id, origin_id, seq, event_tag, payload, headers, created_at,
                                 available_at, ordering_key, subscriber, lane)
  SELECT copy.id, coalesce(origin_id, e.id), seq, event_tag, payload, headers, created_at,
    CASE WHEN attempts = 0 AND fence IS NULL THEN greatest(available_at, {4}) ELSE {4} END,
    ordering_key, {3}, CASE WHEN ordering_key IS NULL THEN {3} ELSE '' END
  FROM unnest({1}, {2}) AS copy (id, source) JOIN {0}.outbox_events e ON e.id = copy.source
  ORDER BY seq ON CONFLICT DO NOTHING)";

constexpr std::string_view drop_rows = R"(
  DELETE FROM {0}.outbox_events WHERE id = ANY ({1}) AND processed_at IS NULL AND coalesce(subscriber, {2}) = {2})";

// The router's lock keeps a key from gaining a row that the last statement would not see.
constexpr std::string_view forget_subscriber = R"(
  SELECT FROM {0}.outbox_router FOR UPDATE;
  DELETE FROM {0}.outbox_subscribers WHERE name = {1};
  DELETE FROM {0}.outbox_keys k WHERE lane = {1} AND NOT EXISTS (
    SELECT FROM {0}.outbox_events e
    WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position IS NOT NULL
      AND e.processed_at IS NULL))";

std::int64_t changed(const pqxx::result& result) {
  return static_cast<std::int64_t>(result.affected_rows());
}

}  // namespace

std::int64_t PostgresOperations::change(Change change, std::span<const EventId> rows,
                                        Timestamp due) {
  return changed(execute(fmt::format(fmt::runtime(changes.at(static_cast<std::size_t>(change))),
                                     outbox_->schema, id_array(rows), milliseconds(due))));
}

std::int64_t PostgresOperations::copy(std::string_view subscriber, std::span<const Copy> copies) {
  std::vector<EventId> ids;
  std::vector<EventId> sources;
  for (const Copy& each : copies) {
    ids.push_back(each.id);
    sources.push_back(each.source);
  }
  return changed(execute(fmt::format(copy_rows, outbox_->schema, id_array(ids), id_array(sources),
                                     literal(subscriber), outbox_->now())));
}

bool PostgresOperations::set_paused(std::string_view subscriber, bool paused) {
  return changed(execute(fmt::format("UPDATE {}.outbox_subscribers SET paused = {} WHERE name = {}",
                                     outbox_->schema, paused, literal(subscriber)))) > 0;
}

std::int64_t PostgresOperations::drop(std::string_view subscriber, std::span<const EventId> rows) {
  return changed(
      execute(fmt::format(drop_rows, outbox_->schema, id_array(rows), literal(subscriber))));
}

void PostgresOperations::forget(std::string_view subscriber) {
  execute(fmt::format(forget_subscriber, outbox_->schema, literal(subscriber)));
}

}  // namespace onceward::postgres
