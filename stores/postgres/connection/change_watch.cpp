#include "stores/postgres/connection/change_watch.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {
namespace {

// {0} the schema, {1} and {2} the snapshots of the last looks at events and at timers, {3} whether
// to look at timers. A snapshot changes whenever a transaction that wrote has ended, so on a quiet
// server this touches no table. `age` counts up to the next transaction's id, and uses none up.
constexpr std::string_view select_changes = R"(
  SELECT pg_current_snapshot(),
    CASE WHEN pg_current_snapshot()::text <> {1} THEN {0}.outbox_last_seq() END,
    age(pg_snapshot_xmax(pg_current_snapshot())::xid),
    CASE WHEN {3} AND pg_current_snapshot()::text <> {2} THEN {0}.outbox_first_timer() END)";

struct Change {
  enum : int { snapshot, last_seq, newer_transactions, first_timer };
};

// A serializable look could make a producer's transaction fail.
constexpr const char* look_settings =
    "SET default_transaction_isolation = 'read committed'; SET plan_cache_mode = "
    "force_generic_plan";

constexpr std::string_view await_commit = "SELECT {}.outbox_await_commit($1, '{} ms', '{} ms')";

constexpr const char* look_statement = "onceward_changes";
constexpr const char* wait_statement = "onceward_await_commit";

/// A stop waits for this too.
constexpr Duration longest_wait{200};
/// The server waits only this long after the last commit, and after the last notification.
constexpr Duration calm_after_commit{500};
constexpr std::chrono::seconds calm_after_announcement{10};

/// Behind a pooler a look cannot be prepared, and costs about this many times as much.
constexpr int pooled_cost = 3;

}  // namespace

ChangeWatch::ChangeWatch(PooledConnection& pooled, std::string_view schema, const detail::Env& env)
    : pooled_{&pooled}, schema_{identifier(schema)}, env_{&env} {
  if (pooled.is_behind_pooler()) return;
  pooled.run([&] {
    pqxx::nontransaction{pooled.connection()}.exec(look_settings);
    prepare_now(pooled.connection(), look_statement,
                fmt::format(select_changes, schema_, "$1", "$2", "$3"));
    prepare_now(pooled.connection(), wait_statement,
                fmt::format(await_commit, schema_, AppendTracker::longest_pause.count(),
                            std::min(longest_wait, pooled.wait_timeout() / 2).count()));
  });
}

void ChangeWatch::note_announcement() {
  was_announced_ = true;
  waits_in_server_ = false;
  may_wait_from_ = std::max(may_wait_from_, env_->now() + calm_after_announcement);
}

bool ChangeWatch::look() {
  if (waits_in_server_ && stays_calm()) return false;
  const detail::SteadyTime began = env_->now();
  const pqxx::result result = ask(began);
  const detail::SteadyTime now = env_->now();
  const bool events = has_new_events(result[0], began);
  const bool timer = has_new_timer(result[0], began, now);
  const Duration pause = appends_.take_pause(now);
  const bool is_pooled = pooled_->is_behind_pooler();
  waits_in_server_ = !is_pooled && pause == AppendTracker::longest_pause && now >= may_wait_from_ &&
                     timers_seen_ == events_seen_;
  next_look_ = waits_in_server_ ? now : now + pause * (is_pooled ? pooled_cost : 1);
  return events || timer;
}

bool ChangeWatch::stays_calm() {
  const pqxx::result committed = pooled_->run([&] {
    pqxx::nontransaction statement{pooled_->connection()};
    return exec_prepared(statement, wait_statement, events_seen_);
  });
  // The server's settings leave no time to wait.
  if (committed[0][0].is_null()) may_wait_from_ = env_->now() + std::chrono::minutes{1};
  return text_of(committed[0][0]) == "f";
}

pqxx::result ChangeWatch::ask(detail::SteadyTime now) {
  if (appends_.must_check(now)) events_seen_.clear();
  const bool with_timers = now >= timers_rest_until_;
  if (pooled_->is_behind_pooler()) {
    return pooled_->execute(fmt::format(select_changes, schema_, literal(events_seen_),
                                        literal(timers_seen_), with_timers));
  }
  return pooled_->run([&] {
    pqxx::nontransaction statement{pooled_->connection()};
    return exec_prepared(statement, look_statement, events_seen_, timers_seen_, with_timers);
  });
}

bool ChangeWatch::has_new_events(const ResultRow& row, detail::SteadyTime now) {
  if (row[int{Change::last_seq}].is_null()) return false;
  events_seen_ = text_of(row[int{Change::snapshot}]);
  may_wait_from_ = std::max(may_wait_from_, now + calm_after_commit);
  // A snapshot reads "xmin:xmax:running,running".
  const std::vector<std::int64_t> ids = integers_in('{' + events_seen_ + '}');
  const Sighting sighting{
      .ended_below = ids.at(1),
      .running = {ids.begin() + 2, ids.end()},
      .last_seq = integer_of(row[int{Change::last_seq}]),
      .next_transaction = ids[1] + integer_of(row[int{Change::newer_transactions}])};
  return appends_.note(sighting, std::exchange(was_announced_, false), now);
}

bool ChangeWatch::has_new_timer(const ResultRow& row, detail::SteadyTime began,
                                detail::SteadyTime now) {
  using namespace std::chrono_literals;
  if (row[int{Change::first_timer}].is_null()) return false;
  timers_seen_ = text_of(row[int{Change::snapshot}]);
  const std::string_view first = text_of(row[int{Change::first_timer}]);
  const bool is_another = std::exchange(first_timer_, first) != first;
  // While an old transaction keeps fired timers from being vacuumed, the first is slow to find.
  timers_rest_until_ =
      now + std::clamp<detail::SteadyDuration>(20 * (now - began), is_another ? 20ms : 80ms, 1s);
  return is_another && !first.empty();
}

}  // namespace onceward::postgres
