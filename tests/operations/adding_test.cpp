// Adding a subscriber, or a tag to one.

#include "runtime/operations/selection.hpp"
#include "runtime/transaction/store_core.hpp"
#include "tests/cli/cli_outbox.hpp"
#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;

const SubscriberOptions from_beginning{.start = Start::beginning};
const SubscriberOptions from_now{.start = Start::now};

/// Gives every unmatched event its attempts, so that it dies for want of a subscription.
void let_unmatched_die(Scene& scene) {
  Relay relay{scene.store, scene.logged({.max_attempts = 1})};
  relay.on("bystander", {"unrelated"}).calls([](const Event&) {});
  testing::drain(relay);
}

TEST_CASE("a subscriber that has missed events is refused at its start, and nothing changes") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all(up_to(5));
  scene.deliver("audit");

  Relay relay{scene.store, scene.logged()};
  relay.on("harmless", {"Other"}).calls([](const Event&) {});
  relay.on<Ping>("billing.quota").adds(scene.add_effect);
  CHECK_THROWS_WITH(relay.start(), contains("\"billing.quota\"") &&
                                       contains("start = \"beginning\"") &&
                                       contains("start = \"now\"") && contains("formerly"));
  CHECK_THROWS_AS(relay.start(), InvalidInput);
  CHECK_THROWS_AS(relay.drain_once(), InvalidInput);
  CHECK_THROWS_AS(testing::drain(relay), InvalidInput);
  CHECK_FALSE(relay.health().running);
  CHECK(scene.db.column("SELECT name FROM outbox_subscribers") == Words{"audit"});
  CHECK(scene.db.column("SELECT name FROM outbox_slices") == Words{"outbox"});
  CHECK(scene.counts() == "5 processed");
}

TEST_CASE("a subscriber that has missed nothing needs no start") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_as("Other", 1);
  scene.deliver("audit", {"*"}, {});
  scene.append(2);
  CHECK(scene.deliver("billing") == Numbers{2});
  SECTION("nor does one that comes back") { scene.operations.unsubscribe("billing"); }
  SECTION("nor one that was subscribed ahead") {
    scene.operations.subscribe("search", {"Ping"});
    CHECK(scene.deliver("search").empty());
  }
  CHECK(scene.deliver("billing").empty());
}

TEST_CASE("a subscriber gets the events that another worker routed just as it was recorded") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.deliver("audit");
  const EventId id = scene.append(1);
  testing::Failpoints failpoints{scene.store};
  failpoints.once(Failpoint::after_subscribe, [&] {
    // As a claim that read the subscriptions a moment earlier leaves it.
    scene.db.sql("UPDATE outbox_events SET subscriber = 'audit', lane = 'audit' WHERE id = " +
                 literal(id.str()));
  });
  CHECK(scene.deliver("billing") == Numbers{1});
}

TEST_CASE("a change to the subscribers that was planned before another's is not stored") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  detail::OperationsBackend& backend = detail::operations_of(scene.store);
  const detail::Registry before = backend.registry();
  const std::vector late{
      detail::RegistryChange{.recipient = before.recipient("billing"), .new_tags = {"Ping"}}};
  scene.deliver("audit");
  CHECK_THROWS_AS(backend.record(before.version, late), StoreError);
  CHECK(scene.db.column("SELECT name FROM outbox_subscribers") == Words{"audit"});
}

TEST_CASE("a subscriber that starts at the beginning gets the history first, and once") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Scene scene{kind};
  scene.append_all({1, 2, 3}, {.key = key});
  scene.deliver("audit");
  scene.append_all({4, 5}, {.key = key});
  scene.clock.advance(1h);
  CHECK(scene.deliver("billing", {"Ping"}, from_beginning) == up_to(5));
  CHECK(scene.deliver("billing", {"Ping"}, from_beginning).empty());
  CHECK(scene.deliver("audit") == Numbers{4, 5});

  CHECK_THAT(scene.notes(), contains("`start` has done its work for \"billing\""));
  scene.deliver("billing");
  CHECK_THAT(scene.notes(), !contains("`start`"));
}

TEST_CASE("a subscriber that starts now goes without the history for good") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("audit");
  scene.append(2);
  SECTION("by its own option") {
    CHECK(scene.deliver("billing", {"Ping"}, from_now) == Numbers{2});
  }
  SECTION("by the relay's") {
    Relay relay{scene.store, scene.logged({.start = Start::now})};
    relay.on<Ping>("billing").adds(scene.add_effect);
    testing::drain(relay);
    CHECK(scene.effects() == Numbers{2});
  }
  CHECK(scene.deliver("billing", {"Ping"}, from_beginning).empty());
  CHECK(scene.deliver("billing", {"Pi*"}, {}).empty());
}

