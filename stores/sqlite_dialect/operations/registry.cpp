#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;
using Steps = std::vector<Sql>;

enum class Entry : std::uint8_t { version, subscription, rename, catch_up, rebuild };

constexpr std::string_view select_registry = R"(
  SELECT 0, NULL, NULL, NULL, CAST(registry_version AS TEXT), NULL FROM outbox_settings
  UNION ALL
  SELECT 1, subscriber, tag, NULL, has_start, dropped FROM outbox_subscriptions JOIN outbox_subscribers ON name = subscriber
  UNION ALL
  SELECT 2, name, former, first_name, moving, NULL FROM outbox_renames
  UNION ALL
  SELECT 3, subscriber, tag, NULL, due_at, forgotten_until FROM outbox_catch_ups
  UNION ALL
  SELECT 4, name, NULL, NULL, rebuild, can_rebuild FROM outbox_subscribers
  WHERE name IN (SELECT subscriber FROM outbox_subscriptions))";

// Fails its transaction if the version is not the expected one, as the column refuses NULL.
constexpr std::string_view check_version =
    "UPDATE outbox_settings SET registry_version = iif(registry_version = ?, registry_version + 1, "
    "NULL)";
constexpr std::string_view next_version =
    "UPDATE outbox_settings SET registry_version = registry_version + 1";

// ?1 the first name, ?2 the former one, ?3 the new one.
constexpr std::array<std::string_view, 8> rename_subscriber{
    "DELETE FROM outbox_renames WHERE former = ?3",
    "UPDATE outbox_renames SET name = ?3, first_name = ?1 WHERE name IN (?2, ?3)",
    "INSERT INTO outbox_renames (former, name, first_name, moving) VALUES (?2, ?3, ?1, 1)",
    R"(INSERT INTO outbox_subscribers (name, paused, pause_reason, rebuild)
       SELECT ?3, paused, pause_reason, rebuild FROM outbox_subscribers WHERE name = ?2)",
    "UPDATE outbox_subscribers SET paused = 1 WHERE name = ?2 AND name <> ?3",
    "UPDATE outbox_subscriptions SET subscriber = ?3 WHERE subscriber = ?2",
    "UPDATE outbox_catch_ups SET subscriber = ?3 WHERE subscriber = ?2",
    R"(UPDATE outbox_events INDEXED BY outbox_events_new_keyed SET subscriber = ?3
       WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL AND subscriber = ?2)"};

constexpr std::string_view upsert_subscriber = R"(
  INSERT INTO outbox_subscribers (name, has_start, can_rebuild) VALUES (?, ?, ?)
  ON CONFLICT (name) DO UPDATE SET has_start = excluded.has_start, can_rebuild = excluded.can_rebuild)";

constexpr std::string_view insert_subscriptions = R"(
  INSERT OR IGNORE INTO outbox_subscriptions (subscriber, tag) SELECT ?1, value FROM json_each(?2))";

constexpr std::string_view mark_dropped = R"(
  UPDATE outbox_subscriptions SET dropped = tag IN (SELECT value FROM json_each(?2)) WHERE subscriber = ?1)";

// ?1 subscriber, ?2 tags, ?3 now, ?4 forgotten until. The copies are to be due just before the
// oldest row that is new or waits for the subscriber, so that history is delivered first.
constexpr std::string_view insert_catch_ups = R"(
  INSERT OR IGNORE INTO outbox_catch_ups (subscriber, tag, due_at, forgotten_until)
  SELECT ?1, value, (
    SELECT max(CAST(min(min(
      coalesce((
        SELECT min(available_at) FROM outbox_events INDEXED BY outbox_events_lanes
        WHERE lane = l.value AND suspect = 0 AND {} = '' AND available_at < ?3
          AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')), ?3),
      coalesce((
        SELECT min(available_at) FROM outbox_events INDEXED BY outbox_events_grouped
        WHERE lane = l.value AND available_at < ?3 AND group_key IS NOT NULL AND ordering_key IS NULL
          AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL), ?3))) AS INTEGER), 0) - 1
    FROM json_each(json_array('', ?1)) l), ?4
  FROM json_each(?2))";

/// Whether one of the patterns in the list ?2 matches the row's tag.
std::string is_added() {
  return fmt::format("EXISTS (SELECT 1 FROM (SELECT value AS tag FROM json_each(?2)) p WHERE {})",
                     tag_matches("p.tag"));
}

// ?1 the lane of new rows, ?2 tags. Rows without a key that were set aside for want of a
// subscription are new again.
constexpr std::string_view return_unmatched = R"(
  UPDATE outbox_events INDEXED BY outbox_events_lanes SET lane = ?1
  WHERE lane = '*' AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    AND ordering_key IS NULL AND {})";

