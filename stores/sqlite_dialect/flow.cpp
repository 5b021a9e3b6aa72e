#include "stores/sqlite_dialect/flow.hpp"

#include <array>

#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

constexpr std::string_view select_gates = R"(
  SELECT subscriber, scope, about,
    (SELECT last_error FROM outbox_events WHERE id = iif(json_valid(about), about ->> 'held_by', NULL))
  FROM outbox_limits WHERE {})";

constexpr std::string_view any_gates =
    R"((?1 IS NULL OR subscriber = ?1) AND (?2 IS NULL OR scope = ?2) ORDER BY subscriber, scope)";

constexpr std::string_view one_gate = "subscriber = ?1 AND scope = ?2";

// ?1 subscriber, ?2 scope, ?3 the text that the row must have, ?4 its new one.
constexpr std::string_view write_gate = R"(
  INSERT OR REPLACE INTO outbox_limits (subscriber, scope, about, max_running, held_until, ramp,
                                        rate_events, rate_window_ms, rate_slack_ms, rate_step_ms)
  SELECT ?1, ?2, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11
  WHERE (SELECT about FROM outbox_limits WHERE subscriber = ?1 AND scope = ?2) IS ?3)";

constexpr std::string_view permit_leased_rows = R"(
  INSERT OR IGNORE INTO outbox_permits (subscriber, row_id, fence, group_key, in_batch)
  SELECT ?1, id, fence, coalesce(group_key, ''), 0 FROM (
    SELECT id, fence, group_key, subscriber, claimed_until FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE lane IN ('', ?1) AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT id, fence, group_key, subscriber, claimed_until FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE lane = ?1 AND position IS NOT NULL AND processed_at IS NULL)
  WHERE subscriber = ?1 AND claimed_until IS NOT NULL)";

}  // namespace

const std::string& select_permits() {
  static const std::string select = fmt::format(R"(
    SELECT p.group_key, count(DISTINCT iif(in_batch, p.fence, NULL)) + sum(NOT in_batch), count(*), min(claimed_until)
    FROM outbox_permits p CROSS JOIN outbox_events e ON e.id = p.row_id AND e.fence = p.fence
    WHERE p.subscriber = ?1 AND {} GROUP BY p.group_key)",
                                                is_leased("?2"));
  return select;
}

FlowBackend::Reading SqlFlow::gates(std::optional<std::string_view> subscriber,
                                    const std::optional<Scope>& scope) {
  const Sql sql{fmt::format(select_gates, subscriber && scope ? one_gate : any_gates), subscriber,
                scope ? std::optional{scope->text()} : std::nullopt};
  Reading reading;
  for (const Cells& row : executor_->select(4, sql)) {
    reading.gates.push_back({row[0].text(), Scope{row[1].text()}, row[2].text(), row[3].text()});
  }
  // On D1 this is a request of its own.
  if (scope || !reading.gates.empty()) reading.at = executor_->now();
  return reading;
}

bool SqlFlow::replace(std::string_view subscriber, const Scope& scope,
                      const std::optional<std::string>& about, const Gate& gate) {
  Sql sql{"DELETE FROM outbox_limits WHERE subscriber = ? AND scope = ? AND about = ?", subscriber,
          scope.text(), about};
  if (gate != Gate{}) {
    const auto [max_running, pace, held_until, ramp] = gate.barrier();
    sql = Sql{write_gate,  subscriber,  scope.text(), about,
              gate.json(), max_running, held_until,   ramp};
    const Cells rate =
        pace ? Sql{"", pace->events, pace->window, pace->slack, pace->step}.values : Cells(4);
    sql.values.insert(sql.values.end(), rate.begin(), rate.end());
  }
  return executor_->write({&sql, 1}, Executor::Loss::harmful) > 0;
}

Usage SqlFlow::usage(std::string_view subscriber, const Scope& scope,
                     const std::optional<Pace>& pace, Timestamp now) {
  Usage usage;
  for (const Cells& row : executor_->select(4, Sql{select_permits(), subscriber, now})) {
    if (scope == Scope::all() || scope.group() == row[0].text()) {
      usage.add_leases(row[1].integer(), row[2].integer(), row[3].time().value());
    }
  }
  if (!pace) return usage;
  const auto [after, until] = counted_starts(*pace, now);
  const Cells row =
      executor_->select(2, Sql{select_starts, subscriber, scope.text(), after, until}).at(0);
  usage.started = row[0].integer();
  usage.first_started_by = row[1].time();
  return usage;
}

void SqlFlow::count_running(std::string_view subscriber) {
  executor_->write(std::array{Sql{permit_leased_rows, subscriber}}, Executor::Loss::harmless);
}

void SqlFlow::pass_on_starts(std::string_view former, std::string_view heir) {
  constexpr std::string_view copy_starts = R"(
    INSERT OR IGNORE INTO outbox_starts SELECT ?2, scope, step_ends, started_by, events, expires_at
    FROM outbox_starts WHERE subscriber = ?1)";
  executor_->write(std::array{Sql{copy_starts, former, heir}}, Executor::Loss::harmless);
}

void SqlFlow::forget(std::string_view subscriber) {
  executor_->write(std::array{Sql{"DELETE FROM outbox_limits WHERE subscriber = ?", subscriber},
                              Sql{"DELETE FROM outbox_permits WHERE subscriber = ?", subscriber},
                              Sql{"DELETE FROM outbox_turns WHERE subscriber = ?", subscriber},
                              Sql{"DELETE FROM outbox_starts WHERE subscriber = ?", subscriber}},
                   Executor::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
