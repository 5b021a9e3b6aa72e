#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {0} the schema's name. The first column is a `Part::Kind`, and the last a flaw. The catalog
// rewrites the statement of an index or a trigger, so those are known by their names alone.
constexpr std::string_view select_parts = R"(
  WITH space AS (SELECT oid FROM pg_namespace WHERE nspname = {0}),
  own AS MATERIALIZED (
    SELECT c.oid, relname::text AS name, relkind, relhassubclass FROM pg_class c JOIN space ON relnamespace = space.oid
    WHERE relkind IN ('r', 'p', 'v', 'f') AND (relname ^@ 'outbox_' OR right(relname, 9) = '_receipts'))
  SELECT 0, name, '', '', false, false,
    CASE WHEN relkind <> 'r' OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = own.oid)
         THEN 'is partitioned, inherited from, or not a plain table' END
  FROM own
  UNION ALL
  SELECT 1, name, attname,
    format_type(atttypid, atttypmod) || CASE WHEN attcollation = 'pg_catalog."C"'::regcollation THEN ' COLLATE "C"' ELSE '' END,
    attnotnull, atthasdef OR attidentity <> '',
    (SELECT 'has a sequence that is cached, or does not count up' FROM pg_depend JOIN pg_sequence ON seqrelid = objid
     WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = own.oid
       AND refobjsubid = attnum AND (seqcache > 1 OR seqincrement < 1) LIMIT 1)
  FROM own JOIN pg_attribute ON attrelid = own.oid AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT 2, name, '', substring(pg_get_constraintdef(k.oid) FROM '\((.*?)\)'), false, false, NULL
  FROM own JOIN pg_constraint k ON conrelid = own.oid AND contype = 'p'
  UNION ALL
  SELECT 3, name, (SELECT relname FROM pg_class WHERE oid = indexrelid), '', false, false,
    CASE WHEN NOT indisvalid THEN 'is invalid' END
  FROM own JOIN pg_index ON indrelid = own.oid
  UNION ALL
  SELECT 4, name, tgname, '', false, false, CASE WHEN tgenabled NOT IN ('O', 'A') THEN 'is disabled' END
  FROM own JOIN pg_trigger ON tgrelid = own.oid AND NOT tgisinternal
  UNION ALL
  SELECT 5, '', proname, prosrc, false, false,
    (SELECT 'looks for its tables in another schema' FROM unnest(proconfig) AS setting
     WHERE setting ^@ 'search_path=' AND NOT (setting || ',') ^@ ('search_path=' || quote_ident({0}) || ','))
  FROM pg_proc JOIN space ON pronamespace = space.oid WHERE proname >= 'outbox_' AND proname < 'outbox`'
  UNION ALL
  SELECT 6, '', typname, '', false, false, NULL
  FROM pg_type JOIN space ON typnamespace = space.oid WHERE typname >= 'outbox_' AND typname < 'outbox`')";

constexpr std::string_view select_version_and_slices = R"(
  SELECT (SELECT max(version) FROM {0}.outbox_migrations), name FROM (SELECT) AS one LEFT JOIN {0}.outbox_slices ON true)";

void append_to(std::vector<Defect>& defects, std::vector<Defect> more) {
  std::ranges::move(more, std::back_inserter(defects));
}

}  // namespace

const Blueprint& blueprint() {
  static const Blueprint made{migration_sql()};
  return made;
}

std::vector<Part> parts_in(const Ask& ask, const Outbox& outbox) {
  std::vector<Part> parts;
  for (const auto& row : ask(fmt::format(select_parts, literal(outbox.schema_name)))) {
    const auto text = [&](int column) { return std::string{text_of(row[column])}; };
    parts.push_back({.kind = static_cast<Part::Kind>(integer_of(row[0])),
                     .table = text(1),
                     .name = text(2),
                     .definition = text(3),
                     .not_null = text(4) == "t",
                     .has_default = text(5) == "t",
                     .flaw = text(6)});
  }
  return parts;
}

std::string script_to_make(std::span<const Part> parts) {
  // A function may call one that comes later.
  std::string script =
      "SET LOCAL check_function_bodies = off; SET LOCAL client_min_messages = warning;\n";
  for (const Part& part : parts) {
    if (part.kind == Part::Kind::index) {
      script += fmt::format("DROP INDEX IF EXISTS {};\n", part.name);
    } else if (part.kind == Part::Kind::trigger) {
      script += fmt::format("DROP TRIGGER IF EXISTS {} ON {};\n", part.name, part.table);
    }
    script += part.statement + '\n';
  }
  return script;
}

std::vector<Defect> PostgresUpkeep::defects() {
  const Ask ask = [this](const std::string& sql) { return execute(sql); };
  const std::vector<Part> found = parts_in(ask, *outbox_);
  std::vector<Defect> defects = defects_in(found, blueprint(), MigratedBy::later_release);
  const bool has_tables = restorable_parts(defects).size() == defects.size();
  std::vector<Defect> hindered = hindrances(ask, *outbox_);
  // Further queries could fail on a table, a column or a right that is missing.
  if (has_tables && hindered.empty()) {
    const pqxx::result rows = execute(fmt::format(select_version_and_slices, outbox_->schema));
    if (integer_of(rows[0][0]) <= migrations().back().version) {
      defects = defects_in(found, blueprint());
    }
    std::vector<std::string> slices;
    for (const auto& row : rows) slices.emplace_back(text_of(row[1]));
    const auto own_sql = [](std::string_view slice) { return slice_sql(slice, ""); };
    append_to(defects, defects_in_slices(found, slices, own_sql));
    if (slices.size() > 1) hindered = hindrances(ask, *outbox_, slices);
  }
  append_to(defects, std::move(hindered));
  return defects;
}

// An index of a large table takes longer to make than any reply is waited for.
void PostgresUpkeep::restore(std::span<const Part> parts) {
  PooledConnection pooled{*pool_, Pool::Use::application};
  try {
    pqxx::work transaction{pooled.connection()};
    transaction.exec(fmt::format("{}; SET LOCAL search_path = {}, pg_temp; {}",
                                 outbox_->lock_for_ddl(), outbox_->schema, script_to_make(parts)));
    transaction.commit();
  } catch (...) {
    pooled.rethrow(Author::onceward);
  }
}

}  // namespace onceward::postgres