// ?1 now, ?2 tags, ?3 whether keyed rows or the others. Those that failed for want of a
// subscription are new again, and due.
constexpr std::string_view revive_unmatched = R"(
  UPDATE outbox_events
  SET lane = '', claimed_until = NULL, fence = NULL, failed_at = NULL,
      available_at = iif(attempts > 0, ?1, available_at), attempts = iif(fence IS NULL, attempts, 0)
  WHERE rowid IN (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
      WHERE lane = iif(?3, '*', '') AND processed_at IS NULL AND failed_at IS NULL
        AND (ordering_key IS NULL OR lane = '*') AND (?3 OR last_error IS NOT NULL)
      UNION ALL
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_dead
      WHERE failed_at IS NOT NULL AND processed_at IS NULL)
    AND subscriber IS NULL AND (ordering_key IS NOT NULL) = ?3 AND {})";

// The keyed ones are routed to their places, by way of the lane '**'. One that has no place is left
// to the router, with all behind it.
constexpr std::string_view pick_placed = R"(
  WITH fresh AS NOT MATERIALIZED (
    SELECT rowid AS row, ordering_key, first_position FROM outbox_events INDEXED BY outbox_events_new_keyed
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
      AND subscriber IS NULL AND {}),
  placed_keys AS MATERIALIZED (SELECT DISTINCT ordering_key FROM fresh WHERE first_position IS NOT NULL),
  judged AS MATERIALIZED (
    SELECT row, first_position IS NOT NULL AS has_place,
      min(first_position IS NOT NULL) OVER (PARTITION BY ordering_key ORDER BY row) AS placed
    FROM fresh WHERE EXISTS (SELECT 1 FROM placed_keys) AND ordering_key IN placed_keys)
  UPDATE outbox_events SET lane = iif(placed, '**', ''), position = iif(placed, first_position, NULL),
    first_position = iif(placed, first_position, NULL)
  FROM judged WHERE outbox_events.rowid = judged.row AND has_place)";

constexpr std::string_view picked_with_targets = R"(
  outbox_events e INDEXED BY outbox_events_keyed CROSS JOIN outbox_subscriptions p
  WHERE e.lane = '**' AND e.position IS NOT NULL AND e.processed_at IS NULL AND {})";

constexpr std::string_view copy_picked = R"(
  INSERT INTO outbox_events (origin_id, event_tag, payload, headers, created_at, available_at,
                             ordering_key, group_key, position, subscriber, lane)
  SELECT id, event_tag, payload, headers, created_at, available_at, ordering_key, group_key, position, target, target
  FROM (SELECT e.rowid AS row, p.subscriber AS target, min(p.subscriber) OVER (PARTITION BY e.rowid) AS first
        FROM {} GROUP BY e.rowid, p.subscriber)
  CROSS JOIN outbox_events ON outbox_events.rowid = row WHERE target <> first)";

constexpr std::string_view route_picked = R"(
  UPDATE outbox_events INDEXED BY outbox_events_keyed
  SET (subscriber, lane) = (SELECT min(p.subscriber), min(p.subscriber) FROM outbox_subscriptions p WHERE {}),
      attempts = iif(last_error IS NULL, attempts, 0)
  WHERE lane = '**' AND position IS NOT NULL AND processed_at IS NULL)";

// ?1 the former name, ?2 the present one, ?3 rows. A key's rows move last first. Those that
// remain under the former name are then its earliest, so a claim that takes them keeps the order.
constexpr std::string_view last_of_lines = R"(
  SELECT rowid AS row, ordering_key FROM outbox_events INDEXED BY outbox_events_keyed
  WHERE lane = ?1 AND position IS NOT NULL AND processed_at IS NULL
    AND EXISTS (SELECT 1 FROM outbox_renames WHERE former = ?1 AND name = ?2 AND moving)
  ORDER BY ordering_key DESC, position DESC LIMIT ?3)";

constexpr std::string_view move_keys = R"(
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) SELECT DISTINCT ?2, ordering_key, 0 FROM ({}) WHERE true
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0)";

constexpr std::string_view move_line_rows =
    "UPDATE outbox_events SET subscriber = ?2, lane = ?2 WHERE rowid IN (SELECT row FROM ({}))";

constexpr std::string_view select_last_id =
    "SELECT max(id) FROM (SELECT id FROM outbox_events WHERE id > ? ORDER BY id LIMIT ?)";

// ?3 to ?4 the ids.
constexpr std::string_view move_other_rows = R"(
  UPDATE outbox_events SET subscriber = ?2, lane = iif(lane = '', '', ?2)
  WHERE id > ?3 AND id <= ?4 AND subscriber = ?1
    AND EXISTS (SELECT 1 FROM outbox_renames WHERE former = ?1 AND name = ?2 AND moving))";

