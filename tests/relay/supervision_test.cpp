#include <set>
#include <span>
#include <stdexcept>

#include "runtime/delivery/sizing.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

constexpr SubscriberOptions short_deadline{.timeout = 200ms, .lease = 10min, .max_attempts = 1};

template <class Fn>
bool throws(const Fn& work) {
  try {
    work();
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

TEST_CASE("a handler past its deadline is abandoned, commits nothing, and holds up nobody") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId slow = box.append({"Slow", "{}"});
  const Gate gate;
  const Journal<bool> told_to_stop;
  Relay relay{box.store, box.logged()};
  relay.on("stuck", {"Slow"}, short_deadline)
      .adds([=, add = box.add_effect](const Event&, Transaction& tx, const Delivery& delivery) {
        throws([&] { add({-1}, tx); });
        gate.pass();
        throws([&] { add({-2}, tx); });
        throws([&] { tx.append(Ping{-3}); });
        told_to_stop.add(delivery.stop_token().stop_requested());
      });
  relay.on<Ping>("sound").adds(box.add_effect);
  relay.start();

  REQUIRE(gate.reached());
  box.append_all(up_to(5));
  REQUIRE(box.counts_when("5 processed, 1 failed") == "5 processed, 1 failed");
  CHECK_THAT(box.of(slow, "last_error"), contains("deadline"));

  gate.open();
  REQUIRE(told_to_stop.reaches(1));
  relay.stop();
  CHECK(told_to_stop.entries().front());
  CHECK(sorted(box.effects()) == up_to(5));
  CHECK(box.counts() == "5 processed, 1 failed");
  CHECK(box.db.count("outbox_receipts WHERE consumer = 'stuck'") == 0);
}

TEST_CASE("the deadline cancels a statement that is running") {
  ON_EACH_STORE_BUT_D1(kind, "no statement runs during a handler");
  Outbox box{kind};
  const EventId id = box.append(1);
  const Counter cancelled;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("slow", short_deadline).sets([kind, cancelled](const Ping&, Transaction& tx) {
    const std::string endless =
        kind == StoreKind::postgres
            ? "SELECT pg_sleep(600)"
            : "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT max(n) FROM c";
    if (throws([&] { sql(kind, tx, endless); })) cancelled.add();
  });

  CHECK(describe(relay.drain_once()) == "1 failed");
  CHECK(cancelled.reaches(1));
  CHECK(box.state(id) == "dead/1");
}

TEST_CASE("a call past its deadline is a failed attempt, and cannot record its result") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  const Journal<bool> refused;
  Relay relay{box.store, box.logged({.timeout = 50ms, .lease = 10min, .retry_delay = 1h})};
  relay.on<Ping>("slow").calls([refused, add = box.add_effect](const Ping& ping, Call& call) {
    wait_for_stop(call.stop_token());
    refused.add(throws([&] { call.commit([&](Transaction& tx) { add(ping, tx); }); }));
  });

  CHECK(describe(relay.drain_once()) == "1 retried");
  REQUIRE(refused.reaches(1));
  CHECK(refused.entries().front());
  CHECK(box.state(id) == "pending/1");
  CHECK(box.effects().empty());
}

TEST_CASE("an event that hangs its batch fails alone, and the others use no attempt for it") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(4));
  Relay relay{box.store, box.logged({.timeout = 1s, .lease = 10min, .max_attempts = 1})};
  relay.on<Ping>("batch", {.concurrency = 1})
      .adds_batch([add = box.add_effect](std::span<const Ping> pings, Transaction& tx,
                                         std::span<const Delivery> deliveries) {
        for (const Ping& ping : pings) {
          add(ping, tx);
          if (ping.n == 2) wait_for_stop(deliveries.front().stop_token());
        }
      });
  relay.start();

  REQUIRE(box.counts_when("3 processed, 1 failed") == "3 processed, 1 failed");
  CHECK(sorted(box.effects()) == Numbers{1, 3, 4});
}

TEST_CASE("a subscriber with too many stuck handlers stops claiming, and health says so") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(200));
  const Gate gate;
  Relay relay{box.store, box.logged({.max_attempts = unlimited,
                                     .retry_delay = 1ms,
                                     .max_retry_delay = 1ms,
                                     .poll_interval = 20ms})};
  relay.on<Ping>("stuck", {.timeout = 50ms, .lease = 10min, .concurrency = 4})
      .calls([gate](const Ping&) { gate.pass(); });
  relay.on("sound", {"Other"}).calls([](const Event&) {});
  relay.start();

  REQUIRE(eventually([&] { return relay.health().stalled == Row{"stuck"}; }));
  CHECK_FALSE(relay.health().ok());
  box.append({"Other", "{}"});
  CHECK(box.counts_when("200 pending, 1 processed") == "200 pending, 1 processed");
  CHECK(gate.arrivals() <= static_cast<int>(detail::stuck_limit(4)) + 4);

  gate.open();
  CHECK(box.counts_when("201 processed") == "201 processed");
  CHECK(eventually([&] { return relay.health().ok(); }));
}

