#include <spdlog/fmt/fmt.h>

#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/operations/retention.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite_dialect {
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
    SELECT {1} FROM outbox_events INDEXED BY outbox_events_lanes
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

// ?1 now, ?2 `too_long`. With min() or max(), SQLite takes the bare columns from the row that has
// that value.
constexpr std::string_view count_blocked = R"(
  WITH first AS MATERIALIZED (
    SELECT lane, ordering_key, subscriber, coalesce(origin_id, id) AS event, available_at, failed_at,
      attempts, put_offs, min(position) AS position
    FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE position IS NOT NULL AND processed_at IS NULL GROUP BY lane, ordering_key HAVING count(*) > 1),
  blocked AS MATERIALIZED (
    SELECT *, (
      SELECT count(*) FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = first.lane AND ordering_key = first.ordering_key AND position > first.position
        AND processed_at IS NULL
        AND (first.failed_at IS NOT NULL OR available_at <= min(?1, first.available_at - ?2 - 1))) AS waiting
    FROM first WHERE failed_at IS NOT NULL OR (available_at > ?1 AND attempts = 0 AND put_offs = 0))
  SELECT subscriber, count(*), sum(waiting), ordering_key, event, available_at,
    failed_at IS NOT NULL AS dead, max(waiting)
  FROM blocked WHERE waiting > 0 GROUP BY subscriber, dead)";

constexpr std::string_view oldest_processed = R"(
  SELECT min(processed_at) FROM (
    SELECT processed_at FROM outbox_events WHERE processed_at IS NOT NULL AND {}
    ORDER BY rowid LIMIT 1000))";

constexpr std::string_view oldest_receipt = R"(
  SELECT min(created_at) FROM (SELECT created_at FROM {} ORDER BY rowid LIMIT 1000))";

// ?1 to ?2 the dates in seconds, ?3 the end of dates. The `available_at` is one in a finer
// unit, as the table refuses in a new row.
constexpr std::string_view count_misdated = R"(
  SELECT count(*) FILTER (WHERE created), min(event) FILTER (WHERE created),
    count(*) FILTER (WHERE due), min(event) FILTER (WHERE due)
  FROM (SELECT coalesce(origin_id, id) AS event,
          (created_at >= ?1 AND created_at < ?2) OR created_at >= ?3 AS created,
          (available_at BETWEEN 1e15 AND 9e15 - 1 OR available_at BETWEEN 1e18 AND 8.999e18)
            AND processed_at IS NULL AND failed_at IS NULL AS due
        FROM outbox_events)
  WHERE created OR due)";

std::vector<StoreFacts::Retained> retained(Reader& reader, const RetentionSettings& settings) {
  std::vector<StoreFacts::Retained> tables{
      {"outbox_events", settings.retention.processed,
       reader.value(Sql{fmt::format(oldest_processed, is_disposable())}).time()}};
  for (const auto& [slice, own] : settings.slices) {
    const std::string table = slice + "_receipts";
    tables.push_back({table, own.value_or(settings.retention.receipts),
                      reader.value(Sql{fmt::format(oldest_receipt, table)}).time()});
  }
  return tables;
}

}  // namespace

Census SqlOperations::census(Census::Scope scope) {
  Census census{now()};
  const Sql count{fmt::format(count_rows, is_leased("?1"), counted_columns), census.at,
                  scope == Census::Scope::all, cause_characters};
  for (const Cells& row : executor_->select(12, count)) {
    census.groups.push_back(
        {row[0].optional_text(),
         row[1].text(),
         {row[2].integer(), row[3].integer(), row[4].integer(), row[5].integer(), row[6].integer(),
          row[7].time(), row[8].time(), row[9].time(), row[10].time(), row[11].text()}});
  }
  census.subscriptions = subscriptions();
  return census;
}

std::vector<Census::Subscription> SqlOperations::subscriptions() {
  std::vector<Census::Subscription> all;
  for (const Cells& row : executor_->select(6, Sql{select_subscriptions})) {
    all.push_back({row[0].text(), row[1].text(), row[2].integer() != 0, row[3].optional_text(),
                   row[4].integer() != 0, row[5].integer() != 0});
  }
  return all;
}

std::vector<Throughput> SqlOperations::throughput(Timestamp since, Duration step) {
  std::vector<Throughput> all;
  for (const Cells& row : executor_->select(4, Sql{count_throughput, since, step})) {
    all.push_back({row[0].text(), row[1].integer(), row[2].integer(), row[3].integer()});
  }
  return all;
}

StoreFacts SqlOperations::facts() {
  const RetentionSettings settings = read_retained(*executor_);
  StoreFacts facts{.retention = settings.retention, .retained = retained(*executor_, settings)};
  for (const Cells& row : executor_->select(8, Sql{count_blocked, now(), too_long})) {
    (row[6].integer() != 0 ? facts.behind_dead_letters : facts.behind_delays)
        .push_back({row[0].text(), row[1].integer(), row[2].integer(), row[3].text(), row[4].id(),
                    row[5].time().value()});
  }
  const Cells misdated = executor_
                             ->select(4, Sql{count_misdated, first_date_in_seconds,
                                             end_of_dates_in_seconds, end_of_dates})
                             .at(0);
  facts.wrong_created_at = {misdated[0].integer(), misdated[1].id()};
  facts.wrong_available_at = {misdated[2].integer(), misdated[3].id()};
  executor_->describe(facts);
  return facts;
}

}  // namespace onceward::sqlite_dialect
