#include <filesystem>
#include <map>
#include <set>

#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"
#include "tests/support/files.hpp"

namespace onceward::test {
namespace {

using SqlByName = std::map<std::string, std::string>;
using FunctionNames = std::set<std::string>;

// Outside quotes, each stretch of white space and `--` comments becomes one space.
const std::string select_definitions = R"sql(
  SELECT proname, regexp_replace(pg_get_functiondef(oid),
                                 $$('[^']*'|"[^"]*")|(?:\s|--[^\n]*)+$$, '\1 ', 'g')
  FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY 1, 2)sql";

// Escapes, dollar quotes and block comments would hide from that pattern where a quote ends.
const std::string with_other_quoting =
    R"(pg_proc WHERE pronamespace = 'public'::regnamespace AND prosrc ~ '[\\$]|/\*')";

const std::string drop_functions = R"(
  DO $$ BEGIN
    EXECUTE (SELECT 'DROP ROUTINE ' || string_agg(oid::regprocedure::text, ', ') || ' CASCADE'
             FROM pg_proc WHERE pronamespace = 'public'::regnamespace);
  END $$)";

SqlByName function_files() {
  SqlByName files;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator{ONCEWARD_POSTGRES_FUNCTIONS}) {
    if (entry.path().extension() == ".sql") files[entry.path().stem()] += read_file(entry.path());
  }
  return files;
}

SqlByName definitions_in(const Connection& db) {
  REQUIRE(db.count(with_other_quoting) == 0);
  SqlByName definitions;
  for (const Row& row : db.sql(select_definitions)) definitions[row.at(0)] += row.at(1);
  return definitions;
}

/// The functions that `files` define otherwise than `db` has them, or that only one side has.
FunctionNames differing(const Connection& db, const SqlByName& files) {
  SqlByName migrated = definitions_in(db);
  db.sql(
      "BEGIN; SET LOCAL search_path = public, pg_temp; SET LOCAL check_function_bodies = off;"
      "SET LOCAL client_min_messages = error");
  db.sql(drop_functions);
  for (const auto& [name, sql] : files) db.sql(sql);
  SqlByName written = definitions_in(db);
  db.sql("ROLLBACK");

  FunctionNames names;
  for (const SqlByName& side : {migrated, written, files}) {
    for (const auto& [name, sql] : side) {
      if (!files.contains(name) || !written.contains(name) || migrated[name] != written[name]) {
        names.insert(name);
      }
    }
  }
  return names;
}

TEST_CASE("PostgreSQL: the migrations end at the definitions in functions/") {
  const TestDatabase db{StoreKind::postgres};
  const Store store = db.open();
  const FunctionNames none;
  CHECK(differing(db, function_files()) == none);
}

TEST_CASE("PostgreSQL: a file in functions/ that is missing, extra or different is noticed") {
  const TestDatabase db{StoreKind::postgres};
  const Store store = db.open();
  SqlByName files = function_files();
  const auto edit = [&](const std::string& name, std::string_view from, std::string_view to) {
    files.at(name).replace(files.at(name).rfind(from), from.size(), to);
  };
  files.erase("outbox_targets");
  files["outbox_extra"] = "CREATE FUNCTION outbox_extra() RETURNS int LANGUAGE sql AS 'SELECT 1'";
  edit("outbox_has_lease", "120000", "120001");
  edit("outbox_matches", "IMMUTABLE", "STABLE");
  edit("outbox_route_keyed", "250ms", "251ms");
  edit("outbox_subscribe", "was renamed", "was  renamed");
  edit("outbox_time", "SELECT ", "-- it's only a comment\nSELECT\n");

  CHECK(differing(db, files) == FunctionNames{"outbox_extra", "outbox_has_lease", "outbox_matches",
                                              "outbox_route_keyed", "outbox_subscribe",
                                              "outbox_targets"});
}

}  // namespace
}  // namespace onceward::test
