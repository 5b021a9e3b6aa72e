#include "stores/postgres/session/delegation.hpp"

#include <spdlog/fmt/fmt.h>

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

constexpr std::string_view select_server_abilities = R"(
  SELECT current_setting('client_connection_check_interval') <> '0',
         current_setting('transaction_timeout', true) IS NOT NULL)";

}  // namespace

EffectScript PostgresDelegation::script_for(const EffectTerms& terms) {
  const auto limit_ms = std::min(terms.timeout + server_margin, longest_server_limit).count();
  EffectScript script{.first = optional_settings(), .undo = {{close_guard}}};
  script.first.push_back({fmt::format("SET LOCAL statement_timeout = {}", limit_ms)});
  script.first.push_back(
      {fmt::format("SET LOCAL idle_in_transaction_session_timeout = {}", limit_ms)});
  script.first.push_back({std::string{open_guard}});
  if (terms.drops_appends) {
    for (const char* const statement : begin_dropping) script.first.push_back({statement});
  }
  if (terms.consumer) {
    script.receipts = {receipts_sql(*outbox_, *terms.consumer, terms.receipt_keys)};
  }

  RowList rows;
  for (const RowRef& row : terms.rows) rows.add(row);
  // Deferred triggers may need the handler's role and settings, so they run before the resets.
  script.last = {{close_guard},
                 {"SET CONSTRAINTS ALL IMMEDIATE"},
                 {"RESET ROLE"},
                 {"RESET ALL"},
                 {fmt::format("SELECT {}.outbox_end_effect({}, {}, {}, {}, {})", outbox_->schema,
                              outbox_->manual_ms().value_or("NULL"),
                              terms.how == Session::Finish::processed, rows.arguments(),
                              terms.follows ? literal(terms.follows->str()) : "NULL", limit_ms)}};
  return script;
}

SqlFault PostgresDelegation::fault_of(const ForeignError& error) const {
  const std::string& state = error.code;
  if (state == "34000") return SqlFault::ended_early;
  if (state == "25P02") return SqlFault::swallowed;
  if (state.starts_with("40") || state == "55P03") return SqlFault::contention;
  const bool is_down = state.starts_with("08") || state.starts_with("57P");
  return is_down || state == read_only_state || state == "53100" ? SqlFault::outage
                                                                 : SqlFault::other;
}

std::vector<RowFate> PostgresDelegation::fates_of(std::span<const RowRef> rows) {
  Array ids;
  Array fences;
  for (const RowRef& row : rows) {
    ids.add(row.id);
    fences.add(row.fence);
  }
  PooledConnection pooled{*pool_, Pool::Use::relay};
  std::vector<RowFate> fates;
  for (const auto& row : pooled.execute(
           fmt::format("SELECT {}.outbox_fates({}, {})", outbox_->schema, ids.literal(), fences.literal()))) {
    const std::string_view fate = text_of(row[0]);
    fates.push_back(fate == "processed" ? RowFate::processed
                    : fate == "leased"  ? RowFate::leased
                                        : RowFate::taken_over);
  }
  return fates;
}

// Those that only some servers take. With the first, a killed client's statement ends soon, and
// gives up the lock on its receipt.
std::vector<ForeignSql> PostgresDelegation::optional_settings() {
  const std::scoped_lock lock{mutex_};
  if (optional_settings_) return *optional_settings_;
  PooledConnection pooled{*pool_, Pool::Use::relay};
  const pqxx::result can = pooled.execute(std::string{select_server_abilities});
  std::vector<ForeignSql>& settings = optional_settings_.emplace();
  if (can[0][0].as<bool>())
    settings.push_back({"SET LOCAL client_connection_check_interval = 250"});
  if (can[0][1].as<bool>()) settings.push_back({"SET LOCAL transaction_timeout = 0"});
  return settings;
}

}  // namespace onceward::postgres
