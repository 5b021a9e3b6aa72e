// Turns, limits and holds, as handlers meet them.

#include <onceward/operations.hpp>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a tenant's events are delivered among those of another's import") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Outbox box{kind};
  box.append_all(Numbers(3000, 0), {.group = "import"});
  box.append_all(up_to(5), {.group = "shop"});
  Numbers seen;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("mail").calls([&](const Ping& ping) { seen.push_back(ping.n); });
  CHECK(testing::drain(relay).processed == 3005);
  seen.resize(10);
  CHECK(sorted(seen) == Numbers{0, 0, 0, 0, 0, 1, 2, 3, 4, 5});
}

TEST_CASE("max_running holds over several relays, and a freed place is used at once") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  box.append_all(up_to(12));
  const CallsOut calls;
  std::vector<Relay> relays;
  for (int count = 0; count < 3; ++count) {
    Relay& relay = relays.emplace_back(box.db.open(), box.logged({.poll_interval = 1h}));
    relay.on<Ping>("sms", {.concurrency = 2, .max_running = 5}).calls_async(calls);
    relay.start();
  }
  for (int ended = 0; ended < 12; ++ended) {
    const int expected = std::min(ended + 5, 12);
    REQUIRE(calls.started.reaches(expected));
    CHECK(box.db.count("outbox_events WHERE claimed_until IS NOT NULL") <= 5);
    CHECK(calls.started.size() == expected);
    calls.take(calls.started.entries()[ended]).done();
  }
  CHECK(box.counts_when("12 processed") == "12 processed");
  CHECK(box.db.count("outbox_events WHERE attempts <> 1") == 0);
}

TEST_CASE("the share of a relay that stops goes to another") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  box.append_all(up_to(2));
  const CallsOut calls;
  Relay first{box.store, box.logged({.shutdown_grace = 1h})};
  Relay second{box.db.open(), box.logged({.poll_interval = 1h})};
  for (Relay* relay : {&first, &second}) {
    relay->on<Ping>("sms", {.max_running = 1}).calls_async(calls);
    relay->start();
    REQUIRE(calls.started.reaches(1));
  }
  const Pending pending = calls.take(1);
  first.request_stop();
  wait_for_stop(pending.stopping());
  pending.done();
  calls.take(2).done();
  CHECK(box.counts_when("2 processed") == "2 processed");
}

TEST_CASE("under max_running a batch handler gets whole batches, one for each place") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  box.append_all(up_to(100));
  const Gate gate;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("bulk", {.max_batch = 10, .max_running = 2})
      .calls_batch([gate](std::span<const Ping>) { gate.pass(); });
  relay.start();
  REQUIRE(gate.reached(2));
  CHECK(box.counts() == "80 pending, 20 running");
  gate.open();
  CHECK(box.counts_when("100 processed") == "100 processed");
}

TEST_CASE("events wait for a rate with no attempt used, and a change needs no restart") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append_all(up_to(20));
  Relay relay{box.store, box.logged({.poll_interval = 1h})};
  relay.on<Ping>("sms", {.rate = "3/1m"}).adds(box.add_effect);
  relay.start();
  CHECK(box.counts_when("17 pending, 3 processed") == "17 pending, 3 processed");
  clock.advance(65s);
  CHECK(box.counts_when("14 pending, 6 processed") == "14 pending, 6 processed");
  Operations{box.store}.limit("sms", {.all = {.rate = "10/1m"}});
  CHECK(box.counts_when("7 pending, 13 processed") == "7 pending, 13 processed");
  CHECK(box.db.number("SELECT sum(attempts) FROM outbox_events") == 13);
}

TEST_CASE("a drain waits for a rate that soon frees, and leaves the rest of a slow one") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  box.append_all(up_to(6));
  const bool is_slow = GENERATE(false, true);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("sms", {.rate = is_slow ? "2/1h" : "2/50ms"}).calls([](const Ping&) {});
  CHECK(relay.drain_once().processed == (is_slow ? 2 : 6));
}

TEST_CASE("a row that cannot start in its time under a rate is claimed again, with more time") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Outbox box{kind};
  const EventId id = box.append(1);
  testing::Failpoints failpoints{box.store};
  const Counter dispatches;
  failpoints.on(Failpoint::before_dispatch, [dispatches] {
    dispatches.add();
    static_cast<void>(eventually([] { return false; }, 60ms));
  });
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("sms", {.rate = "100/100ms"}).adds(box.add_effect);
  relay.start();
  CHECK(box.counts_when("1 processed") == "1 processed");
  CHECK(dispatches.count() > 2);
  CHECK(box.state(id) == "processed/1");
}

TEST_CASE("a handler can hold its subscriber or its group, in every relay") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const Hold hold = GENERATE(Hold::group, Hold::subscriber);
  const Journal<int> seen;
  const auto handler = [=](const Ping& ping, const Delivery& delivery) {
    seen.add(ping.n);
    if (ping.n == 1 && delivery.event().attempt == 1) throw RetryAfter{1min, "slow down", hold};
  };
  const EventId first = box.append(1, {.group = "a"});
  box.append_all({2, 3}, {.group = "a"});
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("sms").calls(handler);
  testing::drain(relay);
  CHECK(seen.entries() == Numbers{1});

  box.append(4, {.group = "b"});
  Relay other{box.store, box.logged()};
  other.on<Ping>("sms").calls(handler);
  clock.advance(59s);
  testing::drain(other);
  const bool spares_others = hold == Hold::group && kind != StoreKind::d1;
  CHECK(seen.entries() == (spares_others ? Numbers{1, 4} : Numbers{1}));
  CHECK(box.store.status().subscribers.at(0).held_until.has_value() == !spares_others);

  clock.advance(1s);
  testing::drain(other);
  CHECK(box.counts() == "4 processed");
  CHECK(box.state(first) == "processed/2");
  CHECK(box.db.number("SELECT sum(attempts) FROM outbox_events") == 5);
}

}  // namespace
}  // namespace onceward::test
