#include "stores/postgres/session/sql_batch.hpp"

#include <spdlog/fmt/fmt.h>

#include "stores/postgres/connection/pipeline.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {
namespace {

// Two batches would often lock the same rows in different orders, so a subscriber's batches take
// turns. That only saves work, and so a frozen worker's turn is not waited for.
constexpr std::string_view await_turn = R"(
  BEGIN
    SET LOCAL lock_timeout = 250;
    PERFORM pg_advisory_xact_lock(hashtext('onceward.sql'), hashtext({}));
  EXCEPTION WHEN lock_not_available THEN
  END)";

/// A batch holds the locks of all its events, so it gives up on one that is slow. The first limit
/// is far below PostgreSQL's `deadlock_timeout`, so that in a deadlock the batch gives way.
const LocalSettings impatience{{"lock_timeout", "50"}, {"statement_timeout", "250"}};

/// What goes between the statements of two events.
std::vector<std::string> separator_for(LazyTransaction& transaction) {
  using enum Constraints;
  const Constraints constraints = transaction.constraints();
  if (constraints == mixed) {
    throw StoreError{"some deferrable constraints start deferred, and others do not"};
  }
  LocalSettings settings = transaction.settings();
  settings.insert(settings.end(), impatience.begin(), impatience.end());
  std::vector<std::string> statements = transaction.pooled().baseline().restore_quickly(settings);
  if (constraints != none) statements.insert(statements.begin(), "SET CONSTRAINTS ALL IMMEDIATE");
  if (constraints == deferred) statements.emplace_back("SET CONSTRAINTS ALL DEFERRED");
  return statements;
}

}  // namespace

void run_sql_batch(LazyTransaction& transaction, std::string_view subscriber,
                   std::span<const std::vector<detail::UserSql>> events) {
  transaction.defer("DO " + literal(fmt::format(await_turn, literal(subscriber))) + ';' +
                    set_local(impatience));
  const std::vector<std::string> separator = separator_for(transaction);
  transaction.work();
  PooledConnection& pooled = transaction.pooled();
  std::vector<std::pair<detail::UserSql, std::string>> between;
  between.reserve(separator.size());
  for (const std::string& sql : separator) {
    between.emplace_back(detail::UserSql{&sql},
                         pooled.run([&] { return pooled.prepare_text(sql); }));
  }
  std::vector<PipedStatement> statements;
  for (const std::vector<detail::UserSql>& event : events) {
    if (!statements.empty()) {
      for (const auto& [sql, name] : between) statements.push_back({&sql, name.c_str()});
    }
    for (const detail::UserSql& each : event) statements.push_back({&each});
  }
  run_in_pipeline(pooled, statements);
}

}  // namespace onceward::postgres
