#include "stores/sqlite/claim/gates.hpp"

#include <algorithm>

#include "stores/sqlite_dialect/flow.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

constexpr std::string_view select_kinds = R"(
  SELECT sum(coalesce(max_running, ramp, rate_events) IS NOT NULL OR scope <> '' OR held_until > ?2),
    count(coalesce(max_running, ramp)), count(rate_events)
  FROM outbox_limits WHERE subscriber = ?1)";

constexpr std::string_view select_barrier = R"(
  SELECT max_running, held_until, ramp, rate_events, rate_window_ms, rate_slack_ms, max(rate_step_ms, 1)
  FROM outbox_limits WHERE subscriber = ? AND scope = ?)";

constexpr std::string_view insert_permit = R"(
  INSERT OR REPLACE INTO outbox_permits (subscriber, row_id, fence, group_key, in_batch) VALUES (?, ?, ?, ?, ?))";

constexpr std::string_view note_starts = R"(
  INSERT INTO outbox_starts (subscriber, scope, step_ends, started_by, events, expires_at) VALUES (?, ?, ?, ?, ?, ?)
  ON CONFLICT (subscriber, scope, step_ends) DO UPDATE SET events = events + excluded.events,
    started_by = max(started_by, excluded.started_by), expires_at = max(expires_at, excluded.expires_at))";

// The gate for all events stays, as it has the breaker's count.
constexpr std::string_view delete_ended_holds = R"(
  DELETE FROM outbox_limits
  WHERE subscriber = ? AND scope <> '' AND held_until <= ? AND coalesce(max_running, rate_events, ramp) IS NULL)";

constexpr std::string_view delete_ended_permits = R"(
  DELETE FROM outbox_permits WHERE subscriber = ?
    AND (SELECT claimed_until FROM outbox_events e WHERE e.id = row_id AND e.fence = outbox_permits.fence) IS NULL)";

std::optional<std::int64_t> number_at(const Query& query, int column) {
  return query.is_null(column) ? std::nullopt : std::optional{query.integer(column)};
}

std::optional<Timestamp> time_at(const Query& query, int column) {
  if (query.is_null(column)) return std::nullopt;
  return Timestamp{Duration{query.integer(column)}};
}

Barrier read_barrier(Statements& sql, const std::string& subscriber, const Scope& scope) {
  Query row = sql.query(select_barrier, subscriber, scope.text());
  if (!row.next()) return {};
  Barrier barrier{
      .max_running = number_at(row, 0), .held_until = time_at(row, 1), .ramp = number_at(row, 2)};
  if (!row.is_null(3)) {
    barrier.pace = {row.integer(3), Duration{row.integer(4)}, Duration{row.integer(5)},
                    Duration{row.integer(6)}};
  }
  return barrier;
}

template <class Value>
void keep_least(std::optional<Value>& least, Value value) {
  least = std::min(value, least.value_or(value));
}

}  // namespace

std::optional<Gates> Gates::of(Statements& sql, const Demand& demand, Timestamp now) {
  Query kinds = sql.query(select_kinds, demand.subscriber, now);
  if (!kinds.next() || kinds.integer(0) == 0) return std::nullopt;
  Gates gates{sql, demand, now};
  gates.counts_ = kinds.integer(1) > 0;
  gates.paces_ = kinds.integer(2) > 0;
  return gates;
}

std::size_t Gates::room(bool has_due) {
  for (Query row = sql_->query(sqlite_dialect::select_permits(), demand_->subscriber, now_);
       counts_ && row.next();) {
    for (const Scope& scope : {Scope::all(), Scope::of_group(row.text(0))}) {
      leases_[scope].add_leases(row.integer(1), row.integer(2), time_at(row, 3).value());
    }
  }
  const Admission admission = admit(Scope::all(), has_due);
  passage_.held = barrier(Scope::all()).held_until > now_;
  passage_.on_ramp = barrier(Scope::all()).ramp.has_value();
  auto rows = static_cast<std::size_t>(admission.events);
  if (paces_) rows = std::min(rows, demand_->prompt_rows);
  if (demand_->takes_batch) rows = std::min(rows, demand_->run);
  passage_.kept_back = has_due && rows == 0;
  return rows;
}

