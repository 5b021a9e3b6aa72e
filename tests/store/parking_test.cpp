// Rows that wait under a tag which only another release of their subscriber handles.

#include <onceward/operations.hpp>

#include "tests/store/worker.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using Key = std::optional<std::string>;

/// Two releases of one subscriber. The older handles only `Ping`.
struct Releases : Outbox {
  explicit Releases(StoreKind kind) : Outbox{kind} {
    Operations{store}.subscribe("worker", {"new.*"});
    newer.demand().tags = {"new.*"};
    older.demand().run = newer.demand().run = 10;
  }

  EventId add(const std::string& tag, int n, const Key& key) {
    return append({tag, R"({"n":)" + std::to_string(n) + "}", {.key = key}});
  }

  Worker older{store, "worker"};
  Worker newer{store, "worker"};
};

Numbers deliver_all(Worker& worker) {
  Numbers numbers;
  for (ClaimedRows rows; !(rows = worker.claim()).empty(); worker.settle(rows, Action::processed)) {
    for (const int n : numbers_of(rows)) numbers.push_back(n);
  }
  return numbers;
}

TEST_CASE("parked rows are delivered by just the patterns that match their tags") {
  ON_EACH_STORE(kind);
  const bool keyed = GENERATE(false, true);
  Releases box{kind};
  const std::vector<std::string> tags{"new.a", "new.ab", "new.é", "new." + std::string(251, 'z')};
  for (const int n : up_to(4)) box.add(tags[n - 1], n, keyed ? Key{std::to_string(n)} : Key{});
  box.add("Ping", 5, keyed ? Key{"5"} : Key{});
  REQUIRE(deliver_all(box.older) == Numbers{5});

  const auto deliver = [&](const std::string& pattern) {
    box.newer.demand().tags = {"Ping", pattern};
    return sorted(deliver_all(box.newer));
  };
  CHECK(deliver("new.").empty());
  CHECK(deliver("new.a") == Numbers{1});
  CHECK(deliver(tags[3]) == Numbers{4});
  CHECK(deliver("new.ab*") == Numbers{2});
  CHECK(deliver("*") == Numbers{3});
  CHECK(box.counts() == "5 processed");
}

TEST_CASE("rows that were parked under several tags come back oldest first") {
  ON_EACH_STORE(kind);
  Releases box{kind};
  for (const int n : up_to(12)) box.add(n % 2 == 0 ? "new.a" : "new.b", n, {});
  REQUIRE(deliver_all(box.older).empty());
  REQUIRE(deliver_all(box.older).empty());

  box.newer.demand().tags = {"new.a", "new.b"};
  box.newer.demand().rows = 2;

  CHECK(deliver_all(box.newer) == up_to(12));
}

TEST_CASE("a parked row is delivered once its tag has been corrected by hand") {
  ON_EACH_STORE(kind);
  const Key key = GENERATE(Key{}, Key{"k"});
  Releases box{kind};
  box.add("new.a", 1, key);
  REQUIRE(deliver_all(box.older).empty());
  REQUIRE(deliver_all(box.older).empty());

  box.db.sql("UPDATE outbox_events SET event_tag = 'Ping'");

  CHECK(deliver_all(box.older) == Numbers{1});
}

TEST_CASE("a key whose tags two releases share out is delivered in order") {
  ON_EACH_STORE(kind);
  Releases box{kind};
  for (const int n : up_to(6)) box.add(n % 3 == 0 ? "Ping" : "new.a", n, "k");

  CHECK(deliver_all(box.older).empty());
  CHECK(deliver_all(box.newer) == Numbers{1, 2});
  CHECK(deliver_all(box.older) == Numbers{3});
  CHECK(deliver_all(box.newer) == Numbers{4, 5});
  CHECK(deliver_all(box.older) == Numbers{6});
}

TEST_CASE("a parked key goes on when its first row is deleted or finished by hand") {
  ON_EACH_STORE(kind);
  const std::string change =
      GENERATE("DELETE FROM outbox_events", "UPDATE outbox_events SET processed_at = 1");
  Releases box{kind};
  const EventId first = box.add("new.a", 1, "k");
  box.add("Ping", 2, "k");
  REQUIRE(deliver_all(box.older).empty());

  box.db.sql(change + " WHERE id = " + literal(first.str()));

  CHECK(deliver_all(box.older) == Numbers{2});
}

TEST_CASE("a key goes on when a worker whose lease ran out settles a row that the others lack") {
  ON_EACH_STORE(kind);
  Releases box{kind};
  testing::ManualClock clock{box.store};
  box.add("new.a", 1, "k");
  box.add("Ping", 2, "k");
  const ClaimedRows slow = box.newer.claim();
  clock.advance(2 * Worker::lease);
  REQUIRE(deliver_all(box.older).empty());

  box.newer.settle(slow, Action::processed);

  CHECK(deliver_all(box.older) == Numbers{2});
}

TEST_CASE("parked rows count as pending, and follow their subscriber to a new name") {
  ON_EACH_STORE(kind);
  Releases box{kind};
  testing::ManualClock clock{box.store};
  box.add("new.a", 1, {});
  box.add("new.a", 2, "k");
  box.add("Ping", 3, "k");
  REQUIRE(deliver_all(box.older).empty());
  clock.advance(std::chrono::hours{1});

  const Status status = box.store.status();
  CHECK(describe(status.subscribers.at(0).counts) == "3 pending");
  CHECK(status.counts.oldest_pending == std::chrono::hours{1});

  Relay relay{box.store, box.logged()};
  relay.on("renamed", {"Ping", "new.*"}, {.formerly = {"worker"}}).calls([](const Event&) {});
  testing::drain(relay);
  CHECK(box.counts() == "3 processed");
}

}  // namespace
}  // namespace onceward::test
