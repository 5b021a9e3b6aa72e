// Which rows a claim leases.

#include <algorithm>
#include <onceward/operations.hpp>

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a claim leases the oldest due rows, up to its limit, and counts the attempt") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1, {.delay = 2s});
  box.append(2, {.delay = 1h});
  box.append_all({3, 4});
  box.clock.advance(5s);
  box.append(5);
  box.worker.demand().rows = 3;

  const ClaimedRows rows = box.worker.claim();
  REQUIRE(sorted(numbers_of(rows)) == Numbers{1, 3, 4});
  CHECK(rows[0].event.attempt == 1);
  CHECK(rows[0].demand == 0U);
  CHECK(box.of(rows[0].ref.id, "subscriber") == "worker");
  CHECK(box.of(rows[0].ref.id, "claimed_until") ==
        std::to_string((box.clock.now() + Worker::lease).time_since_epoch().count()));
  CHECK(numbers_of(box.worker.claim()) == Numbers{5});
  CHECK(box.worker.claim().empty());
}

TEST_CASE("a claim of only new rows honours a pause, and leaves all others to a full claim") {
  ON_EACH_STORE_BUT_D1(kind, "every claim there is a full one");
  Claims box{kind};
  box.append(1);
  box.worker.settle(box.worker.claim(), Action::release);
  box.append(2, {.key = "k"});
  box.append(3);

  box.worker.request.only_new = true;
  CHECK(numbers_of(box.worker.claim()) == Numbers{3});
  box.db.sql("UPDATE outbox_subscribers SET paused = true");
  box.append(4);
  CHECK(box.worker.claim().empty());

  box.db.sql("UPDATE outbox_subscribers SET paused = false");
  box.worker.request.only_new = false;
  CHECK(sorted(numbers_of(box.worker.claim())) == Numbers{1, 2, 4});
}

TEST_CASE("a claim of only new rows leases and routes a row as a full claim does") {
  ON_EACH_STORE_BUT_D1(kind, "every claim there is a full one");
  Claims box{kind};
  box.worker.request.only_new = GENERATE(false, true);
  CAPTURE(box.worker.request.only_new);

  SECTION("with one subscriber") {
    box.append(1, {.headers = {{"trace", "t"}}});
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(numbers_of(rows) == Numbers{1});
    CHECK(rows[0].demand == 0U);
    CHECK(rows[0].event.attempt == 1);
    CHECK(rows[0].headers_json == R"({"trace":"t"})");
    CHECK(box.of(rows[0].ref.id, "subscriber") == "worker");
    CHECK(box.of(rows[0].ref.id, "claimed_until") ==
          std::to_string((box.clock.now() + Worker::lease).time_since_epoch().count()));
    CHECK(box.worker.claim().empty());
    box.worker.settle(rows, Action::processed);
    CHECK(box.state(rows[0].ref.id) == "processed/1");
  }
  SECTION("with a subscriber in another process") {
    Operations{box.store}.subscribe("zealous", {"P*"});
    box.append(1);
    CHECK(numbers_of(box.worker.claim()) == Numbers{1});
    CHECK(box.counts() == "1 pending, 1 running");
  }
  SECTION("that is not due") {
    box.append(1, {.delay = 1h});
    CHECK(box.worker.claim().empty());
  }
  SECTION("whose headers are past their limit") {
    box.db.sql(
        "INSERT INTO outbox_events (event_tag, payload, available_at, headers) VALUES ('Ping', "
        "'{}', 1, '" +
        std::string(limits::headers_bytes + 1, ' ') + "')");
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(rows.size() == 1);
    CHECK(rows[0].defect);
  }
}

TEST_CASE("workers that claim at once never get the same row") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(400));
  const Journal<int> claimed;
  race(4, [&](int) {
    const Store store = box.db.open();
    Worker worker{store, "worker"};
    worker.demand().rows = 7;
    for (ClaimedRows rows; !(rows = worker.claim()).empty();) {
      for (const int n : numbers_of(rows)) claimed.add(n);
    }
  });
  CHECK(sorted(claimed.entries()) == up_to(400));
}

TEST_CASE("an expired lease is handed over as a crash, and its old fence then changes nothing") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  const EventId id = box.append(1, {.key = key});
  const ClaimedRows lost = box.worker.claim();
  box.clock.advance(Worker::lease - 1ms);
  REQUIRE(box.worker.claim().empty());
  box.clock.advance(2ms);

  const ClaimedRows expired = box.worker.claim();
  REQUIRE(expired.size() == 1);
  CHECK(expired[0].expired);
  CHECK(expired[0].event.attempt == 1);
  box.worker.settle(expired, Action::recover);
  const ClaimedRows fresh = box.worker.claim();
  REQUIRE(fresh.size() == 1);
  CHECK_FALSE(fresh[0].expired);
  CHECK(fresh[0].expiries == 1);

  const Rows before = box.db.sql("SELECT * FROM outbox_events");
  for (const Action action : {Action::processed, Action::retry, Action::dead, Action::postpone,
                              Action::release, Action::recover}) {
    box.worker.settle(lost, action);
  }
  CHECK(box.db.sql("SELECT * FROM outbox_events") == before);
  CHECK(box.worker.claim().empty());
  box.worker.settle(fresh, Action::processed);
  CHECK(box.state(id) == "processed/2");
}

