#include <spdlog/fmt/fmt.h>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

enum class Entry : std::uint8_t { version, subscription, rename, catch_up, rebuild };

constexpr std::string_view select_registry = R"(
  SELECT 0, NULL::text COLLATE "C", NULL::text COLLATE "C", NULL::text COLLATE "C", registry_version, NULL::bigint
  FROM {0}.outbox_settings
  UNION ALL
  SELECT 1, subscriber, tag, NULL, has_start::integer, dropped::integer
  FROM {0}.outbox_subscriptions JOIN {0}.outbox_subscribers ON name = subscriber
  UNION ALL
  SELECT 2, name, former, first_name, moving::integer, NULL FROM {0}.outbox_renames
  UNION ALL
  SELECT 3, subscriber, tag, NULL, due_at, forgotten_until FROM {0}.outbox_catch_ups
  UNION ALL
  SELECT 4, name, NULL, NULL, rebuild, can_rebuild::integer FROM {0}.outbox_subscribers
  WHERE name IN (SELECT subscriber FROM {0}.outbox_subscriptions))";

// Fails its transaction if the version is not the expected one, as the column refuses NULL.
constexpr std::string_view check_version = R"(
  UPDATE {0}.outbox_settings SET registry_version = CASE registry_version WHEN {1} THEN registry_version + 1 END;)";

// {1} the first name, {2} the former one, {3} the new one.
constexpr std::string_view rename_subscriber = R"(
  DELETE FROM {0}.outbox_renames WHERE former = {3};
  UPDATE {0}.outbox_renames SET name = {3}, first_name = {1} WHERE name IN ({2}, {3});
  INSERT INTO {0}.outbox_renames (former, name, first_name, moving) VALUES ({2}, {3}, {1}, true);
  INSERT INTO {0}.outbox_subscribers (name, paused, pause_reason, rebuild)
  SELECT {3}, paused, pause_reason, rebuild FROM {0}.outbox_subscribers WHERE name = {2};
  UPDATE {0}.outbox_subscribers SET paused = true WHERE name = {2};
  UPDATE {0}.outbox_subscriptions SET subscriber = {3} WHERE subscriber = {2};
  UPDATE {0}.outbox_catch_ups SET subscriber = {3} WHERE subscriber = {2};
  UPDATE {0}.outbox_events SET subscriber = {3}
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL AND subscriber = {2};)";

constexpr std::string_view upsert_subscriber = R"(
  INSERT INTO {}.outbox_subscribers (name, has_start, can_rebuild) VALUES ({}, {}, {})
  ON CONFLICT (name) DO UPDATE SET has_start = excluded.has_start, can_rebuild = excluded.can_rebuild;)";

constexpr std::string_view mark_dropped = R"(
  UPDATE {0}.outbox_subscriptions SET dropped = tag = ANY ({2}) WHERE subscriber = {1};)";

// {1} subscriber, {2} tags, {3} now, {4} forgotten until. The copies are to be due just before the
// oldest row that is new or waits for the subscriber, so that history is delivered first.
constexpr std::string_view insert_catch_ups = R"(
  INSERT INTO {0}.outbox_catch_ups (subscriber, tag, due_at, forgotten_until)
  SELECT {1}, tag, (
    SELECT greatest(least(
      min((SELECT available_at FROM {0}.outbox_events
           WHERE lane = name AND NOT suspect AND {0}.outbox_turn(lane, suspect, group_key) = ''
             AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
           ORDER BY available_at LIMIT 1)),
      min((SELECT available_at FROM {0}.outbox_events
           WHERE lane = name AND group_key IS NOT NULL AND ordering_key IS NULL AND NOT suspect
             AND processed_at IS NULL AND failed_at IS NULL
           ORDER BY available_at LIMIT 1)),
      {3}), 0) - 1
    FROM unnest(ARRAY['', {1}]) AS name), {4}
  FROM unnest({2}) AS tag ON CONFLICT DO NOTHING;)";

// {1} tags. Rows without a key that were set aside for lack of a subscription are new again.
constexpr std::string_view return_unmatched = R"(
  UPDATE {0}.outbox_events SET lane = ''
  WHERE lane = '*' AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
    AND EXISTS (SELECT FROM unnest({1}) AS pattern WHERE {0}.outbox_matches(pattern, event_tag));)";

// {1} tags, {2} now. Rows that failed for lack of a subscription become due again.
// `outbox_subscribe` does the same for keyed rows.
constexpr std::string_view revive_unmatched = R"(
  UPDATE {0}.outbox_events SET claimed_until = NULL, fence = NULL, failed_at = NULL, available_at = {2}
  WHERE ((lane = '' AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL)
         OR (failed_at IS NOT NULL AND processed_at IS NULL))
    AND subscriber IS NULL AND ordering_key IS NULL AND last_error IS NOT NULL
    AND EXISTS (SELECT FROM unnest({1}) AS pattern WHERE {0}.outbox_matches(pattern, event_tag));)";

