#include <future>
#include <onceward/testing.hpp>
#include <onceward/validate.hpp>
#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

constexpr auto ignore = [](const Event&) {};

RelayOptions never_polling(const Outbox& box) { return box.logged({.poll_interval = 1h}); }

TEST_CASE("a commit wakes a relay without a poll, on the same store or on another") {
  ON_EACH_STORE(kind);
  // On D1 only the poll finds another process's events.
  const bool same_store = kind == StoreKind::d1 || GENERATE(true, false);
  CAPTURE(same_store);
  Outbox box{kind};
  Relay relay{same_store ? box.store : box.db.open(), never_polling(box)};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.start();

  for (const int n : up_to(5)) {
    const EventId id = box.append(n);
    REQUIRE(eventually([&] { return box.state(id) == "processed/1"; }));
  }
}

TEST_CASE("a nudge wakes a relay for the application's own transaction") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Counter delivered;
  Relay relay{box.store, never_polling(box)};
  relay.on<Ping>("caller").calls([delivered](const Ping&) { delivered.add(); });
  relay.start();

  for (const int n : up_to(5)) {
    box.db.own_transaction(TestDatabase::Ending::commit,
                           [&](auto& tx) { box.store.append(tx, Ping{n}); });
    box.store.nudge();
    REQUIRE(delivered.reaches(n));
  }
}

TEST_CASE("a relay wakes without a poll when a delay or a backoff ends") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Outbox box{kind};
  Relay relay{box.store, never_polling(box)};
  relay.on<Ping>("caller").calls([](const Ping&, Call& call) {
    if (call.event().attempt == 1) throw RetryAfter{100ms};
  });
  relay.start();
  const EventId id = box.append(1, {.key = key, .delay = 100ms});
  CHECK(eventually([&] { return box.state(id) == "processed/2"; }));
}

/// As a `thread_local`, it shows the end of its thread, and can put it off.
struct ThreadEnd {
  Gate ending;
  Counter ended;

  ~ThreadEnd() {
    ending.pass();
    ended.add();
  }
};

/// Puts off the end of the threads that have such a `ThreadEnd`, and checks that `stop` waits for
/// them.
void check_awaits_thread(const Gate& ending, const Counter& ended,
                         const std::function<void()>& stop) {
  auto ended_by_then = std::async(std::launch::async, [&] {
    stop();
    return ended.count();
  });
  REQUIRE(ending.reached());
  // A relay that did not wait for the thread has this long to return.
  ended_by_then.wait_for(400ms);
  ending.open();

  const int ended_at_return = ended_by_then.get();
  CHECK(ended_at_return == ending.arrivals());
}

TEST_CASE("when a relay has stopped, its threads have run their last destructor") {
  Outbox box{StoreKind::sqlite};
  const Gate ending;
  const Counter ended;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("caller").calls(
      [=](const Ping&) { thread_local const ThreadEnd end{ending, ended}; });
  box.append(1);

  check_awaits_thread(ending, ended, [&] { relay.drain_once(); });
}

TEST_CASE("a stop ends the other threads of a relay although one is stuck") {
  const Failpoint stuck_at = GENERATE(Failpoint::before_handler, Failpoint::before_cleanup);
  CAPTURE(stuck_at == Failpoint::before_handler);
  Outbox box{StoreKind::sqlite};
  const Gate stuck;
  const Gate ending;
  const Counter ended;
  const Counter claims;
  testing::Failpoints failpoints{box.store};
  failpoints.on(stuck_at, [stuck] { stuck.pass(); });
  failpoints.on(Failpoint::before_claim, [=] {
    thread_local const ThreadEnd end{ending, ended};
    // Both use one pool, so the cleanup must get stuck while this thread is still taken.
    if (stuck_at == Failpoint::before_cleanup && !stuck.reached()) return;
    claims.add();
  });
  Relay relay{box.store,
              box.logged({.poll_interval = 1h, .shutdown_grace = 1ms, .cleanup_interval = 1ms})};
  relay.on<Ping>("caller").calls([](const Ping&) {});
  // With no event, the first claim leaves the claimer waiting on a timer of an hour.
  if (stuck_at == Failpoint::before_handler) box.append(1);
  relay.start();
  REQUIRE(stuck.reached());
  REQUIRE(claims.reaches(1));

  check_awaits_thread(ending, ended, [&] { relay.stop(); });
}

