#include <spdlog/fmt/fmt.h>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

constexpr std::string_view count_rows = R"(
  SELECT subscriber, event_tag, count(*) FILTER (WHERE NOT leased), count(error) FILTER (WHERE NOT leased),
    count(*) FILTER (WHERE leased), 0::bigint, 0::bigint, min(waiting_at) FILTER (WHERE NOT leased),
    min(available_at) FILTER (WHERE position IS NULL),
    min(waiting_at) FILTER (WHERE error IS NOT NULL AND NOT leased), NULL::bigint, max(error COLLATE "C")
  FROM (
    SELECT subscriber, event_tag, position, available_at, {leased} AS leased,
      CASE WHEN attempts > 0 THEN left(last_error, {characters}) END AS error,
      coalesce(CASE WHEN attempts > 0 THEN (coalesce(failures -> -attempts, failures -> 0) ->> 'at')::bigint END,
               available_at) AS waiting_at
    FROM {schema}.outbox_events WHERE {open}) AS judged
  GROUP BY subscriber, event_tag
  UNION ALL
  SELECT subscriber, event_tag, 0, 0, 0, 0, 0, NULL, min(available_at), NULL, NULL, NULL
  FROM {schema}.outbox_keys k, LATERAL (
    SELECT subscriber, event_tag, available_at, failed_at FROM {schema}.outbox_events
    WHERE lane = k.lane AND ordering_key = k.ordering_key AND position >= k.head AND processed_at IS NULL
    ORDER BY position LIMIT 1) AS first
  WHERE failed_at IS NULL GROUP BY subscriber, event_tag
  UNION ALL
  SELECT subscriber, event_tag, 0, 0, 0, 0, count(*), NULL, NULL, NULL, min(failed_at), NULL
  FROM {schema}.outbox_events WHERE failed_at IS NOT NULL AND processed_at IS NULL GROUP BY subscriber, event_tag
  UNION ALL
  SELECT subscriber, '', 0, 0, 0, count(*), 0, NULL, NULL, NULL, NULL, NULL
  FROM {schema}.outbox_events WHERE {all} AND processed_at IS NOT NULL GROUP BY subscriber)";

constexpr std::string_view select_subscriptions = R"(
  SELECT subscriber, tag, paused,
    CASE WHEN pause_reason IS NOT NULL THEN coalesce({1}, '') END,
    dropped, rebuild > 0
  FROM {0}.outbox_subscriptions JOIN {0}.outbox_subscribers ON name = subscriber
  ORDER BY subscriber, tag)";

// {1} since, {2} step. The planner expects a group for each processed_at, and would sort the rows.
constexpr std::string_view count_throughput = R"(
  SET LOCAL enable_sort = off;
  SELECT subscriber, (processed_at - ({1})) / {2} AS step, count(*), 0 FROM {0}.outbox_events
  WHERE processed_at >= {1} AND subscriber IS NOT NULL GROUP BY subscriber, step
  UNION ALL
  SELECT subscriber, (at::bigint - ({1})) / {2} AS step, 0, count(*)
  FROM {0}.outbox_events, jsonb_path_query(failures, '$[*].at ? (@ >= {1})') AS at
  WHERE failures IS NOT NULL AND coalesce(processed_at, failed_at, {1}) >= {1} AND subscriber IS NOT NULL
  GROUP BY subscriber, step)";

// {1} now, {2} `too_long`.
constexpr std::string_view count_blocked = R"(
  SELECT DISTINCT ON (subscriber, dead) subscriber, count(*) OVER own, sum(waiting) OVER own,
    ordering_key, event, available_at, dead
  FROM (
    SELECT DISTINCT ON (lane, ordering_key) lane, ordering_key, position, subscriber, available_at,
      coalesce(origin_id, id) AS event, failed_at IS NOT NULL AS dead, attempts > 0 OR put_offs > 0 AS was_tried
    FROM {0}.outbox_events WHERE position IS NOT NULL AND processed_at IS NULL
    ORDER BY lane, ordering_key, position) AS first,
  LATERAL (
    SELECT count(*) AS waiting FROM {0}.outbox_events
    WHERE lane = first.lane AND ordering_key = first.ordering_key AND position > first.position
      AND processed_at IS NULL
      AND (dead OR available_at <= least({1}, greatest(first.available_at, 0) - {2} - 1))) AS line
  WHERE (dead OR (available_at > {1} AND NOT was_tried)) AND waiting > 0
  WINDOW own AS (PARTITION BY subscriber, dead) ORDER BY subscriber, dead, waiting DESC)";

