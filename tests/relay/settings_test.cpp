#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

constexpr StoreKind postgres = StoreKind::postgres;
constexpr StoreKind sqlite = StoreKind::sqlite;

using Write = std::function<void(const Ping&, Transaction&)>;

/// The ways in which a handler comes by a transaction.
enum class Way : std::uint8_t { sets, adds, shared, batch, commit, transact };

void subscribe(Relay& relay, const Store& store, Way way, const Write& write) {
  auto subscription =
      relay.on<Ping>("worker", {.concurrency = 1, .shared_commit = way == Way::shared});
  switch (way) {
    case Way::sets:
      subscription.sets(write);
      break;
    case Way::adds:
    case Way::shared:
      subscription.adds(write);
      break;
    case Way::batch:
      subscription.adds_batch(
          [write](std::span<const Ping> pings, Transaction& tx) { write(pings.front(), tx); });
      break;
    case Way::commit:
      subscription.calls([write](const Ping& ping, Call& call) {
        call.commit([&](Transaction& tx) { write(ping, tx); });
      });
      break;
    case Way::transact:
      subscription.calls([write, store](const Ping& ping) {
        store.transact([&](Transaction& tx) { write(ping, tx); });
      });
      break;
  }
}

/// An outbox whose handlers and application all get the same connection.
struct OneConnection : Outbox {
  explicit OneConnection(StoreKind kind, const std::string& on_connect = {}) : Outbox{kind} {
    reopen(on_connect);
  }

  void reopen(const std::string& on_connect) { store = db.open({.on_connect = on_connect}); }

  std::string drain(Way way, const Write& write) {
    Relay relay{store, logged()};
    subscribe(relay, store, way, write);
    return describe(testing::drain(relay));
  }

  Rows ask(const std::string& statements) const {
    return store.transact([&](Transaction& tx) { return sql(db.kind(), tx, statements); });
  }
};

/// A role with no rights on the outbox. Roles belong to the server, and outlive a database.
std::string make_role(const TestDatabase& db, const std::string& suffix) {
  std::string role = db.value("SELECT lower(current_database())") + suffix;
  db.sql("CREATE ROLE " + role + "; GRANT ALL ON effects TO " + role +
         "; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO " + role);
  return role;
}

struct Dialect {
  std::string on_connect;
  std::string change;
  std::string describe;
};

Dialect sqlite_settings() {
  return {
      "PRAGMA cache_size = 777; PRAGMA recursive_triggers = ON; ATTACH ':memory:' AS mine;"
      "CREATE TEMP VIEW hooked AS SELECT 7",
      "CREATE TEMP TABLE scratch (n); CREATE TEMP TRIGGER refuse BEFORE UPDATE ON outbox_events "
      "BEGIN SELECT raise(ABORT, 'settle'); END; PRAGMA cache_size = 5; PRAGMA mine.cache_size = 6;"
      "PRAGMA recursive_triggers = OFF; PRAGMA case_sensitive_like = ON; PRAGMA busy_timeout = 1;"
      "PRAGMA defer_foreign_keys = ON; PRAGMA ignore_check_constraints = ON; PRAGMA query_only = "
      "ON",
      "SELECT *, 'a' LIKE 'A', (SELECT group_concat(name) FROM temp.sqlite_master),"
      " (SELECT group_concat(name) FROM pragma_database_list), (SELECT * FROM "
      "pragma_cache_size('mine'))"
      " FROM pragma_cache_size, pragma_recursive_triggers, pragma_busy_timeout, pragma_query_only,"
      " pragma_defer_foreign_keys, pragma_ignore_check_constraints"};
}

