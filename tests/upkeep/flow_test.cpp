// What `why`, the backlog and `doctor` say of limits, holds and breakers.

#include <onceward/to_json.hpp>

#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

Backlog::Subscriber first_subscriber(const Scene& scene) {
  return scene.operations.backlog().subscribers.at(0);
}

/// Moves the clock on by minutes, in steps that the worker's heartbeat keeps up with.
void let_minutes_pass(Scene& scene) {
  for (int step = 0; step < 6; ++step) {
    scene.clock.advance(30s);
    const std::int64_t next_step_ms = (scene.clock.now() + 30s).time_since_epoch().count();
    REQUIRE(eventually([&] {
      return scene.db.number("SELECT max(alive_until) FROM outbox_workers") > next_step_ms;
    }));
  }
}

TEST_CASE("an event that waits for a rate is limited and not stuck, while it has a worker") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  EventId waiting;
  {
    const LiveWorker worker{scene, "crm", {"Ping"}, {.rate = "1/1h"}};
    const Timestamp start = scene.clock.now();
    scene.append(1);
    REQUIRE(scene.counts_when("1 processed") == "1 processed");
    waiting = scene.append(2);
    const Explanation answer = scene.why(waiting);
    CHECK(answer.reason == Explanation::Reason::rate);
    CHECK(answer.until >= start + 1h);
    CHECK(answer.until < start + 62min);
    CHECK_THAT(answer.text, contains("the subscriber has used up its rate of 1/1h"));
    CHECK(answer.command == "onceward limit crm --rate RATE");

    let_minutes_pass(scene);
    CHECK(first_subscriber(scene).state == SubscriberState::limited);
    CHECK(first_subscriber(scene).all == Limit{.rate = "1/1h"});
    CHECK(findings(scene).empty());
    CHECK_THAT(scene.notes(), contains("`onceward limit crm` shows the limits"));
    CHECK(scene.reasons(waiting) == "crm: rate");
  }
  CHECK(first_subscriber(scene).state == SubscriberState::stalled);
  CHECK(findings(scene) == "no_worker");
  CHECK(scene.reasons(waiting) == "crm: no_worker");
  CHECK_THAT(scene.why(waiting).text, contains("rate of 1/1h"));
}

TEST_CASE("why tells of the limit on handlers that an event waits for") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  const bool per_group = GENERATE(false, true);
  Scene scene{kind};
  const LiveWorker worker{
      scene,
      "crm",
      {"Ping"},
      per_group ? SubscriberOptions{.group_max_running = 1} : SubscriberOptions{.max_running = 1}};
  scene.append(LiveWorker::blocking, {.group = "acme"});
  REQUIRE(worker.gate.reached());
  const Explanation answer = scene.why(scene.append(2, {.group = "acme"}));
  CHECK(answer.reason == Explanation::Reason::max_running);
  CHECK_FALSE(answer.until);
  CHECK_THAT(answer.text, contains("The first lease ends in 2m") && contains("was killed"));
  CHECK_THAT(answer.text, contains(per_group ? R"(the group "acme" has 1 running)"
                                             : "the subscriber has 1 running"));
  CHECK(answer.command == (per_group ? "onceward limit crm --group acme --max-running N"
                                     : "onceward limit crm --max-running N"));

  scene.operations.limit("crm", {{.max_running = 2}, {}, {{"acme", {.max_running = 2}}}});
  CHECK(worker.got.reaches(2));
}

TEST_CASE("a backlog that is far below its limit is not put down to it") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  const LiveWorker worker{
      scene, "crm", {"Ping"}, {.timeout = 1h, .lease = 2h, .concurrency = 1, .max_running = 100}};
  scene.append(LiveWorker::blocking);
  REQUIRE(worker.gate.reached());
  scene.append_all(up_to(3));
  let_minutes_pass(scene);
  CHECK(first_subscriber(scene).state == SubscriberState::working);
  scene.operations.limit("crm", {.all = {.max_running = 1}});
  CHECK(first_subscriber(scene).state == SubscriberState::limited);
}

TEST_CASE("a subscriber's hold shows everywhere, with its end and its reason") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("crm", [](int) { throw RetryAfter{1h, "slow down", Hold::subscriber}; });
  const Timestamp until = scene.clock.now() + 1h;
  const LiveWorker worker{scene, "crm"};
  const Explanation answer = scene.why(scene.append(2));
  CHECK(answer.reason == Explanation::Reason::held);
  CHECK(answer.until == until);
  CHECK_THAT(answer.text, contains(R"("slow down")"));
  CHECK(answer.command == "onceward resume crm");

  CHECK(first_subscriber(scene).state == SubscriberState::held);
  CHECK(first_subscriber(scene).hold_reason == "slow down");
  CHECK_THAT(to_json(scene.store.status()),
             contains(R"("held_until":)" + std::to_string(until.time_since_epoch().count())));
  CHECK(findings(scene) == "held (warning)");
  CHECK_THAT(words(scene), contains("for another 1h") && contains("`onceward resume crm`"));

  scene.operations.resume("crm");
  CHECK(worker.got.reaches(1));
  CHECK_THAT(to_json(scene.store.status()), contains(R"("held_until":null)"));
}

TEST_CASE("a group's hold explains only that group's events") {
  ON_EACH_STORE_BUT_D1(kind, "it holds the whole subscriber");
  Scene scene{kind};
  scene.append(1, {.group = "acme"});
  scene.deliver("crm", [](int) { throw RetryAfter{1h, "over quota", Hold::group}; });
  const EventId held = scene.append(2, {.group = "acme"});
  const EventId other = scene.append(3, {.group = "zeta"});
  CHECK_THAT(scene.why(other).text, !contains("holds"));

  const LiveWorker worker{scene, "crm"};
  REQUIRE(worker.got.reaches(1));
  CHECK(scene.reasons(held) == "crm: held");
  CHECK(scene.why(held).until == scene.clock.now() + 1h);
  CHECK_FALSE(first_subscriber(scene).held_until);
  CHECK(first_subscriber(scene).held_groups == 1);
  CHECK(findings(scene) == "held (warning)");
  CHECK_THAT(words(scene), contains(R"(the group "acme")") && contains("over quota"));

  scene.operations.resume("crm");
  REQUIRE(worker.got.reaches(2));
  CHECK(worker.got.entries() == Numbers{3, 2});
}

TEST_CASE("doctor notes a breaker that has just opened, and reports one that stays open") {
  ON_EACH_STORE_BUT_D1(kind, "it has no breaker");
  Scene scene{kind};
  scene.append_all({1, 2});
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("crm", {.breaker_failures = 2}).calls([](const Ping& ping) { stumble(ping.n); });
  testing::drain(relay);
  CHECK(first_subscriber(scene).breaker_open);
  CHECK(first_subscriber(scene).held_until == scene.clock.now() + 30s);
  CHECK(findings(scene).empty());
  CHECK_THAT(scene.notes(), contains(R"(The breaker of "crm" is open)"));

  // It is as held between the end of a wait and the next probe.
  scene.clock.advance(2min);
  CHECK(first_subscriber(scene).state == SubscriberState::held);
  CHECK(findings(scene) == "no_worker, held, failing (warning)");
  CHECK_THAT(words(scene, 1), contains("timed out on") && contains("`onceward resume crm`"));
}

}  // namespace
}  // namespace onceward::test
