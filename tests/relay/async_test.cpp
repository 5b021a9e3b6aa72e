// Handlers that wait without a thread.

#include <unistd.h>

#include <algorithm>

#include "tests/relay/calls_out.hpp"
#include "tests/support/process.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

static_assert(!std::is_copy_constructible_v<Pending> && std::is_move_constructible_v<Pending>);

TEST_CASE("each ending of a Pending has the outcome that a return or a throw would") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  std::vector<EventId> ids;
  for (const int n : up_to(7)) ids.push_back(box.append(n));
  Relay relay{box.store, box.logged({.retry_delay = 1h})};
  relay.on<Ping>("pay").calls_async([&](const Ping& ping, Pending pending) {
    if (ping.n == 1) pending.done();
    if (ping.n == 2) pending.commit(effect(box, 2));
    if (ping.n == 3) pending.fail(std::runtime_error{"refused"});
    if (ping.n == 4) pending.fail(std::make_exception_ptr(PermanentError{"no such card"}));
    if (ping.n == 5) pending.fail(Snooze{1h});
    if (ping.n == 6) throw std::runtime_error{"could not start"};
  });

  CHECK(describe(relay.drain_once()) == "2 processed, 3 retried, 1 failed, 1 snoozed");
  CHECK(box.effects() == Numbers{2});
  CHECK(box.of(ids[2], "last_error") == "refused");
  CHECK(box.state(ids[3]) == "dead/1");
  CHECK(box.state(ids[4]) == "pending/0");
  CHECK(box.of(ids[5], "last_error") == "could not start");
  CHECK_THAT(box.of(ids[6], "last_error"), contains("dropped its Pending"));
}

TEST_CASE("only the first ending of a Pending counts, from whichever thread") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(20));
  const CallsOut calls;
  Relay relay{box.store, box.logged({.concurrency = 20})};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();

  for (const int n : up_to(20)) {
    const Pending pending = calls.take(n);
    race(2, [&](int) { pending.commit(effect(box, n)); });
    pending.fail(PermanentError{"too late"});
  }
  CHECK(box.counts_when("20 processed") == "20 processed");
  CHECK(sorted(box.effects()) == up_to(20));
  CHECK(calls.started.size() == 20);
}

TEST_CASE("a Pending that passes its deadline is stopped, and can commit nothing later") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  const CallsOut calls;
  Relay relay{box.store, box.logged({.timeout = 200ms, .lease = 1min, .max_attempts = 1})};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();

  const Pending late = calls.take(1);
  wait_for_stop(late.stop_token());
  CHECK(late.stop_token().stop_requested());
  CHECK(late.deadline() <= std::chrono::steady_clock::now());
  late.commit(effect(box, 1));
  CHECK(box.counts_when("1 failed") == "1 failed");
  relay.stop();
  CHECK_THAT(box.of(id, "last_error"), contains("deadline of 200ms"));
  CHECK(box.effects().empty());
}

TEST_CASE("a Pending and its event outlive the relay, and ending it then does nothing") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  const CallsOut calls;
  {
    Relay relay{box.store, box.logged({.shutdown_grace = 10ms})};
    relay.on<Ping>("pay").calls_async(calls);
    relay.start();
    REQUIRE(calls.started.reaches(1));
    CHECK(relay.stop().abandoned == 1);
  }
  const Pending orphan = calls.take(1);
  CHECK(orphan.stop_token().stop_requested());
  CHECK(orphan.event().id == id);
  orphan.commit(effect(box, 1));
  CHECK(box.state(id) == "pending/0");
  CHECK(box.effects().empty());
}

TEST_CASE("no more calls are unfinished than the concurrency allows") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(12));
  const CallsOut calls;
  const Counter ended;
  const Journal<int> unfinished;
  Relay relay{box.store, box.logged({.concurrency = 3})};
  relay.on<Ping>("pay").calls_async([=](const Ping& ping, Pending pending) {
    calls(ping, std::move(pending));
    unfinished.add(calls.started.size() - ended.count());
  });
  relay.start();

  for (const int done : up_to(12)) {
    REQUIRE(unfinished.reaches(std::min(done + 2, 12)));
    ended.add();
    calls.take(calls.started.entries().at(done - 1)).done();
  }
  CHECK(box.counts_when("12 processed") == "12 processed");
  CHECK(std::ranges::max(unfinished.entries()) == 3);
}

TEST_CASE("thousands of calls wait at once, and have a few threads between them") {
  ON_EACH_STORE_BUT_D1(kind, "Its requests are rationed.");
  constexpr int many = 3000;
  Outbox box{kind};
  box.append_all(up_to(many));
  const CallsOut calls;
  const auto before = thread_count(::getpid());
  Relay relay{box.store, box.logged({.timeout = 10min, .concurrency = many})};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();

  REQUIRE(calls.started.reaches(many));
  CHECK(thread_count(::getpid()) - before < 30);
  for (const int n : up_to(many)) calls.take(n).done();
  CHECK(box.counts_when("3000 processed") == "3000 processed");
}

