#include <spdlog/fmt/fmt.h>

#include <vector>

#include "runtime/store/census.hpp"
#include "stores/sqlite_dialect/parking.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// The rows of a dump, restored into migrated tables, come on top of those that the migration made.
constexpr std::string_view counters_are_lost = R"(
  (SELECT count(*) FROM outbox_router) <> 1 OR (SELECT count(*) FROM outbox_settings) <> 1
  OR NOT EXISTS (SELECT 1 FROM outbox_slices WHERE name = 'outbox')
  OR (SELECT max(position) FROM (SELECT position FROM outbox_events ORDER BY rowid DESC LIMIT 20))
     > (SELECT position FROM outbox_router))";

constexpr std::string_view router_is_behind = R"(
  (SELECT max(position) FROM outbox_events INDEXED BY outbox_events_keyed
   WHERE position IS NOT NULL AND processed_at IS NULL) > (SELECT position FROM outbox_router))";

// {0} and {1} the default retention. Where the slices were emptied, each table that is shaped as a
// slice's is taken for one.
constexpr std::string_view reseed = R"(
DELETE FROM outbox_settings WHERE rowid < (SELECT max(rowid) FROM outbox_settings);
INSERT INTO outbox_settings (processed_ms, receipts_ms) SELECT {0}, {1} WHERE NOT EXISTS (SELECT 1 FROM outbox_settings);
INSERT INTO outbox_router (position) SELECT max(coalesce((SELECT max(position) FROM outbox_router), 0),
  coalesce(max(position), 0), coalesce(max(first_position), 0)) FROM outbox_events;
DELETE FROM outbox_router WHERE rowid < (SELECT max(rowid) FROM outbox_router);
INSERT OR IGNORE INTO outbox_slices (name)
SELECT substr(name, 1, length(name) - 9) FROM sqlite_master m
WHERE type = 'table' AND name GLOB '*_receipts' AND NOT EXISTS (SELECT 1 FROM outbox_slices WHERE name = 'outbox')
  AND (SELECT group_concat(name) FROM pragma_table_info(m.name)) = 'consumer,event_id,created_at';
)";

// Of an unfinished row. {} the lane that it would be parked in.
constexpr std::string_view is_astray = R"(
  iif(lane IN ('', '*'), suspect <> 0,
      suspect NOT IN (0, 1) OR (lane IS NOT subscriber AND lane IS NOT {})
      OR (ordering_key IS NULL) <> (position IS NULL)))";

// Such a row still has its place in its key's line, and goes back to it, a dead letter too.
constexpr std::string_view is_out_of_line = R"(
  ordering_key IS NOT NULL AND lane NOT IN ('', '*') AND subscriber IS NOT NULL
  AND (lane <> subscriber OR suspect NOT IN (0, 1)))";

// {0} `is_astray`, {1} `is_out_of_line`. ?2 whether to read all rows, and ?3 all routed ones,
// beside each lane's last. It passes over the new ones, which may be many.
constexpr std::string_view any_astray = R"(
  EXISTS (SELECT 1 FROM outbox_events INDEXED BY outbox_events_lanes
          WHERE ?3 AND lane > '' AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND {0})
  OR EXISTS (
    WITH RECURSIVE last (row_id) AS (
      SELECT (SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
              WHERE lane > '' AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
              ORDER BY lane DESC LIMIT 1)
      UNION ALL
      SELECT (SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
              WHERE lane > '' AND lane < (SELECT lane FROM outbox_events WHERE rowid = row_id)
                AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
              ORDER BY lane DESC LIMIT 1)
      FROM last WHERE row_id IS NOT NULL)
    SELECT 1 FROM outbox_events WHERE rowid IN last AND {0})
  OR EXISTS (SELECT 1 FROM outbox_events INDEXED BY outbox_events_lanes
             WHERE lane = '' AND suspect > 0 AND processed_at IS NULL AND failed_at IS NULL
               AND (ordering_key IS NULL OR lane = '*'))
  OR EXISTS (SELECT 1 FROM outbox_events INDEXED BY outbox_events_keyed
             WHERE position IS NOT NULL AND processed_at IS NULL AND iif(failed_at IS NULL, {0}, {1}))
  OR EXISTS (SELECT 1 FROM outbox_events WHERE ?2 AND processed_at IS NULL AND failed_at IS NULL AND {0}))";

constexpr std::string_view return_to_line = R"(
  UPDATE outbox_events SET lane = subscriber, suspect = suspect <> 0
  WHERE position IS NOT NULL AND processed_at IS NULL AND {})";

constexpr std::string_view route_again = R"(
  UPDATE outbox_events SET lane = '', position = NULL, suspect = 0
  WHERE processed_at IS NULL AND failed_at IS NULL AND {})";

// ?1 a time well after now. {} the lane that the first row would be parked in.
constexpr std::string_view select_lost_keys = R"(
  SELECT first.lane, first.ordering_key, 0 FROM (
    SELECT lane, ordering_key, event_tag, available_at, failed_at, min(position)
    FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE position IS NOT NULL AND processed_at IS NULL GROUP BY lane, ordering_key) AS first
  LEFT JOIN outbox_keys k ON k.lane = first.lane AND k.ordering_key = first.ordering_key
  WHERE first.ordering_key IS NOT NULL AND (k.lane IS NULL OR (first.failed_at IS NULL
    AND iif(k.ready_at IS NULL, k.parked_in IS NOT {}, k.ready_at > max(first.available_at, ?1))))
)";

constexpr std::string_view wake_lost_keys = R"(
  INSERT INTO outbox_keys (lane, ordering_key, ready_at) {}
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, parked_in = NULL)";

std::string astray_condition() {
  return fmt::format(is_astray, parked_lane("subscriber", "event_tag"));
}

std::string lost_keys() {
  return fmt::format(select_lost_keys, parked_lane("first.lane", "first.event_tag"));
}

Sql drift_query(Depth depth, Executor& executor) {
  if (depth == Depth::few_rows) return Sql{fmt::format("SELECT {}, 0, 0", counters_are_lost)};
  return Sql{fmt::format("SELECT {} OR {}, {}, EXISTS ({})", counters_are_lost, router_is_behind,
                         fmt::format(any_astray, astray_condition(), is_out_of_line), lost_keys()),
             executor.now() + too_long, depth == Depth::all_rows, depth >= Depth::routed_rows};
}

}  // namespace

std::string reseeding_script() {
  return fmt::format(reseed, Retention{}.processed.count(), Retention{}.receipts.count());
}

std::set<Drift> SqlUpkeep::drift(Depth depth) {
  const Cells row = executor_->select(3, drift_query(depth, *executor_)).at(0);
  std::set<Drift> found;
  for (std::size_t at = 0; const Drift kind : {Drift::counters, Drift::rows, Drift::keys}) {
    if (row[at++].integer() != 0) found.insert(kind);
  }
  return found;
}

void SqlUpkeep::rebuild(Drift drift) {
  if (drift == Drift::counters) return executor_->run_script(reseeding_script());
  const std::vector<Sql> statements =
      drift == Drift::rows
          ? std::vector{Sql{fmt::format(return_to_line, is_out_of_line)},
                        Sql{fmt::format(route_again, astray_condition())}}
          : std::vector{Sql{fmt::format(wake_lost_keys, lost_keys()), executor_->now() + too_long}};
  executor_->write(statements, Executor::Loss::harmless);
}

}  // namespace onceward::sqlite_dialect
