// What an operation id and an event's own id make a repeat of, and for how long.

#include <onceward/operations.hpp>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using std::chrono::days;

std::vector<Appended> append_all(Outbox& box, const std::vector<NewEvent>& events) {
  return box.store.transact([&](Transaction& tx) { return tx.append_all(events); });
}

/// The index of the event that is refused. The transaction commits nonetheless.
std::optional<std::size_t> conflict_in(Outbox& box, const std::vector<NewEvent>& events) {
  std::optional<std::size_t> culprit;
  box.store.transact([&](Transaction& tx) {
    try {
      tx.append_all(events);
    } catch (const Conflict& conflict) {
      culprit = conflict.index();
    }
  });
  return culprit;
}

/// Delivers every event, and lets cleanup delete its row.
void deliver_and_clean(Outbox& box, testing::ManualClock& clock) {
  Relay relay{box.store};
  relay.on<Ping>("mailer").calls([](const Ping&) {});
  relay.drain_once();
  clock.advance(days{8});
  box.store.cleanup();
  REQUIRE(box.counts() == "nothing");
}

TEST_CASE("an event that comes again under its own id is skipped") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = EventId::generate();
  const auto appended = append_all(box, std::vector(2, encode(Ping{1}, {.id = id})));

  CHECK_FALSE(appended.at(0).duplicate);
  CHECK(appended.at(1).duplicate);
  CHECK(box.append(1, {.id = id}) == id);
  CHECK(box.pings() == Numbers{1});
}

TEST_CASE("another event under a known id is a conflict that appends nothing") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId id = box.append(1);
  const EventId fresh = EventId::generate();
  CHECK_THROWS_AS(box.append({"Other", R"({"n":1})", {.id = id}}), Conflict);
  CHECK(conflict_in(box, {encode(Ping{2}, {.id = fresh}), encode(Ping{3}, {.id = id})}) == 1U);
  CHECK(conflict_in(box, {encode(Ping{4}, {.id = fresh}), encode(Ping{5}, {.id = fresh})}) == 1U);
  CHECK(box.pings() == Numbers{1});

  CHECK(append_all(box, {encode(Ping{1}, {.id = id})}).at(0).duplicate);
  box.append(6, {.id = fresh});
  CHECK(box.pings() == Numbers{1, 6});
}

TEST_CASE("another tag under a known operation id is a conflict, and another payload a repeat") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId first = box.append(1, {.operation_id = "order-7"});
  const NewEvent paid{"Paid", "1", {.operation_id = "order-7"}};
  CHECK_THROWS_AS(box.append(paid), Conflict);
  CHECK_THROWS_WITH(box.append(paid), contains("order-7") && contains("Ping") && contains("Paid"));
  box.db.own_transaction(TestDatabase::Ending::commit, [&](auto& tx) {
    CHECK_THROWS_AS(box.store.append(tx, paid), Conflict);
    box.store.append(tx, Ping{2});
  });

  CHECK(box.append(3, {.operation_id = "order-7"}) == first);
  CHECK(box.pings() == Numbers{1, 2});
  CHECK(box.counts() == "2 pending");
}

TEST_CASE("two tags under one operation id in one append_all append nothing, and leave it free") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  CHECK(conflict_in(box, {encode(Ping{1}),
                          {"Placed", "1", {.operation_id = "op"}},
                          {"Paid", "1", {.operation_id = "op"}}}) == 2U);
  CHECK(box.counts() == "nothing");
  box.append(2, {.operation_id = "op"});
  CHECK(box.pings() == Numbers{2});
}

TEST_CASE("in a long list, each repeat of an operation id gets the first event's id") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const auto event = [](std::size_t number) {
    return NewEvent{"Placed", "1", {.operation_id = R"(é'"\{, )" + std::to_string(number)}};
  };
  // More than PostgreSQL takes in one statement. D1 rations them.
  const std::size_t distinct = kind == StoreKind::d1 ? 110 : 1100;
  std::vector<NewEvent> earlier;
  for (std::size_t number = 0; number < distinct; number += 3) earlier.push_back(event(number));
  const std::vector<Appended> known = append_all(box, earlier);

  std::vector<NewEvent> events;
  events.reserve(distinct + 10);
  for (std::size_t at = 0; at < distinct + 10; ++at) events.push_back(event(at % distinct));
  const std::vector<Appended> results = append_all(box, events);
  REQUIRE(results.size() == events.size());
  for (std::size_t at = 0; at < results.size(); ++at) {
    const std::size_t number = at % distinct;
    CAPTURE(at);
    REQUIRE(results[at].duplicate == (number % 3 == 0 || at >= distinct));
    REQUIRE(results[at].id == (number % 3 == 0 ? known[number / 3] : results[number]).id);
  }
  CHECK(box.counts() == std::to_string(distinct) + " pending");
}

TEST_CASE("an operation id that was stored with no tag, as release 0.1 did, is a repeat") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId first = box.append(1, {.operation_id = "op"});
  box.db.sql("UPDATE outbox_intents SET fingerprint = ''");
  CHECK(box.append(2, {.operation_id = "op"}) == first);
  CHECK(box.pings() == Numbers{1});
}