Dialect postgres_settings(const std::string& role, bool hooked) {
  return {
      !hooked ? ""
              : "SET search_path = \"Mine\", public; SET work_mem = '7MB'; SET app.region = 'eu';"
                "PREPARE mine AS SELECT 7; CREATE TEMP VIEW hooked AS SELECT 7;"
                "SELECT pg_advisory_lock_shared(1)",
      "CREATE TEMP TABLE scratch (n int); DECLARE kept CURSOR WITH HOLD FOR SELECT 1; LISTEN news;"
      "SELECT pg_advisory_lock(-2), pg_advisory_lock(-2), pg_advisory_lock_shared(3, -4),"
      " set_config('app.tenant', 'acme', false); SET app.region = 'us'; SET work_mem = '9MB';"
      "SET search_path = nowhere; SET default_transaction_read_only = on; SET SESSION "
      "AUTHORIZATION " +
          role,
      "SELECT pg_backend_pid(), session_user, current_user, current_setting('search_path'),"
      " current_setting('work_mem'), coalesce(current_setting('app.region', true), ''),"
      " coalesce(current_setting('app.tenant', true), ''), "
      "current_setting('transaction_read_only'),"
      " to_regclass('scratch'), to_regclass('hooked'), ARRAY(SELECT pg_listening_channels()),"
      " ARRAY(SELECT name FROM pg_cursors), ARRAY(SELECT name FROM pg_prepared_statements WHERE "
      "from_sql),"
      " ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"};
}

TEST_CASE("a handler that drops the prepared statements costs no other event an attempt") {
  Outbox box{StoreKind::postgres};
  box.append_all({1, 2, 3});
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("worker").adds([&](const Ping& ping, Transaction& tx) {
    box.add_effect(ping, tx);
    sql(StoreKind::postgres, tx, "DEALLOCATE ALL");
  });
  CHECK(describe(testing::drain(relay)) == "3 processed");
  CHECK(box.effects() == up_to(3));
}

TEST_CASE("no setting outlives its handler, whether it commits or fails, and on_connect's stay") {
  ON_EACH_STORE_BUT_D1(kind, "D1 has no on_connect, and a handler cannot read");
  const Way way =
      GENERATE(Way::sets, Way::adds, Way::shared, Way::batch, Way::commit, Way::transact);
  const bool hooked = GENERATE(false, true);
  if (kind == sqlite && !hooked) return;
  CAPTURE(way, hooked);
  OneConnection box{kind};
  const Dialect dialect =
      kind == sqlite ? sqlite_settings() : postgres_settings(make_role(box.db, "_t"), hooked);
  box.reopen(dialect.on_connect);
  const Rows before = box.ask(dialect.describe);

  for (const int n : {1, 2}) {
    // By plain SQL and with no dead letter, so that no notification takes a second connection.
    box.db.sql(
        "INSERT INTO outbox_events (event_tag, payload, available_at) VALUES ('Ping', '{\"n\":" +
        std::to_string(n) + "}', 0)");
    CHECK(box.drain(way, [&](const Ping& ping, Transaction& tx) {
      CHECK(sql(kind, tx, dialect.describe) == before);
      box.add_effect(ping, tx);
      sql(kind, tx, dialect.change);
      CHECK(sql(kind, tx, dialect.describe) != before);
      if (ping.n == 2) throw RetryAfter{std::chrono::hours{1}, "after its settings"};
    }) == (n == 1 ? "1 processed" : "1 retried"));
    CHECK(box.ask(dialect.describe) == before);
  }
  CHECK(box.effects() == Numbers{1});
  CHECK_THAT(box.log.text(), contains("after its settings"));
}

