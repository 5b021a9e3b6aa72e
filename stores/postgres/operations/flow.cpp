#include "stores/postgres/operations/flow.hpp"

#include <spdlog/fmt/fmt.h>

#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {1} now, {2} subscriber, {3} scope, {4} the error behind a hold.
constexpr std::string_view select_gates = R"(
  SELECT {1}, subscriber, scope, about, {4}
  FROM (SELECT) AS always LEFT JOIN {0}.outbox_limits
    ON ({2} IS NULL OR subscriber = {2}) AND ({3} IS NULL OR scope = {3}) ORDER BY subscriber, scope)";

// {1} subscriber, {2} scope, {3} the text that the row must have, {4} its other columns.
constexpr std::string_view insert_gate = R"(
  INSERT INTO {0}.outbox_limits (subscriber, scope, about, max_running, held_until, ramp,
                                 rate_events, rate_window_ms, rate_slack_ms, rate_step_ms)
  VALUES ({1}, {2}, {4}) ON CONFLICT DO NOTHING)";

constexpr std::string_view update_gate = R"(
  UPDATE {0}.outbox_limits
  SET (about, max_running, held_until, ramp, rate_events, rate_window_ms, rate_slack_ms, rate_step_ms) = ({4})
  WHERE subscriber = {1} AND scope = {2} AND about = {3})";

constexpr std::string_view delete_gate =
    "DELETE FROM {0}.outbox_limits WHERE subscriber = {1} AND scope = {2} AND about = {3}";

// {1} subscriber, {2} scope, {3} now, {4} and {5} `counted_starts`.
constexpr std::string_view select_usage = R"(
  SELECT * FROM
    (SELECT sum(handlers), sum(leased), min(first_lease_ends) FROM {0}.outbox_leases({1}, {3})
     WHERE {2} IN ('', ':' || group_key)) AS leases,
    (SELECT sum(events), min(started_by) FROM {0}.outbox_starts
     WHERE subscriber = {1} AND scope = {2} AND step_ends > {4} AND started_by > {4} AND started_by <= {5}) AS starts)";

constexpr std::string_view permit_leased_rows = R"(
  INSERT INTO {0}.outbox_permits (subscriber, fence, in_batch, row_ids)
  SELECT subscriber, fence, false, array_agg(id) FROM {0}.outbox_events
  WHERE {2} AND subscriber = {1} AND claimed_until IS NOT NULL AND fence IS NOT NULL
  GROUP BY subscriber, fence ON CONFLICT DO NOTHING)";

constexpr std::string_view copy_starts = R"(
  INSERT INTO {0}.outbox_starts SELECT {2}, scope, step_ends, started_by, events, expires_at
  FROM {0}.outbox_starts WHERE subscriber = {1} ON CONFLICT DO NOTHING)";

constexpr std::string_view delete_flow = R"(
  DELETE FROM {0}.outbox_limits WHERE subscriber = {1};
  DELETE FROM {0}.outbox_permits WHERE subscriber = {1};
  DELETE FROM {0}.outbox_turns WHERE subscriber = {1};
  DELETE FROM {0}.outbox_starts WHERE subscriber = {1})";

std::string number_or_null(std::optional<std::int64_t> number) {
  return number ? std::to_string(*number) : "NULL";
}

std::string columns_of(const Gate& gate) {
  const auto [max_running, pace, held_until, ramp] = gate.barrier();
  return fmt::format("{}, {}, {}, {}, {}", literal(gate.json()), number_or_null(max_running),
                     time_or_null(held_until), number_or_null(ramp),
                     pace ? fmt::format("{}, {}, {}, {}", pace->events, pace->window.count(),
                                        pace->slack.count(), pace->step.count())
                          : "NULL, NULL, NULL, NULL");
}

}  // namespace

pqxx::result PostgresFlow::execute(const std::string& sql, Pool::Use use) {
  return PooledConnection{*pool_, use}.execute(
      "SET LOCAL jit = off; SET LOCAL lock_timeout = '2s'; " + sql);
}

FlowBackend::Reading PostgresFlow::gates(std::optional<std::string_view> subscriber,
                                         const std::optional<Scope>& scope) {
  const std::string sql = fmt::format(
      select_gates, outbox_->schema, outbox_->now(), subscriber ? literal(*subscriber) : "NULL",
      scope ? literal(scope->text()) : "NULL",
      error_of_row(*outbox_, R"(split_part(about, '"held_by":"', 2))"));
  Reading reading;
  for (const auto& row : execute(sql, scope ? Pool::Use::relay : Pool::Use::application)) {
    reading.at = time_of(row[0]).value();
    if (row[1].is_null()) continue;
    reading.gates.push_back({std::string{text_of(row[1])}, Scope{std::string{text_of(row[2])}},
                             std::string{text_of(row[3])}, std::string{text_of(row[4])}});
  }
  return reading;
}

bool PostgresFlow::replace(std::string_view subscriber, const Scope& scope,
                           const std::optional<std::string>& about, const Gate& gate) {
  std::string_view statement = about ? update_gate : insert_gate;
  if (gate == Gate{}) statement = delete_gate;
  return changed(execute(fmt::format(fmt::runtime(statement), outbox_->schema, literal(subscriber),
                                     literal(scope.text()), text_or_null(about), columns_of(gate)),
                         Pool::Use::relay)) > 0;
}

Usage PostgresFlow::usage(std::string_view subscriber, const Scope& scope,
                          const std::optional<Pace>& pace, Timestamp now) {
  const auto [after, until] = pace ? counted_starts(*pace, now) : std::pair{now, now};
  const pqxx::result result =
      execute(fmt::format(select_usage, outbox_->schema, literal(subscriber), literal(scope.text()),
                          milliseconds(now), milliseconds(after), milliseconds(until)));
  const ResultRow row = result[0];
  return {integer_of(row[0]), integer_of(row[1]), time_of(row[2]), integer_of(row[3]),
          time_of(row[4])};
}

void PostgresFlow::count_running(std::string_view subscriber) {
  execute(fmt::format(permit_leased_rows, outbox_->schema, literal(subscriber), is_open));
}

void PostgresFlow::pass_on_starts(std::string_view former, std::string_view heir) {
  execute(fmt::format(copy_starts, outbox_->schema, literal(former), literal(heir)));
}

void PostgresFlow::forget(std::string_view subscriber) {
  execute(fmt::format(delete_flow, outbox_->schema, literal(subscriber)));
}

}  // namespace onceward::postgres
