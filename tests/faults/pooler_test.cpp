#include <array>
#include <onceward/testing.hpp>

#include "runtime/transaction/store_core.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

TEST_CASE("a handler's settings reach no other client of PgBouncer") {
  const Cluster cluster;
  const Bouncer bouncer{cluster, Bouncer::Sessions::one_kept};
  cluster.connect().sql("CREATE ROLE tenant");
  const Store store = open_store(StoreKind::postgres, bouncer.url());
  Relay relay{store, {.logger = CapturedLog{}.logger()}};
  relay.on<Ping>("worker").adds([](const Ping& ping, Transaction& tx) {
    sql(StoreKind::postgres, tx,
        "SELECT set_config('app.tenant', 'acme', false), pg_advisory_lock(1);"
        "CREATE TEMP TABLE scratch (n int); SET ROLE tenant");
    if (ping.n == 2) throw PermanentError{"refused"};
  });

  for (const int n : {1, 2}) {
    store.transact([&](Transaction& tx) { tx.append(Ping{n}); });
    CHECK(describe(testing::drain(relay)) == (n == 1 ? "1 processed" : "1 failed"));
    // The setting is empty, and not NULL, only in the session that the handler had.
    CHECK(bouncer.connect().sql(
              "SELECT current_user, current_setting('app.tenant', true), to_regclass('scratch'),"
              " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')") ==
          Rows{{"postgres", "", "NULL", "0"}});
  }
}

TEST_CASE("what another client of PgBouncer has left is not taken for the store's own settings") {
  const Cluster cluster;
  const Bouncer bouncer{cluster, Bouncer::Sessions::one_kept};
  cluster.connect().sql("CREATE ROLE other SUPERUSER; CREATE TABLE seen (settings text)");
  const std::string hook = GENERATE("", "SET lock_timeout = '7s'");
  bouncer.connect().sql("SET work_mem = '9MB'; SET ROLE other");
  const Store store = open_store(StoreKind::postgres, bouncer.url(), {.on_connect = hook});
  Relay relay{store};
  relay.on<Ping>("worker").adds([](const Ping&, Transaction& tx) {
    sql(StoreKind::postgres, tx,
        "INSERT INTO seen VALUES (concat_ws(' ', current_user, current_setting('work_mem'), "
        "current_setting('lock_timeout')))");
  });
  bouncer.connect().sql("RESET work_mem; RESET ROLE");

  for (const int n : {1, 2}) store.transact([&](Transaction& tx) { tx.append(Ping{n}); });
  REQUIRE(describe(testing::drain(relay)) == "2 processed");
  CHECK(cluster.connect().value("SELECT DISTINCT settings FROM seen") ==
        (hook.empty() ? "postgres 4MB 0" : "postgres 4MB 7s"));
}

/// Watches as a relay does, until the first wake. Gives whether it had just begun to listen.
bool listens(const Store& store, const Cluster& cluster) {
  std::stop_source watching;
  bool listened = false;
  const auto changed = [&] {
    listened = cluster.connect().count("pg_stat_activity WHERE query ILIKE 'LISTEN%'") > 0;
    watching.request_stop();
  };
  detail::Access::core(store)->backend().watch(changed, watching.get_token());
  return listened;
}

TEST_CASE("Onceward's own settings and LISTEN reach no other client of PgBouncer") {
  const Cluster cluster;
  cluster.set("default_transaction_isolation", "repeatable read");
  const Bouncer bouncer{cluster, Bouncer::Sessions::one_kept};
  // The isolation counts as the session's once any transaction has set it, so its value must tell.
  const auto session = [&] {
    return bouncer.connect().sql(R"(
      SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding') -- PgBouncer sets these itself.
        AND (name, setting) <> ('transaction_isolation', 'repeatable read')
      UNION ALL SELECT pg_listening_channels()
      UNION ALL SELECT name FROM pg_prepared_statements
      UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory')");
  };
  Store store = open_store(StoreKind::postgres, bouncer.url());
  CHECK(session().empty());
  CHECK_FALSE(listens(store, cluster));

  const Journal<Rows> seen;
  Relay relay{store};
  relay.on<Ping>("worker").adds([seen](const Ping&, Transaction& tx) {
    seen.add(sql(StoreKind::postgres, tx, "SHOW client_connection_check_interval"));
  });
  relay.start();
  store.transact([](Transaction& tx) { tx.append(Ping{1}); });
  REQUIRE(eventually([&] { return store.status().counts.processed == 1; }));
  store.cleanup();
  CHECK(session().empty());
  CHECK(seen.entries().front() == Rows{{"1s"}});
}

TEST_CASE("behind PgBouncer a relay listens only if it has a session to itself") {
  const Cluster cluster;
  const std::string mode = GENERATE("transaction", "session");
  const std::string order = GENERATE("0", "1");
  const Bouncer bouncer{
      cluster, Bouncer::Sessions::one_kept,
      "default_pool_size = 8\npool_mode = " + mode + "\nserver_round_robin = " + order};
  {
    // So that the pool has several sessions to hand out.
    const std::array clients{bouncer.connect(), bouncer.connect()};
    for (const Connection& client : clients) client.sql("BEGIN");
    for (const Connection& client : clients) client.sql("COMMIT");
  }
  CHECK(listens(open_store(StoreKind::postgres, bouncer.url()), cluster) == (mode == "session"));
}

TEST_CASE("behind PgBouncer a plain INSERT wakes a relay, which keeps no session for that") {
  const Cluster cluster;
  const Bouncer bouncer{cluster, Bouncer::Sessions::one_kept};
  const Counter delivered;
  Relay relay{open_store(StoreKind::postgres, bouncer.url()),
              {.poll_interval = std::chrono::hours{1}}};
  relay.on<Ping>("worker").calls([delivered](const Ping&) { delivered.add(); });
  relay.start();
  for (const int n : up_to(3)) {
    bouncer.connect().sql(
        R"(INSERT INTO outbox_events (event_tag, payload) VALUES ('Ping', '{"n":1}'))");
    REQUIRE(delivered.reaches(n));
  }
}

}  // namespace
}  // namespace onceward::test