TEST_CASE("a lease that ends more than twice its length from now is reclaimable") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  box.append(1, {.key = key});
  box.clock.advance(24h);
  REQUIRE(box.worker.claim().size() == 1);
  box.clock.advance(-Worker::lease);
  CHECK(box.worker.claim().empty());
  box.clock.advance(-1h);
  CHECK(box.worker.claim().size() == 1);
}

TEST_CASE("a suspect row is claimed only on request, and one at a time") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  box.append(3, {.key = "k"});
  std::vector<detail::Settlement> crashes;
  for (const auto& row : box.worker.claim()) {
    crashes.push_back(
        {.ref = row.ref, .action = Action::recover, .error = "lost", .suspect = true});
  }
  REQUIRE(crashes.size() == 3);
  box.worker.backend().settle(crashes);
  box.append(4);

  CHECK(numbers_of(box.worker.claim()) == Numbers{4});
  box.worker.demand().take_suspect = true;
  for (int round = 0; round < 3; ++round) {
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(rows.size() == 1);
    CHECK(rows[0].suspect);
  }
}

TEST_CASE("the rows behind a finished suspect do not wait for leave to take suspects") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2}, {.key = "k", .group = GENERATE(std::optional<std::string>{}, "shop")});
  box.worker.backend().settle(std::vector{detail::Settlement{
      .ref = box.worker.claim().at(0).ref, .action = Action::release, .suspect = true}});
  box.worker.demand().take_suspect = true;
  const ClaimedRows suspects = box.worker.claim();
  REQUIRE(numbers_of(suspects) == Numbers{1});

  box.worker.demand().take_suspect = false;
  CHECK(box.worker.claim().empty());
  box.worker.settle(suspects, Action::processed);
  CHECK(numbers_of(box.worker.claim()) == Numbers{2});
}

TEST_CASE("each subscriber that asks for a suspect gets one, within its limit of rows") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  std::vector<detail::Demand>& demands = box.worker.request.demands;
  for (const char* name : {"second", "third"}) demands.push_back(Worker{box.store, name}.demand());
  box.append(1, {.key = key});
  box.append(2);
  std::vector<detail::Settlement> crashes;
  for (const auto& row : box.worker.claim()) {
    crashes.push_back({.ref = row.ref, .action = Action::release, .suspect = true});
  }
  REQUIRE(crashes.size() == 6);
  box.worker.backend().settle(crashes);
  box.append_all({3, 4, 5});

  for (detail::Demand& demand : demands) demand.rows = 3;
  demands[0].take_suspect = demands[2].take_suspect = true;
  Numbers rows(3);
  Numbers suspects(3);
  for (const auto& row : box.worker.claim()) {
    ++rows.at(row.demand.value());
    if (row.suspect) ++suspects.at(*row.demand);
  }
  CHECK(suspects == Numbers{1, 0, 1});
  CHECK(rows == Numbers{3, 3, 3});
}

TEST_CASE("a claim leases nothing once its relay has stopped") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1);
  std::stop_source halt;
  box.worker.request.stop = halt.get_token();
  halt.request_stop();
  CHECK_THROWS_AS(box.worker.claim(), StoreError);
  CHECK(box.counts() == "1 pending");
}

TEST_CASE("a key is claimed a run at a time, by one worker, from its first unfinished row") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all(up_to(5), {.key = "k"});
  box.worker.demand().run = 3;
  const ClaimedRows run = box.worker.claim();
  REQUIRE(numbers_of(run) == Numbers{1, 2, 3});
  box.append(6, {.key = "k"});
  CHECK(box.worker.claim().empty());

  box.worker.settle(run[0], Action::processed);
  CHECK(box.worker.claim().empty());
  box.worker.settle(run[1], Action::retry, 1s);
  box.worker.settle(run[2], Action::release);
  CHECK(box.worker.claim().empty());
  box.clock.advance(1s);
  CHECK(numbers_of(box.worker.claim()) == Numbers{2, 3, 4});
}

TEST_CASE("a run ends before a row that is not due") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1, {.key = "k"});
  box.append(2, {.key = "k", .delay = 1h});
  box.append(3, {.key = "k"});
  box.worker.demand().run = 10;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1});
}

TEST_CASE("a paused subscriber's rows wait, and those of others do not") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  Worker second{box.store, "second"};
  box.append(1);
  box.append(2, {.key = "k"});
  box.db.sql("UPDATE outbox_subscribers SET paused = true WHERE name = 'worker'");
  CHECK(box.worker.claim().empty());
  CHECK(sorted(numbers_of(second.claim())) == Numbers{1, 2});
  CHECK(box.store.status().subscribers.at(1).paused);

  box.db.sql("UPDATE outbox_subscribers SET paused = false");
  CHECK(sorted(numbers_of(box.worker.claim())) == Numbers{1, 2});
}

}  // namespace
}  // namespace onceward::test
