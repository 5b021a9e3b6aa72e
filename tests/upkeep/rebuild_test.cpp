#include <onceward/doctor.hpp>

#include "runtime/transaction/store_core.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/tables.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// As a test fixture does between two tests.
void empty_tables(const Connection& db) {
  Words tables = tables_of(db);
  std::erase(tables, "outbox_migrations");
  std::string sql;
  for (const std::string& table : tables) {
    sql += db.kind() == StoreKind::postgres ? (sql.empty() ? "TRUNCATE " : ", ") + table
                                            : "DELETE FROM " + table + ";";
  }
  if (db.kind() == StoreKind::postgres) {
    // Beside a running worker, it takes its locks in another order and may lose a deadlock.
    sql = "DO $$ BEGIN LOOP BEGIN " + sql +
          " RESTART IDENTITY; EXIT; EXCEPTION WHEN deadlock_detected THEN END; END LOOP; END $$";
  }
  db.sql(sql);
}

/// For `crm`, which starts after `mail` has had event 1, and goes without it.
LiveWorker late_worker(Scene& scene) {
  scene.append(1);
  scene.deliver("mail");
  scene.clock.advance(1s);
  return {scene, "crm", {"Ping"}, {.start = Start::now}};
}

TEST_CASE("after a fixture has emptied the tables, keyed events flow and have one effect") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all({1, 2}, {.key = "k"});
  scene.apply("billing.quota");
  empty_tables(scene.db);
  REQUIRE(findings(scene) == "damaged");
  CHECK_THAT(words(scene), contains("TRUNCATE") && contains("`onceward migrate`"));

  scene.append_all({3, 4}, {.key = "k"});
  Relay relay{scene.db.open(), scene.logged({.deliver_twice = true})};
  relay.on<Ping>("billing.quota").adds(scene.add_effect);
  scene.db.sql("UPDATE outbox_events SET available_at = 0");
  relay.drain_once();
  CHECK(scene.effects() == Numbers{3, 4});
  CHECK(scene.log.has("warning", "That is mended now"));
  CHECK(scene.db.count("outbox_slices") == 2);
}

TEST_CASE("a running worker goes on after a fixture has emptied the tables") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker{scene, "crm"};
  empty_tables(scene.db);
  scene.append_all({1, 2}, {.key = "k"});
  scene.append(3);
  REQUIRE(worker.in_time([&] { return worker.got.size() == 3; }));
  Numbers keyed = worker.got.entries();
  std::erase(keyed, 3);
  CHECK(keyed == Numbers{1, 2});
  CHECK(
      eventually([&] { return scene.db.count("outbox_workers") == 1 && findings(scene).empty(); }));
}

TEST_CASE("a running worker gets the events that were routed while its subscription was lost") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker = late_worker(scene);
  // As the other subscriber's worker would leave it, in one commit with the loss.
  scene.store.transact([&](Transaction& tx) {
    tx.append(Ping{2});
    sql(kind, tx,
        "UPDATE outbox_events SET subscriber = 'mail', lane = 'mail' WHERE subscriber IS NULL");
    sql(kind, tx, "DELETE FROM outbox_subscriptions WHERE subscriber = 'crm'");
  });
  REQUIRE(worker.got.reaches(1));
  CHECK(eventually([&] { return scene.log.has("warning", "from before this worker's start"); }));
  CHECK(worker.got.entries() == Numbers{2});
}

TEST_CASE("a running worker finishes the catch-up of one that recorded its subscriber and died") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker{scene, "crm"};
  scene.store.transact([&](Transaction& tx) {
    tx.append(Ping{1});
    sql(kind, tx, "UPDATE outbox_events SET subscriber = 'mail', lane = 'mail'");
    sql(kind, tx, "INSERT INTO outbox_catch_ups VALUES ('crm', 'Ping', 0, NULL)");
  });
  REQUIRE(worker.got.reaches(1));
  CHECK(scene.db.count("outbox_catch_ups") == 0);
}

TEST_CASE("a worker that records its lost subscriptions again leaves out one that was ended") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Relay relay{scene.store, scene.logged({.poll_interval = 20ms})};
  for (const char* name : {"crm", "old"}) relay.on(name, {"Ping"}).calls([](const Event&) {});
  relay.start();
  scene.operations.unsubscribe("old");
  scene.db.sql("DELETE FROM outbox_subscriptions");
  REQUIRE(eventually([&] { return scene.db.count("outbox_subscriptions") > 0; }));
  CHECK(scene.db.column("SELECT subscriber FROM outbox_subscriptions") == Words{"crm"});
}