TEST_CASE("a relay cannot start all of its subscribers at the beginning") {
  CHECK_THROWS_WITH(validate(RelayOptions{.start = Start::beginning}), contains("only be \"now\""));
}

TEST_CASE("a new tag needs a start too, and its history takes its place among the other tags") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("billing", {"order.paid"});
  for (const int n : up_to(4))
    scene.append_as(n % 2 == 0 ? "order.placed" : "order.paid", n, {.key = "k"});
  scene.deliver("audit", {"*"}, {});
  CHECK_THROWS_WITH(scene.deliver("billing", {"order.*"}, {}),
                    contains("has a new tag") && contains("\"order.placed\""));
  CHECK(scene.deliver("billing", {"order.*"}, from_beginning) == up_to(4));
}

TEST_CASE("a new tag gets its history, though cleanup has taken later rows of the others") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("archive", {"b"});
  scene.append_as("b", 1);
  scene.append_as("a", 2);
  REQUIRE(scene.deliver("billing", {"a"}, {}) == Numbers{2});
  scene.clock.advance(days{40});
  REQUIRE(scene.store.cleanup().events == 1);
  CHECK(scene.deliver("billing", {"a", "b"}, from_beginning) == Numbers{1});
  CHECK(scene.log.has("warning", "history is gone"));
}

TEST_CASE("a subscriber that comes back does not get again what cleanup has forgotten") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("archive", {"Ping"});
  scene.append(1);
  scene.deliver("mail");
  scene.clock.advance(days{8});
  REQUIRE(scene.store.cleanup().events == 1);
  scene.operations.unsubscribe("mail");
  scene.append(2);
  scene.deliver("audit", {"Ping"}, from_now);
  CHECK(scene.deliver("mail", {"Ping"}, from_beginning) == Numbers{2});
}

TEST_CASE("a tag that comes back does not bring again what cleanup has forgotten") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("archive", {"b"});
  scene.append_as("b", 1);
  REQUIRE(scene.deliver("mail", {"a", "b"}, {}) == Numbers{1});
  scene.operations.unsubscribe("mail");
  scene.clock.advance(days{8});
  scene.append_as("b", 2);
  scene.deliver("mail", {"a"}, {});
  REQUIRE(scene.store.cleanup().events == 1);
  CHECK(scene.deliver("mail", {"a", "b"}, from_beginning) == Numbers{2});
}

TEST_CASE("a catch-up copies an event that loses one of its rows meanwhile") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("archive", {"Ping"});
  scene.append_all(up_to(1000));
  const std::string last = literal(scene.append(1001).str());
  scene.deliver("audit");
  const std::string source = scene.db.value(
      "SELECT min(CAST(id AS text)) FROM outbox_events WHERE coalesce(origin_id, id) = " + last);
  // The first batch wakes the relays.
  const detail::StoreCore::Listener discarder{
      *detail::Access::core(scene.store), [&](detail::News) {
        scene.db.sql("DELETE FROM outbox_events WHERE id = " + literal(source));
      }};
  CHECK(scene.deliver("billing", {"Ping"}, from_beginning) == up_to(1001));
}

TEST_CASE("a keyed event that died for want of a subscription is revived in its place") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "k"});
  let_unmatched_die(scene);
  REQUIRE(scene.counts() == "1 failed");
  scene.append(2, {.key = "k"});
  SECTION("before one that is new") {}
  SECTION("before one that died too") { let_unmatched_die(scene); }
  SECTION("before one that is being retried") { scene.deliver("bystander", {"unrelated"}, {}); }
  SECTION("after it was requeued too early") {
    scene.deliver("bystander", {"unrelated"}, {});
    REQUIRE(scene.operations.requeue({}) == 1);
  }
  SECTION("when no place was noted for it") {
    scene.deliver("bystander", {"unrelated"}, {});
    scene.db.sql("UPDATE outbox_events SET first_position = NULL WHERE failed_at IS NOT NULL");
  }

  Journal<Event> billed;
  Relay relay{scene.store, scene.logged()};
  relay.on("audit", {"Ping"}).calls([](const Event&) {});
  relay.on("billing", {"Pi*"}).calls([billed](const Event& event) { billed.add(event); });
  testing::drain(relay);
  REQUIRE(billed.size() == 2);
  CHECK(number_of(billed.entries().at(0)) == 1);
  CHECK(billed.entries().at(0).attempt == 1);
  CHECK(scene.counts() == "4 processed");
  CHECK(scene.deliver("search", {"Ping"}, from_beginning) == Numbers{1, 2});
}

