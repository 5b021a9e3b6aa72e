#include "stores/postgres/upgrade.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::postgres {
namespace {

constexpr std::chrono::milliseconds pause_between_tries{250};

// {0} the schema, {1} `lock_for_ddl`.
constexpr std::string_view begin_migration = R"(
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  SET LOCAL search_path = {0}, pg_temp; SET LOCAL client_min_messages = warning; {1})";

// Appends do not queue behind this lock, and the wait for it is long enough to make autovacuum give
// way. They do queue behind the migration's own locks, so the wait for those is short.
constexpr std::string_view oust_autovacuum = R"(
  SET LOCAL lock_timeout = '2s'; LOCK TABLE outbox_events IN SHARE UPDATE EXCLUSIVE MODE;
  SET LOCAL lock_timeout = '250ms')";

// {0} the schema's name. To wait inside a statement would hold a snapshot, which the builder waits
// for.
constexpr std::string_view try_to_be_builder = R"(
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0;
  SELECT pg_try_advisory_xact_lock(hashtext('onceward.build'), hashtext({0})))";

constexpr std::string_view select_validity =
    "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass({})";

/// Runs `calls` with no bound on their time, and again while they meet contention.
template <class Calls>
void persist(PooledConnection& pooled, const detail::Env& env, const Calls& calls) {
  for (std::optional<detail::SteadyTime> give_up;; env.sleep(pause_between_tries)) {
    try {
      try {
        return calls();
      } catch (...) {
        pooled.rethrow(Author::onceward);
      }
    } catch (const Contention& error) {
      if (!give_up) give_up = env.now() + pooled.wait_timeout();
      if (env.now() < *give_up) continue;
      throw Contention{fmt::format(
          "{}; the migration has tried for {}, so end any long transaction that uses Onceward's "
          "tables, and migrate again",
          error.what(), format_duration(pooled.wait_timeout()))};
    }
  }
}

// It runs outside a transaction, where a pooler would lose a `search_path`.
std::string concurrent_statement(const detail::Part& index, const Outbox& outbox) {
  std::string target = index.statement.substr(index.statement.find("ON " + index.table));
  const std::string qualifier = outbox.schema + '.';
  for (std::size_t at = target.find("outbox_"); at != std::string::npos;
       at = target.find("outbox_", at + qualifier.size() + 1)) {
    target.insert(at, qualifier);
  }
  return fmt::format("CREATE INDEX CONCURRENTLY IF NOT EXISTS {} {}", index.name, target);
}

void build(PooledConnection& pooled, const Outbox& outbox, const detail::Part& index) {
  const std::string name = outbox.schema + '.' + index.name;
  for (;;) {
    const pqxx::result found = pooled.execute(fmt::format(select_validity, literal(name)));
    if (!found.empty() && found[0][0].as<bool>()) return;
    // A build that is cut short leaves an invalid index.
    pqxx::nontransaction{pooled.connection()}.exec(
        found.empty() ? concurrent_statement(index, outbox)
                      : "DROP INDEX CONCURRENTLY IF EXISTS " + name);
  }
}

/// Says false if another process is building them. Behind a pooler only a transaction can keep a
/// lock, and a concurrent build cannot be in one, so the lock has a connection of its own.
bool try_to_build(Pool& pool, PooledConnection& pooled, const Outbox& outbox,
                  std::span<const detail::Part> indexes) {
  PooledConnection locking{pool, Pool::Use::relay};
  std::optional<pqxx::work> lock;
  const pqxx::result got = locking.run([&] {
    return lock.emplace(locking.connection())
        .exec(fmt::format(try_to_be_builder, literal(outbox.schema_name)));
  });
  if (!got[0][0].as<bool>()) return false;
  for (const detail::Part& index : indexes) {
    persist(pooled, *outbox.env, [&] { build(pooled, outbox, index); });
  }
  return true;
}

void run_once(pqxx::connection& connection, const Outbox& outbox,
              const detail::Migration& migration) {
  pqxx::work transaction{connection};
  const Ask ask = [&](const std::string& sql) { return transaction.exec(sql); };
  ask(fmt::format(begin_migration, outbox.schema, outbox.lock_for_ddl()));
  if (schema_state(ask, outbox).version >= migration.version) return;
  ask(std::string{oust_autovacuum});
  ask(std::string{migration.sql});
  transaction.commit();
}

}  // namespace

void upgrade(Pool& pool, PooledConnection& pooled, const Outbox& outbox,
             const detail::Migration& migration) {
  const std::vector<detail::Part> indexes = detail::indexes_to_build_first(migration.sql);
  while (!indexes.empty() && !try_to_build(pool, pooled, outbox, indexes)) {
    outbox.env->sleep(pause_between_tries);
  }
  persist(pooled, *outbox.env, [&] { run_once(pooled.connection(), outbox, migration); });
}

}  // namespace onceward::postgres
