// Timers beside running relays and open transactions.

#include <future>

#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// A running relay that never polls, and so must be woken.
struct Sleeper {
  explicit Sleeper(const Outbox& box) : relay{box.store, box.logged({.poll_interval = 1h})} {
    relay.on<Ping>("crm").calls([journal = got](const Ping& ping) { journal.add(ping.n); });
    relay.start();
  }

  Journal<int> got;
  Relay relay;
};

TEST_CASE("a running relay fires a timer when a manual clock reaches it") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.delay = 72h, .timer = "a"});
  scene.append(2, {.delay = 96h, .timer = "b"});
  const Sleeper sleeper{scene};
  scene.clock.advance(72h);
  REQUIRE(sleeper.got.reaches(1));
  CHECK(scene.timers() == Words{"b"});
}

TEST_CASE("a relay that sleeps until a later timer is woken by an earlier one") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(0, {.delay = 24h, .timer = "late"});
  const Sleeper sleeper{box};
  box.append(1, {.delay = 50ms, .timer = "own"});
  REQUIRE(sleeper.got.reaches(1));
  if (kind == StoreKind::d1) return;
  const Store other = box.db.open();
  other.transact([](Transaction& tx) { tx.append(Ping{2}, {.delay = 50ms, .timer = "other's"}); });
  REQUIRE(sleeper.got.reaches(2));
  CHECK(sleeper.got.entries() == up_to(2));
}

TEST_CASE("a timer that is changed just before it would fire has its new setting") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  for (const char* name : {"later", "newer", "cancelled"}) scene.append(0, {.timer = name});
  testing::Failpoints failpoints{scene.store};
  failpoints.once(Failpoint::before_firing, [&] {
    scene.append(2, {.delay = 1h, .timer = "later"});
    scene.append(1, {.timer = "newer"});
    CHECK(scene.store.cancel("cancelled"));
  });
  CHECK(scene.deliver("crm") == Numbers{1});
  scene.clock.advance(1h);
  CHECK(scene.deliver("crm") == Numbers{2});
}

TEST_CASE(
    "on PostgreSQL, a timer waits for the transaction that has changed it, and no other does") {
  Scene scene{StoreKind::postgres};
  scene.append(1, {.timer = "a"});
  scene.append(2, {.timer = "b"});
  const Connection client = scene.db.connect();
  const auto [change, ending, expected] = GENERATE(table<std::string, std::string, Numbers>(
      {{R"(UPDATE outbox_timers SET payload = '{"n":3}')", "COMMIT", {3}},
       {"DELETE FROM outbox_timers", "COMMIT", {}},
       {"DELETE FROM outbox_timers", "ROLLBACK", {1}}}));
  client.sql("BEGIN; " + change + " WHERE name = 'a'");
  CHECK(scene.deliver("crm") == Numbers{2});
  client.sql(ending);
  CHECK(scene.deliver("crm") == expected);
}

TEST_CASE("on PostgreSQL, a change that waits for a firing is a new timer, or is too late") {
  Scene scene{StoreKind::postgres};
  scene.append(1, {.timer = "replaced"});
  scene.append(2, {.timer = "cancelled"});
  scene.db.sql(R"(
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
    CREATE TRIGGER linger AFTER INSERT ON outbox_events FOR EACH ROW EXECUTE FUNCTION linger())");
  const Connection holder = scene.db.connect();
  holder.sql("SELECT pg_advisory_lock(7)");
  const auto waiting = [&](int sessions) {
    return eventually([&] {
      return scene.db.count(
                 "pg_stat_activity WHERE datname = current_database() AND wait_event_type = "
                 "'Lock'") == sessions;
    });
  };
  auto delivered = std::async(std::launch::async, [&] { return scene.deliver("crm"); });
  CHECK(waiting(1));
  auto replaced =
      std::async(std::launch::async, [&] { scene.append(3, {.delay = 1h, .timer = "replaced"}); });
  auto cancelled = std::async(std::launch::async, [&] { return scene.store.cancel("cancelled"); });
  CHECK(waiting(3));
  holder.sql("SELECT pg_advisory_unlock(7)");

  CHECK_FALSE(cancelled.get());
  replaced.get();
  CHECK(sorted(delivered.get()) == up_to(2));
  scene.clock.advance(1h);
  CHECK(scene.deliver("crm") == Numbers{3});
}

TEST_CASE("timers that keep falling due do not keep a drain from delivering") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  for (const int n : up_to(3)) scene.append(n, {.delay = 1s * n, .timer = std::to_string(n)});
  scene.clock.advance(1s);
  testing::Failpoints failpoints{scene.store};
  failpoints.on(Failpoint::after_firing, [&] { scene.clock.advance(1s); });
  CHECK(scene.deliver("crm", [&](int n) { CHECK(std::ssize(scene.timers()) == 3 - n); }) ==
        up_to(3));
}

TEST_CASE("on D1, a cancel whose timer fires before its batch is sent was not in time") {
  Scene scene{StoreKind::d1};
  scene.append(1, {.timer = "t"});
  testing::Failpoints failpoints{scene.store};
  failpoints.once(Failpoint::before_commit, [&] { CHECK(scene.deliver("crm") == Numbers{1}); });
  CHECK_FALSE(scene.store.cancel("t"));
}

TEST_CASE("relays that race fire each timer once, and a key's timers in order") {
  ON_EACH_STORE_BUT_D1(kind, "its batches do not overlap");
  Outbox box{kind};
  constexpr int timers = 3000;
  box.db.sql(R"(
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 3000)
    INSERT INTO outbox_timers (name, due_at, event_tag, payload, ordering_key)
    SELECT 't' || n, n, 'Ping', '{"n":' || n || '}', 'k' FROM numbers)");
  const Journal<int> got;
  race(3, [&](int) {
    Relay relay{box.db.open(), box.logged()};
    relay.on<Ping>("crm").calls([got](const Ping& ping) { got.add(ping.n); });
    relay.start();
    if (!got.reaches(timers)) throw std::runtime_error{"some timers did not fire"};
  });
  CHECK(got.entries() == up_to(timers));
}

TEST_CASE("a relay fires its timers after an outage, or a crash, at either side of the commit") {
  ON_EACH_STORE_BUT_D1(kind, "it waits seconds between two looks");
  const Failpoint point = GENERATE(Failpoint::before_firing, Failpoint::after_firing);
  const bool is_crash = GENERATE(false, true);
  Outbox box{kind};
  box.append(1, {.timer = "a"});
  testing::Failpoints failpoints{box.store};
  failpoints.once(point, [is_crash] {
    if (is_crash) throw std::logic_error{"a bug"};
    throw Unavailable{"down"};
  });
  const Sleeper sleeper{box};
  REQUIRE(eventually([&] { return box.db.count("outbox_timers") == 0; }));
  box.append(2, {.timer = "b"});
  REQUIRE(sleeper.got.reaches(2));
  CHECK(sorted(sleeper.got.entries()) == up_to(2));
}

}  // namespace
}  // namespace onceward::test
