// PostgreSQL's own limits on time. `transaction_timeout` is among them where the server has it.

#include "tests/support/catch.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

bool has_setting(const Connection& db, const std::string& name) {
  return db.count("pg_settings WHERE name = " + literal(name)) == 1;
}

std::string session_of(const Transaction& tx) {
  return sql(StoreKind::postgres, tx, "SELECT pg_backend_pid()").at(0).at(0);
}

bool session_ends(const Connection& db, const std::string& session) {
  return eventually([&] { return db.count("pg_stat_activity WHERE pid = " + session) == 0; });
}

TEST_CASE("a handler has its own timeout, whatever shorter limits PostgreSQL has") {
  const bool shared_commit = GENERATE(false, true);
  Outbox outbox{StoreKind::postgres};
  const TestDatabase& db = outbox.db;
  outbox.append_all({1, 2});
  db.sql("SELECT pg_advisory_lock(1)");
  const std::string alter = "ALTER DATABASE " + db.value("SELECT quote_ident(current_database())");
  for (const std::string limit : {"transaction_timeout", "statement_timeout",
                                  "idle_in_transaction_session_timeout", "idle_session_timeout"}) {
    if (has_setting(db, limit)) db.sql(alter + " SET " + limit + " = '2s'");
  }
  // The limits hold for the sessions that begin from now on.
  const auto outlast_limits = [&] {
    CHECK_THROWS_WITH(db.connect().sql("SELECT pg_sleep(60)"), contains("timeout"));
  };

  const Gate idle;
  Relay relay{db.open(), outbox.logged({.timeout = std::chrono::hours{1}})};
  relay.on<Ping>("worker", {.concurrency = 1, .shared_commit = shared_commit})
      .adds([idle, add_effect = outbox.add_effect](const Ping& ping, Transaction& tx) {
        add_effect(ping, tx);
        if (ping.n == 1) return;
        idle.pass();
        sql(StoreKind::postgres, tx, "SELECT pg_advisory_xact_lock(1)");
      });
  relay.start();
  REQUIRE(idle.reached());
  outlast_limits();
  idle.open();
  REQUIRE(eventually([&] {
    return db.count(
               "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") ==
           1;
  }));
  outlast_limits();
  db.sql("SELECT pg_advisory_unlock(1)");

  REQUIRE(
      eventually([&] { return db.count("outbox_events WHERE processed_at IS NOT NULL") == 2; }));
  CHECK(sorted(outbox.effects()) == Numbers{1, 2});
  CHECK(idle.arrivals() == 1);
}

TEST_CASE("on a calm server a relay waits there, and is woken by an INSERT and by a NOTIFY") {
  const Cluster cluster;
  cluster.set("default_transaction_isolation", "serializable");
  const Connection db = cluster.connect();
  const Counter delivered;
  Relay relay{open_store(StoreKind::postgres, cluster.url()),
              {.poll_interval = std::chrono::hours{1}}};
  relay.on("worker", {"t"}).calls([delivered](const Event&) { delivered.add(); });
  relay.start();
  db.sql(
      "INSERT INTO outbox_events (event_tag, payload, available_at) VALUES ('t', '{}', "
      "4102444800000)");
  const auto awaits_commit = [&] {
    return eventually(
        [&] { return db.count("pg_stat_activity WHERE wait_event = 'PgSleep'") == 1; });
  };

  REQUIRE(awaits_commit());
  db.sql("INSERT INTO outbox_events (event_tag, payload) VALUES ('t', '{}')");
  REQUIRE(delivered.reaches(1));
  REQUIRE(awaits_commit());
  db.sql("UPDATE outbox_events SET available_at = 0 WHERE attempts = 0; NOTIFY onceward");
  REQUIRE(delivered.reaches(2));
}

TEST_CASE("the wait for a commit leaves room below each of the server's limits") {
  const std::string limit = GENERATE("statement_timeout", "log_min_duration_statement");
  const Outbox outbox{StoreKind::postgres};
  outbox.db.sql("SET " + limit + " = '3min'");
  CHECK(outbox.db.value("SELECT outbox_await_commit('', '1 min', '1 hour')") == "NULL");
  CHECK(outbox.db.value("SELECT outbox_await_commit('', '1 ms', '1 hour')") == "t");
}

TEST_CASE("a limit that ends a handler's session fails its attempt, in the server's words") {
  const auto [limit, words] = GENERATE(table<std::string, std::string>(
      {{"idle_in_transaction_session_timeout", "idle-in-transaction timeout"},
       {"transaction_timeout", "due to transaction timeout"}}));
  Outbox outbox{StoreKind::postgres};
  if (!has_setting(outbox.db, limit)) return;
  const EventId id = outbox.append(1);
  Relay relay{outbox.store, outbox.logged({.max_attempts = 1})};
  relay.on<Ping>("worker").adds([&, limit = limit](const Ping&, Transaction& tx) {
    const std::string session = session_of(tx);
    sql(StoreKind::postgres, tx, "SET LOCAL " + limit + " = '10ms'");
    if (session_ends(outbox.db, session)) session_of(tx);
  });
  CHECK(describe(relay.drain_once()) == "1 failed");
  CHECK_THAT(outbox.of(id, "last_error"), contains(words) && contains("raise that limit"));
}

TEST_CASE("when PostgreSQL ends a session, the error keeps its reason") {
  const Outbox outbox{StoreKind::postgres};
  const bool at_commit = GENERATE(false, true);
  const auto cut_short = [&] {
    outbox.store.transact([&](Transaction& tx) {
      outbox.db.sql("SELECT pg_terminate_backend(" + session_of(tx) + ", 60000)");
      if (!at_commit) session_of(tx);
    });
  };
  CHECK_THROWS_WITH(cut_short(), contains("administrator command"));
  if (at_commit) {
    CHECK_THROWS_AS(cut_short(), CommitUnknown);
  } else {
    CHECK_THROWS_AS(cut_short(), Unavailable);
  }
}

}  // namespace
}  // namespace onceward::test