TEST_CASE("a worker records the tags again that were lost, and not one that was ended before") {
  ON_EACH_STORE(kind);
  const auto [handled, subscribed_again, expected] = GENERATE(table<Words, bool, Words>({
      {{"Ping"}, false, {"Ping"}},
      {{"Ping", "Pong"}, false, {"Ping"}},
      {{"Ping", "Pong"}, true, {"Ping", "Pong"}},
  }));
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Pong"});
  const LiveWorker worker{scene, "crm", handled};
  scene.operations.unsubscribe("crm", {"Pong"});
  if (subscribed_again) scene.operations.subscribe("crm", {"Pong"});
  scene.db.sql("DELETE FROM outbox_subscriptions");
  REQUIRE(eventually([&] { return scene.db.count("outbox_subscriptions") > 0; }));
  CHECK(scene.db.column("SELECT tag FROM outbox_subscriptions ORDER BY tag") == expected);
}

TEST_CASE("a first catch-up is not cut short when the subscriptions are deleted during it") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker = late_worker(scene);
  scene.store.transact([&](Transaction& tx) {
    sql(kind, tx, "INSERT INTO outbox_catch_ups VALUES ('crm', 'Ping', 0, NULL)");
    sql(kind, tx, "DELETE FROM outbox_subscriptions");
  });
  CHECK(worker.got.reaches(1));
}

TEST_CASE("a catch-up that a worker has taken over is not held up in silence") {
  Scene scene{StoreKind::postgres};
  const LiveWorker worker = late_worker(scene);
  scene.db.sql(R"(
    CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN RAISE 'could not obtain lock' USING ERRCODE = 'lock_not_available'; END $$;
    CREATE TRIGGER time_out BEFORE INSERT ON outbox_events FOR EACH ROW EXECUTE FUNCTION time_out();
    INSERT INTO outbox_catch_ups VALUES ('crm', 'Ping', 0, NULL))");
  CHECK(eventually([&] { return scene.log.has("warning", "cannot catch up"); }));
  CHECK(worker.in_time([&] { return findings(scene) == "stalled"; }));
  scene.db.sql("DROP TRIGGER time_out ON outbox_events");
  CHECK(worker.got.reaches(1));
}

TEST_CASE("a worker says that it is alive while a catch-up after a loss takes its time") {
  Scene scene{StoreKind::postgres};
  const LiveWorker worker = late_worker(scene);
  scene.store.transact([&](Transaction& tx) {
    sql(StoreKind::postgres, tx, "SELECT pg_advisory_xact_lock(7)");
    scene.db.sql(R"(
      CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
        $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$;
      CREATE TRIGGER hold BEFORE INSERT ON outbox_events FOR EACH ROW EXECUTE FUNCTION hold();
      INSERT INTO outbox_catch_ups VALUES ('crm', 'Ping', 0, NULL))");
    const auto waiting = [&] {
      return scene.db.column(
          "SELECT virtualtransaction FROM pg_locks WHERE objid = 7 AND NOT granted");
    };
    REQUIRE(eventually([&] { return !waiting().empty(); }));
    const Words copy = waiting();
    const std::string before = scene.db.value("SELECT alive_until FROM outbox_workers");
    scene.clock.advance(20s);
    CHECK(eventually(
        [&] { return scene.db.count("outbox_workers WHERE alive_until > " + before) == 1; }));
    CHECK(waiting() == copy);
  });
  CHECK(worker.got.reaches(1));
}

TEST_CASE("a catch-up looks again if the subscription was lost and recorded while it copied") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("mail");
  // What the loss and its repair leave behind, when the first copy is made.
  const std::string meanwhile = R"(
    INSERT INTO outbox_events (event_tag, payload, subscriber, lane, available_at)
    VALUES ('Ping', '{"n":2}', 'mail', 'mail', 0);
    UPDATE outbox_settings SET registry_version = registry_version + 1;)";
  const std::string trigger =
      "CREATE TRIGGER meanwhile AFTER INSERT ON outbox_events FOR EACH ROW "
      "WHEN (NEW.subscriber = 'crm' AND NEW.payload LIKE '%1%') ";
  scene.db.sql(kind == StoreKind::postgres
                   ? "CREATE FUNCTION meanwhile() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " +
                         meanwhile + " RETURN NULL; END $$; " + trigger +
                         "EXECUTE FUNCTION meanwhile()"
                   : trigger + "BEGIN " + meanwhile + " END");
  const LiveWorker worker{scene, "crm", {"Ping"}, {.start = Start::beginning}};
  REQUIRE(worker.got.reaches(1));
  CHECK(scene.db.count("outbox_events WHERE subscriber = 'crm'") == 2);
}