// {1} the former name, {2} the present one, {3} rows. A key's rows move last first. Those that
// remain under the former name are then its earliest, so a claim that takes them keeps the order.
constexpr std::string_view move_line_rows = R"(
  WITH moved AS (
    UPDATE {0}.outbox_events SET subscriber = {2}, lane = {2}
    WHERE id = ANY (ARRAY(
      SELECT id FROM {0}.outbox_events
      WHERE lane = {1} AND position IS NOT NULL AND processed_at IS NULL
        AND EXISTS (SELECT FROM {0}.outbox_renames WHERE former = {1} AND name = {2} AND moving)
      ORDER BY ordering_key DESC, position DESC LIMIT {3}))
    RETURNING ordering_key, position),
  woken AS (
    INSERT INTO {0}.outbox_keys AS k (lane, ordering_key, ready_at, head)
    SELECT {2}, ordering_key, 0, min(position) FROM moved GROUP BY ordering_key
    ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, head = least(k.head, excluded.head))
  SELECT count(*) FROM moved)";

// {3} the condition on the id, {4} rows.
constexpr std::string_view move_other_rows = R"(
  WITH part AS MATERIALIZED (SELECT id, subscriber FROM {0}.outbox_events WHERE {3} ORDER BY id LIMIT {4}),
  moved AS (
    UPDATE {0}.outbox_events SET subscriber = {2}, lane = CASE lane WHEN '' THEN '' ELSE {2} END
    WHERE id = ANY (ARRAY(SELECT id FROM part WHERE subscriber = {1}))
      AND EXISTS (SELECT FROM {0}.outbox_renames WHERE former = {1} AND name = {2} AND moving))
  SELECT id FROM part ORDER BY id DESC LIMIT 1)";

constexpr std::string_view end_move = R"(
  DELETE FROM {0}.outbox_keys WHERE lane IN (SELECT former FROM {0}.outbox_renames WHERE former = {1} AND name = {2});
  DELETE FROM {0}.outbox_subscribers WHERE name IN (SELECT former FROM {0}.outbox_renames WHERE former = {1} AND name = {2});
  UPDATE {0}.outbox_renames SET moving = false WHERE former = {1} AND name = {2})";

constexpr std::string_view delete_catch_ups = R"(
  DELETE FROM {0}.outbox_catch_ups WHERE subscriber = {1} AND tag = ANY ({2})
    AND NOT EXISTS (SELECT FROM {0}.outbox_settings WHERE registry_version <> {3}))";

// {1} subscriber, {2} now, {3} a condition on the tag.
constexpr std::string_view delete_subscriptions = R"(
  UPDATE {0}.outbox_settings SET registry_version = registry_version + 1;
  WITH ended AS (DELETE FROM {0}.outbox_subscriptions WHERE subscriber = {1} AND {3} RETURNING tag)
  INSERT INTO {0}.outbox_cleaned (source, name, created_at) SELECT 'tag:' || tag, {1}, {2} FROM ended
  ON CONFLICT DO NOTHING;
  DELETE FROM {0}.outbox_catch_ups WHERE subscriber = {1} AND {3};
  INSERT INTO {0}.outbox_cleaned (source, name, created_at) VALUES ('outbox_subscriptions', {1}, {2})
  ON CONFLICT (source, name) DO UPDATE SET created_at = excluded.created_at;)";

constexpr std::string_view select_ended = R"(
  SELECT substr(source, 5) FROM {0}.outbox_cleaned WHERE source LIKE 'tag:%' AND name = {1})";

constexpr std::string_view unmark_ended = R"(
  DELETE FROM {0}.outbox_cleaned WHERE source LIKE 'tag:%' AND name = {1} AND substr(source, 5) = ANY ({2});)";

// The router's lock keeps a key from gaining a row that the last statement would not see.
constexpr std::string_view forget_subscriber = R"(
  DELETE FROM {0}.outbox_subscribers WHERE name = {1};
  DELETE FROM {0}.outbox_keys k WHERE lane = {1} AND NOT EXISTS (
    SELECT FROM {0}.outbox_events e
    WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position IS NOT NULL
      AND e.processed_at IS NULL))";

/// The statements that record a subscriber. `outbox_subscribe` then records its subscriptions.
std::string statements_for(const Outbox& outbox, const RegistryChange& change) {
  const std::string name = literal(change.recipient.name);
  const std::string tags = text_array(change.new_tags);
  std::string sql;
  if (change.former) {
    sql = fmt::format(rename_subscriber, outbox.schema, literal(change.recipient.first_name),
                      literal(*change.former), name);
  }
  sql += fmt::format(upsert_subscriber, outbox.schema, name, change.has_start,
                     change.can_rebuild ? fmt::format("{}", *change.can_rebuild) : "NULL");
  sql += fmt::format(mark_dropped, outbox.schema, name, text_array(change.dropped));
  sql += fmt::format(unmark_ended, outbox.schema, name, text_array(change.all_tags()));
  sql += fmt::format(return_unmatched, outbox.schema, tags);
  if (change.history == RegistryChange::History::none) return sql;
  sql += begin_catch_up(outbox, change.recipient.name, change.new_tags, change.forgotten_until);
  if (change.history == RegistryChange::History::all) {
    sql += fmt::format(revive_unmatched, outbox.schema, tags, outbox.now());
  }
  return sql;
}

}  // namespace

