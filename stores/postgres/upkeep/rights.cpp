#include <spdlog/fmt/fmt.h>

#include <array>

#include "stores/postgres/operations/operations.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {0} the schema's name, {1} the tables, {2} the functions. Each row has the index of a `Wording`,
// the role, and the things that it is about.
//
// A policy with a condition may hide any row, so only one that is plainly true will do.
constexpr std::string_view select_hindrances = R"(
  WITH space AS (SELECT oid, quote_ident(nspname) AS name FROM pg_namespace WHERE nspname = {0}),
  own AS MATERIALIZED (
    SELECT c.oid, relname, space.name || '.' || relname AS name FROM pg_class c JOIN space ON relnamespace = space.oid
    WHERE relname = ANY ({1})),
  policies AS (
    SELECT polrelid, polcmd::text, polpermissive,
      coalesce(pg_get_expr(polqual, polrelid), CASE WHEN polcmd = 'a' OR NOT polpermissive THEN 'true' END) = 'true'
      AND coalesce(pg_get_expr(polwithcheck, polrelid), 'true') = 'true' AS open
    FROM pg_policy JOIN own ON polrelid = own.oid
    WHERE EXISTS (SELECT FROM unnest(polroles) AS role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)),
  needs AS (
    SELECT own.*, privilege, command
    FROM own, (VALUES ('SELECT', 'r'), ('INSERT', 'a'), ('UPDATE', 'w'), ('DELETE', 'd')) AS commands (privilege, command)
    WHERE relname <> 'outbox_migrations' OR privilege = 'SELECT'),
  found (wording, what) AS (
    SELECT 0, name FROM space WHERE NOT has_schema_privilege(oid, 'USAGE')
    UNION
    SELECT CASE WHEN relname = 'outbox_migrations' THEN 1 ELSE 2 END, name FROM needs WHERE NOT has_table_privilege(oid, privilege)
    UNION
    SELECT 3, space.name || '.' || proname FROM pg_proc p JOIN space ON pronamespace = space.oid
    WHERE proname = ANY ({2}::name[]) AND prorettype <> 'trigger'::regtype AND NOT has_function_privilege(p.oid, 'EXECUTE')
    UNION
    SELECT 4, name FROM needs
    WHERE row_security_active(oid) AND (
      SELECT bool_or(polpermissive AND open) AND bool_and(polpermissive OR open) FROM policies
      WHERE polrelid = needs.oid AND polcmd IN ('*', command)) IS NOT TRUE
    UNION
    SELECT 5, 'session_replication_role' WHERE current_setting('session_replication_role') = 'replica')
  SELECT wording, quote_ident(current_user), string_agg(what, ', ' ORDER BY what) FROM found
  GROUP BY wording ORDER BY wording)";

/// {0} the role, {1} the things.
struct Wording {
  std::string_view problem;
  std::string_view cure;
};

constexpr std::array<Wording, 6> wordings{{
    {"The role {0} may not use the schema {1}.", "Run `GRANT USAGE ON SCHEMA {1} TO {0}`."},
    {"The role {0} may not read {1}.", "Run `GRANT SELECT ON {1} TO {0}`."},
    {"The role {0} may not both read and write all of Onceward's tables.",
     "Run `GRANT SELECT, INSERT, UPDATE, DELETE ON {1} TO {0}`."},
    {"The role {0} may not call all of Onceward's functions.",
     "Run `GRANT EXECUTE ON ROUTINE {1} TO {0}`."},
    {"Row-level security can hide rows of {1} from the role {0}.",
     "On each such table, run `CREATE POLICY onceward ON the_table TO {0} USING (true)`, and keep "
     "restrictive policies to other roles. Or give the role BYPASSRLS."},
    {"The role {0} has {1} set to replica, so Onceward's triggers do not fire.",
     "Reset {1} wherever it was set: for the role, the database or the connection."},
}};

}  // namespace

std::vector<Defect> hindrances(const Ask& ask, const Outbox& outbox,
                               const std::vector<std::string>& slices) {
  std::vector<std::string> tables = blueprint().names(Part::Kind::table);
  for (const std::string& slice : slices) tables.push_back(slice + "_receipts");
  std::vector<Defect> found;
  for (const auto& row :
       ask(fmt::format(select_hindrances, literal(outbox.schema_name), text_array(tables),
                       text_array(blueprint().names(Part::Kind::function))))) {
    const Wording& wording = wordings.at(integer_of(row[0]));
    const auto filled = [&](std::string_view text) {
      return fmt::format(fmt::runtime(text), text_of(row[1]), text_of(row[2]));
    };
    found.push_back({filled(wording.problem), filled(wording.cure), std::nullopt, true});
  }
  return found;
}

}  // namespace onceward::postgres
