#include <filesystem>
#include <set>

#include "tests/support/outbox.hpp"
#include "tests/support/role.hpp"
#include "tests/support/stores.hpp"
#include "tests/support/tables.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void append_one(const Store& store) {
  store.transact([](Transaction& tx) { tx.append(Ping{1}); });
}

TEST_CASE("opening a store again migrates nothing and keeps its events") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  append_one(db.open());
  const Rows migrations = db.sql("SELECT * FROM outbox_migrations");
  REQUIRE_FALSE(migrations.empty());

  CHECK(db.open().status().counts.pending == 1);
  CHECK(db.sql("SELECT * FROM outbox_migrations") == migrations);
}

TEST_CASE("migrating leaves the application's tables alone, and names its own outbox_") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  db.sql("CREATE TABLE events (n integer); INSERT INTO events VALUES (7)");
  if (kind == StoreKind::sqlite) db.sql("PRAGMA user_version = 41");
  append_one(db.open());

  CHECK(db.value("SELECT n FROM events") == "7");
  if (kind == StoreKind::sqlite) CHECK(db.value("PRAGMA user_version") == "41");
  for (const std::string& table : tables_of(db)) {
    CAPTURE(table);
    CHECK((table == "events" || table.starts_with("outbox_")));
  }
}

TEST_CASE("a store that must not migrate refuses a database without its tables") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  CHECK_THROWS_AS(db.open({.migrate = Migrate::never}), StoreError);
  if (kind == StoreKind::sqlite) CHECK_FALSE(std::filesystem::exists(db.address()));

  db.sql("CREATE TABLE mine (n integer)");
  CHECK_THROWS_WITH(db.open({.migrate = Migrate::never}), contains("migrate"));
  CHECK(tables_of(db) == Row{"mine"});
}

TEST_CASE("a store that must not migrate uses the slices that exist, and creates none") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  db.open().add_slice("billing");
  const auto before = tables_of(db);

  Store store = db.open({.migrate = Migrate::never});
  const auto nothing = [](Transaction&) {};
  CHECK(store.once("billing.quota", "k", nothing) == Verdict::applied);
  CHECK_THROWS_WITH(store.once("shipping.label", "k", nothing), contains("shipping"));
  CHECK(tables_of(db) == before);
}

TEST_CASE("a newer database is used unless one of its migrations is breaking") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  append_one(db.open());
  db.sql("INSERT INTO outbox_migrations (version, name, breaking) VALUES (9000, 'a', false)");
  CHECK(db.open().status().counts.pending == 1);
  CHECK(db.open({.migrate = Migrate::never}).status().counts.pending == 1);

  db.sql("INSERT INTO outbox_migrations (version, name, breaking) VALUES (9001, 'b', true)");
  CHECK_THROWS_AS(db.open(), StoreError);
  CHECK_THROWS_WITH(db.open({.migrate = Migrate::never}), contains("9001"));
}

TEST_CASE("the application's hook runs on the connections that its transactions get") {
  ON_EACH_STORE_BUT_D1(kind, "there are no connections to set up");
  const TestDatabase db{kind};
  Store store = db.open({.on_connect = "CREATE TEMP VIEW hooked AS SELECT 7 AS n"});
  CHECK(store.transact([&](Transaction& tx) { return sql(kind, tx, "SELECT n FROM hooked"); }) ==
        Rows{{"7"}});
}

TEST_CASE("SQLite runs in WAL mode with full synchronisation") {
  const TestDatabase db{StoreKind::sqlite};
  db.open().transact([&](Transaction& tx) {
    CHECK(sql(db.kind(), tx, "PRAGMA journal_mode") == Rows{{"wal"}});
    CHECK(sql(db.kind(), tx, "PRAGMA synchronous") == Rows{{"2"}});
  });
}

TEST_CASE("SQLite refuses a file that is no database, and leaves it as it was") {
  const TempDir directory;
  const std::string text(5000, 'x');
  const std::string file = directory.write("notes.txt", text);
  CHECK_THROWS_AS(open_store(StoreKind::sqlite, file), StoreError);
  CHECK_THROWS_WITH(open_store(StoreKind::sqlite, file), contains("notes.txt"));
  CHECK(read_file(file) == text);
  CHECK_THROWS_AS(open_store(StoreKind::sqlite, directory.file("absent/app.db")), StoreError);
}

TEST_CASE("SQLite reports contention when the write lock stays busy") {
  const TestDatabase db{StoreKind::sqlite};
  const Store store = db.open({.wait = 20ms});
  db.sql("BEGIN IMMEDIATE");
  CHECK_THROWS_AS(append_one(store), Contention);
  db.sql("ROLLBACK");
  append_one(store);
  CHECK(db.count("outbox_events") == 1);
}

TEST_CASE("PostgreSQL keeps each schema's outbox apart, and the search path as it was") {
  const TestDatabase db{StoreKind::postgres};
  Store jobs = db.open({.schema = "jobs"});
  const Store mail = db.open({.schema = "mail"});
  jobs.once("billing.quota", "k", [&](Transaction& tx) {
    tx.append(Ping{1});
    CHECK(sql(db.kind(), tx, "SHOW search_path") == db.sql("SHOW search_path"));
  });

  CHECK(db.count("jobs.outbox_events") == 1);
  CHECK(db.count("jobs.billing_receipts") == 1);
  CHECK(mail.status().counts.pending == 0);
  CHECK(tables_of(db).empty());
}

TEST_CASE("PostgreSQL needs no superuser and no extension") {
  const TestDatabase db{StoreKind::postgres};
  const Role role{db};
  db.sql("CREATE SCHEMA jobs AUTHORIZATION " + role.name());
  const Store store = role.open({.schema = "jobs"});
  append_one(store);
  append_one(store);

  Relay relay{store};
  relay.on<Ping>("billing.quota").adds([](const Ping&, Transaction&) {});
  CHECK(describe(relay.drain_once()) == "2 processed");
  CHECK(db.column("SELECT extname FROM pg_extension") == Row{"plpgsql"});
}

TEST_CASE("PostgreSQL opens no more connections than its cap") {
  const TestDatabase db{StoreKind::postgres};
  CHECK_THROWS_AS(db.open({.max_connections = 2}), InvalidInput);

  Store store = db.open({.max_connections = 4});
  const Journal<std::string> backends;
  race(16, [&](int) {
    store.transact([&](Transaction& tx) {
      backends.add(sql(db.kind(), tx, "SELECT pg_backend_pid(), pg_sleep(0.01)").at(0).at(0));
    });
  });
  const auto pids = backends.entries();
  CHECK(pids.size() == 16);
  CHECK(std::set<std::string>{pids.begin(), pids.end()}.size() <= 4);
}

TEST_CASE("PostgreSQL tells a malformed URL from an absent server, and shows no password") {
  const TempDir no_server;
  const std::string absent = "postgres://app:hunter2@/app?host=" + no_server.path().string();
  const std::string malformed = absent + "&no_such_option=1";
  CHECK_THROWS_AS(open_store(StoreKind::postgres, absent), Unavailable);
  CHECK_THROWS_AS(open_store(StoreKind::postgres, malformed), InvalidInput);
  CHECK_THROWS_WITH(open_store(StoreKind::postgres, absent), !contains("hunter2"));
  CHECK_THROWS_WITH(open_store(StoreKind::postgres, malformed), !contains("hunter2"));
}

}  // namespace
}  // namespace onceward::test
