#include <spdlog/fmt/fmt.h>

#include <limits>

#include "runtime/event/names.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/schema.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// ?10 and ?11 the place to go on from, ?12 events, ?13 tags, ?14 whether only routed rows, ?15
// names, ?16 the first name. An event's copies keep its first position, and have later rowids than
// the appended row, so a replay's own copies do not move it.
// After a reset, an event that the rebuild is to deliver counts as unfinished. Its receipt has
// gone, so a replay would otherwise give it a copy that lacks `had_before`.
constexpr std::string_view select_replayable = R"(
  SELECT place, event, source, created_at, own_rows, last_processed_at,
    unfinished OR (EXISTS (SELECT 1 FROM outbox_subscribers
                           WHERE name IN (SELECT value FROM json_each(?15)) AND rebuild = 2)
                   AND (own_rows > 0 OR (routed AND NOT {discarded}))),
    {receipt},
    (SELECT length(CAST(payload AS BLOB)) + coalesce(length(CAST(headers AS BLOB)), 0)
     FROM outbox_events WHERE id = source),
    {discarded}, tag, key, first
  FROM (
    SELECT coalesce(min(first_position), min(position), min(rowid)) AS place,
      coalesce(min(first_position), min(position)) AS first,
      coalesce(origin_id, id) AS event, min(id) AS source, min(created_at) AS created_at,
      min(event_tag) AS tag, min(ordering_key) AS key, max(subscriber IS NOT NULL) AS routed,
      count(*) FILTER (WHERE subscriber IN (SELECT value FROM json_each(?15))) AS own_rows,
      max(processed_at) FILTER (WHERE subscriber IN (SELECT value FROM json_each(?15))) AS last_processed_at,
      max(processed_at IS NULL
          AND (subscriber IS NULL OR subscriber IN (SELECT value FROM json_each(?15)))) AS unfinished
    FROM outbox_events
    WHERE (subscriber IS NOT NULL OR NOT ?14) AND {selected}
      AND EXISTS (SELECT 1 FROM (SELECT value AS tag FROM json_each(?13)) p WHERE {matches})
    GROUP BY event HAVING (place, event) > (?10, ?11) ORDER BY place, event LIMIT ?12)
  ORDER BY place, event)";

constexpr std::string_view was_discarded = R"(
  EXISTS (SELECT 1 FROM outbox_discards
          WHERE event_id = event AND +subscriber IN (SELECT value FROM json_each(?15))))";

constexpr std::string_view has_receipt =
    "EXISTS (SELECT 1 FROM {}_receipts WHERE consumer = ?16 AND event_id = event)";
constexpr std::string_view has_no_receipts = "?16 IS NULL";

// ?1 the first name, ?2 its slice, ?3 names.
constexpr std::string_view select_cleanup_marks = R"(
  SELECT coalesce((SELECT receipts_ms FROM outbox_slices WHERE name = ?2), receipts_ms),
    (SELECT max(created_at) FROM outbox_cleaned
     WHERE (source = ?2 || '_receipts' AND name = ?1)
        OR (source = 'outbox_discards' AND name IN (SELECT value FROM json_each(?3)))),
    (SELECT max(created_at) FROM outbox_cleaned
     WHERE source = 'outbox_events' AND name IN (SELECT value FROM json_each(?3))),
    (SELECT max(created_at) FROM outbox_cleaned WHERE source = 'outbox_events'),
    (SELECT max(created_at) FROM outbox_cleaned
     WHERE source = 'outbox_subscriptions' AND name IN (SELECT value FROM json_each(?3)))
  FROM outbox_settings)";

constexpr std::string_view wake_keys = R"(
  WITH incoming (lane, key, position) AS ({})
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) SELECT DISTINCT lane, key, 0 FROM incoming WHERE ?1 NOT NULL
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, suspect = 0)";

// The first row's lease is the key's lease, so the rows that are running move below zero, and stay
// first. A run is at most 1,000 rows.
constexpr std::string_view keep_running_first = R"(
  WITH incoming (lane, key, position) AS ({}),
  running AS MATERIALIZED (
    SELECT l.*, (
      SELECT max(position) FROM (
        SELECT position, claimed_until FROM outbox_events INDEXED BY outbox_events_keyed
        WHERE lane = l.lane AND ordering_key = l.key AND position IS NOT NULL AND processed_at IS NULL
        ORDER BY position LIMIT 1000)
      WHERE claimed_until > ?1) AS last
    FROM (SELECT lane, key, min(position) AS first FROM incoming GROUP BY lane, key) l
    WHERE (SELECT claimed_until > ?1 FROM outbox_events INDEXED BY outbox_events_keyed
           WHERE lane = l.lane AND ordering_key = l.key AND position IS NOT NULL AND processed_at IS NULL
           ORDER BY position LIMIT 1))
  UPDATE outbox_events SET first_position = coalesce(first_position, position), position = position - (1 << 50)
  WHERE rowid IN (
    SELECT e.rowid FROM running r CROSS JOIN outbox_events e INDEXED BY outbox_events_keyed
    WHERE r.last > r.first AND e.lane = r.lane AND e.ordering_key = r.key
      AND e.position BETWEEN 1 AND r.last AND e.processed_at IS NULL))";

