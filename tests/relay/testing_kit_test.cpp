#include <atomic>
#include <stdexcept>
#include <thread>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

std::function<std::string()> effects_in(const Outbox& box) {
  return [&box] { return "effects: " + std::to_string(box.db.count("effects")); };
}

TEST_CASE("the kit drains on the calling thread, in order, with the relay's outcomes") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(4));
  const Journal<std::thread::id> threads;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("chain").adds([threads, add = box.add_effect](const Ping& ping, Transaction& tx) {
    threads.add(std::this_thread::get_id());
    add(ping, tx);
    if (ping.n == 1) tx.append(Ping{5});
    if (ping.n == 2) throw RetryAfter{0s};
    if (ping.n == 3) throw PermanentError{"no"};
    if (ping.n == 4) throw Snooze{0s};
  });

  CHECK(describe(testing::drain(relay)) == "2 processed, 1 retried, 1 failed, 1 snoozed");
  CHECK(box.effects() == Numbers{1, 5});
  CHECK(std::ranges::count(threads.entries(), std::this_thread::get_id()) == 5);
}

TEST_CASE("the kit lists each appended event once, whatever became of it") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.key = "k"});
  box.append({"Other", "{}"});
  box.append(2);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("first").calls([](const Ping&) {});
  relay.on<Ping>("second").calls([](const Ping&) { throw PermanentError{"no"}; });
  testing::drain(relay);

  CHECK(testing::appended(box.store).size() == 3);
  CHECK(box.pings() == Numbers{1, 2});
}

TEST_CASE("a manual clock stands still, wakes the relay, and gives way to the real one") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  {
    const Timestamp start{std::chrono::days{10000}};
    testing::ManualClock clock{box.store, start};
    Relay relay{box.store, box.logged({.poll_interval = 1h})};
    relay.on<Ping>("writer").adds(box.add_effect);
    relay.start();
    box.append(1, {.delay = 24h});
    box.append(2);
    REQUIRE(box.counts_when("1 pending, 1 processed") == "1 pending, 1 processed");
    CHECK(testing::appended(box.store).back().created_at == start);

    clock.advance(24h);
    CHECK(clock.now() == start + 24h);
    CHECK(box.counts_when("2 processed") == "2 processed");
  }
  const auto before = std::chrono::system_clock::now();
  box.append(3);
  CHECK(testing::appended(box.store).back().created_at >= before - 1s);
}

TEST_CASE("a failpoint acts on its side of the commit, as often as it was told to") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const auto fail = [] { throw std::domain_error{"failpoint"}; };
  {
    testing::Failpoints failpoints{box.store};
    failpoints.once(Failpoint::before_commit, fail);
    CHECK_THROWS_AS(box.append(1), std::domain_error);
    box.append(2);

    failpoints.on(Failpoint::after_commit, fail);
    CHECK_THROWS_AS(box.append(3), std::domain_error);
    CHECK_THROWS_AS(box.append(4), std::domain_error);
    failpoints.clear(Failpoint::after_commit);
    box.append(5);
    failpoints.on(Failpoint::before_commit, fail);
  }
  box.append(6);
  CHECK(box.pings() == Numbers{2, 3, 4, 5, 6});
}

TEST_CASE("a mishap lets the handler make its call, and commit nothing") {
  ON_EACH_STORE(kind);
  const Mishap mishap = GENERATE(Mishap::deadline, Mishap::crash);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(1);
  std::vector<bool> stopped;
  const auto note = [&](const Delivery& each) {
    stopped.push_back(each.stop_token().stop_requested());
  };
  Relay relay{box.store, box.logged()};
  SECTION("adds") {
    relay.on<Ping>("s").adds([&](const Ping& ping, Transaction& tx, const Delivery& delivery) {
      note(delivery);
      box.add_effect(ping, tx);
    });
  }
  SECTION("calls") {
    relay.on<Ping>("s").calls([&](const Ping&, Call& call) {
      note(call);
      call.commit(effect(box, 1));
    });
  }
  SECTION("calls_async") {
    relay.on<Ping>("s").calls_async([&](const Ping&, Pending pending) {
      note(pending);
      pending.commit(effect(box, 1));
    });
  }
  testing::Mishaps mishaps{box.store};
  mishap == Mishap::crash ? mishaps.crash("s", 1) : mishaps.pass_deadline("s", 1);

  testing::drain(relay);
  CHECK(box.counts() == (mishap == Mishap::crash ? "1 running" : "1 pending"));
  CHECK(box.effects().empty());
  clock.advance(1h);
  CHECK(describe(testing::drain(relay)) == "1 processed");
  CHECK(box.effects() == Numbers{1});
  CHECK(stopped == std::vector{true, false});
}

TEST_CASE("the kit polls the test's own loop while it waits for asynchronous calls") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(2), {.key = "k"});
  std::vector<Pending> loop;
  const auto poll = [&] {
    for (const Pending& each : std::exchange(loop, {})) {
      const int n = decode<Ping>(each.event()).n;
      n < 0 ? each.fail(std::runtime_error{"refused"}) : each.commit(effect(box, n));
    }
  };
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("s").calls_async([&](const Ping&, Pending it) { loop.push_back(std::move(it)); });

  CHECK(describe(testing::drain(relay, poll)) == "2 processed");
  testing::deliver(relay, "s", testing::make_event(Ping{3}), poll);
  CHECK_THROWS_WITH(testing::deliver(relay, "s", testing::make_event(Ping{-1}), poll),
                    contains("refused"));
  CHECK(box.effects() == up_to(3));
}

