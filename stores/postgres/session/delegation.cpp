#include "stores/postgres/session/delegation.hpp"

#include <spdlog/fmt/fmt.h>

#include "stores/postgres/session/sharing.hpp"
#include "stores/postgres/session/sql_session.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

/// The server's limits are for a client that freezes. They must not end a handler before its
/// deadline does, or that would look like an outage.
constexpr Duration server_margin = std::chrono::milliseconds{500};
constexpr Duration longest_server_limit{std::numeric_limits<std::int32_t>::max()};

// A COMMIT runs a held cursor to its end. So while this one is open, the handler cannot commit its
// receipt with half of its effect. And it is gone if the handler has ended the transaction.
constexpr std::string_view open_guard = R"(DECLARE onceward_guard CURSOR WITH HOLD FOR SELECT )"
                                        R"(current_setting('a handler must not commit'))";
constexpr const char* close_guard = "CLOSE onceward_guard";

constexpr const char* release_step = "RELEASE onceward_step";

constexpr std::string_view select_server_abilities = R"(
  SELECT current_setting('client_connection_check_interval') <> '0',
         current_setting('transaction_timeout', true) IS NOT NULL)";

// With no RAISE outside a function, a setting that does not exist makes the error.
constexpr std::string_view prepare_end = R"(PREPARE onceward_end AS WITH done AS (
    UPDATE {}.outbox_events SET processed_at = {}, claimed_until = NULL
    WHERE id = $1 AND fence = $2 AND claimed_until IS NOT NULL RETURNING id)
  SELECT pg_advisory_unlock_all(), current_setting(
    CASE WHEN EXISTS (SELECT FROM done) THEN 'role' ELSE 'the event is not leased here' END))";

constexpr std::string_view finish_all =
    "SELECT pg_advisory_unlock_all(), current_setting(CASE WHEN {}.outbox_finish({}, {}, {}) = "
    "'{{}}' "
    "THEN 'role' ELSE 'the event is not leased here' END)";

constexpr std::string_view require_processed =
    "SELECT current_setting('its turn has not come: ' || id) FROM {}.outbox_events "
    "WHERE id = '{}' AND processed_at IS NULL";

class Reservation {
 public:
  Reservation(HandlerShares& shares, const SessionOptions& session, SteadyTime until)
      : share_{std::in_place, shares, session, until},
        on_abort_{session.abort, [this] { share_.reset(); }} {}

 private:
  std::optional<HandlerShares::Share> share_;
  std::stop_callback<std::function<void()>> on_abort_;
};

}  // namespace

std::shared_ptr<const void> PostgresDelegation::reserve_connection(const SessionOptions& session) {
  const SteadyTime now = pool_->env().now();
  return std::make_shared<Reservation>(shares_, session, now + pool_->longest_wait(session, now));
}

EffectScript PostgresDelegation::script_for(const EffectTerms& terms) {
  // Deferred triggers may need the handler's role and settings, so they run before the resets.
  EffectScript script{.first = server().settings,
                      .last = {{close_guard},
                               {"SET CONSTRAINTS ALL IMMEDIATE"},
                               {"RESET ROLE"},
                               {"RESET ALL"},
                               {"SET LOCAL enable_seqscan = off"}},
                      .undo = {{close_guard}}};
  const Duration limit = std::min(terms.timeout + server_margin, longest_server_limit);
  for (const char* const name : {"statement_timeout", "idle_in_transaction_session_timeout"}) {
    script.first.push_back({fmt::format("SET LOCAL {} = {}", name, limit.count())});
  }
  // The reset has ended that limit too, and the client may yet freeze before its COMMIT.
  script.last.push_back(script.first.back());
  if (terms.is_shared) add_sharing(script, terms);
  script.first.push_back({std::string{open_guard}});
  if (terms.drops_appends) {
    for (const char* const statement : begin_dropping) script.first.push_back({statement});
  }
  if (terms.follows) {
    script.last.push_back({fmt::format(require_processed, outbox_->schema, terms.follows->str())});
  }
  const bool is_usual = terms.rows.size() == 1 && terms.how == Session::Finish::processed;
  const bool can_prepare =
      terms.may_prepare && !server().is_behind_pooler && !deallocates_ && !outbox_->manual_ms();
  is_usual&& can_prepare ? add_prepared(script, terms) : add_plain(script, terms);
  if (terms.is_shared) script.last.push_back({release_step});
  return script;
}

