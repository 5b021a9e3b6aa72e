#include <spdlog/fmt/fmt.h>
#include <sqlite3.h>

#include "runtime/names.hpp"
#include "stores/sqlite/operations.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

// With `*`, a compound query would read every payload.
constexpr std::string_view counted_columns =
    "subscriber, event_tag, position, available_at, claimed_until, lease_ms, attempts, last_error, "
    "failures";

// ?1 now, ?2 whether to count processed rows, ?3 the characters of an error.
// Each row that is pending or running is in exactly one of the first three indexes.
constexpr std::string_view count_rows = R"(
  WITH open AS (
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_due
    WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_new_keyed
    WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
    UNION ALL
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE position IS NOT NULL AND processed_at IS NULL AND failed_at IS NULL),
  judged AS (
    SELECT subscriber, event_tag, {0} AS leased,
      iif(position IS NULL, available_at, NULL) AS due_at,
      iif(attempts > 0, substr(last_error, 1, ?3), NULL) AS error,
      coalesce(iif(attempts > 0 AND json_valid(failures),
                   failures ->> printf('$[%d].at', max(json_array_length(failures) - attempts, 0)), NULL),
               available_at) AS waiting_at
    FROM open LIMIT -1)
  SELECT subscriber, event_tag, sum(NOT leased), count(error) FILTER (WHERE NOT leased), sum(leased), 0, 0,
    min(waiting_at) FILTER (WHERE NOT leased), min(due_at),
    min(waiting_at) FILTER (WHERE error IS NOT NULL AND NOT leased), NULL, max(error)
  FROM judged GROUP BY subscriber, event_tag
  UNION ALL
  SELECT first.subscriber, first.event_tag, 0, 0, 0, 0, 0, NULL, min(first.available_at), NULL, NULL, NULL
  FROM outbox_keys k CROSS JOIN outbox_events first ON first.rowid = (
    SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
    ORDER BY position LIMIT 1)
  WHERE first.failed_at IS NULL GROUP BY first.subscriber, first.event_tag
  UNION ALL
  SELECT subscriber, event_tag, 0, 0, 0, 0, count(*), NULL, NULL, NULL, min(failed_at), NULL
  FROM outbox_events INDEXED BY outbox_events_dead
  WHERE failed_at IS NOT NULL AND processed_at IS NULL GROUP BY subscriber, event_tag
  UNION ALL
  SELECT subscriber, '', 0, 0, 0, count(*), 0, NULL, NULL, NULL, NULL, NULL
  FROM outbox_events WHERE ?2 AND processed_at IS NOT NULL GROUP BY subscriber)";

// ?1 since, ?2 step.
constexpr std::string_view count_throughput = R"(
  SELECT subscriber, (processed_at - ?1) / ?2 AS step, count(*), 0 FROM outbox_events
  WHERE processed_at >= ?1 AND subscriber IS NOT NULL GROUP BY step, subscriber
  UNION ALL
  SELECT subscriber, (at - ?1) / ?2 AS step, 0, count(*)
  FROM (SELECT subscriber, iif(f.type = 'object', f.value ->> 'at', NULL) AS at
        FROM outbox_events CROSS JOIN json_each(iif(json_valid(failures), failures, NULL)) f
        WHERE coalesce(processed_at, failed_at, ?1) >= ?1 AND failures IS NOT NULL AND subscriber IS NOT NULL)
  WHERE at >= ?1 GROUP BY step, subscriber)";

constexpr std::string_view select_served = R"(
  SELECT DISTINCT subscriber, event_tag FROM outbox_events
  WHERE coalesce(processed_at, failed_at, iif(json_valid(failures), failures ->> '$[#-1].at', NULL)) >= ?
    AND subscriber IS NOT NULL)";

// With max(), SQLite takes the bare columns from the row that has the greatest value.
constexpr std::string_view count_blocked = R"(
  WITH blocked AS MATERIALIZED (
    SELECT subscriber, ordering_key, coalesce(origin_id, id) AS event,
      (SELECT count(*) FROM outbox_events INDEXED BY outbox_events_keyed
       WHERE lane = dead.lane AND ordering_key = dead.ordering_key AND position > dead.position
         AND processed_at IS NULL) AS waiting
    FROM outbox_events dead INDEXED BY outbox_events_dead
    WHERE failed_at IS NOT NULL AND processed_at IS NULL AND position IS NOT NULL AND NOT EXISTS (
      SELECT 1 FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = dead.lane AND ordering_key = dead.ordering_key AND position < dead.position
        AND processed_at IS NULL))
  SELECT subscriber, count(*), sum(waiting), ordering_key, event, max(waiting)
  FROM blocked WHERE waiting > 0 GROUP BY subscriber)";

