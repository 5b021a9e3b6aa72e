#include <spdlog/fmt/fmt.h>

#include <limits>

#include "runtime/event/names.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {1} whether rows with no subscriber count, {2} the selection, {3} the recipient's patterns.
constexpr std::string_view is_replayable = R"(
  (subscriber IS NOT NULL OR {1}) AND {2}
  AND EXISTS (SELECT FROM unnest({3}) AS pattern WHERE {0}.outbox_matches(pattern, event_tag)))";

// All the rows of an event have one seq, so a range of those holds whole events.
constexpr std::string_view select_range = R"(
  SELECT max(seq), count(*) FROM (
    SELECT seq FROM {schema}.outbox_events WHERE seq > {after} AND {selected} ORDER BY seq LIMIT {rows}) AS first)";

// After a reset, an event that the rebuild is to deliver counts as unfinished. Its receipt has
// gone, so a replay would otherwise give it a copy that lacks `had_before`.
constexpr std::string_view select_replayable = R"(
  SELECT event, source, created_at, bytes, own_rows, last_processed_at,
    unfinished OR (EXISTS (SELECT FROM {schema}.outbox_subscribers WHERE name = ANY ({names}) AND rebuild = 2)
                   AND (own_rows > 0 OR (routed AND NOT {discarded}))),
    {receipt}, {discarded}, tag, key, position
  FROM (
    SELECT min(seq) AS place, coalesce(origin_id, id) AS event, min(id::text COLLATE "C") AS source,
      min(created_at) AS created_at, max(octet_length(payload) + coalesce(octet_length(headers), 0)) AS bytes,
      min(event_tag) AS tag, bool_or(subscriber IS NOT NULL) AS routed,
      min(ordering_key) AS key, min(coalesce(first_position, position)) AS position,
      count(*) FILTER (WHERE subscriber = ANY ({names})) AS own_rows,
      max(processed_at) FILTER (WHERE subscriber = ANY ({names})) AS last_processed_at,
      bool_or(processed_at IS NULL AND (subscriber IS NULL OR subscriber = ANY ({names}))) AS unfinished
    FROM {schema}.outbox_events WHERE seq > {after} AND seq <= {last} AND {selected} GROUP BY event) AS events
  ORDER BY place)";

constexpr std::string_view was_discarded =
    "EXISTS (SELECT FROM {}.outbox_discards WHERE event_id = event AND subscriber = ANY ({}))";

constexpr std::string_view has_receipt =
    "EXISTS (SELECT FROM {}.{}_receipts WHERE consumer = {} AND event_id = event::text)";

// {1} the first name, {2} its slice, {3} names.
constexpr std::string_view select_cleanup_marks = R"(
  SELECT coalesce((SELECT receipts_ms FROM {0}.outbox_slices WHERE name = '{2}'), receipts_ms),
    (SELECT max(created_at) FROM {0}.outbox_cleaned
     WHERE (source = '{2}_receipts' AND name = {1}) OR (source = 'outbox_discards' AND name = ANY ({3}))),
    (SELECT max(created_at) FROM {0}.outbox_cleaned WHERE source = 'outbox_events' AND name = ANY ({3})),
    (SELECT max(created_at) FROM {0}.outbox_cleaned WHERE source = 'outbox_events'),
    (SELECT max(created_at) FROM {0}.outbox_cleaned WHERE source = 'outbox_subscriptions' AND name = ANY ({3}))
  FROM {0}.outbox_settings)";

// A keyed copy with no position goes in the lane of new rows, so that the router gives it one. If
// the event was appended with a delay that has not passed, the copy keeps that time. A row with a
// fence was snoozed, and that delay is not copied.
constexpr std::string_view copy_rows = R"(
  SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
  SELECT {schema}.outbox_make_room({now}, array_agg({subscriber}::text), array_agg(e.ordering_key), array_agg(copy.position))
  FROM {sources} AND copy.position IS NOT NULL;
  DELETE FROM {schema}.outbox_discards
  WHERE event_id = ANY (ARRAY(SELECT coalesce(e.origin_id, e.id) FROM {sources}))
    AND (subscriber = {subscriber} OR subscriber IN (SELECT former FROM {schema}.outbox_renames WHERE name = {subscriber}));
  INSERT INTO {schema}.outbox_events (id, origin_id, seq, event_tag, payload, headers, created_at,
                                      available_at, ordering_key, group_key, subscriber, lane, position, had_before)
  SELECT copy.id, coalesce(origin_id, e.id), seq, event_tag, payload, headers, created_at,
    CASE WHEN attempts = 0 AND fence IS NULL AND available_at > {now} THEN available_at ELSE coalesce({due}, {now}) END,
    ordering_key, group_key, {subscriber},
    CASE WHEN ordering_key IS NOT NULL AND copy.position IS NULL THEN '' ELSE {subscriber} END, copy.position,
    nullif(copy.had_before, false)
  FROM {sources} ORDER BY seq ON CONFLICT DO NOTHING)";