// The statements of a copy have ?1 now, ?2 a list of [id, source, position, had before], ?3
// subscriber, ?4 a catch-up's due time, and ?5 the registry's version.
constexpr std::string_view sources = R"(
  json_each(?2) copy CROSS JOIN outbox_events e ON e.id = copy.value ->> 1
  WHERE EXISTS (SELECT 1 FROM outbox_subscriptions WHERE subscriber = ?3)
    AND iif(?4 IS NULL, (SELECT registry_version = ?5 FROM outbox_settings),
            EXISTS (SELECT 1 FROM outbox_catch_ups WHERE subscriber = ?3)))";

constexpr std::string_view select_incoming = R"(
  SELECT ?3, e.ordering_key, copy.value ->> 2 FROM {} AND copy.value ->> 2 IS NOT NULL)";

constexpr std::string_view forget_discards = R"(
  DELETE FROM outbox_discards
  WHERE event_id IN (SELECT coalesce(e.origin_id, e.id) FROM {})
    AND (subscriber = ?3 OR subscriber IN (SELECT former FROM outbox_renames WHERE name = ?3)))";

// A keyed copy with no position goes in the lane of new rows, so that the router gives it one. If
// the event was appended with a delay that has not passed, the copy keeps that time. A row with a
// fence was snoozed, and that delay is not copied.
constexpr std::string_view copy_rows = R"(
  INSERT INTO outbox_events (id, origin_id, event_tag, payload, headers, created_at, available_at,
                             ordering_key, group_key, subscriber, lane, position, first_position, had_before)
  SELECT copy.value ->> 0, coalesce(e.origin_id, e.id), e.event_tag, e.payload, e.headers, e.created_at,
    iif(e.attempts = 0 AND e.fence IS NULL AND e.available_at > ?1, e.available_at, coalesce(?4, ?1)),
    e.ordering_key, e.group_key, ?3, iif(e.ordering_key IS NOT NULL AND copy.value ->> 2 IS NULL, '', ?3),
    copy.value ->> 2, copy.value ->> 2, nullif(copy.value ->> 3, 0)
  FROM {} ORDER BY copy.key ON CONFLICT DO NOTHING)";

Sql statement(std::string_view text, const Cells& values) {
  Sql sql{text};
  sql.values = values;
  return sql;
}

}  // namespace

std::vector<Sql> make_room(std::string_view incoming, const Cells& values) {
  return {statement(fmt::format(wake_keys, incoming), values),
          statement(fmt::format(keep_running_first, incoming), values)};
}

Replayables SqlOperations::replayables(const Selection& selection, const Recipient& recipient,
                                       std::optional<Place> after, std::size_t rows) {
  const std::string_view slice = slice_of(recipient.first_name);
  const SliceState receipts = slice_state(*executor_, slice);
  const std::string receipt = receipts.registered && receipts.has_table
                                  ? fmt::format(has_receipt, slice)
                                  : std::string{has_no_receipts};
  Place place = after.value_or(Place{std::numeric_limits<std::int64_t>::min()});
  const Sql sql = selecting(
      fmt::format(select_replayable, fmt::arg("selected", is_selected()),
                  fmt::arg("matches", tag_matches("p.tag")), fmt::arg("receipt", receipt),
                  fmt::arg("discarded", was_discarded)),
      {}, selection, place.sequence, place.id, rows, json_list(recipient.tags),
      selection.rows == Selection::Rows::routed, json_list(recipient.names), recipient.first_name);
  Replayables plan;
  for (const Cells& row : executor_->select(13, sql)) {
    place = {row[0].integer(), row[1].id()};
    plan.events.push_back(
        {.event = place.id,
         .source = row[2].id(),
         .created_at = row[3].time().value(),
         .bytes = row[8].integer(),
         .own_rows = row[4].integer(),
         .last_processed_at = row[5].time().value_or(Timestamp{}),
         .unfinished = row[6].integer() != 0,
         .has_receipt = row[7].integer() != 0,
         .discarded = row[9].integer() != 0,
         .tag = row[10].text(),
         .key = row[11].optional_text(),
         .position = row[12].is_null() ? std::nullopt : std::optional{row[12].integer()}});
  }
  if (plan.events.size() == rows) plan.next = place;
  return plan;
}

CleanupMarks SqlOperations::cleanup_marks(const Recipient& recipient) {
  const auto found =
      executor_->select(5, Sql{select_cleanup_marks, recipient.first_name,
                               slice_of(recipient.first_name), json_list(recipient.names)});
  if (found.empty()) return {Retention{}.receipts};
  const Cells& row = found.front();
  return {Duration{row[0].integer()}, row[1].time(), row[2].time(), row[3].time(), row[4].time()};
}

std::int64_t SqlOperations::copy(std::string_view subscriber, std::span<const Copy> copies,
                                 std::optional<Timestamp> catch_up_due, Registry::Version planned) {
  std::string list;
  for (const auto& [id, source, position, had_before] : copies) {
    list += fmt::format(R"({}["{}","{}",{},{}])", list.empty() ? "" : ",", id.str(), source.str(),
                        position ? std::to_string(*position) : "null", had_before);
  }
  const Cells values{Cell{now()}, Cell{'[' + list + ']'}, Cell{subscriber}, Cell{catch_up_due},
                     Cell{static_cast<std::int64_t>(planned)}};
  std::vector<Sql> steps = make_room(fmt::format(select_incoming, sources), values);
  steps.push_back(statement(fmt::format(forget_discards, sources), values));
  steps.push_back(statement(fmt::format(copy_rows, sources), values));
  return executor_->write(steps, Executor::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