// The setting makes the scan start at the first page, and not where another scan of the table is.
constexpr std::string_view oldest_processed = R"(
  SET LOCAL synchronize_seqscans = off;
  SELECT min(processed_at) FROM (
    SELECT processed_at FROM {}.outbox_events WHERE processed_at IS NOT NULL AND {}
    LIMIT 1000) AS sample)";

constexpr std::string_view oldest_receipt = R"(
  SET LOCAL synchronize_seqscans = off;
  SELECT min(created_at) FROM (SELECT created_at FROM {}.{} LIMIT 1000) AS sample)";

// Counts the rows whose times look like another unit than milliseconds. A `created_at` from {1} to
// {2} is in seconds, and one from {3} on is finer. The ranges of `available_at` are those that the
// table refuses in a new row as microseconds or nanoseconds.
constexpr std::string_view count_misdated = R"(
  SELECT count(*) FILTER (WHERE created), min(event) FILTER (WHERE created),
    count(*) FILTER (WHERE due), min(event) FILTER (WHERE due)
  FROM (SELECT coalesce(origin_id, id)::text AS event,
          (created_at >= {1} AND created_at < {2}) OR created_at >= {3} AS created,
          (available_at BETWEEN 1000000000000000 AND 8999999999999999
           OR available_at BETWEEN 1000000000000000000 AND 8999000000000000000)
            AND processed_at IS NULL AND failed_at IS NULL AS due
        FROM {0}.outbox_events) AS judged
  WHERE created OR due)";

// Without pg_read_all_stats, other roles' sessions have no start time. A worker's wait for a commit
// ends as soon as there is anything to vacuum.
constexpr std::string_view oldest_transaction = R"(
  SELECT pid, usename, floor(date_part('epoch', xact_start) * 1000)::bigint FROM pg_stat_activity
  WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    AND xact_start IS NOT NULL AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
    AND (wait_event = 'PgSleep' AND query ~ 'outbox_await_commit') IS NOT TRUE
  ORDER BY xact_start LIMIT 1)";

constexpr std::string_view settings_that_are_off = R"(
  SELECT name FROM unnest(ARRAY['fsync', 'full_page_writes', 'synchronous_commit']) AS name
  WHERE current_setting(name) = 'off')";

// {1} the schema's name.
constexpr std::string_view select_tables = R"(
  SELECT relname, relpersistence = 'u', pg_total_relation_size(c.oid)
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = {1} AND relkind = 'r' AND (
    relname ^@ 'outbox_' OR relname IN (SELECT (name || '_receipts')::name FROM {0}.outbox_slices))
  ORDER BY relname)";

}  // namespace

std::string is_leased(const Outbox& outbox, Timestamp now) {
  return fmt::format("{}.outbox_has_lease(claimed_until, lease_ms, {})", outbox.schema,
                     milliseconds(now));
}

Timestamp PostgresOperations::now() {
  return time_of(execute("SELECT " + outbox_->now())[0][0]).value();
}

Census PostgresOperations::census(Census::Scope scope) {
  Census census{now()};
  for (const auto& row : execute(fmt::format(count_rows, fmt::arg("schema", outbox_->schema),
                                             fmt::arg("open", is_open),
                                             fmt::arg("leased", is_leased(*outbox_, census.at)),
                                             fmt::arg("characters", cause_characters),
                                             fmt::arg("all", scope == Census::Scope::all)))) {
    census.groups.push_back(
        {optional_text_of(row[0]),
         std::string{text_of(row[1])},
         {integer_of(row[2]), integer_of(row[3]), integer_of(row[4]), integer_of(row[5]),
          integer_of(row[6]), time_of(row[7]), time_of(row[8]), time_of(row[9]), time_of(row[10]),
          std::string{text_of(row[11])}}});
  }
  census.subscriptions = subscriptions();
  return census;
}

