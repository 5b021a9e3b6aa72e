#include "tests/operations/scene.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("requeue and discard touch only the dead letters that are selected") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("mail", {"Ping"});
  const EventId first = scene.append(1);
  const EventId second = scene.append(2);
  const EventId third = scene.append(3);
  scene.deliver("crm", [](int n) {
    if (n < 3) reject(n);
  });
  scene.deliver("mail", [](int n) { n < 3 ? reject(n) : stumble(n); });
  REQUIRE(scene.counts() == "1 pending, 1 processed, 4 failed");

  CHECK(scene.operations.requeue({.ids = {third}}) == 0);
  CHECK(scene.operations.discard({.ids = {third}}) == 0);
  const std::vector<EventId> none;
  CHECK(scene.operations.discard({.ids = none}) == 0);
  CHECK(scene.operations.requeue({.ids = none}) == 0);
  CHECK(scene.operations.retry({.ids = none}) == 0);
  CHECK(scene.operations.replay({.ids = none, .subscriber = "crm"}).replayed == 0);
  CHECK(scene.operations.list({.ids = none}).rows.empty());
  CHECK_THROWS_AS(scene.operations.requeue({.ids = {first, EventId::generate()}}), NotFound);
  CHECK_THROWS_AS(scene.operations.discard({.subscriber = "nobody"}), NotFound);
  CHECK(scene.counts() == "1 pending, 1 processed, 4 failed");

  CHECK(scene.operations.requeue({.ids = {first}}) == 2);
  CHECK(scene.state(first) == "pending/0");
  CHECK(scene.operations.discard({.ids = {second}, .subscriber = "mail"}) == 1);
  CHECK(scene.operations.requeue({}) == 1);
  CHECK(scene.deliver("crm") == Numbers{1, 2});
  CHECK(scene.deliver("mail") == Numbers{1});
}

TEST_CASE("requeue and discard each free the key that a dead letter blocked") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all({1, 2, 3}, {.key = "a"});
  scene.append_all({4, 5}, {.key = "b"});
  scene.deliver("crm", reject);
  REQUIRE(scene.deliver("crm").empty());
  CHECK(scene.operations.requeue({.key = "a"}) == 1);
  CHECK(scene.deliver("crm") == Numbers{1, 2, 3});
  CHECK(scene.operations.discard({.key = "b"}) == 1);
  CHECK(scene.deliver("crm") == Numbers{5});
}

TEST_CASE("a worker that held a row before it was requeued cannot settle it") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Worker frozen{scene.store, "crm"};
  const EventId id = scene.append(1);
  const ClaimedRows held = frozen.claim();
  scene.db.sql("UPDATE outbox_events SET failed_at = 1");
  REQUIRE(scene.operations.requeue({}) == 1);
  frozen.settle(held, Action::processed);
  frozen.settle(held, Action::dead);
  CHECK(scene.state(id) == "pending/0");
  CHECK(scene.deliver("crm") == Numbers{1});
}

TEST_CASE("long repairs go in batches and can stop and never take a row twice") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all(up_to(2500));
  const auto kill_all = [&] { scene.db.sql("UPDATE outbox_events SET failed_at = 1"); };
  kill_all();
  std::vector<std::int64_t> reports;
  const auto note_and_kill = [&](std::int64_t rows) {
    reports.push_back(rows);
    kill_all();
  };
  CHECK(scene.operations.requeue({}, {note_and_kill}) == 2500);
  CHECK(reports == std::vector<std::int64_t>{1000, 2000, 2500});

  std::stop_source stop;
  CHECK(scene.operations.discard(
            {}, {[&](std::int64_t) { stop.request_stop(); }, stop.get_token()}) == 1000);
  CHECK(scene.pings().front() == 1001);
}

TEST_CASE("retry ends a backoff and leaves a deliberate delay") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(1);
  scene.append_all({2, 3}, {.key = "k"});
  scene.append(4, {.delay = 1h});
  scene.deliver("crm", stumble);
  REQUIRE(scene.deliver("crm").empty());
  CHECK(scene.operations.retry({}) == 2);
  CHECK(scene.operations.retry({}) == 0);
  CHECK(scene.state(id) == "pending/1");
  CHECK(sorted(scene.deliver("crm")) == Numbers{1, 2, 3});
}

TEST_CASE("a pause holds one subscriber's events in every process until it is resumed") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Operations elsewhere{scene.db.open()};
  CHECK_THROWS_AS(elsewhere.pause("crm"), NotFound);
  elsewhere.subscribe("crm", {"Ping"});
  elsewhere.pause("crm");
  scene.append(1);
  scene.append(2, {.key = "k"});
  CHECK(sorted(scene.deliver("mail")) == Numbers{1, 2});
  CHECK(scene.deliver("crm").empty());
  elsewhere.resume("crm");
  CHECK(sorted(scene.deliver("crm")) == Numbers{1, 2});
}

TEST_CASE("a repair wakes a running relay") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("crm", reject);
  const Counter delivered;
  Relay relay{scene.store, scene.logged({.poll_interval = 1h})};
  relay.on<Ping>("crm").calls([delivered](const Ping&, Call&) { delivered.add(); });
  relay.start();
  scene.append(2);
  REQUIRE(delivered.reaches(1));
  scene.operations.requeue({});
  CHECK(delivered.reaches(2));
}

TEST_CASE("unsubscribe drops a backlog only when told to and only the subscriber's own") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping", "crm.*"});
  scene.operations.subscribe("mail", {"Ping"});
  scene.append(1);
  scene.append_all({2, 3}, {.key = "k"});
  scene.deliver("crm", [](int n) {
    if (n == 2) reject(n);
  });
  scene.append(4);
  scene.append({"crm.only", "{}"});

  CHECK_THROWS_WITH(scene.operations.unsubscribe("crm"),
                    contains("3 pending, 0 running and 1 failed"));
  CHECK_THROWS_AS(scene.operations.unsubscribe("nobody", OnBacklog::discard), NotFound);
  CHECK(scene.db.count("outbox_subscriptions") == 3);
  CHECK(scene.operations.unsubscribe("crm", OnBacklog::discard) == 3);
  CHECK(scene.db.count("outbox_keys WHERE lane = 'crm'") == 0);
  CHECK(sorted(scene.deliver("mail")) == up_to(4));
  CHECK(scene.counts() == "5 processed");

  CHECK(scene.operations.unsubscribe("mail") == 0);
  CHECK(scene.operations.backlog().subscribers.empty());
}

}  // namespace
}  // namespace onceward::test
