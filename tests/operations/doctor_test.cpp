#include <onceward/doctor.hpp>
#include <onceward/to_json.hpp>

#include "runtime/operations/doctor/diagnosis.hpp"
#include "tests/operations/scene.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;

TEST_CASE("doctor finds nothing in a database that is busy and healthy") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  CHECK(findings(scene).empty());
  scene.append_all({1, 2});
  scene.apply("billing.quota");
  scene.append(3, {.delay = days{30}});
  scene.append(4, {.key = "later", .delay = days{30}});
  scene.append(5, {.key = "later", .delay = days{31}});
  scene.deliver("billing.quota");
  scene.clock.advance(days{7} + 1h);
  scene.append(6);
  scene.deliver("billing.quota", stumble);
  scene.append(7);
  Worker{scene.store, "billing.quota"}.claim();
  scene.append(8);
  scene.clock.advance(10s);
  CHECK(findings(scene).empty());
}

TEST_CASE("doctor names dead letters with their commonest error and the keys that they block") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "alone"});
  scene.deliver("crm", [](int) { throw PermanentError{"rare"}; });
  CHECK(findings(scene) == "dead_letters");

  scene.append_all({2, 3}, {.key = "short"});
  const EventId head = scene.append(4, {.key = "long"});
  scene.append_all({5, 6}, {.key = "long"});
  scene.deliver("crm", reject);
  scene.clock.advance(3h);
  REQUIRE(findings(scene) == "dead_letters, blocked_key");
  CHECK_THAT(words(scene), contains(R"("crm" has 3 dead letters, the first from 3h ago)") &&
                               contains("has no customer") &&
                               contains("`onceward requeue --all --subscriber crm`"));
  CHECK_THAT(words(scene, 1), contains("3 events blocked") && contains(R"("long" and 1 other)") &&
                                  contains("onceward discard " + head.str()));
}

TEST_CASE("doctor names a backlog that no worker serves") {
  ON_EACH_STORE(kind);
  const AppendOptions options = GENERATE(AppendOptions{}, AppendOptions{.key = "k"});
  const bool routed = GENERATE(false, true);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  scene.append_all({1, 2}, options);
  if (routed) scene.deliver("mail");
  scene.clock.advance(5min);
  REQUIRE(findings(scene) == "no_worker");
  CHECK_THAT(words(scene),
             contains(R"(No worker serves "crm", which has 2 events)") && contains("5m"));

  scene.operations.pause("crm");
  CHECK(findings(scene) == "paused (warning)");
  CHECK_THAT(words(scene), contains("`onceward resume crm`"));
}

TEST_CASE("doctor names a tag that has no subscription") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append({"order.placed", "{}"});
  scene.append({"order.placed", "{}", {.key = "k"}});
  scene.deliver("crm");
  REQUIRE(findings(scene) == "no_subscription");
  CHECK_THAT(words(scene), contains(R"("order.placed", of 2 events)") &&
                               contains("`onceward subscribe NAME order.placed`"));
  scene.operations.subscribe("orders", {"order.*"});
  CHECK(findings(scene).empty());
}

TEST_CASE("doctor warns of events that still back off from before their subscription") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append({"order.placed", "{}"});
  for (int attempt = 0; attempt < 5; ++attempt) {
    scene.clock.advance(1h);
    scene.deliver("crm");
  }
  scene.operations.subscribe("orders", {"order.*"});
  REQUIRE(findings(scene) == "failing (warning)");
  CHECK_THAT(words(scene), contains("`onceward retry --all --tag order.placed`"));
  CHECK(scene.operations.retry({.tag = "order.placed"}) == 1);
}

TEST_CASE("the cure for dead letters that reached no subscriber leaves those that did") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.db.sql("UPDATE outbox_events SET failed_at = 1, last_error = 'no subscription'");
  scene.append(2);
  scene.deliver("crm", reject);
  const std::string cure = words(scene);
  const std::string_view command = "`onceward discard --all --cause ";
  REQUIRE_THAT(cure, contains(std::string{command}));
  const std::string cause = cure.substr(cure.find(command) + command.size(), 12);
  CHECK(scene.operations.discard({.cause = cause}) == 1);
  CHECK(scene.pings() == Numbers{2});
}

TEST_CASE("doctor warns of a subscriber that keeps failing") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("crm", stumble);
  scene.clock.advance(2min);
  scene.deliver("crm", stumble);
  REQUIRE(findings(scene) == "failing (warning)");
  CHECK_THAT(words(scene),
             contains("for 2m") && contains("timed out on 1") && contains("onceward retry"));
}

TEST_CASE("doctor warns when cleanup is not running") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.apply("billing.quota");
  for (const auto& [wait, table] :
       {std::pair{days{9}, "outbox_events"}, {days{23}, "billing_receipts"}}) {
    scene.clock.advance(wait);
    REQUIRE(findings(scene) == "cleanup_overdue (warning)");
    CHECK_THAT(words(scene), contains(table) && contains("`onceward cleanup`"));
    scene.store.cleanup();
    CHECK(findings(scene).empty());
  }
}

