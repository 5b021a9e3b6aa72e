// What plain SQL writes is found with no poll.

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

std::string insert_ping(int n, const std::string& key = "NULL", const std::string& group = "NULL") {
  return "INSERT INTO outbox_events (event_tag, payload, ordering_key, group_key) "
         R"(VALUES ('Ping', '{"n":)" +
         std::to_string(n) + "}', " + key + ", " + group + ")";
}

/// A running relay that polls once an hour.
struct Unpolled {
  explicit Unpolled(const Outbox& box, const std::string& subscriber = "crm")
      : relay{box.db.open(), box.logged({.poll_interval = std::chrono::hours{1}})} {
    relay.on<Ping>(subscriber).calls([journal = got](const Ping& ping) { journal.add(ping.n); });
    relay.start();
  }

  Journal<int> got;
  Relay relay;
};

TEST_CASE("a plain INSERT wakes a relay, whatever its key and group") {
  ON_EACH_STORE_BUT_D1(kind, "it can only be polled");
  const Outbox box{kind};
  const Unpolled worker{box};
  int n = 0;
  for (const char* key : {"NULL", "'k'"}) {
    for (const char* group : {"NULL", "'acme'"}) {
      box.db.sql(insert_ping(++n, key, group));
      REQUIRE(worker.got.reaches(n));
    }
  }
  CHECK(worker.got.entries() == up_to(4));
}

TEST_CASE("a plain INSERT wakes each worker, whichever of them routes it") {
  ON_EACH_STORE_BUT_D1(kind, "it can only be polled");
  const Outbox box{kind};
  const Unpolled crm{box};
  const Unpolled audit{box, "audit"};
  for (const int n : up_to(5)) {
    box.db.sql(insert_ping(n));
    REQUIRE(crm.got.reaches(n));
    REQUIRE(audit.got.reaches(n));
  }
}

TEST_CASE("a timer that plain SQL sets or brings forward wakes a relay") {
  ON_EACH_STORE_BUT_D1(kind, "it can only be polled");
  const Outbox box{kind};
  const Unpolled worker{box};
  const auto set = [&](int n, const std::string& due_at) {
    box.db.sql(
        R"(INSERT INTO outbox_timers (name, event_tag, payload, due_at) VALUES ('t', 'Ping', '{"n":)" +
        std::to_string(n) + "}', " + due_at + ")");
  };
  for (const int n : up_to(3)) {
    set(n, "0");
    REQUIRE(worker.got.reaches(n));
  }
  set(4, "4102444800000");
  box.db.sql(insert_ping(5));
  REQUIRE(worker.got.reaches(4));
  box.db.sql("UPDATE outbox_timers SET due_at = 0");
  REQUIRE(worker.got.reaches(5));
  CHECK(worker.got.entries() == Numbers{1, 2, 3, 5, 4});
}

/// Waits until a relay on PostgreSQL has looked so often that no earlier event can still wake it.
void await_calm(const Connection& db) {
  const auto last_look = [&] {
    return db.value(
        "SELECT max(query_start) FROM pg_stat_activity WHERE datname = current_database() "
        "AND pid <> pg_backend_pid() AND query ~ 'outbox_first_timer|outbox_await_commit'");
  };
  for (int looks = 0; looks < 30; ++looks) {
    const std::string before = last_look();
    REQUIRE(eventually([&] { return last_look() != before; }));
  }
}

TEST_CASE("an INSERT that commits long after a later one wakes a relay at its commit") {
  const Outbox box{StoreKind::postgres};
  const Unpolled worker{box};
  const Connection slow = box.db.connect();
  slow.sql("BEGIN; " + insert_ping(1));
  box.db.sql(insert_ping(2));
  REQUIRE(worker.got.reaches(1));
  await_calm(box.db);

  slow.sql("COMMIT");

  REQUIRE(worker.got.reaches(2));
  CHECK(worker.got.entries() == Numbers{2, 1});
}

TEST_CASE("a lock on all the timers does not keep a plain INSERT from being noticed") {
  const Outbox box{StoreKind::postgres};
  const Unpolled worker{box};
  const Connection migration = box.db.connect();
  migration.sql("BEGIN; LOCK TABLE outbox_timers");
  for (const int n : up_to(3)) {
    box.db.sql(insert_ping(n));
    REQUIRE(worker.got.reaches(n));
  }
  migration.sql("COMMIT");
}

TEST_CASE("another store's nudge wakes a relay for a row that was changed in place") {
  Outbox box{StoreKind::postgres};
  box.append(1, {.delay = std::chrono::hours{24}});
  const Unpolled worker{box};
  box.db.sql(insert_ping(2));
  REQUIRE(worker.got.reaches(1));
  await_calm(box.db);

  box.db.sql("UPDATE outbox_events SET available_at = 0 WHERE attempts = 0");
  box.store.nudge();

  REQUIRE(worker.got.reaches(2));
}

}  // namespace
}  // namespace onceward::test