TEST_CASE("an event's own id outlives its row, for as long as receipts") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const AppendOptions own{.id = EventId::generate()};
  const AppendOptions borrowed{.id = EventId::generate()};
  box.append(1, own);
  box.db.own_transaction(TestDatabase::Ending::commit,
                         [&](auto& tx) { box.store.append(tx, Ping{2}, borrowed); });
  deliver_and_clean(box, clock);

  clock.advance(days{21});
  box.store.cleanup();
  CHECK(append_all(box, {encode(Ping{1}, own)}).at(0).duplicate);
  CHECK(box.append(2, borrowed) == borrowed.id);
  CHECK_THROWS_AS(box.append(3, own), Conflict);
  CHECK_THROWS_AS(box.append({"Other", R"({"n":1})", own}), Conflict);
  CHECK(box.counts() == "nothing");

  clock.advance(days{2});
  CHECK(box.store.cleanup().operations == 2);
  box.append(3, own);
  CHECK(box.pings() == Numbers{3});
}

TEST_CASE("an event's own id is known after one subscriber's copy is discarded") {
  ON_EACH_STORE(kind);
  const std::string failing = GENERATE("first", "second");
  Outbox box{kind};
  Journal<std::string> calls;
  Relay relay{box.store, box.logged()};
  for (const std::string name : {"first", "second"}) {
    relay.on<Ping>(name).calls([calls, name, failing](const Ping&) {
      calls.add(name);
      if (name == failing) throw PermanentError{"refused"};
    });
  }
  const AppendOptions own{.id = EventId::generate()};
  box.append(1, own);
  relay.drain_once();
  REQUIRE(Operations{box.store}.discard({.subscriber = failing}) == 1);

  CHECK(append_all(box, {encode(Ping{1}, own)}).at(0).duplicate);
  relay.drain_once();
  CHECK(calls.size() == 2);
}

TEST_CASE("the id of a row from a plain INSERT is known, and remembered from its first repeat") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const AppendOptions own{.id = EventId::generate()};
  box.db.sql("INSERT INTO outbox_events (id, event_tag, payload) VALUES (" +
             literal(own.id->str()) + R"(, 'Ping', '{"n":1}'))");
  CHECK_THROWS_AS(box.append(2, own), Conflict);
  CHECK(append_all(box, {encode(Ping{1}, own)}).at(0).duplicate);

  deliver_and_clean(box, clock);
  CHECK(append_all(box, {encode(Ping{1}, own)}).at(0).duplicate);
  CHECK(box.counts() == "nothing");
}

TEST_CASE("an event with an id and an operation id is a repeat by either") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const EventId id = EventId::generate();
  const EventId unused = EventId::generate();
  box.append(1, {.operation_id = "a", .id = id});
  deliver_and_clean(box, clock);

  CHECK(box.append(1, {.id = id}) == id);
  CHECK(box.append(1, {.operation_id = "b", .id = id}) == id);
  CHECK(box.append(2, {.operation_id = "b", .id = unused}) == id);
  CHECK_THROWS_AS(box.append(3, {.operation_id = "c", .id = id}), Conflict);
  CHECK(box.counts() == "nothing");

  // Neither the id of a repeat nor the operation id of a conflict was used up.
  CHECK(box.append(4, {.operation_id = "c", .id = unused}) == unused);
  CHECK(box.pings() == Numbers{4});
}

TEST_CASE("an id that was rolled back is not remembered") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const AppendOptions own{.id = EventId::generate()};
  box.db.own_transaction(TestDatabase::Ending::rollback,
                         [&](auto& tx) { box.store.append(tx, Ping{1}, own); });
  box.append(2, own);
  CHECK(box.pings() == Numbers{2});
}

}  // namespace
}  // namespace onceward::test
