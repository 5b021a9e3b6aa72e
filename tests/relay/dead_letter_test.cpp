// The events that tell of dead letters, and `on_dead`.

#include <onceward/operations.hpp>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void decline(const Ping& /*ping*/) { throw PermanentError{"declined"}; }

/// Has a subscription to the events of dead letters, and keeps what it gets.
struct Mourner : Outbox {
  explicit Mourner(StoreKind kind) : Outbox{kind} {
    relay.on<DeadLetter>("alerts").calls([this](const DeadLetter& letter, const Call& call) {
      letters.push_back(letter);
      headers = call.event().headers;
    });
  }

  testing::ManualClock clock{store};
  Relay relay{store, logged({.max_attempts = 2})};
  std::vector<DeadLetter> letters;
  Headers headers;
};

/// An `on_dead` handler that inserts the number into `effects`.
auto refund(const Outbox& box) {
  return [add = box.add_effect](const Ping& ping, const DeadLetter&, Transaction& tx) {
    add(ping, tx);
  };
}

TEST_CASE("a dead letter has one event and one compensation, whatever it died of") {
  ON_EACH_STORE(kind);
  const std::string cause = GENERATE("refused", "declined", "deadline", "lease");
  CAPTURE(cause);
  Mourner box{kind};
  const EventId id = box.append(7, {.key = "order-7", .headers = {{"tenant", "acme"}}});
  std::vector<DeadLetter> failures;
  box.relay.on<Ping>("ship")
      .calls([&](const Ping& ping) {
        if (cause == "declined") decline(ping);
        if (cause == "refused") throw std::runtime_error{"refused"};
      })
      .on_dead([&](const Ping& ping, const DeadLetter& failure, Transaction& tx) {
        failures.push_back(failure);
        box.add_effect(ping, tx);
      });
  testing::Mishaps mishaps{box.store};
  if (cause == "deadline") mishaps.pass_deadline("ship");
  if (cause == "lease") mishaps.crash("ship");

  for (int round = 0; round < 4; ++round) {
    testing::drain(box.relay);
    box.clock.advance(1h);
  }
  CHECK(box.counts() == "2 processed, 1 failed");
  REQUIRE(box.letters.size() == 1);
  CHECK(box.letters.front() ==
        DeadLetter{id, "Ping", "ship", cause == "declined" ? 1 : 2, box.of(id, "last_error")});
  CHECK_THAT(box.letters.front().error, contains(cause));
  CHECK(box.headers == Headers{{"tenant", "acme"}});
  CHECK(failures == box.letters);
  CHECK(box.effects() == Numbers{7});
}

TEST_CASE("on_dead gets an event with the longest tag, and one as large as D1 takes") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const std::string tag(limits::name_bytes, 't');
  const std::string payload = '"' + std::string(1'900'000 - tag.size() - 2, 'x') + '"';
  box.append({tag, payload});
  bool is_whole = false;
  Relay relay{box.store, box.logged()};
  relay.on("ship", {"t*"})
      .calls([](const Event&) { throw PermanentError{"declined"}; })
      .on_dead([&](const Event& event, const DeadLetter&, Transaction&) {
        is_whole = event.tag == tag && event.payload == payload;
      });
  CHECK(describe(testing::drain(relay)) == "1 processed, 1 failed");
  CHECK(is_whole);
}

TEST_CASE("an event that cannot be decoded, or has no subscription, is told of too") {
  ON_EACH_STORE(kind);
  Mourner box{kind};
  box.relay.on<Ping>("ship").adds(box.add_effect);
  const EventId garbled = box.append({"Ping", R"({"n":"seven"})"});
  const EventId stray = box.append({"Stray", "{}"});

  for (int round = 0; round < 2; ++round) {
    testing::drain(box.relay);
    box.clock.advance(1h);
  }
  CHECK(box.letters ==
        std::vector<DeadLetter>{{garbled, "Ping", "ship", 1, box.of(garbled, "last_error")},
                                {stray, "Stray", {}, 2, box.of(stray, "last_error")}});
}

TEST_CASE("a row that holds no valid event is told of, without the headers that it died of") {
  ON_EACH_STORE_BUT_D1(kind, "The same statements as on SQLite.");
  Mourner box{kind};
  box.relay.on<Ping>("ship").adds(box.add_effect);
  const EventId id = box.append(1);
  box.db.sql(R"(UPDATE outbox_events SET headers = '{"depth":{"of":1}}')");

  testing::drain(box.relay);
  CHECK(box.letters == std::vector<DeadLetter>{{id, "Ping", "ship", 1, box.of(id, "last_error")}});
  CHECK(box.headers.empty());
}