TEST_CASE("start records the subscriptions before it returns") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  Relay relay{box.store, box.logged()};
  relay.on("crm", {"order.*", "Ping"}).calls(ignore);
  relay.start();
  CHECK(box.db.sql("SELECT subscriber, tag FROM outbox_subscriptions ORDER BY length(tag)") ==
        Rows{{"crm", "Ping"}, {"crm", "order.*"}});
}

TEST_CASE("drain_once gives each due event one attempt, however short the backoff") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(300));
  box.append(301, {.key = "k"});
  Relay relay{box.store, box.logged({.retry_delay = 1ms})};
  relay.on<Ping>("caller").calls([](const Ping& ping) {
    if (ping.n % 3 == 1) throw std::runtime_error{"down"};
    if (ping.n % 3 == 2) throw Snooze{0ms};
  });

  CHECK(describe(relay.drain_once()) == "100 processed, 101 retried, 100 snoozed");
  CHECK(box.counts() == "201 pending, 100 processed");
  CHECK_FALSE(relay.health().running);
}

TEST_CASE("drain_once also delivers what handlers append") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  Relay relay{box.store, never_polling(box)};
  relay.on<Ping>("chain").adds([add = box.add_effect](const Ping& ping, Transaction& tx) {
    add(ping, tx);
    if (ping.n < 10) tx.append(Ping{ping.n + 1});
  });
  CHECK(describe(relay.drain_once()) == "10 processed");
  CHECK(box.effects() == up_to(10));
}

TEST_CASE("drain_once does not wait for another worker's lease") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Gate gate;
  Relay busy{box.store, box.logged()};
  busy.on<Ping>("caller").calls([gate](const Ping&) { gate.pass(); });
  busy.start();
  REQUIRE(gate.reached());

  Relay relay{box.db.open(), box.logged()};
  relay.on("caller", {"Ping"}).calls(ignore);
  CHECK(describe(relay.drain_once()) == "nothing");
  gate.open();
}

TEST_CASE("drain_once ends when it is interrupted, and refunds what did not run") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(20));
  const std::stop_source interrupt;
  Relay relay{box.store, box.logged({.concurrency = 1, .shutdown_grace = 20ms})};
  relay.on<Ping>("caller").calls([interrupt = interrupt](const Ping&, Call& call) mutable {
    interrupt.request_stop();
    wait_for_stop(call.stop_token());
    throw std::runtime_error{"cut short"};
  });

  CHECK(relay.drain_once(interrupt.get_token()).processed == 0);
  CHECK(box.counts() == "20 pending");
  CHECK(box.db.count("outbox_events WHERE attempts <> 0") == 0);
}

TEST_CASE("drain_once throws if the database keeps failing") {
  Outbox box{StoreKind::sqlite};
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_claim, [] { throw Unavailable{"the disk is gone"}; });
  Relay relay{box.store, box.logged({.poll_interval = 1ms})};
  relay.on("caller", {"Ping"}).calls(ignore);
  CHECK_THROWS_AS(relay.drain_once(), StoreError);
}

TEST_CASE("stop lets a running handler finish, and releases the rest with attempts refunded") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(8));
  const Gate gate;
  Relay relay{box.store, box.logged({.concurrency = 1, .shutdown_grace = 1min})};
  relay.on<Ping>("caller").calls([gate](const Ping&) { gate.pass(); });
  relay.start();
  REQUIRE(gate.reached());

  auto stopping = std::async(std::launch::async, [&] { return relay.stop(); });
  CHECK(box.counts_when("7 pending, 1 running") == "7 pending, 1 running");
  gate.open();
  CHECK(stopping.get().abandoned == 0);
  CHECK_FALSE(relay.health().running);
  CHECK(box.db.number("SELECT sum(attempts) FROM outbox_events") == gate.arrivals());
  CHECK(box.store.status().counts.processed == gate.arrivals());

  relay.start();
  CHECK(box.counts_when("8 processed") == "8 processed");
  CHECK(gate.arrivals() == 8);
}

