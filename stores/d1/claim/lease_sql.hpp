#pragma once

#include <string_view>

/// The statements of a claim that follow those of park_sql.hpp, in the order that they run.
///
/// RETURNING cannot show what a row was. So a row whose lease had expired is leased under the
/// negated fence, and is known by that.
///
/// D1 takes no turns, so it keeps every key under the group '', whatever the groups of its rows.
namespace onceward::d1::claim_sql {

/// Of the subscriber's first `:keys` ready keys, deletes those that have no unfinished row.
inline constexpr std::string_view delete_keys = R"(
  WITH ready AS MATERIALIZED (
    SELECT * FROM (SELECT ordering_key FROM outbox_keys INDEXED BY outbox_keys_ready
                   WHERE lane = :subscriber AND suspect = 0 AND group_key = '' AND ready_at <= :now
                   ORDER BY ready_at LIMIT :keys)
    UNION ALL
    SELECT * FROM (SELECT ordering_key FROM outbox_keys INDEXED BY outbox_keys_ready
                   WHERE lane = :subscriber AND suspect = 1 AND group_key = '' AND ready_at <= :now
                   ORDER BY ready_at LIMIT :keys))
  DELETE FROM outbox_keys WHERE lane = :subscriber AND ordering_key IN (
    SELECT ordering_key FROM ready k WHERE NOT EXISTS (
      SELECT 1 FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = :subscriber AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL))
  RETURNING 1 AS moved)";

/// Makes each of those keys say of itself what its first unfinished row says. It also corrects the
/// keys that have a group, as those do that were imported from a SQLite file.
inline constexpr std::string_view correct_keys = R"(
  WITH ready AS (
    SELECT * FROM (SELECT ordering_key, ready_at, suspect FROM outbox_keys INDEXED BY outbox_keys_ready
                   WHERE lane = :subscriber AND suspect = 0 AND group_key = '' AND ready_at <= :now
                   ORDER BY ready_at LIMIT :keys)
    UNION ALL
    SELECT * FROM (SELECT ordering_key, ready_at, suspect FROM outbox_keys INDEXED BY outbox_keys_ready
                   WHERE lane = :subscriber AND suspect = 1 AND group_key = '' AND ready_at <= :now
                   ORDER BY ready_at LIMIT :keys)
    UNION ALL
    SELECT * FROM (SELECT ordering_key, NULL, NULL FROM outbox_keys INDEXED BY outbox_keys_grouped
                   WHERE lane = :subscriber AND group_key <> '' AND ready_at IS NOT NULL LIMIT :keys)),
  outdated AS MATERIALIZED (
    SELECT k.ordering_key, iif(e.failed_at IS NULL, e.available_at, NULL) AS ready_at, e.suspect
    FROM ready k CROSS JOIN outbox_events e ON e.rowid = (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = :subscriber AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
      ORDER BY position LIMIT 1)
    WHERE k.ready_at IS NOT iif(e.failed_at IS NULL, e.available_at, NULL) OR k.suspect IS NOT e.suspect)
  UPDATE outbox_keys SET group_key = '', (ready_at, suspect) = (
    SELECT ready_at, suspect FROM outdated WHERE outdated.ordering_key = outbox_keys.ordering_key)
  WHERE lane = :subscriber AND ordering_key IN (SELECT ordering_key FROM outdated)
  RETURNING 1 AS moved)";