TEST_CASE("a drain that keeps waiting for an asynchronous call says what to do") {
  Outbox box{StoreKind::sqlite};
  box.append(1);
  const CallsOut calls;
  Relay relay{box.store, box.logged({.timeout = patience})};
  relay.on<Ping>("s").calls_async(calls);
  const auto end_when_told = [&, ended = false]() mutable {
    if (contains("Mishaps::pass_deadline").match(box.log.text()) && !std::exchange(ended, true)) {
      calls.take(1).done();
    }
  };
  CHECK(describe(testing::drain(relay, end_when_told)) == "1 processed");
}

TEST_CASE("the kit ends an asynchronous call that never does, at its deadline") {
  Outbox box{StoreKind::sqlite};
  const EventId id = box.append(1);
  Relay relay{box.store, box.logged({.timeout = 50ms, .lease = 1min, .retry_delay = 1h})};
  relay.on<Ping>("s").calls_async(CallsOut{});

  CHECK(describe(testing::drain(relay)) == "1 retried");
  CHECK_THAT(box.of(id, "last_error"), contains("deadline"));
  CHECK_THROWS_WITH(testing::deliver(relay, "s", testing::make_event(Ping{2})),
                    contains("deadline"));
}

TEST_CASE("a test delivery has the relay's key, a stop token, and a commit with a receipt") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Event event = testing::make_event(Ping{1}, {.key = "k", .id = box.append(1)});
  CHECK(event.key == "k");
  CHECK(decode<Ping>(event).n == 1);
  const Journal<std::string> keys;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("pay").calls(
      [keys](const Ping&, Call& call) { keys.add(call.idempotency_key()); });
  relay.drain_once();

  testing::TestDelivery delivery{box.store, "pay", event};
  CHECK(keys.entries() == Row{delivery.idempotency_key()});
  const auto record = [&](Transaction& tx) { box.add_effect({1}, tx); };
  CHECK(delivery.commit(record) == Verdict::applied);
  CHECK(delivery.commit(record) == Verdict::duplicate);
  CHECK(box.effects() == Numbers{1});

  CHECK_FALSE(delivery.stop_token().stop_requested());
  delivery.request_stop();
  CHECK(delivery.stop_token().stop_requested());
}

TEST_CASE("the kit delivers an event that no row holds, with its receipt") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("billing.quota").adds([add = box.add_effect](const Ping& ping, Transaction& tx) {
    add(ping, tx);
    if (ping.n == 0) throw std::domain_error{"zero"};
  });

  const Event event = testing::make_event(Ping{1});
  testing::deliver(relay, "billing.quota", event);
  testing::deliver(relay, "billing.quota", event);
  CHECK_THROWS_AS(testing::deliver(relay, "billing.quota", testing::make_event(Ping{0})),
                  std::domain_error);
  CHECK(box.effects() == Numbers{1});
  CHECK_THROWS_AS(testing::deliver(relay, "nobody", event), InvalidInput);
  CHECK_THROWS_AS(testing::deliver(relay, "billing.quota", testing::make_event({"Other", "{}"})),
                  InvalidInput);
}

TEST_CASE("verify_idempotent catches a handler that is declared sets but adds") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("wrong").sets(box.add_effect);

  const auto verification =
      testing::verify_idempotent(relay, "wrong", testing::make_event(Ping{1}), effects_in(box));
  CHECK_FALSE(verification.idempotent);
  CHECK_THAT(verification.difference, contains("effects: 1") && contains("effects: 2"));
}

TEST_CASE("verify_idempotent passes an adds handler and an upsert") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  box.db.sql("CREATE UNIQUE INDEX one_of_each ON effects (n)");
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("adds").adds(box.add_effect);
  relay.on<Ping>("upsert").sets([kind](const Ping&, Transaction& tx) {
    sql(kind, tx, "INSERT INTO effects (n) VALUES (7) ON CONFLICT DO NOTHING");
  });

  const auto reset = [&] { box.db.sql("DELETE FROM effects"); };
  for (const char* subscriber : {"adds", "upsert"}) {
    reset();
    const auto verification = testing::verify_idempotent(
        relay, subscriber, testing::make_event(Ping{1}), effects_in(box), reset);
    CHECK(verification.difference.empty());
    CHECK(verification.idempotent);
  }
}

TEST_CASE("verify_idempotent catches a check and a write that race") {
  const Outbox box{StoreKind::sqlite};
  struct Mailbox {
    Counter resets;
    Counter checked;
    std::atomic<int> sent = 0;
  };
  const auto mailbox = std::make_shared<Mailbox>();
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("mailer").calls([mailbox](const Ping&) {
    if (mailbox->sent > 0) return;
    if (mailbox->resets.count() > 0) {
      mailbox->checked.add();
      static_cast<void>(mailbox->checked.reaches(2));
    }
    ++mailbox->sent;
  });

  const auto state = [&] { return std::to_string(mailbox->sent); };
  const auto reset = [&] {
    mailbox->sent = 0;
    mailbox->resets.add();
  };
  CHECK(testing::verify_idempotent(relay, "mailer", testing::make_event(Ping{1}), state));
  mailbox->sent = 0;
  CHECK_FALSE(
      testing::verify_idempotent(relay, "mailer", testing::make_event(Ping{1}), state, reset));
}

}  // namespace
}  // namespace onceward::test