std::size_t Gates::room_of(std::string_view group) {
  const auto rows = static_cast<std::size_t>(admit(Scope::of_group(group), true).events);
  if (rows > 0) return rows;
  passage_.kept_back = true;
  ++passage_.shut_groups;
  return 0;
}

std::string Gates::first_turn() {
  if (!demand_->is_new && !passage_.on_ramp) return demand_->turn;
  Query last =
      sql_->query("SELECT group_key FROM outbox_turns WHERE subscriber = ?", demand_->subscriber);
  return last.next() ? std::string{last.text(0)} : demand_->turn;
}

bool Gates::let_pass(std::string_view group) {
  auto left = left_.find(group);
  if (left == left_.end()) left = left_.emplace(group, room_of(group)).first;
  if (left->second == 0) return false;
  --left->second;
  return true;
}

const Barrier& Gates::barrier(const Scope& scope) {
  if (const auto known = barriers_.find(scope); known != barriers_.end()) return known->second;
  Barrier own = read_barrier(*sql_, demand_->subscriber, scope);
  if (scope.group()) own = barrier_of_group(own, barrier(Scope::each_group()));
  return barriers_[scope] = own;
}

Admission Gates::admit(const Scope& scope, bool has_due) {
  const Barrier& gate = barrier(scope);
  Usage usage = leases_[scope];
  if (gate.pace) {
    const auto [after, until] = counted_starts(*gate.pace, now_);
    Query row =
        sql_->query(sqlite_dialect::select_starts, demand_->subscriber, scope.text(), after, until);
    row.next();
    usage.started = row.integer(0);
    usage.first_started_by = time_at(row, 1);
  }
  const Taker taker{static_cast<std::int64_t>(demand_->places), demand_->takes_batch};
  const Admission admission = detail::admit(gate, usage, taker, now_);
  if (!admission.until) return admission;
  keep_least(opens_at_, *admission.until);
  if (has_due && admission.obstacle == Admission::Obstacle::rate) {
    keep_least(passage_.rate_wait, *admission.until - now_);
  }
  return admission;
}

void Gates::charge(std::span<const ClaimedRow* const> rows, const std::string& turn,
                   const Env& env) {
  if (rows.empty()) return;
  sweep();
  sql_->execute("INSERT OR REPLACE INTO outbox_turns VALUES (?, ?)", demand_->subscriber, turn);
  std::map<Scope, std::int64_t> starts;
  for (const ClaimedRow* row : rows) {
    const std::string group = row->event.group.value_or("");
    if (counts_) {
      sql_->execute(insert_permit, demand_->subscriber, row->ref.id, row->ref.fence, group,
                    demand_->takes_batch);
    }
    // A row whose lease ran out is only settled.
    if (!paces_ || row->expired) continue;
    ++starts[Scope::all()];
    ++starts[Scope::of_group(group)];
  }
  const SteadyTime began = env.now();
  const Timestamp now = env.store_time();
  for (const auto& [scope, events] : starts) {
    const std::optional<Pace>& pace = barrier(scope).pace;
    if (!pace) continue;
    const Timestamp by = now + pace->slack + demand_->more_slack;
    const Timestamp step_ends{(by.time_since_epoch() / pace->step + 1) * pace->step};
    sql_->execute(note_starts, demand_->subscriber, scope.text(), step_ends, by, events,
                  step_ends + pace->window);
    keep_least<SteadyTime>(passage_.start_by, began + (by - now));
  }
}

void Gates::sweep() {
  sql_->execute(delete_ended_holds, demand_->subscriber, now_);
  sql_->execute(delete_ended_permits, demand_->subscriber);
  sql_->execute("DELETE FROM outbox_starts WHERE expires_at <= ?", now_);
}

}  // namespace onceward::sqlite
