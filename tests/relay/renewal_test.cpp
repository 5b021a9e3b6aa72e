// Leases that are shorter than their handlers.

#include <set>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

const SubscriberOptions long_calls{.timeout = 1h, .lease = 4s};

/// Waits until the row's lease has been moved on that many times.
bool is_renewed(const Outbox& box, const EventId& id, int times) {
  std::set<std::string> ends;
  return eventually([&] {
    ends.insert(box.of(id, "claimed_until"));
    return std::ssize(ends) > times;
  });
}

TEST_CASE("a call that outlasts its lease runs once beside another worker") {
  ON_EACH_STORE_BUT_D1(kind, "Its shortest renewed lease is 10 s.");
  Outbox box{kind};
  const EventId blocking = box.append(1);
  const EventId waiting = box.append({"Slow", R"({"n":2})"});
  const Gate gate;
  const CallsOut calls;
  std::vector<Relay> relays;
  for (const Store& store : {box.store, box.db.open()}) {
    Relay& relay = relays.emplace_back(store, box.logged({.poll_interval = 20ms}));
    relay.on<Ping>("export", long_calls)
        .calls([=, write = effect(box, 1)](const Ping&, Call& call) {
          gate.pass();
          call.commit(write);
        });
    relay.on("pay", {"Slow"}, long_calls).calls_async([calls](const Event&, Pending pending) {
      calls({2}, std::move(pending));
    });
    relay.start();
  }
  const Pending pending = calls.take(2);
  REQUIRE(gate.reached());

  // Each renewal comes a third of a lease after the last, or later.
  REQUIRE(is_renewed(box, blocking, 4));
  REQUIRE(is_renewed(box, waiting, 1));
  gate.open();
  pending.commit(effect(box, 2));
  CHECK(box.counts_when("2 processed") == "2 processed");
  CHECK(sorted(box.effects()) == up_to(2));
  CHECK(gate.arrivals() + calls.started.size() == 2);
  CHECK(box.state(blocking) == "processed/1");
}

TEST_CASE("a handler whose lease was taken is stopped, and commits nothing") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(1);
  const SubscriberOptions options{.timeout = 1h, .lease = kind == StoreKind::d1 ? 10s : 2s};
  const CallsOut calls;
  const Journal<bool> stopped;
  const bool blocks = GENERATE(true, false);
  Relay loser{box.store, box.logged({.shutdown_grace = 1h})};
  if (blocks) {
    loser.on<Ping>("pay", options).calls([=, write = effect(box, -1)](const Ping&, Call& call) {
      calls.started.add(1);
      wait_for_stop(call.stop_token());
      stopped.add(call.stop_token().stop_requested());
      call.commit(write);
    });
  } else {
    loser.on<Ping>("pay", options).calls_async(calls);
  }
  loser.start();
  REQUIRE(calls.started.reaches(1));
  // It goes on renewing, but does not claim the row again.
  loser.request_stop();

  // Its own clock is ahead, so to the winner the lease has ended however often it was renewed.
  const Store elsewhere = box.db.open();
  const testing::ManualClock ahead{elsewhere, clock.now() + 1h};
  Relay winner{elsewhere, box.logged()};
  winner.on<Ping>("pay", options).calls_async([&](const Ping&, Pending pending) {
    if (!blocks) {
      const Pending lost = calls.take(1);
      wait_for_stop(lost.stop_token());
      stopped.add(lost.stop_token().stop_requested());
      lost.commit(effect(box, -1));
    }
    if (stopped.reaches(1)) pending.commit(effect(box, 1));
  });
  CHECK(describe(winner.drain_once()) == "1 processed");
  loser.stop();
  CHECK(stopped.entries() == std::vector{true});
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("the deadline ends a hung handler whose lease is renewed") {
  ON_EACH_STORE_BUT_D1(kind, "Its shortest renewed lease is 10 s.");
  Outbox box{kind};
  const EventId id = box.append(1);
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("export", {.timeout = 3s, .lease = 2s}).calls([](const Ping&, Call& call) {
    wait_for_stop(call.stop_token());
  });
  relay.start();

  CHECK(box.counts_when("1 failed") == "1 failed");
  CHECK_THAT(box.of(id, "last_error"), contains("deadline of 3s"));
}

TEST_CASE("leases are renewed while handlers hold every connection that they may") {
  Outbox box{StoreKind::postgres};
  const Store store = box.db.open({.max_connections = 5});
  const EventId id = box.append({"Slow", "{}"});
  box.append_all(up_to(5));
  const Gate gate;
  Relay relay{store, box.logged({.timeout = 1h})};
  relay.on<Ping>("hog").adds([gate](const Ping&, Transaction&) { gate.pass(); });
  relay.on("export", {"Slow"}, long_calls).calls([gate](const Event&) { gate.pass(); });
  relay.start();

  REQUIRE(gate.reached(2));
  CHECK(is_renewed(box, id, 2));
  gate.open();
  CHECK(box.counts_when("6 processed") == "6 processed");
  CHECK(box.state(id) == "processed/1");
}

TEST_CASE("a handler is stopped when its lease ends while another session has locked its row") {
  Outbox box{StoreKind::postgres};
  box.append(1);
  const CallsOut calls;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("export", {.timeout = 1h, .lease = 1s}).calls_async(calls);
  relay.start();
  const Pending pending = calls.take(1);

  box.db.sql("BEGIN; SELECT FROM outbox_events FOR SHARE");
  CHECK(eventually([&] { return pending.stop_token().stop_requested(); }));
  box.db.sql("ROLLBACK");
}

TEST_CASE("the default lease of a call is four times its timeout, and at most two minutes") {
  ON_EACH_STORE(kind);
  const auto [timeout, lease] =
      GENERATE(std::pair<Duration, Duration>{20s, 80s}, std::pair<Duration, Duration>{1h, 2min});
  Outbox box{kind};
  const testing::ManualClock clock{box.store};
  const EventId id = box.append(1);
  std::string until;
  Relay relay{box.store, box.logged({.timeout = timeout})};
  relay.on<Ping>("export").calls([&](const Ping&) { until = box.of(id, "claimed_until"); });
  testing::drain(relay);
  CHECK(until == std::to_string((clock.now() + lease).time_since_epoch().count()));
}

TEST_CASE("a short lease is refused for a transaction, and on SQLite beside a longer one") {
  ON_EACH_STORE_BUT_D1(kind, "Its shortest renewed lease is 10 s.");
  Outbox box{kind};
  Relay relay{box.store, box.logged()};
  CHECK_THROWS_WITH(relay.on<Ping>("count", long_calls).adds(box.add_effect),
                    contains("\"count\"") && contains("make it at least 2h"));
  CHECK_THROWS_WITH(relay.on<Ping>("pay", {.lease = 5ms}).calls([](const Ping&) {}),
                    contains("too short to be renewed"));

  relay.on<Ping>("export", long_calls).calls([](const Ping&) {});
  const auto add_counter = [&] { relay.on<Ping>("count").adds(box.add_effect); };
  if (kind == StoreKind::postgres) return add_counter();
  CHECK_THROWS_WITH(add_counter(), contains("write lock") && contains("at least 1m") &&
                                       contains("a timeout of at most 2s"));
  CHECK_NOTHROW(relay.on<Ping>("count", {.timeout = 2s}).adds(box.add_effect));
}

}  // namespace
}  // namespace onceward::test