TEST_CASE("a name that was ended and then takes over another's tags has them recorded again") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  for (const char* name : {"old", "crm"}) scene.operations.subscribe(name, {"Ping"});
  scene.operations.unsubscribe("crm");
  const LiveWorker worker{scene, "crm", {"Ping"}, {.formerly = "old"}};
  REQUIRE(scene.db.count("outbox_cleaned WHERE source = 'tag:Ping'") == 0);
  scene.db.sql("DELETE FROM outbox_subscriptions");
  CHECK(eventually([&] { return scene.db.count("outbox_subscriptions") == 1; }));
}

TEST_CASE("a claim routes no keyed row while the router's counter is lost") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  scene.operations.pause("crm");
  Worker worker{scene.store, "crm"};
  scene.append_all({1, 2}, {.key = "k"});
  worker.claim();
  REQUIRE(scene.db.count("outbox_events WHERE position IS NOT NULL") == 2);
  scene.db.sql("DELETE FROM outbox_router");
  scene.append(3, {.key = "k"});
  detail::Access::core(scene.store)->backend().claim(worker.request);
  scene.operations.resume("crm");
  CHECK(scene.deliver("crm") == up_to(3));
}

TEST_CASE("a running worker moves its router past rows that are restored beside it") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker{scene, "crm"};
  scene.db.sql(
      "INSERT INTO outbox_events (event_tag, payload, subscriber, lane, ordering_key, position, "
      "available_at) "
      "VALUES ('Ping', '{}', 'crm', 'crm', 'k', 500, 8000000000000)");
  CHECK(eventually([&] { return scene.db.value("SELECT position FROM outbox_router") == "500"; }));
}

TEST_CASE("a running worker does not undo an unsubscribe") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker{scene, "crm", {"Ping", "Pong"}};
  scene.operations.unsubscribe("crm", {"Pong"});
  for (int round = 0; round < 2; ++round) {
    const std::string before = scene.db.value("SELECT alive_until FROM outbox_workers");
    REQUIRE(worker.in_time(
        [&] { return scene.db.count("outbox_workers WHERE alive_until > " + before) == 1; }));
  }
  CHECK(scene.db.column("SELECT tag FROM outbox_subscriptions") == Words{"Ping"});
}

TEST_CASE("the retention can be set after the settings were deleted") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql("DELETE FROM outbox_settings");
  scene.store.set_retention({1h, 2h});
  CHECK(scene.store.retention() == Retention{1h, 2h});
}

TEST_CASE("state that follows from the rows is rebuilt by a start, a running worker or migrate") {
  ON_EACH_STORE(kind);
  const std::string damage =
      GENERATE("DELETE FROM outbox_keys", "UPDATE outbox_keys SET ready_at = NULL",
               "UPDATE outbox_keys SET ready_at = 8000000000000",
               "UPDATE outbox_events SET lane = 'lost'", "UPDATE outbox_router SET position = 0");
  const std::string mender = GENERATE("start", "worker", "migrate");
  // Nothing stalls while only the router is behind, so a running worker has no cause to look.
  if (mender == "worker" && damage.find("router") != std::string::npos) return;
  CAPTURE(damage, mender);
  Scene scene{kind};
  std::optional<LiveWorker> worker;
  scene.operations.subscribe("crm", {"Ping"});
  scene.operations.pause("crm");
  if (mender == "worker") worker.emplace(scene, "crm");
  scene.append_all({1, 2}, {.key = "k"});
  Worker{scene.store, "crm"}.claim();
  REQUIRE(eventually([&] { return scene.db.count("outbox_keys") == 1; }));
  scene.db.sql(damage);
  CHECK_THAT(findings(scene), Catch::Matchers::StartsWith("damaged"));

  scene.operations.resume("crm");
  if (mender == "migrate") CHECK_FALSE(mend(scene.store).empty());
  if (worker) {
    CHECK(worker->in_time([&] { return worker->got.size() == 2; }));
    CHECK(worker->got.entries() == Numbers{1, 2});
  } else {
    scene.append(3, {.key = "k"});
    CHECK(scene.deliver("crm") == Numbers{1, 2, 3});
  }
  CHECK(mend(scene.store).empty());
}