std::string advance_registry(const Outbox& outbox, Registry::Version version) {
  return fmt::format(check_version, outbox.schema, static_cast<std::int64_t>(version));
}

std::string begin_catch_up(const Outbox& outbox, std::string_view subscriber,
                           const std::vector<std::string>& tags,
                           std::optional<Timestamp> forgotten_until) {
  return fmt::format(insert_catch_ups, outbox.schema, literal(subscriber), text_array(tags),
                     outbox.now(), time_or_null(forgotten_until));
}

Registry PostgresOperations::registry() {
  Registry registry;
  for (const auto& row : execute(fmt::format(select_registry, outbox_->schema))) {
    const auto text = [&](int column) { return std::string{text_of(row[column])}; };
    const std::int64_t number = integer_of(row[4]);
    switch (static_cast<Entry>(integer_of(row[0]))) {
      case Entry::version:
        registry.version = Registry::Version{number};
        break;
      case Entry::subscription:
        registry.subscribers[text(1)].tags.push_back(text(2));
        registry.subscribers[text(1)].has_start = number != 0;
        if (integer_of(row[5]) != 0) registry.subscribers[text(1)].dropped.push_back(text(2));
        break;
      case Entry::rename:
        registry.renames.push_back({text(2), text(1), text(3), number != 0});
        break;
      case Entry::catch_up:
        registry.catch_ups.push_back({text(1), text(2), time_of(row[4]).value(), time_of(row[5])});
        break;
      case Entry::rebuild:
        registry.subscribers[text(1)].rebuild = static_cast<Registry::Rebuild>(number);
        if (!row[5].is_null()) registry.subscribers[text(1)].can_rebuild = integer_of(row[5]) != 0;
    }
  }
  return registry;
}

void PostgresOperations::record(Registry::Version version,
                                std::span<const RegistryChange> changes) {
  std::string sql = advance_registry(*outbox_, version);
  Array names;
  Array tags;
  for (const RegistryChange& change : changes) {
    sql += statements_for(*outbox_, change);
    for (const std::string& tag : change.new_tags) {
      names.add(change.recipient.name);
      tags.add(tag);
    }
  }
  execute_as_router(sql + fmt::format("SELECT {}.outbox_subscribe({}, {}, {})", outbox_->schema,
                                      outbox_->now(), names.literal(), tags.literal()));
}

void PostgresOperations::await_claims() {
  execute(fmt::format("SELECT pg_advisory_xact_lock({})", outbox_->claim_lock()));
}

std::int64_t PostgresOperations::move_lines(const Registry::Rename& rename, std::size_t rows) {
  return integer_of(execute_as_router(fmt::format(
      move_line_rows, outbox_->schema, literal(rename.former), literal(rename.name), rows))[0][0]);
}

std::optional<EventId> PostgresOperations::move_rows(const Registry::Rename& rename,
                                                     std::optional<EventId> after,
                                                     std::size_t rows) {
  const pqxx::result last = execute_as_router(
      fmt::format(move_other_rows, outbox_->schema, literal(rename.former), literal(rename.name),
                  after ? fmt::format("id > '{}'", after->str()) : "true", rows));
  return last.empty() ? std::nullopt : std::optional{id_of(last[0][0])};
}

void PostgresOperations::end_rename(const Registry::Rename& rename) {
  execute_as_router(
      fmt::format(end_move, outbox_->schema, literal(rename.former), literal(rename.name)));
}

void PostgresOperations::end_catch_up(std::string_view subscriber,
                                      const std::vector<std::string>& tags,
                                      Registry::Version version) {
  execute_as_router(fmt::format(delete_catch_ups, outbox_->schema, literal(subscriber),
                                text_array(tags), static_cast<std::int64_t>(version)));
}

void PostgresOperations::forget(std::string_view subscriber) {
  const std::string name = literal(subscriber);
  execute_as_router(
      fmt::format(delete_subscriptions, outbox_->schema, name, outbox_->now(), "true") +
      fmt::format(forget_subscriber, outbox_->schema, name));
}

void PostgresOperations::forget_tags(std::string_view subscriber,
                                     const std::vector<std::string>& tags) {
  execute_as_router(fmt::format(delete_subscriptions, outbox_->schema, literal(subscriber),
                                outbox_->now(), fmt::format("tag = ANY ({})", text_array(tags))));
}

std::vector<std::string> PostgresOperations::ended_tags(std::string_view subscriber) {
  std::vector<std::string> tags;
  for (const auto& row : execute(fmt::format(select_ended, outbox_->schema, literal(subscriber)))) {
    tags.emplace_back(text_of(row[0]));
  }
  return tags;
}

}  // namespace onceward::postgres