/// Leases up to `:rows` of the subscriber's rows that match its `:patterns`, and that are suspects
/// or are not, as `:suspect` says. `{slice}` has its receipts.
///
/// - `suspects` has the one that this claim has leased already, if any.
/// - `room` is what that leaves, or none if the subscriber is paused or held.
/// - `ready` has the keys whose first row can be leased. That row's lease holds the whole key.
/// - `runs` has up to `:run` rows of each, and is `unbroken` until one cannot go with the first.
/// - `sized` has those within the bytes, and the first that is not. That one is left as it is, and
///   comes back only to give its `needed_bytes`.
/// - `lacks_receipt` saves the handlers of a `:consumer` a request.
inline constexpr std::string_view lease_demanded = R"(
  WITH patterns AS MATERIALIZED (SELECT value AS tag FROM json_each(:patterns)),
  suspects AS MATERIALIZED (
    SELECT {bytes} AS bytes FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE NOT :suspect AND lane = :subscriber AND suspect = 1 AND {turn} = '' AND available_at <= :now
      AND abs(fence) = :fence AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT {bytes} FROM outbox_keys k INDEXED BY outbox_keys_ready
    CROSS JOIN outbox_events e ON e.rowid = (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
      ORDER BY position LIMIT 1)
    WHERE NOT :suspect AND k.lane = :subscriber AND k.suspect = 1 AND k.group_key = '' AND k.ready_at <= :now
      AND abs(e.fence) = :fence
    LIMIT 1),
  room AS MATERIALIZED (
    SELECT iif(EXISTS (SELECT 1 FROM outbox_subscribers WHERE name = :subscriber AND (paused OR rebuild > 0))
               OR EXISTS (SELECT 1 FROM outbox_limits WHERE subscriber = :subscriber AND scope = '' AND held_until > :now),
               0, :rows - (SELECT count(*) FROM suspects)) AS rows,
      :demand_bytes - coalesce((SELECT bytes FROM suspects), 0) AS bytes),
  ready AS MATERIALIZED (
    SELECT k.lane, k.ordering_key, e.rowid AS head, e.available_at AS turn, e.claimed_until IS NULL AS fresh
    FROM outbox_keys k INDEXED BY outbox_keys_ready
    CROSS JOIN outbox_events e ON e.rowid = (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
      ORDER BY position LIMIT 1)
    WHERE k.lane = :subscriber AND k.suspect = :suspect AND k.group_key = '' AND k.ready_at <= :now
      AND e.failed_at IS NULL AND e.suspect = :suspect AND e.available_at <= :now AND {is_free}
      AND EXISTS (SELECT 1 FROM patterns p WHERE {matches})
    ORDER BY k.ready_at LIMIT (SELECT rows FROM room)),
  runs AS (
    SELECT e.rowid AS row, k.turn, k.head, e.position, {bytes} AS bytes,
      min((e.claimed_until IS NULL) = k.fresh
        AND e.failed_at IS NULL AND e.suspect = :suspect AND e.available_at <= :now AND {is_free}
        AND EXISTS (SELECT 1 FROM patterns p WHERE {matches})
      ) OVER (PARTITION BY k.head ORDER BY e.position) AS unbroken
    FROM ready k CROSS JOIN outbox_events e ON e.rowid IN (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
      ORDER BY position LIMIT (SELECT min(:run, :rows / max(count(*), 1)) FROM ready))),
  keyless AS (
    SELECT row, available_at AS turn, row AS head, 0 AS position, bytes
    FROM ({due_and_wanted} LIMIT (SELECT rows FROM room))),
  candidates AS (
    SELECT * FROM keyless
    UNION ALL
    SELECT row, turn, head, position, bytes FROM runs WHERE unbroken
    ORDER BY turn, head, position LIMIT (SELECT rows FROM room)),
  sized AS MATERIALIZED (
    SELECT row, ahead + bytes <= (SELECT bytes FROM room) AS fits
    FROM (SELECT row, bytes, sum(bytes) OVER (ORDER BY turn, head, position) - bytes AS ahead FROM candidates)
    WHERE ahead < :bytes AND ahead <= (SELECT bytes FROM room))
  UPDATE outbox_events SET
    fence = iif(fits, iif(claimed_until IS NULL, :fence, -:fence), fence),
    attempts = iif(fits, min(max(CAST(attempts AS INTEGER), 0), 2147483646) + (claimed_until IS NULL), attempts),
    claimed_until = iif(fits, :now + :lease_ms, claimed_until), lease_ms = iif(fits, :lease_ms, lease_ms)
  FROM sized WHERE outbox_events.rowid = sized.row
  RETURNING
    :consumer IS NOT NULL AND NOT EXISTS (
      SELECT 1 FROM {slice}_receipts r WHERE r.consumer = :consumer AND r.event_id = coalesce(origin_id, id)
    ) AS lacks_receipt,
    iif(abs(fence) IS :fence, NULL, {bytes}) AS needed_bytes,
    iif(abs(fence) IS :fence AND typeof(payload) <> 'blob', payload, NULL) AS payload,
    {row_columns})";

/// Leases up to `:rows` of the rows that no subscription matches.
inline constexpr std::string_view lease_unmatched = R"(
  WITH candidates AS (
    SELECT rowid AS row, available_at, {bytes} AS bytes
    FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE lane = '*' AND suspect = 0 AND {turn} = '' AND available_at <= :now
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND {is_free}
    ORDER BY available_at, rowid LIMIT :rows)
  UPDATE outbox_events SET
    fence = :fence, attempts = min(max(CAST(attempts AS INTEGER), 0), 2147483646) + 1,
    claimed_until = :now + :lease_ms, lease_ms = :lease_ms
  WHERE rowid IN (
    SELECT row FROM (SELECT row, sum(bytes) OVER (ORDER BY available_at, row) - bytes AS ahead FROM candidates)
    WHERE ahead < :bytes)
  RETURNING {payload}, {row_columns})";

/// D1's time, and when the next row of the `:lanes` is due or a hold on one ends. That may be a row
/// which came due since `:earliest`, while the claim was on its way or between its statements.
inline constexpr std::string_view select_times = R"(
  SELECT :now AS now, min(due) AS next_due FROM (
    SELECT (SELECT min(available_at) FROM outbox_events INDEXED BY outbox_events_lanes
            WHERE lane = l.value AND suspect = 0 AND {turn} = '' AND available_at > :earliest
              AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')) AS due
    FROM json_each(:lanes) l
    UNION ALL
    SELECT (SELECT min(available_at) FROM outbox_events INDEXED BY outbox_events_grouped
            WHERE lane = l.value AND available_at > :earliest AND group_key IS NOT NULL AND ordering_key IS NULL
              AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL)
    FROM json_each(:lanes) l
    UNION ALL
    SELECT (SELECT held_until FROM outbox_limits WHERE subscriber = l.value AND scope = '' AND held_until > :earliest)
    FROM json_each(:lanes) l
    UNION ALL
    SELECT (SELECT min(ready_at) FROM outbox_keys INDEXED BY outbox_keys_ready
            WHERE lane = l.value AND suspect = 0 AND group_key = '' AND ready_at > :earliest)
    FROM json_each(:lanes) l))";

}  // namespace onceward::d1::claim_sql