constexpr std::array<std::string_view, 3> end_move{
    "DELETE FROM outbox_keys WHERE lane IN (SELECT former FROM outbox_renames WHERE former = ?1 "
    "AND name = ?2)",
    "DELETE FROM outbox_subscribers WHERE name IN (SELECT former FROM outbox_renames WHERE former "
    "= ?1 AND name = ?2)",
    "UPDATE outbox_renames SET moving = 0 WHERE former = ?1 AND name = ?2"};

constexpr std::string_view delete_catch_ups =
    "DELETE FROM outbox_catch_ups WHERE subscriber = ? AND tag IN (SELECT value FROM json_each(?))";

constexpr std::string_view is_at_version =
    "NOT EXISTS (SELECT 1 FROM outbox_settings WHERE registry_version <> ?)";

constexpr std::string_view delete_subscriptions =
    "DELETE FROM outbox_subscriptions WHERE subscriber = ? AND tag IN (SELECT value FROM "
    "json_each(?))";

constexpr std::string_view note_unsubscribed = R"(
  INSERT OR REPLACE INTO outbox_cleaned (source, name, created_at) VALUES ('outbox_subscriptions', ?, ?))";

// ?1 subscriber, ?2 now, ?3 tags, or NULL for all.
constexpr std::string_view mark_ended = R"(
  INSERT OR IGNORE INTO outbox_cleaned (source, name, created_at)
  SELECT 'tag:' || tag, ?1, ?2 FROM outbox_subscriptions
  WHERE subscriber = ?1 AND (?3 IS NULL OR tag IN (SELECT value FROM json_each(?3))))";

constexpr std::string_view select_ended =
    "SELECT substr(source, 5) FROM outbox_cleaned WHERE source GLOB 'tag:*' AND name = ?";

constexpr std::string_view unmark_ended = R"(
  DELETE FROM outbox_cleaned WHERE name = ? AND source IN (SELECT 'tag:' || value FROM json_each(?)))";

constexpr std::array<std::string_view, 4> forget_subscriber{
    "DELETE FROM outbox_subscriptions WHERE subscriber = ?1",
    "DELETE FROM outbox_catch_ups WHERE subscriber = ?1",
    "DELETE FROM outbox_subscribers WHERE name = ?1", R"(
  DELETE FROM outbox_keys WHERE lane = ?1 AND NOT EXISTS (
    SELECT 1 FROM outbox_events e INDEXED BY outbox_events_keyed
    WHERE e.lane = ?1 AND e.ordering_key = outbox_keys.ordering_key
      AND e.position IS NOT NULL AND e.processed_at IS NULL))"};

template <class... Values>
void add_each(Steps& steps, std::span<const std::string_view> statements, const Values&... values) {
  for (const std::string_view statement : statements) steps.emplace_back(statement, values...);
}

/// They go before the deletion of the subscriptions. `tags` is a list, or NULL for all.
Steps note_ending(std::string_view subscriber, Timestamp now, const Cell& tags) {
  return {Sql{next_version}, Sql{note_unsubscribed, subscriber, now},
          Sql{mark_ended, subscriber, now, tags}};
}

void add_subscriber(Steps& steps, const RegistryChange& change, Timestamp now) {
  const std::string& name = change.recipient.name;
  const std::string tags = json_list(change.new_tags);
  if (change.former) {
    add_each(steps, rename_subscriber, change.recipient.first_name, *change.former, name);
  }
  steps.emplace_back(upsert_subscriber, name, change.has_start, change.can_rebuild);
  steps.emplace_back(insert_subscriptions, name, tags);
  steps.emplace_back(mark_dropped, name, json_list(change.dropped));
  steps.emplace_back(unmark_ended, name, json_list(change.all_tags()));
  steps.emplace_back(fmt::format(return_unmatched, is_added()), std::string{}, tags);
  if (change.history == RegistryChange::History::none) return;
  steps.push_back(begin_catch_up(name, change.new_tags, now, change.forgotten_until));
  if (change.history == RegistryChange::History::all) {
    steps.emplace_back(fmt::format(revive_unmatched, is_added()), now, tags, false);
  }
}

void add_routing(Steps& steps, const std::vector<std::string>& new_tags, Timestamp now) {
  const std::string tags = json_list(new_tags);
  const std::string picked = fmt::format(picked_with_targets, tag_matches("p.tag"));
  steps.emplace_back(fmt::format(revive_unmatched, is_added()), now, tags, true);
  steps.emplace_back(fmt::format(pick_placed, is_added()), now, tags);
  std::ranges::move(
      make_room("SELECT p.subscriber, e.ordering_key, e.position FROM " + picked, {Cell{now}}),
      std::back_inserter(steps));
  steps.emplace_back(fmt::format(copy_picked, picked));
  steps.emplace_back(fmt::format(route_picked, tag_matches("p.tag")));
}

}  // namespace