TEST_CASE("stop abandons a handler that outlasts the grace period, and refunds its attempt") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  const Gate gate;
  const Counter ended;
  {
    Relay relay{box.store, box.logged({.shutdown_grace = 20ms})};
    relay.on<Ping>("writer").adds([=, add = box.add_effect](const Ping& ping, Transaction& tx) {
      add(ping, tx);
      gate.pass();
      ended.add();
    });
    relay.start();
    REQUIRE(gate.reached());
    CHECK(relay.stop().abandoned == 1);
    CHECK(relay.stop().abandoned == 0);
  }
  CHECK(box.counts() == "1 pending");
  CHECK(box.state(id) == "pending/0");

  gate.open();
  REQUIRE(ended.reaches(1));
  Relay next{box.store, box.logged()};
  next.on<Ping>("writer").adds(box.add_effect);
  CHECK(describe(next.drain_once()) == "1 processed");
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("a running relay can be moved, and stops when it is destroyed") {
  Outbox box{StoreKind::sqlite};
  {
    Relay first{box.store, box.logged()};
    first.on<Ping>("writer").adds(box.add_effect);
    first.start();
    const Relay second = std::move(first);
    box.append(1);
    CHECK(box.counts_when("1 processed") == "1 processed");
    CHECK(second.health().running);
  }
  box.append(2);
  CHECK(box.counts() == "1 pending, 1 processed");
}

TEST_CASE("a running relay takes no new subscriber, and cannot be drained") {
  const Outbox box{StoreKind::sqlite};
  Relay relay{box.store, box.logged()};
  relay.on("early", {"Ping"}).calls(ignore);
  relay.start();
  CHECK_THROWS_AS(relay.on("late", {"Ping"}).calls(ignore), InvalidInput);
  CHECK_THROWS_AS(relay.drain_once(), InvalidInput);
  CHECK_THROWS_AS(testing::drain(relay), InvalidInput);
}

TEST_CASE("a relay refuses a setting that cannot work, and names it") {
  const Outbox box{StoreKind::sqlite};
  const std::vector<std::pair<RelayOptions, std::string>> refusals{
      {{.timeout = 0s}, "timeout"},
      {{.timeout = 10s, .lease = 99ms}, "lease"},
      {{.max_attempts = 0}, "max_attempts"},
      {{.retry_delay = -1s}, "retry_delay"},
      {{.max_retry_delay = Duration::max()}, "max_retry_delay"},
      {{.concurrency = 0}, "concurrency"},
      {{.poll_interval = 0s}, "poll_interval"},
      {{.shutdown_grace = -1s}, "shutdown_grace"},
      {{.cleanup_interval = 0s}, "cleanup_interval"},
  };
  for (const auto& [options, setting] : refusals) {
    CAPTURE(setting);
    CHECK_THROWS_AS(Relay(box.store, options), InvalidInput);
    CHECK_THROWS_WITH(validate(options), contains(setting));
  }
  CHECK_NOTHROW(Relay(box.store, {.timeout = 10s, .lease = 20s}));

  Relay relay{box.store};
  CHECK_THROWS_WITH(relay.on("a", {"T"}, {.lease = 59s}).adds([](const Event&, Transaction&) {}),
                    contains("lease"));
  CHECK_THROWS_WITH(relay.on("a", {"T"}, {.max_batch = 0}).calls(ignore), contains("max_batch"));
}

TEST_CASE("a relay refuses a malformed subscription, or two that contradict each other") {
  const Outbox box{StoreKind::sqlite};
  Relay relay{box.store};
  for (const std::string& name : Row{"", "a*", "a\nb", "\xff", "Big.x", std::string(256, 'a')}) {
    CAPTURE(name);
    CHECK_THROWS_AS(relay.on(name, {"T"}).calls(ignore), InvalidInput);
  }
  for (const Row& tags : Rows{{}, {""}, {"*.paid"}, {"a**"}}) {
    CAPTURE(tags);
    CHECK_THROWS_AS(relay.on("crm", tags).calls(ignore), InvalidInput);
  }

  relay.on("crm", {"T"}, {.concurrency = 2}).calls(ignore);
  CHECK_THROWS_AS(relay.on("crm", {"T"}, {.concurrency = 2}).calls(ignore), InvalidInput);
  CHECK_THROWS_AS(relay.on("crm", {"U"}, {.concurrency = 3}).calls(ignore), InvalidInput);
}

}  // namespace
}  // namespace onceward::test
