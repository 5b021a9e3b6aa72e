#include <onceward/doctor.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/support/servers.hpp"
#include "tests/support/tables.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

/// Statements that each drop one part that holds no data, with its name, from the real catalog.
Rows droppable_parts(const Connection& db) {
  if (db.kind() != StoreKind::postgres) {
    return db.sql(
        "SELECT name, 'DROP ' || type || ' ' || name AS statement FROM sqlite_master "
        "WHERE type IN ('index', 'trigger') AND name GLOB 'outbox_*'");
  }
  return db.sql(R"(
    SELECT tgname, 'DROP TRIGGER IF EXISTS ' || tgname || ' ON ' || tgrelid::regclass FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL
    SELECT indexname, 'DROP INDEX ' || indexname FROM pg_indexes WHERE schemaname = 'public' AND indexname !~ '_pkey$'
    UNION ALL
    SELECT proname, 'DROP ROUTINE IF EXISTS ' || proname || ' CASCADE' FROM pg_proc
    WHERE pronamespace = 'public'::regnamespace AND proname <> 'outbox_uuid_v7'
    UNION ALL
    SELECT relname, 'DROP TYPE ' || relname || ' CASCADE' FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'c')");
}

std::string all_words(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& each : diagnosis.findings) text += each.problem + ' ' + each.cure + '\n';
  return text;
}

void start_relay(const Store& store) {
  Relay relay{store};
  relay.on<Ping>("crm").calls([](const Ping&) {});
  relay.start();
}

void check_works(const CliOutbox& outbox) {
  outbox.append({"a", "1", "--key", "k"});
  outbox.append({"a", "2", "--key", "k"});
  CHECK(printed(outbox.work_once(), "payload") == Words{"1", "2"});
  CHECK_THAT(outbox.run({"doctor", "--json"}).out, !contains("damaged"));
}

TEST_CASE(
    "every index, trigger, function and type that is lost is named, and migrate makes it anew") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const Rows parts = droppable_parts(scene.db);
  REQUIRE(parts.size() > 10);
  for (const Row& part : parts) scene.db.sql(part.at(1));

  const std::string found = all_words(examine(scene));
  for (const Row& part : parts) CHECK_THAT(found, contains(' ' + part.at(0) + " is missing"));
  CHECK_THROWS_AS(start_relay(scene.store), UnfitDatabase);
  CHECK_THROWS_WITH(start_relay(scene.store), contains("`onceward migrate`"));

  CHECK(mend(scene.store).size() == parts.size());
  CHECK(findings(scene).empty());
  scene.append_all({1, 2}, {.key = "k"});
  CHECK(scene.deliver("crm") == Numbers{1, 2});
}

TEST_CASE("every table and column that is lost is named") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.store.add_slice("billing");
  const Rows columns = scene.db.sql(
      kind == StoreKind::postgres
          ? "SELECT table_name, column_name FROM information_schema.columns WHERE table_name ~ "
            "'^outbox_|_receipts'"
          : "SELECT m.name AS owner, c.name FROM sqlite_master m, pragma_table_info(m.name) c "
            "WHERE m.type = 'table' AND (m.name GLOB 'outbox_*' OR m.name GLOB '*_receipts')");
  REQUIRE(columns.size() > 60);
  const auto rename_and_check = [&](const std::string& prefix) {
    std::string sql;
    for (const Row& row : columns) {
      if (row[0].starts_with(prefix))
        sql += "ALTER TABLE " + row[0] + " RENAME COLUMN " + row[1] + " TO x" + row[1] + ";";
    }
    scene.db.sql(sql);
    const std::string found = all_words(examine(scene));
    for (const Row& row : columns) {
      if (row[0].starts_with(prefix))
        CHECK_THAT(found, contains(row[0] + '.' + row[1] + " is missing"));
    }
  };
  rename_and_check("billing");
  rename_and_check("outbox");

  scene.db.sql("DROP TABLE outbox_router");
  CHECK_THAT(all_words(examine(scene)), contains("The table outbox_router is missing"));
  CHECK_THROWS_AS(mend(scene.store), UnfitDatabase);
}

TEST_CASE(
    "what an ORM or an administrator changes in PostgreSQL's tables is refused with its cure") {
  const auto [change, problem] = GENERATE(table<std::string, std::string>({
      {"ALTER TABLE outbox_events ALTER payload TYPE jsonb USING payload::jsonb",
       R"(payload is now of the type "jsonb". Undo that change. It must be `payload text NOT NULL`)"},
      {R"(ALTER TABLE outbox_keys ALTER lane TYPE text COLLATE "default")",
       "outbox_keys.lane is now"},
      {"ALTER TABLE outbox_events ALTER id DROP DEFAULT", "outbox_events.id has lost its default"},
      {"ALTER TABLE outbox_events ALTER seq SET CACHE 100", "has a sequence that is cached"},
      {"ALTER TABLE outbox_events ALTER headers SET NOT NULL", "headers no longer takes NULL"},
      {"ALTER TABLE outbox_events ADD tenant text NOT NULL",
       R"(a column "tenant" that refuses NULL)"},
      {"ALTER TABLE outbox_receipts DROP CONSTRAINT outbox_receipts_pkey",
       "The primary key of outbox_receipts is missing"},
      {"ALTER TABLE outbox_events DISABLE TRIGGER ALL", "is disabled"},
      {"CREATE TABLE archive () INHERITS (outbox_events)", "is partitioned, inherited from"},
      {"UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'outbox_events_due'::regclass",
       "outbox_events_due is invalid"},
      {"CREATE OR REPLACE FUNCTION outbox_matches(pattern text, tag text) RETURNS boolean LANGUAGE "
       "sql AS 'SELECT false'",
       "outbox_matches has been changed"},
  }));
  Scene scene{StoreKind::postgres};
  scene.db.sql(change);
  CHECK_THAT(all_words(examine(scene)), contains(problem));
  CHECK_THROWS_WITH(start_relay(scene.store), contains(problem));
}

