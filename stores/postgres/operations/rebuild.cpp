#include <spdlog/fmt/fmt.h>

#include "runtime/event/names.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// In these, {1} is the subscriber.
constexpr std::string_view set_held =
    "UPDATE {0}.outbox_subscribers SET rebuild = greatest(rebuild, 1) WHERE name = {1}";

// {2} whether a row is pending or running.
constexpr std::string_view release_leased = R"(
  UPDATE {0}.outbox_events
  SET claimed_until = NULL, fence = NULL, attempts = greatest(attempts - 1, 0), lane = subscriber
  WHERE subscriber = {1} AND claimed_until IS NOT NULL AND {2})";

// {2} its first name, {3} its slice.
constexpr std::string_view forget_and_mark = R"(
  DELETE FROM {0}.{3}_receipts WHERE consumer = {2};
  DELETE FROM {0}.outbox_versions WHERE kind = 'sequence' AND scope = {2};
  UPDATE {0}.outbox_subscribers SET rebuild = 2 WHERE name = {1};)";

// A repeat is an unfinished row, such as a replay's copy, of an event that the subscriber has had
// through another row. No index leads to an event's rows, so one scan finds the repeats of all, and
// gives them in arrays of {2} ids. A join could be planned as a scan for each row.
constexpr std::string_view select_repeats = R"(
  SELECT array_agg(id) FROM (
    SELECT id, (row_number() OVER () - 1) / {2} AS batch FROM (
      SELECT id, processed_at IS NULL AND had_before IS NOT TRUE AS unmarked,
        bool_or(processed_at IS NOT NULL OR had_before) OVER (PARTITION BY coalesce(origin_id, id)) AS had
      FROM {0}.outbox_events WHERE subscriber = {1}) AS own
    WHERE unmarked AND had) AS repeats
  GROUP BY batch)";

// {2} an array of ids.
constexpr std::string_view set_had_before = R"(
  UPDATE {0}.outbox_events SET had_before = true
  WHERE id = ANY ({2}::uuid[])
    AND EXISTS (SELECT FROM {0}.outbox_subscribers WHERE name = {1} AND rebuild = 2))";

// {2} the condition on the id, {3} rows, {4} now. A keyed row goes back to the position that it
// first had, and a trigger wakes its key.
constexpr std::string_view make_pending_again = R"(
  WITH part AS MATERIALIZED (SELECT id, subscriber FROM {0}.outbox_events WHERE {2} ORDER BY id LIMIT {3}),
  changed AS (
    UPDATE {0}.outbox_events
    SET had_before = CASE WHEN processed_at IS NULL THEN had_before ELSE true END, processed_at = NULL, failed_at = NULL,
        claimed_until = NULL, fence = NULL, attempts = 0, expiries = 0, put_offs = 0, suspect = false,
        last_error = NULL, failures = NULL,
        position = CASE WHEN position IS NOT NULL THEN coalesce(first_position, position) END,
        lane = CASE WHEN ordering_key IS NOT NULL AND position IS NULL THEN '' ELSE {1} END,
        available_at = coalesce((SELECT min(due_at) FROM {0}.outbox_catch_ups c WHERE c.subscriber = {1}), {4})
    WHERE id = ANY (ARRAY(SELECT id FROM part WHERE subscriber = {1}))
      AND (processed_at IS NOT NULL OR failed_at IS NOT NULL OR position < 0)
      AND EXISTS (SELECT FROM {0}.outbox_subscriptions s WHERE s.subscriber = {1} AND {0}.outbox_matches(s.tag, event_tag))
      AND EXISTS (SELECT FROM {0}.outbox_subscribers WHERE name = {1} AND rebuild = 2))
  SELECT id FROM part ORDER BY id DESC LIMIT 1)";

// {2} advances the registry. A reset has the settings locked until it ends, and to wait for that as
// the router would hold up all keyed rows.
constexpr std::string_view end_hold = R"(
  SELECT FROM {0}.outbox_settings FOR UPDATE NOWAIT; {2}
  DELETE FROM {0}.outbox_catch_ups
  WHERE subscriber IN (SELECT name FROM {0}.outbox_subscribers WHERE name = {1} AND rebuild = 2);
  UPDATE {0}.outbox_subscribers SET rebuild = 0 WHERE name = {1})";

}  // namespace

void PostgresOperations::hold(std::string_view subscriber, Registry::Version version) {
  execute_as_router(advance_registry(*outbox_, version) +
                    fmt::format(set_held, outbox_->schema, literal(subscriber)));
}

void PostgresOperations::fence_out(std::string_view subscriber) {
  await_claims();
  // Each batch of a cleanup writes to this table.
  execute(fmt::format("LOCK TABLE {}.outbox_cleaned IN SHARE MODE", outbox_->schema));
  execute(fmt::format(release_leased, outbox_->schema, literal(subscriber), is_open));
}

std::string reset_sql(const Outbox& outbox, const Recipient& recipient, Registry::Version version) {
  return advance_registry(outbox, version) +
         fmt::format(forget_and_mark, outbox.schema, literal(recipient.name),
                     literal(recipient.first_name), slice_of(recipient.first_name)) +
         begin_catch_up(outbox, recipient.name, recipient.tags, std::nullopt);
}

std::optional<EventId> PostgresOperations::redeliver(std::string_view subscriber,
                                                     std::optional<EventId> after,
                                                     std::size_t rows) {
  if (!after) {
    // Waits for a replay's batch that began before the reset.
    execute_as_router("SELECT");
    const std::string name = literal(subscriber);
    for (const auto& batch : execute(fmt::format(select_repeats, outbox_->schema, name, rows))) {
      execute_as_router(
          fmt::format(set_had_before, outbox_->schema, name, literal(text_of(batch[0]))));
    }
  }
  const pqxx::result last = execute_as_router(
      fmt::format(make_pending_again, outbox_->schema, literal(subscriber),
                  after ? fmt::format("id > '{}'", after->str()) : "true", rows, outbox_->now()));
  return last.empty() ? std::nullopt : std::optional{id_of(last[0][0])};
}

void PostgresOperations::end_rebuild(std::string_view subscriber, Registry::Version version) {
  execute_as_router(fmt::format(end_hold, outbox_->schema, literal(subscriber),
                                advance_registry(*outbox_, version)));
}

}  // namespace onceward::postgres