TEST_CASE("each event of a shared commit starts without the settings of the one before") {
  ON_EACH_STORE_BUT_D1(kind, "a handler cannot read");
  OneConnection box{kind};
  const std::string change =
      kind == sqlite ? "PRAGMA defer_foreign_keys = ON; CREATE TEMP TABLE scratch (n)"
                     : "SET LOCAL app.tenant = 'acme'; CREATE TEMP TABLE scratch (n int) ON COMMIT "
                       "DROP; SELECT pg_advisory_lock(1); SET LOCAL ROLE " +
                           make_role(box.db, "_t");
  const std::string inherited =
      kind == sqlite ? "PRAGMA defer_foreign_keys"
                     : "SELECT (coalesce(current_setting('app.tenant', true), '') <> ''"
                       " OR current_user <> session_user OR EXISTS (SELECT FROM pg_locks"
                       " WHERE locktype = 'advisory' AND pid = pg_backend_pid()))::int";
  box.append_all(up_to(40));
  int commits = 0;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_effect_commit, [&] { ++commits; });

  CHECK(box.drain(Way::shared, [&](const Ping& ping, Transaction& tx) {
    CHECK(sql(kind, tx, inherited) == Rows{{"0"}});
    sql(kind, tx, change);
    box.add_effect(ping, tx);
    if (ping.n % 4 == 0) throw PermanentError{"refused"};
  }) == "30 processed, 10 failed");
  CHECK(box.effects().size() == 30);
  CHECK(commits < 30);
}

TEST_CASE("a handler's pragma reaches neither the next event nor the application") {
  ON_STORES(kind, sqlite, StoreKind::d1);
  const bool fails = GENERATE(false, true);
  OneConnection box{kind};
  const std::string note_like = "INSERT INTO effects (n) SELECT 'a' LIKE 'A'";
  box.append_all(up_to(3));
  box.drain(Way::shared, [&](const Ping& ping, Transaction& tx) {
    sql(kind, tx, note_like);
    sql(kind, tx, "PRAGMA case_sensitive_like = ON");
    if (fails && ping.n == 3) sql(kind, tx, "INSERT INTO nowhere VALUES (1)");
  });
  box.ask(note_like);
  CHECK(box.effects() == Numbers(fails ? 3 : 4, 1));
}

TEST_CASE("foreign keys are enforced, and a handler that defers them does so for itself alone") {
  ON_EACH_STORE(kind);
  OneConnection box{kind};
  box.db.sql(
      std::string{"CREATE TABLE parents (id integer PRIMARY KEY);"
                  "CREATE TABLE children (parent integer REFERENCES parents ON DELETE CASCADE "
                  "DEFERRABLE INITIALLY IMMEDIATE)"});
  box.append_all(up_to(5));

  // 1 and 5 defer and mend, 2 does not defer, 3 does not mend, and 4 deletes the parent of 1.
  CHECK(box.drain(Way::shared, [&](const Ping& ping, Transaction& tx) {
    const std::string n = std::to_string(ping.n);
    if (ping.n == 4) return void(sql(kind, tx, "DELETE FROM parents WHERE id = 1"));
    if (ping.n != 2) {
      sql(kind, tx,
          kind == postgres ? "SET CONSTRAINTS ALL DEFERRED" : "PRAGMA defer_foreign_keys = ON");
    }
    sql(kind, tx, "INSERT INTO children VALUES (" + n + ")");
    if (ping.n != 3) sql(kind, tx, "INSERT INTO parents VALUES (" + n + ")");
  }) == "3 processed, 2 retried");
  CHECK(box.db.column("SELECT parent FROM children") == Row{"5"});
}

TEST_CASE("on SQLite on_connect finds foreign keys on, and may switch them off") {
  const OneConnection found{sqlite, "CREATE TEMP TABLE found AS SELECT * FROM pragma_foreign_keys"};
  CHECK(found.ask("SELECT * FROM found") == Rows{{"1"}});
  const OneConnection off{sqlite, "PRAGMA foreign_keys = OFF"};
  CHECK(off.ask("PRAGMA foreign_keys") == Rows{{"0"}});
}

TEST_CASE("on SQLite a database that a handler attaches is gone for the next") {
  OneConnection box{sqlite, "PRAGMA synchronous = EXTRA"};
  box.append_all(up_to(3));
  CHECK(box.drain(Way::shared, [](const Ping&, Transaction& tx) {
    sql(sqlite, tx, "ATTACH ':memory:' AS theirs; CREATE TABLE theirs.scratch (n)");
    CHECK(sql(sqlite, tx, "PRAGMA synchronous") == Rows{{"3"}});
  }) == "3 processed");
  CHECK(box.ask("SELECT name FROM pragma_database_list WHERE name = 'theirs'").empty());
}