TEST_CASE("an event that had no subscription keeps its place among those of its key that had one") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("billing", {"order.paid"});
  for (const int n : up_to(5))
    scene.append_as(n % 2 == 0 ? "order.placed" : "order.paid", n, {.key = "k"});
  let_unmatched_die(scene);
  SECTION("for the subscriber that gains its tag") {
    CHECK(scene.deliver("billing", {"order.*"}, {}) == up_to(5));
  }
  SECTION("in a new subscriber's history") {
    CHECK(scene.deliver("search", {"order.*"}, from_beginning) == up_to(5));
  }
}

TEST_CASE("a dead letter with no key and no subscription is revived only from the beginning") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  let_unmatched_die(scene);
  CHECK(scene.deliver("audit").empty());
  CHECK(scene.deliver("billing", {"Ping"}, from_beginning) == Numbers{1});
}

TEST_CASE("a catch-up that was cut short goes on at the next start, before any newer event") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all(up_to(1200), {.key = "k"});
  scene.deliver("audit");
  {
    // The first batch wakes the relays, and the worker ends there.
    const detail::StoreCore::Listener killer{*detail::Access::core(scene.store),
                                             [](detail::News) { throw Unavailable{"killed"}; }};
    REQUIRE_THROWS_AS(scene.deliver("billing", {"Ping"}, from_beginning), Unavailable);
  }
  REQUIRE(scene.counts() == "1000 pending, 1200 processed");
  CHECK_THAT(scene.notes(), contains("\"billing\" is being renamed or given its history"));
  scene.append(1201, {.key = "k"});
  scene.deliver("audit");

  Journal<int> got;
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("billing").calls([got](const Ping& ping) { got.add(ping.n); });
  CHECK(relay.drain_once().processed == 1201);
  CHECK(got.entries() == up_to(1201));
}

TEST_CASE("workers that start together beside a producer give a subscriber its history once") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  constexpr int history = 1500;
  constexpr int all = history + 20;
  box.append_all(up_to(history), {.key = "k"});
  Relay auditor{box.store, box.logged({.poll_interval = 50ms})};
  auditor.on<Ping>("audit").calls([](const Ping&) {});
  auditor.drain_once();
  auditor.start();

  Journal<int> got;
  std::vector<Relay> workers;
  for (int made = 0; made < 2; ++made) {
    workers.emplace_back(box.db.open(), box.logged({.poll_interval = 50ms}))
        .on<Ping>("billing", from_beginning)
        .calls([got](const Ping& ping) { got.add(ping.n); });
  }
  race(3, [&](int at) {
    if (at < 2) return workers[at].start();
    for (int n = history + 1; n <= all; ++n) box.append(n, {.key = "k"});
  });
  const std::string done = std::to_string(2 * all) + " processed";
  CHECK(box.counts_when(done) == done);
  CHECK(got.entries() == up_to(all));
}

TEST_CASE("a relay that is refused once its database is back says so, and goes on when it may") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1);
  Relay auditor{box.store, box.logged()};
  auditor.on<Ping>("audit").calls([](const Ping&) {});
  testing::Failpoints failpoints{box.store};
  failpoints.once(Failpoint::before_subscribe, [&] {
    testing::drain(auditor);
    throw Unavailable{"down"};
  });
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("billing").adds(box.add_effect);
  relay.start();
  CHECK(eventually([&] { return box.log.has("warning", "were routed without it"); }));
  CHECK_THAT(relay.health().store_error.value_or(""), contains("start = "));

  Operations{box.store}.subscribe("billing", {"Ping"});
  box.append(2);
  CHECK(eventually([&] { return box.effects() == Numbers{2} && relay.health().ok(); }));
}

TEST_CASE("work exits 2 for a subscriber that has missed events, until its file has a start") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append_file(numbered_events(5));
  outbox.work_once();
  const std::string billing =
      "[[subscriber]]\nname = \"billing\"\ntype = \"stdout\"\ntags = [\"*\"]\n";
  const Finished refused = outbox.run(
      {"work", "--config", outbox.config("[retention]\nprocessed = \"1d\"\n" + billing)});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, contains("start = \"beginning\""));
  CHECK(outbox.open().retention() == Retention{});

  CHECK(printed(outbox.work_once(billing + "start = \"beginning\"\n"), "payload") == numbers(5));
  CHECK(outbox.work_once(billing + "start = \"beginning\"\n").empty());
  CHECK_THAT(outbox.run({"doctor"}).out, contains("`start` has done its work"));
}

}  // namespace
}  // namespace onceward::test
