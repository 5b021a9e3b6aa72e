// Middleware, and the headers that an event inherits.

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using Steps = std::vector<std::string>;

const std::string trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// The headers of each event with the tag `Next`.
std::vector<Headers> passed_on(const Outbox& box) {
  std::vector<Headers> headers;
  for (const Event& event : testing::appended(box.store)) {
    if (event.tag == "Next") headers.push_back(event.headers);
  }
  return headers;
}

void append_next(Transaction& tx) { tx.append({"Next", "{}"}); }

TEST_CASE("middleware wraps each handler and each commit, the first outermost") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Journal<std::string> steps;
  Relay relay{box.store, box.logged()};
  relay.around([=](const auto& attempt, const Next& next) {
    steps.add(std::string{attempt.is_commit() ? "commit of " : ""} +
              std::string{attempt.subscriber()} + (attempt.transaction() ? " in tx" : ""));
    next();
    steps.add("out");
  });
  relay.around([=](const auto&, const Next& next) {
    steps.add("inner");
    next();
  });
  Steps expected;
  SECTION("adds") {
    relay.on<Ping>("s").adds(box.add_effect);
    expected = {"s in tx", "inner", "out"};
  }
  SECTION("calls") {
    relay.on<Ping>("s").calls([&](const Ping&, Call& call) { call.commit(effect(box, 1)); });
    expected = {"s", "inner", "commit of s in tx", "inner", "out", "out"};
  }
  SECTION("calls_async") {
    relay.on<Ping>("s").calls_async([&](const Ping&, Pending p) { p.commit(effect(box, 1)); });
    expected = {"s", "inner", "out", "commit of s in tx", "inner", "out"};
  }
  CHECK(describe(testing::drain(relay)) == "1 processed");
  CHECK(steps.entries() == expected);
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("middleware can neither hide a failure, nor skip or repeat a handler") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  std::vector<EventId> ids;
  for (const int n : up_to(5)) ids.push_back(box.append(n));
  Relay relay{box.store, box.logged({.retry_delay = 1h})};
  relay.around([&](const auto& attempt, const Next& next) {
    const int n = decode<Ping>(attempt.event()).n;
    box.add_effect({-n}, *attempt.transaction());
    if (n == 1) return;
    if (n == 2) throw PermanentError{"no tenant"};
    if (n == 3) next();
    try {
      next();
    } catch (const std::exception&) {
      // Ignored: the attempt must fail all the same.
    }
  });
  relay.on<Ping>("s").adds([&](const Ping& ping, Transaction& tx) {
    box.add_effect(ping, tx);
    if (ping.n == 4) throw std::runtime_error{"halfway"};
  });

  CHECK(describe(testing::drain(relay)) == "1 processed, 3 retried, 1 failed");
  CHECK_THAT(box.of(ids[0], "last_error"), contains("without calling next"));
  CHECK_THAT(box.of(ids[2], "last_error"), contains("next twice"));
  CHECK(box.of(ids[3], "last_error") == "halfway");
  CHECK(box.effects() == Numbers{-5, 5});
}

/// Notes how each attempt ends, by the number of its first event.
void note_ends(Relay& relay, const Journal<std::string>& ends) {
  relay.around([ends](const AnyAttempt& attempt, const Next& next) {
    static constexpr std::array names{"succeeded", "failed",  "failed for good",
                                      "timed out", "snoozed", "put off"};
    if (attempt.is_commit()) return next();
    attempt.on_end([ends, n = decode<Ping>(attempt.event()).n](const AttemptEnd& end) {
      ends.add(std::to_string(n) + " " + names.at(static_cast<std::size_t>(end.outcome)) +
               (end.error.empty() ? "" : ": " + std::string{end.error}));
      throw std::runtime_error{"this changes nothing"};
    });
    next();
  });
}

Steps in_order(Steps steps) {
  std::ranges::sort(steps);
  return steps;
}