TEST_CASE("a handler's role is kept around its appends, and reaches no statement of Onceward's") {
  const Way way = GENERATE(Way::sets, Way::adds, Way::shared, Way::commit, Way::transact);
  const std::string set =
      GENERATE("SET LOCAL ROLE ", "SET ROLE ", "SET LOCAL SESSION AUTHORIZATION ");
  CAPTURE(way, set);
  OneConnection box{postgres};
  const std::string tenant = make_role(box.db, "_t");
  const std::string own = make_role(box.db, "_own");
  box.db.sql("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + own);
  box.reopen("SET ROLE " + own);
  box.append_all({1, 2});

  CHECK(box.drain(way, [&](const Ping& ping, Transaction& tx) {
    if (ping.n < 0) return;
    CHECK(sql(postgres, tx, "SELECT current_user") == Rows{{own}});
    sql(postgres, tx, set + tenant);
    tx.append(Ping{-ping.n});
    tx.once("other", std::to_string(ping.n),
            [&](Transaction& inner) { box.add_effect(ping, inner); });
    CHECK(sql(postgres, tx, "SELECT current_user") == Rows{{tenant}});
  }) == "4 processed");
  CHECK(box.effects() == Numbers{1, 2});
  CHECK(box.ask("SELECT current_user") == Rows{{own}});
}

TEST_CASE("a deferred trigger runs under the settings of the handler that caused it") {
  const Way way = GENERATE(Way::adds, Way::shared, Way::commit, Way::transact);
  const bool mixed = GENERATE(false, true);
  CAPTURE(way, mixed);
  OneConnection box{postgres};
  box.db.sql(R"(
    CREATE TABLE audit (n integer, tenant text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO audit VALUES (NEW.n, current_setting('app.tenant')); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON effects INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION note())");
  if (mixed) box.db.sql("CREATE TABLE other (n integer UNIQUE DEFERRABLE INITIALLY IMMEDIATE)");
  box.append_all(up_to(3));

  CHECK(box.drain(way, [&](const Ping& ping, Transaction& tx) {
    box.add_effect(ping, tx);
    sql(postgres, tx, "SET LOCAL app.tenant = 't" + std::to_string(ping.n) + "'");
  }) == "3 processed");
  CHECK(box.db.column("SELECT tenant FROM audit ORDER BY n") == Row{"t1", "t2", "t3"});
}

TEST_CASE("a custom setting that on_connect makes through a function stays") {
  OneConnection box{postgres};
  box.db.sql(R"(CREATE FUNCTION prepare_session() RETURNS text LANGUAGE sql
                AS $$ SELECT set_config('app.region', 'it''s eu', false) $$)");
  box.reopen("SELECT prepare_session()");
  box.ask("SET app.region = 'us'");
  // It may be a secret, and the server shows and logs the text of statements.
  CHECK(box.db.count("pg_stat_activity WHERE pid <> pg_backend_pid() AND query ~ 's eu'") == 0);
  CHECK(box.ask("SHOW app.region") == Rows{{"it's eu"}});
}

TEST_CASE("the application's settings end with its transact, but decide how that commits") {
  OneConnection box{postgres};
  box.ask("SET app.tenant = 'acme'");
  CHECK(box.ask("SELECT coalesce(current_setting('app.tenant', true), '')") == Rows{{""}});

  box.db.sql("CREATE TABLE seen (setting text)");
  box.reopen("SET synchronous_commit = off");
  const std::string flushed = "SELECT pg_current_wal_flush_lsn() > ";
  const Rows written = box.ask(
      "SET LOCAL synchronous_commit = on; INSERT INTO seen VALUES ('x');"
      "SELECT pg_current_wal_insert_lsn()");
  CHECK(box.db.value(flushed + literal(written.at(0).at(0))) == "t");
  CHECK(box.ask("SHOW synchronous_commit") == Rows{{"off"}});
}

}  // namespace
}  // namespace onceward::test
