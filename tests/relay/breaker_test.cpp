// The breaker, around an endpoint that goes down.

#include <onceward/operations.hpp>
#include <set>
#include <thread>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

const SubscriberOptions with_breaker{.max_attempts = 2, .breaker_failures = 3, .breaker_wait = 30s};

struct Outage : Outbox {
  /// With `commits`, a success is settled in the handler's transaction.
  explicit Outage(StoreKind kind, bool commits = false,
                  const SubscriberOptions& options = with_breaker)
      : Outbox{kind} {
    const auto call = [this](const Ping& ping) {
      tried.push_back(ping.n);
      if (is_down || poison.contains(ping.n)) throw Error{"it is down"};
    };
    if (commits) {
      relay.on<Ping>("crm", options).sets([call](const Ping& ping, Transaction&) { call(ping); });
    } else {
      relay.on<Ping>("crm", options).calls(call);
    }
  }

  /// The events that are tried once that time has passed.
  Numbers after(Duration time) {
    clock.advance(time);
    testing::drain(relay);
    return std::exchange(tried, {});
  }

  [[nodiscard]] std::optional<Timestamp> held_until() const {
    return store.status().subscribers.at(0).held_until;
  }
  [[nodiscard]] std::int64_t attempts() const {
    return db.number("SELECT sum(attempts) FROM outbox_events");
  }

  testing::ManualClock clock{store};
  bool is_down = true;
  std::set<int> poison;
  Numbers tried;
  Relay relay{store, logged()};
};

TEST_CASE("an open breaker tries one event at a time at no cost, and then the backlog drains") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outage box{kind, GENERATE(false, true)};
  box.append_all(up_to(200));
  CHECK(box.after(0s) == up_to(3));
  CHECK(box.held_until() == box.clock.now() + 30s);
  CHECK(box.log.has("warning", "the breaker is open"));
  const std::int64_t attempts = box.attempts();
  CHECK(attempts == 2);
  for (int probe = 0; probe < 10; ++probe) {
    CHECK(box.after(29s).empty());
    CHECK(box.after(1s).size() == 1);
  }
  CHECK(box.attempts() == attempts);
  CHECK(box.counts() == "200 pending");

  box.is_down = false;
  box.after(30s);
  CHECK_FALSE(box.held_until());
  box.after(30s);
  CHECK(box.counts() == "200 processed");
  CHECK(box.db.count("outbox_limits") == 0);
}

TEST_CASE("one bad event does not open the breaker, and nor do failures between successes") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outage box{kind,
             GENERATE(false, true),
             {.max_attempts = 6, .max_retry_delay = 1s, .breaker_failures = 3}};
  box.is_down = false;
  box.poison = {0, 1, 2, 4, 5};
  box.append(0);
  for (int attempt = 0; attempt < 6; ++attempt) CHECK(box.after(2s) == Numbers{0});
  CHECK(box.counts() == "1 failed");
  box.append_all({3, 1, 2, 6, 4, 5});
  CHECK(box.after(0s).size() == 6);
  CHECK_FALSE(box.held_until());
}

TEST_CASE("one bad event does not keep the breaker open") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outage box{kind};
  const bool keyed = GENERATE(false, true);
  const bool grouped = GENERATE(false, true);
  for (const int n : up_to(6)) {
    const std::optional<std::string> name = std::to_string(n);
    box.append(n, {.key = keyed ? name : std::nullopt, .group = grouped ? name : std::nullopt});
  }
  box.after(0s);
  const Numbers probed = box.after(30s);
  REQUIRE(probed.size() == 1);
  box.is_down = false;
  box.poison = {probed[0]};
  CHECK(box.after(30s).size() == 5);
  CHECK_FALSE(box.held_until());
}

TEST_CASE("a batch that fails is one failure to the breaker") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outbox box{kind};
  box.append_all(up_to(10));
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("bulk", with_breaker).calls_batch([](std::span<const Ping>) {
    throw Error{"one is bad"};
  });
  CHECK(describe(testing::drain(relay)) == "10 retried");
  CHECK_FALSE(box.store.status().subscribers.at(0).held_until);
}