TEST_CASE(
    "what an application adds to the tables, and a tool's way of writing them, does no harm") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  std::string script;
  for (const std::string& line : lines_of(outbox.succeed({"migrate", "--print"}))) {
    const std::size_t start = std::min(line.find_first_not_of(' '), line.size());
    if (line.compare(start, 2, "--") != 0)
      script += line.substr(start) + (kind == StoreKind::d1 ? "\n" : "\r\n");
  }
  outbox.sql(script);
  outbox.sql(
      "ALTER TABLE outbox_events ADD COLUMN tenant text;"
      "CREATE INDEX outbox_events_tenant ON outbox_events (tenant);"
      "CREATE TABLE outbox_notes (n integer NOT NULL); CREATE TABLE tax_receipts (n integer NOT "
      "NULL)");
  check_works(outbox);
}

TEST_CASE("a later release may have redefined a part") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(
      kind == StoreKind::postgres
          ? "ALTER TABLE outbox_events ALTER last_error TYPE varchar(5000)"
          : "DROP INDEX outbox_keys_ready; CREATE INDEX outbox_keys_ready ON outbox_keys (lane)");
  CHECK(findings(scene) == "damaged");
  scene.db.sql("INSERT INTO outbox_migrations (version, name) VALUES (9000, 'later')");
  CHECK(findings(scene).empty());
}

TEST_CASE("a running worker reports lost triggers, and a requeue still frees its key") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId dead = scene.append(1, {.key = "k"});
  scene.append(2, {.key = "k"});
  scene.deliver("crm", reject);
  const LiveWorker worker{scene, "crm"};
  scene.db.sql(kind == StoreKind::postgres ? "DROP TRIGGER outbox_events_revived ON outbox_events"
                                           : "DROP TRIGGER outbox_events_revived");
  scene.operations.requeue({.ids = {dead}});
  CHECK(worker.in_time([&] { return worker.got.size() == 2; }));
  CHECK(worker.in_time([&] { return scene.log.has("error", "outbox_events_revived is missing"); }));
  CHECK_FALSE(worker.relay.health().ok());

  mend(scene.store);
  CHECK(eventually([&] { return worker.relay.health().ok(); }));
}

TEST_CASE("tables that record no migration, as after a dump of the schema alone, are taken over") {
  ON_EACH_STORE(kind);
  const std::string loss = GENERATE("rows", "rows and parts", "table");
  const CliOutbox outbox{kind};
  outbox.succeed({"migrate", "--slice", "stats"});
  const Words migrations = outbox.column("SELECT name FROM outbox_migrations ORDER BY version");
  for (const std::string& table : tables_of(outbox)) outbox.sql("DELETE FROM " + table);
  if (loss == "table") outbox.sql("DROP TABLE outbox_migrations");
  if (loss == "rows and parts") {
    for (const Row& part : droppable_parts(outbox)) outbox.sql(part.at(1));
  }
  const Finished doctor = outbox.run({"doctor"});
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out, contains("A dump of the schema alone") && contains("`onceward migrate`"));

  check_works(outbox);
  CHECK(outbox.column("SELECT name FROM outbox_migrations ORDER BY version") == migrations);
  CHECK(outbox.count("outbox_slices") == 2);
}

TEST_CASE("a dump of PostgreSQL's schema alone works when it is restored") {
  const CliOutbox source{StoreKind::postgres};
  source.succeed({"migrate"});
  const CliOutbox restored{StoreKind::postgres, Tables::none};
  const Finished dump = run({postgres_tool("pg_dump"), "--schema-only", source.address()});
  REQUIRE(
      run({postgres_tool("psql"), "-v", "ON_ERROR_STOP=1", restored.address()}, {.input = dump.out})
          .status == 0);
  check_works(restored);
}

TEST_CASE("a table of the application's that has one of Onceward's names is left as it is") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  outbox.sql("CREATE TABLE outbox_events (n integer)");
  check_failure(outbox.run({"migrate"}), 1, {"records no migration", "rename them"});
  CHECK(tables_of(outbox) == Words{"outbox_events"});
}

TEST_CASE(
    "PostgreSQL is migrated anew after a tool has dropped every table and left the functions") {
  const CliOutbox outbox{StoreKind::postgres};
  outbox.succeed({"migrate"});
  for (const std::string& table : tables_of(outbox)) outbox.sql("DROP TABLE " + table + " CASCADE");
  check_works(outbox);
}

TEST_CASE("after PostgreSQL's schema is renamed, a worker refuses until migrate has run") {
  const CliOutbox outbox{StoreKind::postgres, Tables::none};
  outbox.succeed({"migrate", "--schema", "before"});
  outbox.sql(
      "ALTER SCHEMA before RENAME TO \"After\"; DROP SCHEMA public;"
      "ALTER DATABASE \"" +
      outbox.value("SELECT current_database()") + "\" SET search_path = \"After\"");
  check_failure(outbox.run({"work", "--config", outbox.config(print_all)}), 1,
                {"looks for its tables in another schema", "`onceward migrate`"});
  CHECK_THAT(outbox.succeed({"migrate"}),
             contains("outbox_claim looks for its tables in another schema. That is mended now."));
  check_works(outbox);
}

}  // namespace
}  // namespace onceward::test