TEST_CASE("a worker's start finds a lost lane of rows that have no key, among other lanes") {
  ON_EACH_STORE(kind);
  const std::string lane = GENERATE("'a lost one'", "'lost'", "'very lost'", "'*', suspect = true");
  CAPTURE(lane);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  scene.append_all(up_to(6));
  scene.db.sql("UPDATE outbox_events SET subscriber = 'crm', lane = " + lane);
  scene.db.sql(
      "INSERT INTO outbox_events (event_tag, payload, subscriber, lane) VALUES "
      "('other', '1', 'audit', 'audit'), ('other', '2', 'mail', 'mail')");
  const LiveWorker worker{scene, "crm"};
  // With no time passing, it has no cause to look again.
  CHECK(eventually([&] { return worker.got.size() == 6; }));
}

TEST_CASE("a key keeps its order when the rows have come without their sequence") {
  const int appended_since = GENERATE(0, 1, 3, 5);
  Scene scene{StoreKind::postgres};
  scene.append_all({1, 2, 3}, {.key = "k"});
  scene.db.sql(
      "UPDATE outbox_events SET created_at = created_at - seq; ALTER TABLE outbox_events ALTER seq "
      "RESTART");
  for (int n = 4; n < 4 + appended_since; ++n) scene.append(n, {.key = "k"});
  scene.operations.subscribe("crm", {"Ping"});
  REQUIRE(findings(scene) == "damaged");
  CHECK_THAT(words(scene), contains("logical replication"));

  scene.operations.pause("crm");
  scene.deliver("crm");
  scene.append(4 + appended_since, {.key = "k"});
  scene.operations.resume("crm");
  CHECK(scene.deliver("crm") == up_to(4 + appended_since));
  CHECK(findings(scene).empty());
}

TEST_CASE("a key keeps its order when an old row is updated before the sequence is mended") {
  Scene scene{StoreKind::postgres};
  scene.db.sql("ALTER TABLE outbox_events ALTER seq RESTART 1000");
  scene.append_all({1, 2, 3}, {.key = "k"});
  const EventId unrelated = scene.append(0, {.delay = 2h});
  scene.db.sql("ALTER TABLE outbox_events ALTER seq RESTART");
  scene.append(4, {.key = "k"});
  scene.db.sql("UPDATE outbox_events SET available_at = available_at - 1 WHERE id = " +
               literal(unrelated.str()));
  CHECK(scene.deliver("crm") == up_to(4));
}

TEST_CASE("rows whose lane was changed by hand go back to their places, behind a dead letter") {
  ON_EACH_STORE(kind);
  const std::string which = GENERATE("true", "position = 1", "position = 2");
  Scene scene{kind};
  scene.append_all({1, 2, 3}, {.key = "k"});
  scene.deliver("crm", reject);
  scene.db.sql("UPDATE outbox_events SET lane = 'lost' WHERE " + which);
  CHECK_FALSE(mend(scene.store).empty());
  CHECK(mend(scene.store).empty());
  CHECK(scene.deliver("crm").empty());
  scene.operations.requeue({});
  CHECK(scene.deliver("crm") == up_to(3));
}

TEST_CASE("the rows of a dump that is restored into migrated SQLite tables keep their retention") {
  Scene scene{StoreKind::sqlite};
  scene.db.sql(
      "INSERT INTO outbox_settings (processed_ms, receipts_ms) VALUES (3600000000, 7200000000);"
      "INSERT INTO outbox_router VALUES (500)");
  scene.deliver("crm");
  CHECK(scene.store.retention() == Retention{1000h, 2000h});
  CHECK(scene.db.value("SELECT position FROM outbox_router") == "500");
}

TEST_CASE("a dead letter still holds back its key when all keys are rewritten") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all({1, 2, 3}, {.key = "K"});
  scene.deliver("crm", reject);
  scene.db.sql("UPDATE outbox_events SET ordering_key = lower(ordering_key)");
  scene.append(4, {.key = "k"});
  CHECK(scene.deliver("crm").empty());
  scene.operations.requeue({});
  CHECK(scene.deliver("crm") == up_to(4));
}

TEST_CASE("a row whose ordering key is changed by hand joins its new line, and frees the old one") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId head = scene.append(1, {.key = "k", .delay = 1h});
  scene.append(2, {.key = "k"});
  const EventId plain = scene.append(3);
  scene.operations.subscribe("crm", {"Ping"});
  scene.operations.pause("crm");
  scene.deliver("mail");
  scene.deliver("crm");
  scene.db.sql("UPDATE outbox_events SET ordering_key = NULL WHERE id = " + literal(head.str()));
  scene.db.sql("UPDATE outbox_events SET ordering_key = 'k' WHERE id = " + literal(plain.str()));
  scene.operations.resume("crm");
  CHECK(scene.deliver("crm") == Numbers{2, 3});
  scene.clock.advance(1h);
  CHECK(scene.deliver("crm") == Numbers{1});
}

}  // namespace
}  // namespace onceward::test