std::size_t PostgresDelegation::most_shared_scripts() {
  const Constraints constraints =
      constraints_in(PooledConnection{*pool_, Pool::Use::relay}.execute(count_constraints));
  defers_ = constraints == Constraints::deferred;
  return constraints == Constraints::mixed ? 1 : most_savepoints;
}

void PostgresDelegation::add_sharing(EffectScript& script, const EffectTerms& terms) const {
  if (!terms.is_first) {
    script.first.push_back({fmt::format("SET LOCAL {} = {}", followers_impatience.first,
                                        followers_impatience.second)});
    if (defers_) script.first.push_back({"SET CONSTRAINTS ALL DEFERRED"});
  }
  script.first.push_back({"SAVEPOINT onceward_step"});
  // No commit ends these before the next handler.
  script.last.insert(script.last.end(), {{"CLOSE ALL"}, {"DISCARD TEMP"}});
  script.undo = {
      {"ROLLBACK TO onceward_step"}, {release_step}, {"SELECT pg_advisory_unlock_all()"}};
}

void PostgresDelegation::add_plain(EffectScript& script, const EffectTerms& terms) const {
  if (terms.consumer) {
    Array keys;
    for (const std::string& key : terms.receipt_keys) keys.add(key);
    script.receipts = {receipts_sql(*outbox_, terms.consumer->slice, literal(terms.consumer->name),
                                    keys.literal())};
  }
  RowList rows;
  for (const RowRef& row : terms.rows) rows.add(row);
  script.last.push_back(
      {fmt::format(finish_all, outbox_->schema, outbox_->manual_ms().value_or("NULL"),
                   terms.how == Session::Finish::processed, rows.arguments())});
}

void PostgresDelegation::add_prepared(EffectScript& script, const EffectTerms& terms) const {
  if (terms.is_first) {
    script.first.push_back({fmt::format(prepare_end, outbox_->schema, outbox_->now())});
  }
  if (const auto& consumer = terms.consumer) {
    const std::string name = fmt::format("onceward_receipt_{}", consumer->slice);
    if (terms.is_first) {
      script.first.push_back({fmt::format("PREPARE {} AS {} RETURNING event_id", name,
                                          receipt_sql(*outbox_, consumer->slice, "$1", "$2"))});
    }
    script.receipts = {fmt::format("EXECUTE {} ({}, {})", name, literal(consumer->name),
                                   literal(terms.receipt_keys.front()))};
  }
  const RowRef& row = terms.rows.front();
  script.last.push_back({fmt::format("EXECUTE onceward_end ('{}', {})", row.id.str(),
                                     static_cast<std::int64_t>(row.fence))});
}

SqlFault PostgresDelegation::fault_of(const ForeignError& error) {
  const std::string& state = error.code;
  // The guard or the savepoint is gone.
  if (state == "34000" || state == "3B001" || state == "25P01") return SqlFault::ended_early;
  if (state == "25P02") return SqlFault::swallowed;
  if (state == deallocated_state && error.text.find("onceward_") != std::string::npos) {
    deallocates_ = true;
    return SqlFault::contention;
  }
  if (state.starts_with("40") || state == "55P03") return SqlFault::contention;
  const bool is_down = state.starts_with("08") || state.starts_with("57P");
  return is_down || state == read_only_state || state == "53100" ? SqlFault::outage
                                                                 : SqlFault::other;
}

std::vector<RowFate> PostgresDelegation::fates_of(std::span<const RowRef> rows) {
  PooledConnection pooled{*pool_, Pool::Use::relay};
  return postgres::fates_of(pooled, *outbox_, rows);
}

// With the first setting, a killed client's statement ends soon, and gives up the lock on its
// receipt.
const PostgresDelegation::Server& PostgresDelegation::server() {
  const std::scoped_lock lock{mutex_};
  if (server_) return *server_;
  PooledConnection pooled{*pool_, Pool::Use::relay};
  const pqxx::result can = pooled.execute(std::string{select_server_abilities});
  Server server{.is_behind_pooler = pooled.is_behind_pooler()};
  if (can[0][0].as<bool>()) {
    server.settings.push_back({"SET LOCAL client_connection_check_interval = 250"});
  }
  if (can[0][1].as<bool>()) server.settings.push_back({"SET LOCAL transaction_timeout = 0"});
  return server_.emplace(std::move(server));
}

}  // namespace onceward::postgres
