#pragma once

#include <string_view>

/// The statements that begin a claim, in the order that they run. They give new rows to their
/// subscribers. D1 bills for the rows that are read, so each names its index.
///
/// Some expressions go by a name. `{is_free}`: the row has no live lease, and has not had its
/// attempt in this drain. `{matches}`: the pattern `p.tag` matches the row's tag. `{bytes}`: the
/// size of the row's payload and headers. `{turn}`: the group that the row lies with in
/// `outbox_events_lanes`. The names that start with `due_` are forms of `select_due`.
///
/// D1 has no temporary tables, so each statement selects the new rows again. All must select the
/// same ones: that is why their `:now` is a fixed time. Of the rows with keys, and of those
/// without, they are the first 1,000 that start within `:bytes`. Rows with keys wait while the
/// router's counter is lost, until it is rebuilt.
namespace onceward::d1::claim_sql {

/// Undoes the claims whose replies were lost. No handler has seen their rows.
inline constexpr std::string_view undo_lost = R"(
  WITH lost AS MATERIALIZED (SELECT CAST(value AS INTEGER) AS fence FROM json_each(:fences))
  UPDATE outbox_events SET
    claimed_until = iif(fence < 0, 0, NULL), attempts = max(attempts - (fence > 0), 0), fence = NULL
  WHERE claimed_until IS NOT NULL AND rowid IN (
    SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND abs(fence) IN lost
    UNION ALL
    SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE position IS NOT NULL AND processed_at IS NULL AND abs(fence) IN lost))";

/// Moves the router's counter past the new rows that have keys.
inline constexpr std::string_view reserve_positions = R"(
  WITH new AS MATERIALIZED (
    SELECT row FROM (
      SELECT row, sum(bytes) OVER (ORDER BY row) - bytes AS ahead FROM (
        SELECT rowid AS row, {bytes} AS bytes FROM outbox_events INDEXED BY outbox_events_new_keyed
        WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
          AND EXISTS (SELECT 1 FROM outbox_router)
        ORDER BY rowid LIMIT 1000))
    WHERE ahead < :bytes)
  UPDATE outbox_router SET position = position + (SELECT count(*) FROM new)
  WHERE EXISTS (SELECT 1 FROM new))";

/// Records the keys of those rows, for each subscriber that gets them.
inline constexpr std::string_view add_keys = R"(
  WITH new AS MATERIALIZED (
    SELECT * FROM (
      SELECT *, sum(bytes) OVER (ORDER BY row) - bytes AS ahead FROM (
        SELECT rowid AS row, event_tag, subscriber, ordering_key, available_at, {bytes} AS bytes
        FROM outbox_events INDEXED BY outbox_events_new_keyed
        WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
          AND EXISTS (SELECT 1 FROM outbox_router)
        ORDER BY rowid LIMIT 1000))
    WHERE ahead < :bytes)
  INSERT OR IGNORE INTO outbox_keys (lane, ordering_key, ready_at)
  SELECT subscriber, ordering_key, available_at FROM (
    SELECT row, subscriber, ordering_key, available_at FROM new WHERE subscriber IS NOT NULL
    UNION ALL
    SELECT e.row, p.subscriber, e.ordering_key, e.available_at FROM new e CROSS JOIN outbox_subscriptions p
    WHERE e.subscriber IS NULL AND {matches})
  ORDER BY row)";

/// Copies each new row for all of its subscribers but the first by name, which gets the row itself.
/// `behind` counts the later rows that have keys.
inline constexpr std::string_view copy_rows = R"(
  WITH found AS (
    SELECT row, event_tag, subscriber, NULL AS ordering_key, available_at AS turn, bytes FROM ({due_new} LIMIT 1000)
    UNION ALL
    SELECT * FROM (
      SELECT rowid, event_tag, subscriber, ordering_key, 0, {bytes}
      FROM outbox_events INDEXED BY outbox_events_new_keyed
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND EXISTS (SELECT 1 FROM outbox_router)
      ORDER BY rowid LIMIT 1000)),
  new AS MATERIALIZED (
    SELECT *, count(ordering_key) OVER (ORDER BY row DESC) - 1 AS behind
    FROM (SELECT *, sum(bytes) OVER (PARTITION BY ordering_key IS NULL ORDER BY turn, row) - bytes AS ahead FROM found)
    WHERE ahead < :bytes),
  targets AS (
    SELECT DISTINCT e.row, e.behind, p.subscriber, min(p.subscriber) OVER (PARTITION BY e.row) AS first
    FROM new e CROSS JOIN outbox_subscriptions p
    WHERE e.subscriber IS NULL AND {matches})
  INSERT INTO outbox_events (origin_id, event_tag, payload, headers, created_at, available_at,
                             ordering_key, group_key, subscriber, lane, position)
  SELECT e.id, e.event_tag, e.payload, e.headers, e.created_at, e.available_at, e.ordering_key,
    e.group_key, t.subscriber, t.subscriber,
    iif(e.ordering_key IS NULL, NULL, (SELECT position FROM outbox_router) - t.behind)
  FROM targets t CROSS JOIN outbox_events e ON e.rowid = t.row
  WHERE t.subscriber > t.first ORDER BY t.row, t.subscriber)";

/// Gives each new row to its first subscriber. The attempts that were made for want of a
/// subscription are not that subscriber's, and nor is their lease. An unmatched row is set aside.
/// If it has a key, it keeps the position that it had when it was first met, for when it gets a
/// subscriber.
inline constexpr std::string_view move_rows = R"(
  WITH found AS (
    SELECT row, event_tag, subscriber, NULL AS ordering_key, available_at AS turn, bytes FROM ({due_new} LIMIT 1000)
    UNION ALL
    SELECT * FROM (
      SELECT rowid, event_tag, subscriber, ordering_key, 0, {bytes}
      FROM outbox_events INDEXED BY outbox_events_new_keyed
      WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
        AND EXISTS (SELECT 1 FROM outbox_router)
      ORDER BY rowid LIMIT 1000)),
  new AS MATERIALIZED (
    SELECT *, count(ordering_key) OVER (ORDER BY row DESC) - 1 AS behind,
      coalesce(subscriber, (
        SELECT min(p.subscriber) FROM outbox_subscriptions p
        WHERE {matches})) AS first
    FROM (SELECT *, sum(bytes) OVER (PARTITION BY ordering_key IS NULL ORDER BY turn, row) - bytes AS ahead FROM found) e
    WHERE ahead < :bytes)
  UPDATE outbox_events SET
    subscriber = new.first,
    lane = coalesce(new.first, '*'),
    position = iif(new.ordering_key IS NULL OR new.first IS NULL, NULL,
                   (SELECT position FROM outbox_router) - new.behind),
    first_position = iif(new.ordering_key IS NOT NULL AND new.first IS NULL AND last_error IS NULL,
                         (SELECT position FROM outbox_router) - new.behind, first_position),
    attempts = iif(new.subscriber IS NULL AND new.first IS NOT NULL AND coalesce(last_error, fence) IS NOT NULL, 0, attempts),
    claimed_until = iif(new.subscriber IS NULL, NULL, claimed_until)
  FROM new WHERE outbox_events.rowid = new.row
  RETURNING 1 AS moved)";

}  // namespace onceward::d1::claim_sql