Sql advance_registry(Registry::Version version) {
  return Sql{check_version, static_cast<std::int64_t>(version)};
}

Sql begin_catch_up(std::string_view subscriber, const std::vector<std::string>& tags, Timestamp now,
                   std::optional<Timestamp> forgotten_until) {
  return Sql{fmt::format(insert_catch_ups, turn_of_row), subscriber, json_list(tags), now,
             forgotten_until};
}

Cell SqlOperations::last_id(const std::string& after, std::size_t rows) {
  return executor_->value(Sql{select_last_id, after, rows});
}

Registry SqlOperations::registry() {
  Registry registry;
  for (const Cells& row : executor_->select(6, Sql{select_registry})) {
    const std::string name = row[1].text();
    switch (static_cast<Entry>(row[0].integer())) {
      case Entry::version:
        registry.version = Registry::Version{row[4].integer()};
        break;
      case Entry::subscription:
        registry.subscribers[name].tags.push_back(row[2].text());
        registry.subscribers[name].has_start = row[4].integer() != 0;
        if (row[5].integer() != 0) registry.subscribers[name].dropped.push_back(row[2].text());
        break;
      case Entry::rename:
        registry.renames.push_back({row[2].text(), name, row[3].text(), row[4].integer() != 0});
        break;
      case Entry::catch_up:
        registry.catch_ups.push_back({name, row[2].text(), row[4].time().value(), row[5].time()});
        break;
      case Entry::rebuild:
        registry.subscribers[name].rebuild = static_cast<Registry::Rebuild>(row[4].integer());
        if (!row[5].is_null()) registry.subscribers[name].can_rebuild = row[5].integer() != 0;
    }
  }
  return registry;
}

void SqlOperations::record(Registry::Version version, std::span<const RegistryChange> changes) {
  const Timestamp time = now();
  Steps steps{advance_registry(version)};
  std::vector<std::string> new_tags;
  for (const RegistryChange& change : changes) {
    add_subscriber(steps, change, time);
    std::ranges::copy(change.new_tags, std::back_inserter(new_tags));
  }
  if (!new_tags.empty()) add_routing(steps, new_tags, time);
  executor_->write(steps, Executor::Loss::harmful);
}

// A claim holds the one write lock from start to end.
void SqlOperations::await_claims() {}

std::int64_t SqlOperations::move_lines(const Registry::Rename& rename, std::size_t rows) {
  const std::array steps{
      Sql{fmt::format(move_keys, last_of_lines), rename.former, rename.name, rows},
      Sql{fmt::format(move_line_rows, last_of_lines), rename.former, rename.name, rows}};
  return executor_->write(steps, Executor::Loss::harmful);
}

std::optional<EventId> SqlOperations::move_rows(const Registry::Rename& rename,
                                                std::optional<EventId> after, std::size_t rows) {
  const std::string from = after ? after->str() : "";
  const Cell last = last_id(from, rows);
  if (last.is_null()) return std::nullopt;
  executor_->write(std::array{Sql{move_other_rows, rename.former, rename.name, from, last.text()}},
                   Executor::Loss::harmless);
  return last.id();
}

void SqlOperations::end_rename(const Registry::Rename& rename) {
  Steps steps;
  add_each(steps, end_move, rename.former, rename.name);
  executor_->write(steps, Executor::Loss::harmful);
}

void SqlOperations::end_catch_up(std::string_view subscriber, const std::vector<std::string>& tags,
                                 Registry::Version version) {
  executor_->write(std::array{Sql{fmt::format("{} AND {}", delete_catch_ups, is_at_version),
                                  subscriber, json_list(tags), static_cast<std::int64_t>(version)}},
                   Executor::Loss::harmful);
}

void SqlOperations::forget(std::string_view subscriber) {
  Steps steps = note_ending(subscriber, now(), Cell{});
  add_each(steps, forget_subscriber, subscriber);
  executor_->write(steps, Executor::Loss::harmful);
}

void SqlOperations::forget_tags(std::string_view subscriber, const std::vector<std::string>& tags) {
  Steps steps = note_ending(subscriber, now(), Cell{json_list(tags)});
  add_each(steps, std::array{delete_subscriptions, delete_catch_ups}, subscriber, json_list(tags));
  executor_->write(steps, Executor::Loss::harmful);
}

std::vector<std::string> SqlOperations::ended_tags(std::string_view subscriber) {
  std::vector<std::string> tags;
  for (const Cells& row : executor_->select(1, Sql{select_ended, subscriber})) {
    tags.push_back(row[0].text());
  }
  return tags;
}

}  // namespace onceward::sqlite_dialect
