#include <spdlog/fmt/fmt.h>

#include "stores/postgres/operations/operations.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {0} the schema's name, {1} the tables. A request that is still waiting keeps all later ones
// waiting too.
constexpr std::string_view select_table_lock = R"(
  SELECT virtualtransaction, coalesce(pid, 0), relname, mode
  FROM pg_locks JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
  WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND nspname = {0} AND relname = ANY ({1})
    AND mode IN ('AccessExclusiveLock', 'ExclusiveLock', 'ShareLock', 'ShareRowExclusiveLock')
  ORDER BY mode, NOT granted, pid, relname LIMIT 1)";

Lockout::Stops stopped_by(std::string_view mode) {
  return mode == "AccessExclusiveLock" ? Lockout::Stops::reads : Lockout::Stops::deliveries;
}

}  // namespace

std::optional<Lockout> PostgresUpkeep::lockout(Lockout::Stops what) {
  const std::string sql = fmt::format(select_table_lock, literal(outbox_->schema_name),
                                      text_array(blueprint().names(Part::Kind::table)));
  const pqxx::result before = execute(sql);
  if (before.empty() || stopped_by(text_of(before[0][3])) < what) return std::nullopt;
  outbox_->env->sleep(lockout_time);
  const pqxx::result lock = execute(sql);
  if (lock.empty() || text_of(lock[0][0]) != text_of(before[0][0])) return std::nullopt;
  const std::int64_t pid = integer_of(lock[0][1]);
  return Lockout{
      fmt::format(
          "A transaction (pid {}) has held or awaited a lock on the whole table {} for {} or "
          "longer, as a migration does. Nothing can be delivered meanwhile.",
          pid, text_of(lock[0][2]), format_duration(lockout_time)),
      fmt::format("Let it end, or end it with `SELECT pg_terminate_backend({})`.", pid),
      stopped_by(text_of(lock[0][3]))};
}

}  // namespace onceward::postgres
