#include <spdlog/fmt/fmt.h>

#include "stores/postgres/operations/operations.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// The columns are in the order of `Drift`. {keyed}, {routed} and {all} say how deep to look. The
// search for rows passes over the new ones, which may be many.
constexpr std::string_view select_drift = R"(
  SET LOCAL enable_seqscan = {all};
  SELECT
    NOT EXISTS (SELECT FROM {schema}.outbox_router) OR NOT EXISTS (SELECT FROM {schema}.outbox_settings)
      OR NOT EXISTS (SELECT FROM {schema}.outbox_slices WHERE name = 'outbox')
      OR (SELECT position FROM {schema}.outbox_router) < greatest(
        (SELECT max(position) FROM (SELECT position FROM {schema}.outbox_events ORDER BY id DESC LIMIT 100) AS newest),
        (SELECT max(position) FROM {schema}.outbox_events WHERE {keyed} AND position IS NOT NULL AND processed_at IS NULL)),
    {schema}.outbox_sequence_is_behind(),
    {keyed} AND (SELECT count(*) > 0 FROM {schema}.outbox_events WHERE {out_of_line})
    OR {keyed} AND (SELECT count(*) > 0 FROM {schema}.outbox_events
      WHERE processed_at IS NULL AND failed_at IS NULL AND {astray}
        AND ({all} OR position IS NOT NULL
             OR ({routed} AND (ordering_key IS NULL OR lane = '*') AND lane > '')
             OR ((ordering_key IS NULL OR lane = '*') AND lane = '' AND suspect)))
    OR {keyed} AND (
      WITH RECURSIVE last (name, is_astray) AS (
        (SELECT lane, {astray} FROM {schema}.outbox_events
         WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND lane > ''
         ORDER BY lane DESC, suspect DESC LIMIT 1)
        UNION ALL
        SELECT before.* FROM last, LATERAL (
          SELECT lane, {astray} FROM {schema}.outbox_events
          WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND lane > '' AND lane < name
          ORDER BY lane DESC, suspect DESC LIMIT 1) AS before)
      SELECT bool_or(is_astray) FROM last),
    {keyed} AND (SELECT count(*) > 0 FROM ({lost_keys}) AS lost))";

// {1} and {2} the default retention, {3} the schema's name. Where the slices were emptied, each
// table that is shaped as a slice's is taken for one.
constexpr std::string_view reseed = R"(
  INSERT INTO {0}.outbox_settings (processed_ms, receipts_ms) VALUES ({1}, {2}) ON CONFLICT DO NOTHING;
  INSERT INTO {0}.outbox_router AS router (position)
  SELECT greatest(max(position), max(first_position), 0) FROM {0}.outbox_events
  ON CONFLICT (only_row) DO UPDATE SET position = greatest(router.position, excluded.position);
  INSERT INTO {0}.outbox_slices (name)
  SELECT left(relname, -9) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = {3} AND relkind = 'r' AND right(relname, 9) = '_receipts'
    AND NOT EXISTS (SELECT FROM {0}.outbox_slices WHERE name = 'outbox')
    AND ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)
        = ARRAY['consumer', 'event_id', 'created_at']
  ON CONFLICT DO NOTHING;)";

// Of an unfinished row.
constexpr std::string_view is_astray = R"(
  CASE WHEN lane IN ('', '*') THEN suspect
       WHEN (ordering_key IS NULL) <> (position IS NULL) THEN true
       WHEN lane = subscriber THEN false
       ELSE lane IS DISTINCT FROM {0}.outbox_parked_lane(subscriber, event_tag) END)";

// Such a row still has its place in its key's line, and goes back to it, a dead letter too.
constexpr std::string_view is_out_of_line = R"(
  position IS NOT NULL AND processed_at IS NULL AND ordering_key IS NOT NULL AND lane NOT IN ('', '*', subscriber))";

constexpr std::string_view route_again = R"(
  UPDATE {0}.outbox_events SET lane = subscriber WHERE {2};
  UPDATE {0}.outbox_events SET lane = '', position = NULL, suspect = false
  WHERE processed_at IS NULL AND failed_at IS NULL AND {1})";

// {1} a time well after now.
constexpr std::string_view select_lost_keys = R"(
  SELECT lane, ordering_key, 0, first.position FROM (
    SELECT DISTINCT ON (lane, ordering_key) lane, ordering_key, position, event_tag, available_at, failed_at
    FROM {0}.outbox_events WHERE position IS NOT NULL AND processed_at IS NULL AND ordering_key IS NOT NULL
    ORDER BY lane, ordering_key, position) AS first
  LEFT JOIN {0}.outbox_keys k USING (lane, ordering_key)
  WHERE k.head IS NULL OR k.head > first.position OR (first.failed_at IS NULL AND CASE
    WHEN k.ready_at IS NULL THEN k.parked_in IS DISTINCT FROM {0}.outbox_parked_lane(lane, event_tag)
    ELSE k.ready_at > greatest(first.available_at, {1}) END))";

constexpr std::string_view wake_lost_keys = R"(
  INSERT INTO {0}.outbox_keys AS key (lane, ordering_key, ready_at, head) {1}
  ON CONFLICT (lane, ordering_key) DO UPDATE SET ready_at = 0, parked_in = NULL, head = least(key.head, excluded.head))";

std::string lost_keys(const Outbox& outbox) {
  return fmt::format(select_lost_keys, outbox.schema,
                     fmt::format("{} + {}", outbox.now(), too_long.count()));
}

std::string statements_to_rebuild(Drift drift, const Outbox& outbox) {
  switch (drift) {
    case Drift::counters:
      return reseeding_script(outbox);
    case Drift::sequence:
      return fmt::format("SELECT {}.outbox_advance_sequence()", outbox.schema);
    case Drift::rows:
      return fmt::format(route_again, outbox.schema, fmt::format(is_astray, outbox.schema),
                         is_out_of_line);
    case Drift::keys:
      break;
  }
  return fmt::format(wake_lost_keys, outbox.schema, lost_keys(outbox));
}

}  // namespace

std::string reseeding_script(const Outbox& outbox) {
  return fmt::format(reseed, outbox.schema, Retention{}.processed.count(),
                     Retention{}.receipts.count(), literal(outbox.schema_name));
}

std::set<Drift> PostgresUpkeep::drift(Depth depth) {
  const pqxx::result result = execute(fmt::format(
      select_drift, fmt::arg("schema", outbox_->schema),
      fmt::arg("keyed", depth >= Depth::keyed_rows),
      fmt::arg("routed", depth >= Depth::routed_rows), fmt::arg("all", depth == Depth::all_rows),
      fmt::arg("astray", fmt::format(is_astray, outbox_->schema)),
      fmt::arg("out_of_line", is_out_of_line), fmt::arg("lost_keys", lost_keys(*outbox_))));
  std::set<Drift> found;
  for (const Drift kind : {Drift::counters, Drift::sequence, Drift::rows, Drift::keys}) {
    if (text_of(result[0][static_cast<int>(kind)]) == "t") found.insert(kind);
  }
  return found;
}

void PostgresUpkeep::rebuild(Drift drift) {
  execute("SET LOCAL lock_timeout = '2s'; " + statements_to_rebuild(drift, *outbox_));
}

}  // namespace onceward::postgres
