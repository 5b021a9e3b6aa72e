#include "stores/sqlite/upgrade.hpp"

#include <algorithm>

#include "runtime/store/schema/blueprint.hpp"
#include "stores/sqlite/operations/executor.hpp"
#include "stores/sqlite_dialect/schema.hpp"

namespace onceward::sqlite {
namespace {

/// SQLite's own busy handler sleeps for about as long as it has waited, and for 100 ms at most.
constexpr std::chrono::milliseconds longest_pause{250};

/// Runs `script` unless the database has the migration `version` by now, and then lets others
/// write.
void run_step(Writer& writer, int version, const std::string& script, Durability durability,
              const detail::Env& env) {
  const detail::SteadyTime start = env.now();
  {
    WriteTransaction transaction{writer, {.durability = durability}};
    StatementReader within{transaction.sql()};
    if (sqlite_dialect::schema_state(within).version >= version) return;
    transaction.sql().script(script);
    transaction.commit();
  }
  env.sleep(std::min<detail::SteadyDuration>(env.now() - start, longest_pause));
}

}  // namespace

void upgrade(Writer& writer, int version, const detail::Env& env) {
  for (const detail::Migration& migration : missing_migrations(
           sqlite_dialect::migrations(), {.version = version}, Migrate::automatically)) {
    for (const detail::Part& index : detail::indexes_to_build_first(migration.sql)) {
      run_step(writer, migration.version, index.statement, Durability::unsynced, env);
    }
    run_step(writer, migration.version, std::string{migration.sql}, Durability::synced, env);
  }
}

}  // namespace onceward::sqlite