constexpr std::string_view oldest_processed = R"(
  SELECT min(processed_at) FROM (
    SELECT processed_at FROM outbox_events WHERE processed_at IS NOT NULL AND failed_at IS NULL
    ORDER BY rowid LIMIT 1000))";

constexpr std::string_view oldest_receipt = R"(
  SELECT min(created_at) FROM (SELECT created_at FROM {} ORDER BY rowid LIMIT 1000))";

constexpr std::string_view outbox_bytes = R"(
  SELECT sum((SELECT pgsize FROM dbstat('main', 1) WHERE name = m.name)) FROM sqlite_master m
  WHERE tbl_name GLOB 'outbox_*' OR tbl_name IN (SELECT name || '_receipts' FROM outbox_slices))";

std::int64_t number(Statements& sql, std::string_view statement) {
  Query query = sql.query(statement);
  return query.next() ? query.integer(0) : 0;
}

std::vector<StoreFacts::Retained> retained(Statements& sql) {
  const auto oldest = [&](std::string_view statement) {
    Query query = sql.query(statement);
    query.next();
    return time_in(query, 0);
  };
  const RetentionSettings settings = read_retention(sql);
  std::vector<StoreFacts::Retained> tables{
      {"outbox_events", settings.retention.processed, oldest(oldest_processed)}};
  for (const auto& [slice, own] : settings.slices) {
    const std::string table = slice + "_receipts";
    if (!is_slice(slice) || !sql.has_table(table)) continue;
    tables.push_back({table, own.value_or(settings.retention.receipts),
                      oldest(fmt::format(oldest_receipt, table))});
  }
  return tables;
}

}  // namespace

Timestamp SqliteOperations::now() { return sqlite::now(*instruments_); }

Census SqliteOperations::census(Census::Scope scope) {
  const std::scoped_lock lock{*reading_};
  Census census{now()};
  for (Query query = reader_->sql().query(fmt::format(count_rows, is_leased, counted_columns),
                                          census.at, scope == Census::Scope::all, cause_characters);
       query.next();) {
    census.groups.push_back(
        {query.optional_text(0),
         std::string{query.text(1)},
         {query.integer(2), query.integer(3), query.integer(4), query.integer(5), query.integer(6),
          time_in(query, 7), time_in(query, 8), time_in(query, 9), time_in(query, 10),
          std::string{query.text(11)}}});
  }
  census.subscriptions = read_subscriptions(reader_->sql());
  return census;
}

std::vector<Census::Subscription> SqliteOperations::subscriptions() {
  const std::scoped_lock lock{*reading_};
  return read_subscriptions(reader_->sql());
}

std::vector<Throughput> SqliteOperations::throughput(Timestamp since, Duration step) {
  const std::scoped_lock lock{*reading_};
  std::vector<Throughput> all;
  for (Query query = reader_->sql().query(count_throughput, since, step); query.next();) {
    all.push_back(
        {std::string{query.text(0)}, query.integer(1), query.integer(2), query.integer(3)});
  }
  return all;
}

Served SqliteOperations::served(Timestamp since) {
  const std::scoped_lock lock{*reading_};
  Served served;
  for (Query query = reader_->sql().query(select_served, since); query.next();) {
    served[std::string{query.text(0)}].emplace(query.text(1));
  }
  return served;
}

StoreFacts SqliteOperations::facts() {
  const std::scoped_lock lock{*reading_};
  Statements& sql = reader_->sql();
  StoreFacts facts{.retained = retained(sql), .sqlite_version = sqlite3_libversion_number()};
  for (Query query = sql.query(count_blocked); query.next();) {
    facts.blocked.push_back({std::string{query.text(0)}, query.integer(1), query.integer(2),
                             std::string{query.text(3)}, id_in(query, 4)});
  }
  constexpr std::int64_t full = 2;
  if (const std::int64_t synchronous = number(sql, "PRAGMA synchronous"); synchronous < full) {
    facts.unsafe_settings.push_back(
        {synchronous == 0 ? "synchronous is OFF" : "synchronous is NORMAL",
         "Do not lower `PRAGMA synchronous` in `on_connect`."});
  }
  facts.database_bytes = number(sql, "PRAGMA page_count") * number(sql, "PRAGMA page_size");
  if (sqlite3_compileoption_used("ENABLE_DBSTAT_VTAB") != 0) {
    facts.outbox_bytes = number(sql, outbox_bytes);
  }
  return facts;
}

}  // namespace onceward::sqlite