TEST_CASE("no event tells of a dead letter unless its exact tag has a subscription") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  const Journal<std::string> tags;
  const auto note = [tags](const Event& event) { tags.add(event.tag); };
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("ship").calls(decline);
  relay.on("audit", {"*"}).calls(note);
  relay.on("ours", {"onceward.*"}).calls(note);
  testing::drain(relay);
  CHECK(box.db.count("outbox_events") == 2);

  relay.on<DeadLetter>("alerts").calls([](const DeadLetter&) {});
  box.append(2);
  testing::drain(relay);
  CHECK(box.counts() == "3 processed, 2 failed");
  CHECK(tags.entries() == std::vector<std::string>{"Ping", "Ping"});
}

TEST_CASE("the death of an event that tells of a dead letter makes no further one") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("ship").calls(decline).on_dead(
      [](const Ping& ping, const DeadLetter&, Transaction&) { decline(ping); });
  relay.on<DeadLetter>("alerts").calls([](const DeadLetter&) { decline({}); });

  CHECK(describe(testing::drain(relay)) == "3 failed");
  CHECK(box.counts() == "3 failed");
}

TEST_CASE("on_dead runs once however often its event is requeued or replayed, and dies again") {
  ON_EACH_STORE(kind);
  Mourner box{kind};
  const EventId id = box.append(1);
  box.relay.on<Ping>("ship").calls(decline).on_dead(refund(box));
  Operations operations{box.store};
  testing::drain(box.relay);

  operations.requeue({.ids = {id}});
  testing::drain(box.relay);
  box.clock.advance(std::chrono::days{90});
  box.store.cleanup();
  operations.requeue({.ids = {id}});
  testing::drain(box.relay);
  CHECK(box.letters.size() == 3);
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("on_dead gets its event when the dead letter is discarded before it runs") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(5, {.key = "order-5", .headers = {{"tenant", "acme"}}});
  Relay relay{box.store, box.logged()};
  std::vector<Event> mourned;
  relay.on("ship", {"Pi*"})
      .calls([](const Event&) { decline({}); })
      .on_dead(
          [&](const Event& event, const DeadLetter&, Transaction&) { mourned.push_back(event); });
  Operations operations{box.store};
  operations.subscribe("ship:on_dead", {"onceward.dead_letter:Pi*"});
  operations.pause("ship:on_dead");
  testing::drain(relay);
  operations.discard({.ids = {id}});
  REQUIRE(mourned.empty());

  operations.resume("ship:on_dead");
  testing::drain(relay);
  REQUIRE(mourned.size() == 1);
  CHECK(mourned[0].id == id);
  CHECK(mourned[0].tag == "Ping");
  CHECK(mourned[0].key == "order-5");
  CHECK(mourned[0].headers == Headers{{"tenant", "acme"}});
  CHECK(decode<Ping>(mourned[0]).n == 5);
}

TEST_CASE("on_dead compensates only for its own subscriber, and may append") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.headers = {{"tenant", "acme"}}});
  Relay relay{box.store, box.logged({.inherit_headers = {"tenant"}})};
  relay.on<Ping>("mail").calls([](const Ping&) {}).on_dead(refund(box));
  relay.on<Ping>("ship")
      .calls_async([](const Ping&, Pending pending) { pending.fail(PermanentError{"lost"}); })
      .on_dead(
          [](const Ping&, const DeadLetter&, Transaction& tx) { tx.append({"Refund", "{}"}); });
  const Journal<Headers> refunds;
  relay.on("refund", {"Refund"}).calls([=](const Event& event) { refunds.add(event.headers); });

  CHECK(describe(relay.drain_once()) == "3 processed, 1 failed");
  CHECK(box.effects().empty());
  CHECK(refunds.entries() == std::vector<Headers>{{{"tenant", "acme"}}});
}

TEST_CASE("a running relay compensates for a handler that hangs, with no poll") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Gate never;
  box.append(1);
  Relay relay{box.store, box.logged({.max_attempts = 1, .poll_interval = 1h})};
  relay.on<Ping>("ship", {.timeout = 100ms, .lease = 1min})
      .calls([never](const Ping&) { never.pass(); })
      .on_dead(refund(box));
  relay.start();

  CHECK(box.counts_when("1 processed, 1 failed") == "1 processed, 1 failed");
  CHECK(box.effects() == Numbers{1});
  never.open();
}

TEST_CASE("a renamed subscriber's on_dead goes on with the deaths that it had not met") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const testing::ManualClock clock{box.store};
  box.append(1);
  Relay before{box.store, box.logged({.retry_delay = 0ms})};
  before.on<Ping>("ship").calls(decline).on_dead(
      [](const Ping&, const DeadLetter&, Transaction&) { throw PermanentError{"a bug"}; });
  testing::drain(before);

  Relay after{box.store, box.logged()};
  after.on<Ping>("carrier", {.formerly = "ship"}).calls(decline).on_dead(refund(box));
  testing::drain(after);
  Operations{box.store}.requeue({.subscriber = "carrier:on_dead"});
  testing::drain(after);
  CHECK(box.effects() == Numbers{1});
}

}  // namespace
}  // namespace onceward::test
