#include "stores/postgres/operations/timers.hpp"

#include <spdlog/fmt/fmt.h>

#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// These hold the plans to the indexes, whatever the statistics say.
constexpr std::string_view timer_settings = R"(
  SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL lock_timeout = '2s';)";

// In these, {0} is the schema, {1} the time, {2} a condition on their place, and {3} the most
// timers.
constexpr std::string_view select_timers = R"(
  SELECT {1}, t.* FROM (SELECT) AS always LEFT JOIN (
    SELECT name, due_at, left(event_tag, 1000), ordering_key, group_key, created_at FROM {0}.outbox_timers
    WHERE {2} ORDER BY due_at, name LIMIT {3}) AS t ON true
  ORDER BY due_at, name)";

// {4} the time that they are due by, {5} the payloads' bytes, {6} the schema's name.
//
// Workers fire one after another, so that events are appended in the order of their timers. It is
// one round trip, so a frozen worker holds no lock. A timer that was replaced since the statement
// began has a ctid that the DELETE does not see, and so stays.
constexpr std::string_view fire_timers = R"(
  SELECT pg_advisory_xact_lock(hashtext('onceward.timers'), hashtext({6}));
  WITH due AS MATERIALIZED (
    SELECT ctid AS tid, octet_length(payload) AS bytes FROM {0}.outbox_timers
    WHERE {2} AND due_at <= {4} ORDER BY due_at, name LIMIT {3} FOR UPDATE SKIP LOCKED),
  fired AS (
    DELETE FROM {0}.outbox_timers WHERE ctid = ANY (ARRAY(
      SELECT tid FROM (SELECT tid, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS before FROM due) AS sized
      WHERE before <= {5}))
    RETURNING name, due_at, id, event_tag, payload, headers, ordering_key, group_key)
  INSERT INTO {0}.outbox_events (id, event_tag, payload, headers, ordering_key, group_key, created_at, available_at)
  SELECT CASE WHEN t.id IS NULL OR (SELECT true FROM {0}.outbox_events e WHERE e.id = t.id)
              THEN {0}.outbox_uuid_v7() ELSE t.id END,
    event_tag, payload, headers, ordering_key, group_key, {1}, {1}
  FROM (SELECT * FROM fired ORDER BY due_at, name) AS t)";

// {1} ids, {2} a key, {3} a group, {4} the most timers. With its lock, the limit counts no timer
// that fires meanwhile.
constexpr std::string_view erase_timers = R"(
  SET LOCAL jit = off;
  DELETE FROM {0}.outbox_timers WHERE name = ANY (ARRAY(
    SELECT name FROM {0}.outbox_timers WHERE id = ANY ({1}) OR ordering_key = {2} OR group_key = {3}
    LIMIT {4} FOR UPDATE)))";

std::string is_after(const TimerPlace& place) {
  if (place.name.empty()) return "true";
  return fmt::format("(due_at, name) > ({}, {})", milliseconds(place.due_at), literal(place.name));
}

}  // namespace

TimerPage PostgresTimers::list(const TimerPlace& after, std::size_t timers, TimerReader reader) {
  PooledConnection pooled{*pool_,
                          reader == TimerReader::relay ? Pool::Use::relay : Pool::Use::application};
  const auto select = [&] {
    return fmt::format(select_timers, outbox_->schema, outbox_->now(), is_after(after), timers);
  };
  // An idle relay mostly makes this look, and to plan it takes longer than to run it.
  const bool is_prepared =
      after.name.empty() && timers == 1 && !outbox_->manual_ms() &&
      pooled.run([&] { return pooled.prepare("onceward_first_timer", select); });
  TimerPage page;
  for (const auto& row :
       pooled.execute(std::string{timer_settings} +
                      (is_prepared ? "EXECUTE onceward_first_timer" : select()))) {
    page.at = time_of(row[0]).value();
    if (row[1].is_null()) continue;
    page.timers.push_back({std::string{text_of(row[1])}, time_of(row[2]).value(),
                           std::string{text_of(row[3])}, optional_text_of(row[4]),
                           optional_text_of(row[5]), time_of(row[6]).value()});
  }
  return page;
}

std::size_t PostgresTimers::fire(const Firing& firing) {
  return changed(PooledConnection{*pool_, Pool::Use::relay}.execute(
      std::string{timer_settings} + fmt::format(fire_timers, outbox_->schema, outbox_->now(),
                                                is_after(firing.after), firing.timers,
                                                milliseconds(firing.due_by), firing.payload_bytes,
                                                literal(outbox_->schema_name))));
}

std::int64_t PostgresTimers::erase(const Erasure& erasure, std::size_t timers) {
  return changed(PooledConnection{*pool_, Pool::Use::application}.execute(fmt::format(
      erase_timers, outbox_->schema, id_array(erasure.ids.only.value_or(std::vector<EventId>{})),
      text_or_null(erasure.key), text_or_null(erasure.group), timers)));
}

}  // namespace onceward::postgres