TEST_CASE("a key's next call starts when the one before has succeeded, and holds up no other key") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(3), {.key = "a"});
  box.append_all({11, 12}, {.key = "b"});
  const CallsOut calls;
  Relay relay{box.store, box.logged({.retry_delay = 1ms})};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();

  const Pending first = calls.take(1);
  for (const int n : {11, 12}) calls.take(n).commit(effect(box, n));
  REQUIRE(eventually([&] { return box.effects().size() == 2; }));
  first.fail(std::runtime_error{"try again"});
  for (const int n : up_to(3)) calls.take(n).commit(effect(box, n));
  CHECK(box.counts_when("5 processed") == "5 processed");
  CHECK(box.effects() == Numbers{11, 12, 1, 2, 3});
  Numbers of_a = calls.started.entries();
  std::erase_if(of_a, [](int n) { return n > 10; });
  CHECK(of_a == Numbers{1, 1, 2, 3});
}

TEST_CASE("an effect that throws fails the attempt, and a repeated call commits once") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Journal<std::string> keys;
  Relay relay{box.store, box.logged({.retry_delay = 1ms, .deliver_twice = true})};
  relay.on<Ping>("pay").calls_async([&](const Ping& ping, Pending pending) {
    keys.add(pending.idempotency_key());
    pending.commit([&box, ping, attempt = pending.event().attempt](Transaction& tx) {
      box.add_effect(ping, tx);
      if (attempt == 1) throw std::runtime_error{"the first attempt fails"};
    });
  });
  relay.start();

  CHECK(box.counts_when("1 processed") == "1 processed");
  CHECK(box.effects() == Numbers{1});
  CHECK(keys.entries() == std::vector(4, keys.entries().front()));
}

TEST_CASE("a Pending that was moved still has its event, and says that it cannot be ended") {
  Outbox box{StoreKind::sqlite};
  const EventId id = box.append(1);
  const CallsOut calls;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();

  Pending from = calls.take(1);
  const Pending to = std::move(from);
  // NOLINTBEGIN(bugprone-use-after-move): that use is what is tested.
  CHECK(from.event().id == id);
  CHECK_THROWS_WITH(from.done(), contains("was moved"));
  // NOLINTEND(bugprone-use-after-move)
  to.done();
  CHECK(box.counts_when("1 processed") == "1 processed");
}

TEST_CASE("a requested stop returns at once, tells the handlers, and lets them finish") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(2));
  const CallsOut calls;
  const Journal<std::size_t> stops;
  Relay relay{box.store, box.logged({.timeout = 1h, .shutdown_grace = 1h})};
  relay.on<Ping>("pay").calls_async(calls);
  relay.start();
  const Pending finishing = calls.take(1);
  const Pending leaving = calls.take(2);
  CHECK_FALSE(finishing.stopping().stop_requested());

  relay.request_stop([stops](Stopped stopped) { stops.add(stopped.abandoned); });
  wait_for_stop(finishing.stopping());
  CHECK(leaving.stopping().stop_requested());
  CHECK_FALSE(finishing.stop_token().stop_requested());
  box.append(3);
  finishing.commit(effect(box, 1));
  CHECK(stops.size() == 0);
  leaving.fail(Snooze{0s});

  REQUIRE(stops.reaches(1));
  CHECK(stops.entries() == std::vector<std::size_t>{0});
  CHECK(box.effects() == Numbers{1});
  CHECK(box.counts() == "2 pending, 1 processed");
  CHECK(calls.started.size() == 2);

  SECTION("it can be started again") {
    relay.start();
    for (const int n : {2, 3}) {
      const Pending pending = calls.take(n);
      CHECK_FALSE(pending.stopping().stop_requested());
      pending.done();
    }
    CHECK(box.counts_when("3 processed") == "3 processed");
  }
  SECTION("a relay that has stopped says so at once") {
    relay.stop();
    relay.request_stop([stops](Stopped stopped) { stops.add(stopped.abandoned); });
    CHECK(stops.size() == 2);
  }
}

TEST_CASE("a blocking handler may request the stop of its own relay, and sees it begin") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Counter stops;
  Relay relay{box.store, box.logged({.timeout = 1h, .shutdown_grace = 1h})};
  relay.on<Ping>("pay").calls([&](const Ping& ping, Call& call) {
    relay.request_stop([stops](Stopped) { stops.add(); });
    wait_for_stop(call.stopping());
    if (call.stopping().stop_requested()) call.commit(effect(box, ping.n));
  });
  relay.start();

  REQUIRE(stops.reaches(1));
  CHECK(box.effects() == Numbers{1});
  CHECK_FALSE(relay.health().running);
}

}  // namespace
}  // namespace onceward::test
