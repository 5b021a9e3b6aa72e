// The group that an event passes on: to what its handler appends, and to the events of its death.

#include <set>

#include "tests/relay/calls_out.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using GroupNames = std::multiset<std::string>;

/// Of the events with that tag. `-` stands for none.
GroupNames groups_of(const Outbox& box, const std::string& tag) {
  GroupNames groups;
  for (const Event& event : testing::appended(box.store)) {
    if (event.tag == tag) groups.insert(event.group.value_or("-"));
  }
  return groups;
}

void append_heirs(Transaction& tx) {
  tx.append({"Heir", "{}"});
  tx.append({"Stranger", "{}", {.group = "own"}});
}

TEST_CASE("an event that a handler appends gets the group of its cause, unless it has its own") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.group = "acme"});
  box.append(2);
  box.append(3, {.group = "zenith"});
  Relay relay{box.store, box.logged()};
  const auto in_transaction = [](const Ping&, Transaction& tx) { append_heirs(tx); };
  SECTION("sets") { relay.on<Ping>("s").sets(in_transaction); }
  SECTION("adds") { relay.on<Ping>("s").adds(in_transaction); }
  SECTION("a call's own transaction") {
    relay.on<Ping>("s").calls([&](const Ping&) { box.store.transact(append_heirs); });
  }
  SECTION("a call's commit") {
    relay.on<Ping>("s").calls([](const Ping&, Call& call) { call.commit(append_heirs); });
  }
  SECTION("an asynchronous call's commit") {
    relay.on<Ping>("s").calls_async(
        [](const Ping&, const Pending& pending) { pending.commit(append_heirs); });
  }
  SECTION("on_dead") {
    relay.on<Ping>("s")
        .calls([](const Ping&) { throw PermanentError{"declined"}; })
        .on_dead([](const Ping&, const DeadLetter&, Transaction& tx) { append_heirs(tx); });
  }
  testing::drain(relay);
  box.append({"Heir", "{}"});
  CHECK(groups_of(box, "Heir") == GroupNames{"acme", "zenith", "-", "-"});
  CHECK(groups_of(box, "Stranger") == GroupNames{"own", "own", "own"});
}

TEST_CASE("the events of a batch have one group, and a key's stay in order") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Outbox box{kind};
  const std::vector<std::optional<std::string>> groups{std::nullopt, "acme", "zenith"};
  for (const int n : up_to(12)) box.append(n, {.key = key, .group = groups[n / 2 % 3]});
  Numbers got;
  Relay relay{box.store, box.logged()};
  relay.on("s", {"Ping"}).adds_batch([&](std::span<const Event> events, Transaction& tx) {
    for (const Event& event : events) {
      got.push_back(decode<Ping>(event).n);
      tx.append({"Heir", event.payload});
    }
  });
  testing::drain(relay);
  CHECK((key ? got : sorted(got)) == up_to(12));
  CHECK(groups_of(box, "Heir") == groups_of(box, "Ping"));
}

/// Its subscriber refuses every event. It notes the groups of the events that tell of that.
struct GroupMourner : Outbox {
  explicit GroupMourner(StoreKind kind) : Outbox{kind} {
    relay.on("ship", {"Ping"})
        .calls([](const Event&) { throw PermanentError{"declined"}; })
        .on_dead([this](const Event& event, const DeadLetter&, Transaction&) {
          compensated.insert(event.group.value_or("-"));
        });
    relay.on("alerts", {std::string{DeadLetter::event_tag}}).calls([this](const Event& event) {
      told.insert(event.group.value_or("-"));
    });
  }

  GroupNames compensated;
  GroupNames told;
  Relay relay{store, logged()};
};

TEST_CASE("the events that tell of a dead letter have its group") {
  ON_EACH_STORE(kind);
  GroupMourner box{kind};
  box.append(1, {.group = "acme"});
  box.append(2);
  testing::drain(box.relay);
  CHECK(box.told == GroupNames{"acme", "-"});
  CHECK(box.compensated == GroupNames{"acme", "-"});
}

TEST_CASE("a stored group that is not text makes a dead letter, which is still told of") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::d1);
  // Replacing the second with U+FFFD would not change its size.
  const std::string bytes = GENERATE("FF", "F09F98", "610062");
  GroupMourner box{kind};
  const EventId id = box.append(1);
  box.db.sql("UPDATE outbox_events SET group_key = CAST(x'" + bytes + "' AS TEXT)");
  testing::drain(box.relay);
  CHECK(box.state(id) == "dead/1");
  CHECK_THAT(box.of(id, "last_error"), contains("the group") && contains("must be UTF-8"));
  CHECK(box.told == GroupNames{"-"});
  CHECK(box.compensated == GroupNames{"-"});
}

TEST_CASE("the testing kit passes a group on as a relay does") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  const Event event = testing::make_event(Ping{1}, {.group = "acme"});
  SECTION("deliver") {
    Relay relay{box.store, box.logged()};
    relay.on<Ping>("s").adds([](const Ping&, Transaction& tx) { append_heirs(tx); });
    testing::deliver(relay, "s", event);
  }
  SECTION("TestDelivery") {
    testing::TestDelivery call{box.store, "s", event};
    call.commit(append_heirs);
  }
  CHECK(groups_of(box, "Heir") == GroupNames{"acme"});
}

}  // namespace
}  // namespace onceward::test
