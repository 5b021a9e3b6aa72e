#pragma once

#include <string_view>

/// The statements of a claim that park what its worker has no handler for. They run between those
/// of route_sql.hpp and lease_sql.hpp. `stores/sqlite_dialect/parking.hpp` says where that goes,
/// and has the statements that bring it back.
///
/// Each serves all demands: `:patterns` lists their tags, and `:subscribers` whose each is. It
/// reads up to `:most` of a subscriber's rows, but only if it finds one to park in the first
/// `:rows`.
namespace onceward::d1::claim_sql {

inline constexpr std::string_view park_rows = R"(
  WITH handled AS MATERIALIZED (SELECT :subscribers ->> key AS name, value AS tag FROM json_each(:patterns)),
  clogged AS MATERIALIZED (
    SELECT name FROM (SELECT DISTINCT name FROM handled) d WHERE EXISTS (
      SELECT 1 FROM ({due_of_name} LIMIT :rows)
      WHERE NOT EXISTS (SELECT 1 FROM handled p WHERE p.name = d.name AND {matches})))
  UPDATE outbox_events SET lane = {parked_lane} WHERE rowid IN (
    SELECT e.rowid FROM clogged d CROSS JOIN outbox_events e ON e.rowid IN (SELECT row FROM ({due_of_name} LIMIT :most))
    WHERE NOT EXISTS (SELECT 1 FROM handled p WHERE p.name = d.name AND {matches}))
  RETURNING 1 AS moved)";

/// A first row with a lease may yet be settled, which would wake no key. So its key stays.
inline constexpr std::string_view park_keys = R"(
  WITH handled AS MATERIALIZED (SELECT :subscribers ->> key AS name, value AS tag FROM json_each(:patterns)),
  heads AS NOT MATERIALIZED (
    SELECT e.rowid AS row, k.lane AS name, k.ready_at, e.event_tag
    FROM outbox_keys k INDEXED BY outbox_keys_ready CROSS JOIN outbox_events e ON e.rowid = (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_keyed
      WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
      ORDER BY position LIMIT 1)
    WHERE k.suspect = 0 AND k.group_key = '' AND k.ready_at <= :now
      AND e.claimed_until IS NULL AND e.failed_at IS NULL AND e.suspect = 0),
  clogged AS MATERIALIZED (
    SELECT name FROM (SELECT DISTINCT name FROM handled) d WHERE EXISTS (
      SELECT 1 FROM (SELECT event_tag FROM heads WHERE name = d.name ORDER BY ready_at LIMIT :rows)
      WHERE NOT EXISTS (SELECT 1 FROM handled p WHERE p.name = d.name AND {matches}))),
  unhandled AS MATERIALIZED (
    SELECT e.lane AS name, e.ordering_key AS key, {parked_lane} AS place
    FROM clogged d CROSS JOIN outbox_events e ON e.rowid IN (
      SELECT row FROM heads WHERE name = d.name ORDER BY ready_at LIMIT :most)
    WHERE NOT EXISTS (SELECT 1 FROM handled p WHERE p.name = d.name AND {matches}))
  INSERT INTO outbox_keys (lane, ordering_key, parked_in) SELECT name, key, place FROM unhandled WHERE true
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = NULL, parked_in = excluded.parked_in
  RETURNING 1 AS moved)";

}  // namespace onceward::d1::claim_sql
