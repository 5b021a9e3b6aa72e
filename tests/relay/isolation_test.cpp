#include <algorithm>
#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"
#include "tests/support/waiting.hpp"

// What one event or subscriber does, or has done to it, stays with it and stays visible.
namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("an event that meets contention every time shows why, and in the end fails an attempt") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const EventId id = box.append(1);
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("worker").calls([](const Ping&) { throw Contention{"it locks itself out"}; });
  for (const int time : up_to(59)) {
    CAPTURE(time);
    REQUIRE(describe(testing::drain(relay)) == "1 snoozed");
    clock.advance(1s);
  }
  CHECK(box.state(id) == "pending/0");
  CHECK(box.of(id, "last_error") == "it locks itself out");
  CHECK(describe(testing::drain(relay)) == "1 failed");
  CHECK(box.state(id) == "dead/1");
}

TEST_CASE("an effect commits with the settles of the calls before it in its key") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId call = box.append({"Call", "{}", {.key = "k"}});
  const EventId add = box.append(2, {.key = "k"});
  Relay relay{box.store, box.logged()};
  relay.on("worker", {"Call"}).calls([](const Event&) {});
  relay.on<Ping>("worker").adds(box.add_effect);
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_settle, [] { throw std::runtime_error{"a crash"}; });
  CHECK_THROWS_AS(testing::drain(relay), std::runtime_error);
  // A call left unsettled here would be made again after the later event.
  CHECK(box.state(add) == "processed/1");
  CHECK(box.state(call) == "processed/1");
}

TEST_CASE("a handler's after_commit signal that never returns holds up no later event") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Gate stuck;
  Relay relay{box.store, box.logged({.timeout = 1s, .lease = 1min, .concurrency = 1})};
  relay.on<Ping>("worker").adds([stuck, add = box.add_effect](const Ping& ping, Transaction& tx) {
    add(ping, tx);
    if (ping.n == 1) tx.after_commit([stuck] { stuck.pass(); });
  });
  box.append(1);
  relay.start();
  REQUIRE(stuck.reached());
  box.append(2);
  CHECK(eventually([&] { return box.counts() == "2 processed"; }, patience / 2));
  stuck.open();
  CHECK(box.effects() == Numbers{1, 2});
}

TEST_CASE("on PostgreSQL a row that someone has locked holds up no other subscriber's settles") {
  Outbox box{StoreKind::postgres};
  const Gate slow;
  Relay relay{box.store, box.logged()};
  relay.on("slow", {"Slow"}).calls([slow](const Event&) { slow.pass(); });
  relay.on<Ping>("quick").calls([](const Ping&) {});
  const EventId held = box.append({"Slow", "{}"});
  relay.start();
  REQUIRE(slow.reached());
  const Connection holder = box.db.connect();
  holder.sql("BEGIN; SELECT FROM outbox_events FOR UPDATE");
  slow.open();
  REQUIRE(eventually([&] { return relay.health().store_error.has_value(); }));

  // Each is a claim of its own, so they reach every settler.
  for (const int n : up_to(6)) {
    const EventId id = box.append(n);
    REQUIRE(eventually([&] { return box.state(id) == "processed/1"; }, patience / 3));
  }
  holder.sql("ROLLBACK");
  CHECK(eventually([&] { return box.state(held) == "processed/1"; }));
}

TEST_CASE("on PostgreSQL a claim that was given up on does not stay behind on the server") {
  Outbox box{StoreKind::postgres};
  const Store impatient = box.db.open({.wait = 2s});
  const EventId id = box.append(1);
  const Connection holder = box.db.connect();
  Relay relay{impatient, box.logged()};
  relay.on<Ping>("worker").calls([](const Ping&) {});
  testing::Failpoints failpoints{impatient};
  failpoints.once(Failpoint::before_claim, [&] { holder.sql("BEGIN; LOCK TABLE outbox_events"); });
  relay.start();
  REQUIRE(eventually([&] { return relay.health().store_error.has_value(); }));
  relay.stop();

  CHECK(eventually([&] {
    return box.db.count(
               "pg_stat_activity WHERE datname = current_database() AND wait_event_type = "
               "'Lock'") == 0;
  }));
  holder.sql("ROLLBACK");
  CHECK(box.state(id) == "pending/0");
}

TEST_CASE("attempts that failed for want of a subscription are not charged to a subscriber") {
  ON_EACH_STORE(kind);
  const bool keyed = GENERATE(false, true);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(1, {.key = keyed ? std::optional<std::string>{"k"} : std::nullopt});
  Relay relay{box.store, box.logged()};
  relay.on("other", {"Other"}).calls([](const Event&) {});
  REQUIRE(describe(testing::drain(relay)) == "1 retried");
  clock.advance(1h);

  const Journal<int> attempts;
  for (const char* name : {"first", "second"}) {
    relay.on(name, {"Ping"}).calls([attempts](const Event& event) { attempts.add(event.attempt); });
  }
  CHECK(describe(testing::drain(relay)) == "2 processed");
  CHECK(attempts.entries() == Numbers{1, 1});
}

TEST_CASE("subscribers take turns at running their suspect events") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const Journal<std::string> ran;
  Relay relay{box.store, box.logged()};
  for (const char* name : {"first", "second"}) {
    relay.on<Ping>(name).calls([ran, name](const Ping&) {
      ran.add(name);
      throw Snooze{1h};
    });
  }
  box.append_all(up_to(8));
  REQUIRE(describe(testing::drain(relay)) == "16 snoozed");
  box.db.sql("UPDATE outbox_events SET suspect = true");
  clock.advance(1h);

  REQUIRE(describe(testing::drain(relay)) == "16 snoozed");
  const std::vector<std::string> order = ran.entries();
  CHECK(std::count(order.begin() + 16, order.begin() + 24, "second") == 4);
}

TEST_CASE("a claim routes only as many keyed rows as its bytes allow") {
  ON_EACH_STORE_BUT_D1(kind, "its events are over the size of a row");
  Outbox box{kind};
  const std::string payload = '"' + std::string(std::size_t{3} << 20U, 'x') + '"';
  for (const int n : up_to(5)) box.append({"Large", payload, {.key = std::to_string(n)}});
  Relay relay{box.store, box.logged()};
  relay.on("worker", {"Large"}).calls([](const Event&) {});
  std::int64_t routed = 0;
  testing::Failpoints failpoints{box.store};
  failpoints.once(Failpoint::after_claim,
                  [&] { routed = box.db.count("outbox_events WHERE subscriber IS NOT NULL"); });
  CHECK(describe(testing::drain(relay)) == "5 processed");
  CHECK(routed == 3);
}

TEST_CASE("the table refuses an empty ordering key, behind which all such rows would wait") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  CHECK_THROWS_WITH(
      box.db.sql(
          "INSERT INTO outbox_events (event_tag, payload, ordering_key) VALUES ('Ping', '{}', '')"),
      contains(kind != StoreKind::postgres ? "ordering_key_is_not_empty" : "1_to_255_bytes"));
}

TEST_CASE("a connection hook that throws makes the store unavailable, and is named") {
  ON_EACH_STORE_BUT_D1(kind, "there are no connections to set up");
  const TestDatabase db{kind};
  CHECK_THROWS_AS(db.open({.on_connect = "SELECT * FROM nowhere"}), Unavailable);
  CHECK_THROWS_WITH(db.open({.on_connect = "SELECT * FROM nowhere"}), contains("on_connect"));
}

}  // namespace
}  // namespace onceward::test