TEST_CASE("middleware learns once how each attempt ends, without the payload") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all({1, 2, 3, 4});
  const Journal<std::string> ends;
  Relay relay{box.store, box.logged({.retry_delay = 1h})};
  note_ends(relay, ends);
  const auto work = [](const Ping& ping) {
    if (ping.n == 2) throw std::runtime_error{R"(bad {"n":2})"};
    if (ping.n == 3) throw PermanentError{"never"};
    if (ping.n == 4) throw Snooze{1h};
  };
  SECTION("adds") {
    relay.on<Ping>("s").adds([&](const Ping& ping, Transaction&) { work(ping); });
  }
  SECTION("calls") { relay.on<Ping>("s").calls(work); }
  SECTION("calls_async, in its commit") {
    relay.on<Ping>("s").calls_async([&](const Ping& ping, Pending pending) {
      pending.commit([&work, ping](Transaction&) { work(ping); });
    });
  }
  CHECK(describe(testing::drain(relay)) == "1 processed, 1 retried, 1 failed, 1 snoozed");
  CHECK(in_order(ends.entries()) ==
        Steps{"1 succeeded", "2 failed: bad <hidden>", "3 failed for good: never", "4 snoozed"});
}

TEST_CASE("middleware learns of an end that comes later: a Pending's, a deadline's or a stop's") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Journal<std::string> ends;
  const CallsOut calls;
  const auto ended = [&] { return eventually([&] { return !ends.entries().empty(); }); };
  Relay relay{box.store, box.logged({.retry_delay = 1h, .shutdown_grace = 1ms})};
  note_ends(relay, ends);
  std::string expected = "1 timed out: the handler passed its deadline of 100ms";
  SECTION("a Pending fails") {
    relay.on<Ping>("s").calls_async(calls);
    relay.start();
    const Pending pending = calls.take(1);
    CHECK(ends.entries().empty());
    pending.fail(Error{"declined"});
    expected = "1 failed: declined";
  }
  SECTION("a Pending never ends") {
    relay.on<Ping>("s", {.timeout = 100ms}).calls_async(calls);
    relay.start();
  }
  SECTION("a handler does not return before it is told") {
    relay.on<Ping>("s", {.timeout = 100ms}).calls([&](const Ping&) { static_cast<void>(ended()); });
    relay.start();
  }
  SECTION("the relay stops") {
    relay.on<Ping>("s").calls_async(calls);
    relay.start();
    const Pending pending = calls.take(1);
    relay.stop();
    expected = "1 put off";
  }
  CHECK(ended());
  relay.stop();
  CHECK(ends.entries() == Steps{expected});
}

TEST_CASE("middleware learns that a commit failed after the handler had returned") {
  Outbox box{StoreKind::postgres};
  box.append(1);
  box.db.sql("CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)");
  const Journal<std::string> ends;
  Relay relay{box.store, box.logged({.retry_delay = 1h})};
  note_ends(relay, ends);
  relay.on<Ping>("s", {.shared_commit = false}).adds([](const Ping&, Transaction& tx) {
    any::execute(tx, "INSERT INTO late VALUES (1), (1)");
  });
  CHECK(describe(testing::drain(relay)) == "1 retried");
  REQUIRE(ends.entries().size() == 1);
  CHECK_THAT(ends.entries().front(), contains("1 failed: ") && contains("duplicate key"));
}

TEST_CASE("a header that middleware sets reaches the handler and its appends, and is not stored") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Headers stored{{"traceparent", trace}, {"tracestate", "a=1"}};
  box.append_all({1, 2}, {.headers = stored});
  const Journal<Headers> met;
  Relay relay{box.store, box.logged()};
  relay.around([=](const AnyAttempt& attempt, const Next& next) {
    if (attempt.is_commit() || attempt.subscriber() != "s") return next();
    met.add(attempt.event().headers);
    attempt.set_header("traceparent", "mine");
    attempt.set_header("tracestate", std::nullopt);
    next();
  });
  const auto work = [](const Ping& ping, Transaction& tx) {
    if (ping.n == 2) throw PermanentError{"never"};
    append_next(tx);
  };
  SECTION("a batch, which is halved") {
    relay.on<Ping>("s").adds_batch([&](std::span<const Ping> pings, Transaction& tx) {
      for (const Ping& ping : pings) work(ping, tx);
    });
  }
  SECTION("the commit of a Pending") {
    relay.on<Ping>("s").calls_async([&](const Ping& ping, Pending pending) {
      pending.commit([&work, ping](Transaction& tx) { work(ping, tx); });
    });
  }
  const Journal<Headers> notices;
  relay.on("mourner", {"onceward.dead_letter"}).calls([=](const Event& e) {
    notices.add(e.headers);
  });
  relay.on("last", {"Next"}).calls([](const Event&) {});

  testing::drain(relay);
  CHECK(met.entries().size() >= 2);
  for (const Headers& headers : met.entries()) CHECK(headers == stored);
  CHECK(passed_on(box) == std::vector<Headers>{{{"traceparent", "mine"}}});
  REQUIRE(notices.entries().size() == 1);
  CHECK(notices.entries().front().at("traceparent") == trace);
}