std::vector<Census::Subscription> PostgresOperations::subscriptions() {
  std::vector<Census::Subscription> all;
  for (const auto& row : execute(fmt::format(select_subscriptions, outbox_->schema,
                                             error_of_row(*outbox_, "pause_reason")))) {
    all.push_back({row[0].as<std::string>(), row[1].as<std::string>(), row[2].as<bool>(),
                   optional_text_of(row[3]), row[4].as<bool>(), row[5].as<bool>()});
  }
  return all;
}

std::vector<Throughput> PostgresOperations::throughput(Timestamp since, Duration step) {
  std::vector<Throughput> all;
  for (const auto& row :
       execute(fmt::format(count_throughput, outbox_->schema, milliseconds(since), step.count()))) {
    all.push_back(
        {row[0].as<std::string>(), integer_of(row[1]), integer_of(row[2]), integer_of(row[3])});
  }
  return all;
}

StoreFacts PostgresOperations::facts() {
  const std::string& schema = outbox_->schema;
  StoreFacts facts;
  for (const auto& row :
       execute(fmt::format(count_blocked, schema, outbox_->now(), too_long.count()))) {
    (row[6].as<bool>() ? facts.behind_dead_letters : facts.behind_delays)
        .push_back({std::string{text_of(row[0])}, integer_of(row[1]), integer_of(row[2]),
                    std::string{text_of(row[3])}, id_of(row[4]), time_of(row[5]).value()});
  }
  for (const auto& row : execute(std::string{settings_that_are_off})) {
    facts.unsafe_settings.push_back(
        {fmt::format("{} is off", text_of(row[0])),
         fmt::format("Set `{} = on` wherever it was switched off, and reload the configuration.",
                     text_of(row[0]))});
  }
  for (const auto& row : execute(std::string{oldest_transaction})) {
    facts.oldest_transaction = {integer_of(row[0]), std::string{text_of(row[1])},
                                time_of(row[2]).value()};
  }
  const pqxx::result misdated =
      execute(fmt::format(count_misdated, schema, milliseconds(first_date_in_seconds),
                          milliseconds(end_of_dates_in_seconds), milliseconds(end_of_dates)));
  const auto misdated_in = [&](int column) -> StoreFacts::Misdated {
    const std::int64_t rows = integer_of(misdated[0][column]);
    return {rows, rows > 0 ? id_of(misdated[0][column + 1]) : EventId{}};
  };
  facts.wrong_created_at = misdated_in(0);
  facts.wrong_available_at = misdated_in(2);

  const RetentionSettings settings = retention();
  facts.retention = settings.retention;
  facts.retained.push_back(
      {"outbox_events", settings.retention.processed,
       time_of(execute(fmt::format(oldest_processed, schema, is_disposable(*outbox_)))[0][0])});
  for (const auto& [slice, own] : settings.slices) {
    const std::string table = slice + "_receipts";
    facts.retained.push_back({table, own.value_or(settings.retention.receipts),
                              time_of(execute(fmt::format(oldest_receipt, schema, table))[0][0])});
  }

  facts.outbox_bytes = 0;
  for (const auto& row :
       execute(fmt::format(select_tables, schema, literal(outbox_->schema_name)))) {
    *facts.outbox_bytes += integer_of(row[2]);
    if (!row[1].as<bool>()) continue;
    const std::string table = identifier(text_of(row[0]));
    facts.unsafe_settings.push_back(
        {table + " is unlogged",
         fmt::format("Run `ALTER TABLE {}.{} SET LOGGED`.", schema, table)});
  }
  facts.database_bytes = integer_of(execute("SELECT pg_database_size(current_database())")[0][0]);
  return facts;
}

}  // namespace onceward::postgres