TEST_CASE("failures count towards the breaker across the subscriber's holds, and not a group's") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const Hold hold = GENERATE(Hold::subscriber, Hold::group);
  box.append_all(up_to(10));
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("crm", with_breaker).calls([hold](const Ping&) {
    throw RetryAfter{1h, "later", hold, 1s};
  });
  for (int failure = 0; failure < 3; ++failure, clock.advance(2s)) testing::drain(relay);
  CHECK(box.store.status().subscribers.at(0).held_until.has_value() == (hold == Hold::subscriber));
}

TEST_CASE("resume closes the breaker, and the breaker ends no pause") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outage box{kind};
  box.append_all(up_to(10));
  box.after(0s);
  box.is_down = false;
  Operations operations{box.store};
  operations.pause("crm");
  CHECK(box.after(1h).empty());
  box.is_down = true;
  operations.resume("crm");
  CHECK_FALSE(box.held_until());
  CHECK(box.after(0s).size() == 3);
}

TEST_CASE("a relay with no breaker keeps to the open one of another") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outage box{kind, false, {.max_attempts = 2}};
  testing::Failpoints failpoints{box.store};
  Relay careful{box.store, box.logged({.poll_interval = 20ms})};
  careful.on("crm", {"Pong"}, with_breaker).calls([](const Event&) { throw Error{"it is down"}; });
  box.store.transact([](Transaction& tx) {
    for (int n = 0; n < 3; ++n) tx.append({"Pong", "{}"});
  });
  careful.start();
  REQUIRE(eventually([&] {
    return box.db.count("outbox_workers") == 1 && box.held_until() && box.counts() == "3 pending";
  }));
  // From here on it only stays alive.
  const Gate claims;
  failpoints.on(Failpoint::before_claim, [claims, own = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != own) claims.pass();
  });
  REQUIRE(claims.reached());
  Operations{box.store}.withdraw({.tag = "Pong"});

  box.append_all(up_to(10));
  CHECK(box.after(0s).empty());
  CHECK(box.after(30s).size() == 1);
  CHECK(box.held_until() == box.clock.now() + 30s);
  CHECK(box.attempts() == 0);
  box.is_down = false;
  CHECK(box.after(30s).size() == 9);
  CHECK_FALSE(box.held_until());
  claims.open();
}

TEST_CASE("relays send one probe at a time, and then more calls with each success") {
  ON_EACH_STORE_BUT_D1(kind, "It has no breaker.");
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append_all(up_to(40));
  const CallsOut calls;
  std::vector<Relay> relays;
  SubscriberOptions options = with_breaker;
  options.max_attempts = 1;
  options.breaker_failures = 1;
  options.timeout = 1h;
  options.lease = 2h;
  for (int count = 0; count < 2; ++count) {
    Relay& relay = relays.emplace_back(box.store, box.logged({.shutdown_grace = 0s}));
    relay.on<Ping>("crm", options).calls_async(calls);
    relay.start();
  }
  int ended = 0;
  const auto next = [&] { return calls.take(calls.started.entries().at(ended++)); };
  const auto fail = [&] { next().fail(std::make_exception_ptr(Error{"it is down"})); };
  REQUIRE(calls.started.reaches(20));
  fail();
  REQUIRE(eventually([&] { return box.store.status().subscribers.at(0).held_until.has_value(); }));
  while (ended < 20) fail();
  REQUIRE(box.counts_when("40 pending") == "40 pending");

  clock.advance(30s);
  REQUIRE(calls.started.reaches(21));
  // The probe takes longer than the wait between two.
  clock.advance(5min);
  CHECK(box.counts() == "39 pending, 1 running");
  for (int running = 2; running <= 5; ++running) {
    next().done();
    REQUIRE(calls.started.reaches(ended + running));
    CHECK(box.store.status().counts.running == running);
  }
  CHECK(box.store.status().counts.failed == 0);
}

}  // namespace
}  // namespace onceward::test