TEST_CASE("a crashed actor is restarted, and its events are delivered") {
  ON_EACH_STORE(kind);
  const auto [actor, point] = GENERATE(table<std::string, Failpoint>({
      {"the claimer, before a claim", Failpoint::before_claim},
      {"the claimer, holding a claim", Failpoint::after_claim},
      {"a subscriber", Failpoint::before_dispatch},
      {"a runner", Failpoint::before_handler},
      {"a settler, before a settle", Failpoint::before_settle},
      {"a settler, after a settle", Failpoint::after_settle},
  }));
  CAPTURE(actor);
  Outbox box{kind};
  box.append_all(up_to(5));
  testing::Failpoints failpoints{box.store};
  failpoints.once(point, [] { throw std::logic_error{"a bug in the actor"}; });
  const Journal<int> called;
  Relay relay{box.store,
              box.logged({.timeout = 1s, .lease = 2s, .retry_delay = 1ms, .poll_interval = 20ms})};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.on<Ping>("caller").calls([called](const Ping& ping) { called.add(ping.n); });
  relay.start();

  REQUIRE(eventually([&] { return relay.health().restarts == 1; }));
  box.append(6);
  REQUIRE(box.counts_when("12 processed") == "12 processed");
  CHECK(sorted(box.effects()) == up_to(6));
  const Numbers calls = called.entries();
  CHECK(std::set<int>(calls.begin(), calls.end()).size() == 6);
  CHECK(eventually([&] { return box.log.text().find("a bug in the actor") != std::string::npos; }));
}

TEST_CASE("the death of a handler's actor is a failed attempt") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_handler, [] { throw std::logic_error{"a bug in the actor"}; });
  Relay relay{box.store, box.logged({.max_attempts = 2, .retry_delay = 1ms})};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.start();

  REQUIRE(box.counts_when("1 failed") == "1 failed");
  CHECK(box.state(id) == "dead/2");
  CHECK_THAT(box.of(id, "last_error"), contains("crashed"));
  CHECK(eventually([&] { return box.log.text().find("a bug in the actor") != std::string::npos; }));
}

TEST_CASE("the cleaner deletes what has expired, also after it has crashed") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  testing::Failpoints failpoints{box.store};
  failpoints.once(Failpoint::before_cleanup, [] { throw std::logic_error{"a bug in the actor"}; });
  box.append(1);
  box.append({"Ping", "[]"});
  box.append(3, {.delay = std::chrono::days{100}});
  Relay relay{box.store, box.logged({.cleanup_interval = 20ms})};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.start();
  const std::string settled = "1 pending, 1 processed, 1 failed";
  REQUIRE(box.counts_when(settled) == settled);
  REQUIRE(eventually([&] { return relay.health().restarts == 1; }));

  clock.advance(std::chrono::days{31});
  CHECK(eventually([&] { return box.db.count("outbox_receipts") == 0; }));
  CHECK(box.counts_when("1 pending, 1 failed") == "1 pending, 1 failed");
}

TEST_CASE("a relay reclaims a lease that has expired or lies far ahead, and no live one") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const testing::ManualClock clock{box.store};
  const auto leased = [&](int n, Duration ends_in) {
    const EventId id = box.append(n);
    box.db.sql("UPDATE outbox_events SET attempts = 1, claimed_until = " +
               std::to_string((clock.now() + ends_in).time_since_epoch().count()) +
               " WHERE id = " + literal(id.str()));
  };
  leased(1, -1ms);
  leased(2, 1min);
  leased(3, 24h);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.start();

  CHECK(box.counts_when("1 running, 2 processed") == "1 running, 2 processed");
  CHECK(sorted(box.effects()) == Numbers{1, 3});
}

TEST_CASE("health names the database's error while claims fail, and recovers") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_claim, [] { throw Unavailable{"the server is away"}; });
  Relay relay{box.store, box.logged({.poll_interval = 20ms})};
  relay.on<Ping>("writer").adds(box.add_effect);
  CHECK_FALSE(relay.health().running);
  relay.start();

  REQUIRE(eventually([&] { return relay.health().store_error.has_value(); }));
  CHECK_THAT(relay.health().store_error.value_or(""), contains("the server is away"));
  failpoints.clear(Failpoint::before_claim);
  CHECK(eventually([&] { return relay.health().ok() && box.state(id) == "processed/1"; }));
  CHECK(relay.health().restarts == 0);
}

}  // namespace
}  // namespace onceward::test