TEST_CASE("a store's middleware sees every append, and may change or refuse it") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.store.around([](std::span<NewEvent> events, const Next& next) {
    for (NewEvent& event : events) {
      if (event.tag == "Secret") throw InvalidInput{"not here"};
      event.options.headers["tenant"] = event.tag == "Huge" ? std::string(70'000, 'x') : "acme";
    }
    next();
  });
  box.append({"Next", "{}"});
  box.db.own_transaction(TestDatabase::Ending::commit, [&](auto& mine) {
    box.store.append(mine, {"Next", "{}"});
    box.store.join(mine).append({"Next", "{}"});
  });
  CHECK_THROWS_WITH(box.append({"Secret", "{}"}), "not here");
  CHECK_THROWS_AS(box.append({"Huge", "{}"}), InvalidInput);

  CHECK(passed_on(box) == std::vector<Headers>(3, {{"tenant", "acme"}}));
  CHECK(box.counts() == "3 pending");
}

TEST_CASE("what a handler appends inherits the listed headers and the trace, and no others") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.headers = {{"tenant", "acme"}, {"traceparent", trace}, {"private", "x"}}});
  Relay relay{box.store, box.logged({.inherit_headers = {"tenant", "absent"}})};
  relay.on<Ping>("a").adds([](const Ping&, Transaction& tx) { append_next(tx); });
  relay.on<Ping>("b").calls([](const Ping&, Call& call) { call.commit(append_next); });
  relay.on<Ping>("c").calls([&](const Ping&) { box.store.transact(append_next); });
  relay.on<Ping>("d").calls_async([](const Ping&, Pending p) { p.commit(append_next); });
  relay.on("last", {"Next"}).calls([](const Event&) {});

  relay.drain_once();
  CHECK(passed_on(box) == std::vector<Headers>(4, {{"tenant", "acme"}, {"traceparent", trace}}));
}

TEST_CASE("an event's own headers win, and an append after a handler inherits nothing") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.headers = {{"tenant", "acme"}, {"traceparent", trace}, {"tracestate", "a=1"}}});
  const Headers own{{"tenant", "other"}, {"traceparent", "own"}};
  Relay relay{box.store, box.logged({.inherit_headers = {"tenant"}})};
  relay.on<Ping>("a").adds(
      [&](const Ping&, Transaction& tx) { tx.append({"Next", "{}", {.headers = own}}); });

  testing::drain(relay);
  box.store.transact(append_next);
  CHECK(passed_on(box) == std::vector<Headers>{own, {}});
}

TEST_CASE("a batch never mixes tenants, and passes on no trace that is not everyone's") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all({1, 2}, {.headers = {{"tenant", "acme"}, {"traceparent", trace}}});
  box.append(3, {.headers = {{"tenant", "acme"}}});
  box.append_all({4, 5}, {.headers = {{"tenant", "bolt"}}});
  box.append(6);
  std::vector<Numbers> batches;
  Relay relay{box.store, box.logged({.inherit_headers = {"tenant"}})};
  relay.on<Ping>("a").adds_batch([&](std::span<const Ping> pings, Transaction& tx) {
    Numbers& batch = batches.emplace_back();
    for (const Ping& ping : pings) batch.push_back(ping.n);
    append_next(tx);
  });

  testing::drain(relay);
  CHECK(batches == std::vector<Numbers>{{1, 2, 3}, {4, 5}, {6}});
  CHECK(passed_on(box) == std::vector<Headers>{{{"tenant", "acme"}}, {{"tenant", "bolt"}}, {}});
}

}  // namespace
}  // namespace onceward::test