TEST_CASE("doctor warns of a long transaction that pins PostgreSQL's snapshot") {
  const TestDatabase db{StoreKind::postgres};
  const Store store = db.open();
  const Connection report = db.connect();
  report.sql("BEGIN ISOLATION LEVEL REPEATABLE READ");
  const std::string pid = report.value("SELECT pg_backend_pid()");
  const Duration began{report.number("SELECT floor(date_part('epoch', now()) * 1000)::bigint")};
  const auto named_after = [&](Duration open_for) {
    const testing::ManualClock clock{store, Timestamp{began + open_for}};
    return to_json(doctor(store));
  };
  CHECK_THAT(named_after(59s), !contains("long_transaction"));
  CHECK_THAT(named_after(61s), contains(R"("long_transaction","at_risk":false)") &&
                                   contains("pg_terminate_backend(" + pid + ")"));
  report.sql("COMMIT");
  CHECK_THAT(named_after(61s), !contains("long_transaction"));
}

TEST_CASE("doctor names each setting that switches PostgreSQL's durability off") {
  const Cluster cluster;
  const TestDatabase db{cluster.url()};
  CHECK_THAT(to_json(doctor(db.open())), contains("fsync is off"));
  cluster.set("fsync", "on");
  CHECK(to_json(doctor(db.open())) == R"({"at_risk":false,"findings":[],"notes":[]})");

  const Diagnosis relaxed = doctor(db.open({.on_connect = "SET synchronous_commit = off"}));
  CHECK(in_short(relaxed) == "durability_off");
  CHECK_THAT(to_json(relaxed), contains("`synchronous_commit = on`"));
  db.sql("ALTER TABLE outbox_events SET UNLOGGED");
  CHECK_THAT(to_json(doctor(db.open())), contains("SET LOGGED"));
}

TEST_CASE("doctor names a hook that switches SQLite's durability off") {
  const TestDatabase db{StoreKind::sqlite};
  CHECK(in_short(doctor(db.open({.on_connect = "PRAGMA synchronous = OFF"}))) == "durability_off");
}

TEST_CASE("doctor notes tables that take over the database and finds no fault in that") {
  ON_EACH_STORE_BUT_D1(kind, "it does not tell the size of a table");
  Scene scene{kind};
  scene.operations.subscribe("crm", {"*"});
  const bool sqlite = kind == StoreKind::sqlite;
  if (!sqlite) scene.db.sql("ALTER TABLE outbox_events ALTER payload SET STORAGE EXTERNAL");
  scene.db.sql(
      std::string{
          "INSERT INTO outbox_events (event_tag, available_at, payload) VALUES ('t', 9e15, "} +
      (sqlite ? "zeroblob(51000000))" : "repeat('x', 51000000))"));
  const Diagnosis diagnosis = examine(scene);
  CHECK(diagnosis.findings.empty());
  REQUIRE_FALSE(diagnosis.notes.empty());
  CHECK_THAT(diagnosis.notes.front(), Catch::Matchers::Matches("Onceward's tables take 5. MB.*"));
}

TEST_CASE("tables are a finding past 1 GB and a note past 50 MB and a tenth of the database") {
  const auto verdict = [](std::int64_t outbox_mb, std::int64_t database_mb) {
    const Diagnosis diagnosis =
        detail::diagnose({.store = {.outbox_bytes = outbox_mb * 1'000'000,
                                    .database_bytes = database_mb * 1'000'000}});
    return in_short(diagnosis) + (diagnosis.notes.empty() ? "" : "note");
  };
  CHECK(verdict(50, 50).empty());
  CHECK(verdict(100, 1000).empty());
  CHECK(verdict(101, 1000) == "note");
  CHECK(verdict(1000, 1000) == "note");
  CHECK(verdict(1000, 500'000).empty());
  CHECK(verdict(1001, 500'000) == "large_tables (warning)");
}

TEST_CASE("SQLite's WAL-reset race is a note and only for the releases that have it") {
  for (const auto& [version, notes] : {std::pair{3'040'001, 1U},
                                       {3'044'006, 0U},
                                       {3'045'000, 1U},
                                       {3'050'007, 0U},
                                       {3'051'002, 1U},
                                       {3'051'003, 0U}}) {
    const Diagnosis diagnosis = detail::diagnose({.store = {.sqlite_version = version}});
    CHECK(diagnosis.findings.empty());
    CHECK(diagnosis.notes.size() == notes);
  }
}

TEST_CASE("a cure never holds a name that a shell would act on") {
  Scene scene{StoreKind::sqlite};
  scene.operations.subscribe("x; $(date)", {"Ping"});
  scene.operations.pause("x; $(date)");
  CHECK(examine(scene).findings.at(0).cure == "Run `onceward resume NAME`.");
}

}  // namespace
}  // namespace onceward::test
