// A worker that freezes while PostgreSQL sends it a claim.

#include <csignal>
#include <onceward/operations.hpp>

#include "ledger.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/servers.hpp"
#include "worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a worker that freezes in a large claim does not keep a limited subscriber for good") {
  const Cluster cluster;
  Ledger ledger{cluster.socket_url()};
  const Connection& db = ledger.db;
  ledger.drain();
  Operations{ledger.store}.limit("ledger", {.all = {.max_running = 2}});
  // More than a socket's buffer holds.
  ledger.append(std::string(1'000'000, '1'));
  db.sql(R"(
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
    CREATE TRIGGER linger BEFORE UPDATE OF fence ON outbox_events FOR EACH ROW EXECUTE FUNCTION linger();
    SELECT pg_advisory_lock(1))");
  const auto one_waits_for = [&](const std::string& event) {
    return eventually(
        [&] { return db.count("pg_stat_activity WHERE wait_event = " + literal(event)) == 1; });
  };

  Worker frozen{db.address(), {"work", "kind=adds"}};
  REQUIRE(one_waits_for("advisory"));
  frozen.signal(SIGSTOP);
  REQUIRE(frozen.freezes());
  db.sql("SELECT pg_advisory_unlock(1)");
  REQUIRE(one_waits_for("ClientWrite"));

  ledger.append("2");
  Relay relay{ledger.db.open({.wait = 3s}), ledger.options()};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds);
  relay.start();
  REQUIRE(ledger.processes(2));

  relay.stop();
  frozen.resume();
  ledger.append("3");
  REQUIRE(ledger.processes(3));
  CHECK(frozen.stop().status == 0);
  CHECK(db.count("effects") == 3);
}

}  // namespace
}  // namespace onceward::test