// {1} ids, {2} sources, {3} positions, {4} subscriber, {5} a catch-up's due time, {6} had before,
// {7} the registry's version.
constexpr std::string_view copies_with_sources = R"(
  unnest({1}::uuid[], {2}::uuid[], {3}::bigint[], {6}::boolean[]) AS copy (id, source, position, had_before)
  JOIN {0}.outbox_events e ON e.id = copy.source
  WHERE EXISTS (SELECT FROM {0}.outbox_subscriptions s WHERE s.subscriber = {4})
    AND CASE WHEN {5} IS NULL THEN (SELECT registry_version = {7} FROM {0}.outbox_settings)
             ELSE EXISTS (SELECT FROM {0}.outbox_catch_ups c WHERE c.subscriber = {4}) END)";

}  // namespace

Replayables PostgresOperations::replayables(const Selection& selection, const Recipient& recipient,
                                            std::optional<Place> after, std::size_t rows) {
  const std::string& schema = outbox_->schema;
  const std::string slice{slice_of(recipient.first_name)};
  const std::int64_t start = after ? after->sequence : -std::numeric_limits<std::int64_t>::max();
  const std::string selected =
      fmt::format(is_replayable, schema, selection.rows != Selection::Rows::routed,
                  is_selected(*outbox_, selection), text_array(recipient.tags));
  const pqxx::result range =
      execute(fmt::format(select_range, fmt::arg("schema", schema), fmt::arg("after", start),
                          fmt::arg("selected", selected), fmt::arg("rows", rows)));
  if (range[0][0].is_null()) return {};
  const std::int64_t last = integer_of(range[0][0]);
  const std::string receipt =
      retention().slices.contains(slice)
          ? fmt::format(has_receipt, schema, slice, literal(recipient.first_name))
          : "false";
  const std::string names = text_array(recipient.names);
  Replayables plan;
  if (std::cmp_equal(integer_of(range[0][1]), rows)) plan.next = Place{last};
  for (const auto& row :
       execute(fmt::format(select_replayable, fmt::arg("schema", schema), fmt::arg("names", names),
                           fmt::arg("discarded", fmt::format(was_discarded, schema, names)),
                           fmt::arg("after", start), fmt::arg("last", last),
                           fmt::arg("selected", selected), fmt::arg("receipt", receipt)))) {
    plan.events.push_back(
        {.event = id_of(row[0]),
         .source = id_of(row[1]),
         .created_at = time_of(row[2]).value(),
         .bytes = integer_of(row[3]),
         .own_rows = integer_of(row[4]),
         .last_processed_at = time_of(row[5]).value_or(Timestamp{}),
         .unfinished = row[6].as<bool>(),
         .has_receipt = row[7].as<bool>(),
         .discarded = row[8].as<bool>(),
         .tag = std::string{text_of(row[9])},
         .key = optional_text_of(row[10]),
         .position = row[11].is_null() ? std::nullopt : std::optional{integer_of(row[11])}});
  }
  return plan;
}

CleanupMarks PostgresOperations::cleanup_marks(const Recipient& recipient) {
  const pqxx::result found =
      execute(fmt::format(select_cleanup_marks, outbox_->schema, literal(recipient.first_name),
                          slice_of(recipient.first_name), text_array(recipient.names)));
  if (found.empty()) return {Retention{}.receipts};
  return {Duration{integer_of(found[0][0])}, time_of(found[0][1]), time_of(found[0][2]),
          time_of(found[0][3]), time_of(found[0][4])};
}

std::int64_t PostgresOperations::copy(std::string_view subscriber, std::span<const Copy> copies,
                                      std::optional<Timestamp> catch_up_due,
                                      Registry::Version planned) {
  Array ids, sources, positions, had_befores;
  for (const auto& [id, source, position, had_before] : copies) {
    had_befores.add(had_before);
    ids.add(id);
    sources.add(source);
    position ? positions.add(*position) : positions.add(std::nullopt);
  }
  const std::string name = literal(subscriber);
  const std::string due = time_or_null(catch_up_due);
  return changed(execute_as_router(fmt::format(
      copy_rows, fmt::arg("schema", outbox_->schema), fmt::arg("now", outbox_->now()),
      fmt::arg("subscriber", name), fmt::arg("due", due),
      fmt::arg("sources",
               fmt::format(copies_with_sources, outbox_->schema, ids.literal(), sources.literal(),
                           positions.literal(), name, due, had_befores.literal(),
                           static_cast<std::int64_t>(planned))))));
}

}  // namespace onceward::postgres
