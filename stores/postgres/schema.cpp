#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include "runtime/base/text/text.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/upgrade.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

constexpr int oldest_server_version = 14;
constexpr std::size_t identifier_bytes = 63;

/// For a schema that records no migration, and has Onceward's tables all the same: the script that
/// takes them over. Throws `UnfitDatabase`.
std::optional<std::string> adoption(const std::vector<detail::Part>& found, const Ask& ask,
                                    const Outbox& outbox) {
  if (!has_any_table(found, blueprint())) return std::nullopt;
  // Row-level security may be what hides the records.
  detail::refuse_if_any(hindrances(ask, outbox));
  return script_to_make(parts_to_adopt(found, blueprint(), outbox.migrate)) +
         blueprint().records() + reseeding_script(outbox);
}

// Tools that drop every table leave the functions and types, which the migrations would stumble on.
std::string script_to_drop_leftovers(const std::vector<detail::Part>& found) {
  std::string script;
  for (const auto& [kind, word] : {std::pair{detail::Part::Kind::function, "ROUTINE"},
                                   std::pair{detail::Part::Kind::type, "TYPE"}}) {
    std::vector<std::string> names = blueprint().names(kind);
    std::erase_if(names, [&](const std::string& name) {
      return std::ranges::count(found, name, &detail::Part::name) == 0;
    });
    if (!names.empty())
      script += fmt::format("DROP {} IF EXISTS {};", word, fmt::join(names, ", "));
  }
  return script;
}

/// Runs each statement by itself, so that one which fails leaves the connection usable.
Ask asking(pqxx::connection& connection) {
  return
      [&connection](const std::string& sql) { return pqxx::nontransaction{connection}.exec(sql); };
}

/// Throws if the schema needs something that is not to be had.
detail::SchemaState checked_state(const Ask& ask, const Outbox& outbox) {
  detail::SchemaState state;
  try {
    state = schema_state(ask, outbox);
  } catch (const pqxx::insufficient_privilege&) {
    detail::refuse_if_any(hindrances(ask, outbox));
    throw;
  }
  if (state.version == 0 && outbox.migrate == Migrate::never) {
    try {
      adoption(parts_in(ask, outbox), ask, outbox);
    } catch (const UnfitDatabase&) {
      // Another process may have made the tables between the two reads.
      state = schema_state(ask, outbox);
      if (state.version == 0) throw;
    }
  }
  missing_migrations(migrations(), state, outbox.migrate);
  return state;
}

/// Makes the tables in one transaction, unless another process was first.
void create_tables(pqxx::connection& connection, const Outbox& outbox) {
  pqxx::work transaction{connection};
  transaction.exec("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " + outbox.lock_for_ddl());
  // IF NOT EXISTS would ask for the right to create a schema even if it exists.
  if (transaction.exec("SELECT FROM pg_namespace WHERE nspname = " + literal(outbox.schema_name))
          .empty()) {
    transaction.exec("CREATE SCHEMA " + outbox.schema);
  }
  transaction.exec(
      fmt::format("SET LOCAL search_path = {}, pg_temp; SET LOCAL client_min_messages = warning",
                  outbox.schema));
  const Ask ask = [&](const std::string& sql) { return transaction.exec(sql); };
  if (schema_state(ask, outbox).version > 0) return;
  const std::vector<detail::Part> found = parts_in(ask, outbox);
  if (const std::optional<std::string> script = adoption(found, ask, outbox)) {
    transaction.exec(*script);
  } else {
    transaction.exec(script_to_drop_leftovers(found));
    for (const detail::Migration& migration : migrations()) {
      transaction.exec(std::string{migration.sql});
    }
  }
  transaction.commit();
}

}  // namespace

detail::SchemaState schema_state(const Ask& ask, const Outbox& outbox) {
  if (!ask("SELECT " + outbox.has_table("'outbox_migrations'"))[0][0].as<bool>()) return {};
  const pqxx::result state = ask(fmt::format(
      "SELECT max(version), max(version) FILTER (WHERE breaking) FROM {}.outbox_migrations",
      outbox.schema));
  return {static_cast<int>(integer_of(state[0][0])), static_cast<int>(integer_of(state[0][1]))};
}

std::optional<std::string> Outbox::manual_ms() const {
  const auto time = env->instruments().manual_time();
  return time ? std::optional{std::to_string(time->time_since_epoch().count())} : std::nullopt;
}

std::string Outbox::now() const {
  if (const auto time = manual_ms()) return fmt::format("({})::bigint", *time);
  return "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint";
}

std::string Outbox::lock_for_ddl() const {
  return fmt::format("SELECT pg_advisory_xact_lock(hashtext('onceward'), hashtext({}))",
                     literal(schema_name));
}

std::string Outbox::claim_lock() const {
  return fmt::format("hashtext('onceward.claim'), hashtext({})", literal(schema_name));
}

// to_regclass may answer from a cache that is older than the lock which we have just waited for.
std::string Outbox::has_table(std::string_view name) const {
  return fmt::format(
      "EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
      "WHERE n.nspname = {} AND c.relname = ({})::name)",
      literal(schema_name), name);
}

void check_schema_name(const std::string& schema) {
  if (!schema.empty()) detail::check_name("schema", schema);
  if (schema.size() > identifier_bytes) {
    throw InvalidInput{fmt::format("the schema's name is {} bytes long; PostgreSQL's limit is {}",
                                   schema.size(), identifier_bytes)};
  }
}

Outbox open_outbox(Pool& pool, const std::string& schema, Migrate migrate, const detail::Env& env) {
  check_schema_name(schema);
  PooledConnection pooled{pool, Pool::Use::application};
  const pqxx::result server = pooled.execute(
      "SELECT current_schema(), current_setting('server_version_num')::integer / 10000");
  if (integer_of(server[0][1]) < oldest_server_version) {
    throw StoreError{fmt::format("the server is PostgreSQL {}; Onceward needs {} or later",
                                 integer_of(server[0][1]), oldest_server_version)};
  }
  const std::string name = schema.empty() ? std::string{text_of(server[0][0])} : schema;
  if (name.empty()) throw StoreError{"the search_path names no schema that exists; give a schema"};

  Outbox outbox{name, identifier(name), migrate, &env};
  const detail::SchemaState state = pooled.run([&] {
    const Ask ask = asking(pooled.connection());
    if (const auto found = checked_state(ask, outbox); found.version > 0) return found;
    create_tables(pooled.connection(), outbox);
    return schema_state(ask, outbox);
  });
  for (const detail::Migration& migration : missing_migrations(migrations(), state, migrate)) {
    upgrade(pool, pooled, outbox, migration);
  }
  return outbox;
}

}  // namespace onceward::postgres
