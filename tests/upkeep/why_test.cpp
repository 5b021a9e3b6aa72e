#include <onceward/to_json.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/store/worker.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("why tells of an event that is running, processed or dead") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Worker worker{scene.store, "crm"};
  const EventId done = scene.append(1);
  const ClaimedRows claimed = worker.claim();
  CHECK(scene.reasons(done) == "crm: running");
  worker.settle(claimed, Action::processed);
  CHECK(scene.reasons(done) == "crm: processed");
  CHECK_FALSE(scene.why(done).command);

  const EventId dead = scene.append(2);
  scene.deliver("crm", reject);
  CHECK(scene.reasons(dead) == "crm: dead");
  CHECK_THAT(scene.why(dead).text, contains("order 2 has no customer"));
  CHECK(scene.why(dead).command == "onceward requeue " + dead.str() + " --subscriber crm");
}

TEST_CASE("why tells a delay from a backoff, and says until when") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId failed = scene.append(1);
  scene.deliver("crm", [](int) { throw RetryAfter{1h, "busy"}; });
  const EventId snoozed = scene.append(2);
  scene.deliver("crm", [](int) { throw Snooze{2h}; });
  const EventId delayed = scene.append(3, {.delay = 3h});

  const Timestamp now = scene.clock.now();
  CHECK(scene.reasons(failed) == "crm: backing_off");
  CHECK(scene.why(failed).until == now + 1h);
  CHECK(scene.why(failed).command == "onceward retry " + failed.str() + " --subscriber crm");
  CHECK(scene.reasons(snoozed) == "crm: delayed");
  CHECK(scene.why(snoozed).until == now + 2h);
  CHECK(scene.reasons(delayed) == "crm: delayed");
  CHECK(scene.why(delayed).until == now + 3h);
  CHECK(scene.why(delayed).command == "onceward hasten " + delayed.str() + " --subscriber crm");

  CHECK(scene.operations.hasten({.subscriber = "crm"}) == 2);
  CHECK(sorted(scene.deliver("crm")) == Numbers{2, 3});
}

TEST_CASE("why names the event that a key waits for, and what frees that one") {
  ON_EACH_STORE(kind);
  const bool routed = GENERATE(false, true);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  scene.operations.subscribe("other", {"Pong"});
  scene.append_as("Pong", 0, {.key = "k"});
  const EventId first = scene.append(1, {.key = "k", .delay = 72h});
  scene.append(2, {.key = "k"});
  const EventId last = scene.append(3, {.key = "k"});
  if (routed) scene.deliver("crm");

  const Explanation behind = scene.why(last);
  CHECK(behind.reason == Explanation::Reason::behind_key);
  CHECK(behind.blocked_by == first);
  CHECK(behind.until == scene.clock.now() + 72h);
  CHECK(behind.command == "onceward hasten " + first.str() + " --subscriber crm");

  scene.operations.hasten({.ids = {first}});
  CHECK(scene.reasons(first) == "crm: no_worker");
  scene.deliver("crm", reject);
  CHECK(scene.why(last).blocked_by == first);
  CHECK_FALSE(scene.why(last).until);
  CHECK(scene.why(last).command == "onceward requeue " + first.str() + " --subscriber crm");
}

TEST_CASE("why answers for each subscriber: paused, with no worker, or queued") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("absent", {"Ping"});
  scene.operations.subscribe("resting", {"P*"});
  scene.operations.pause("resting");
  const LiveWorker busy{scene, "busy", {"Ping"}, {.concurrency = 1}};
  scene.append(LiveWorker::blocking);
  REQUIRE(busy.gate.reached());

  const EventId id = scene.append(1);
  CHECK(eventually(
      [&] { return scene.reasons(id) == "absent: no_worker, busy: queued, resting: paused"; }));
  CHECK(scene.operations.why(id, "resting").at(0).command == "onceward resume resting");
  CHECK(scene.operations.why(id, "resting").size() == 1);
}

TEST_CASE("why says that no subscription matches, however often the event has failed for that") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append({"order.placed", "{}"});
  CHECK(scene.reasons(id) == "-: no_subscription");
  scene.deliver("crm");
  CHECK(scene.reasons(id) == "-: no_subscription");
  CHECK(scene.why(id).command == "onceward subscribe NAME order.placed");
  CHECK(scene.operations.why(id, "crm").at(0).reason == Explanation::Reason::no_subscription);
}

TEST_CASE("why refuses an unknown event or subscriber, and says how to deliver a missed event") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(1);
  scene.deliver("crm");
  scene.operations.subscribe("late", {"Ping"});
  CHECK_THROWS_AS(scene.operations.why(EventId::generate()), NotFound);
  CHECK_THROWS_WITH(scene.operations.why(id, "crn"), contains(R"(no subscriber "crn")"));
  CHECK_THROWS_WITH(scene.operations.why(id, "late"), contains("`onceward replay " + id.str()));

  scene.operations.replay({.ids = {id}, .subscriber = "crm"});
  CHECK(scene.reasons(id) == "crm: no_worker");
}

TEST_CASE("onceward why prints a line of JSON for each subscriber, or words") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string first = outbox.append({"a", "--key", "k", "--delay", "3d"});
  const std::string second = outbox.append({"a", "--key", "k"});
  outbox.succeed({"subscribe", "one", "a"});
  outbox.succeed({"subscribe", "two", "*"});
  const std::string due = outbox.value("SELECT max(available_at) FROM outbox_events");

  const std::string lines = outbox.succeed({"why", second, "--json"});
  CHECK(printed(lines, "subscriber") == Words{R"("one")", R"("two")"});
  CHECK(printed(lines, "reason") == Words{R"("behind_key")", R"("behind_key")"});
  CHECK(printed(lines, "blocked_by").at(1) == '"' + first + '"');
  CHECK_THAT(outbox.succeed({"why", first, "--subscriber", "two", "--json"}),
             Catch::Matchers::StartsWith(R"({"subscriber":"two","reason":"delayed","until":)" +
                                         due + R"(,"blocked_by":null,)"));
  CHECK_THAT(outbox.succeed({"why", first}),
             contains("one: delayed until 2") && contains("run: onceward hasten " + first));
  check_failure(outbox.run({"why"}), 2, {"needs an event's ID"});
}

TEST_CASE("a repair that leaves a named event as it was says why") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string id = outbox.append({"a", "--delay", "3d"});
  outbox.succeed({"subscribe", "print", "*"});

  const Finished discard = outbox.run({"discard", id});
  CHECK(discard.status == 1);
  CHECK_THAT(discard.err, contains("will still be delivered") && contains("onceward withdraw"));
  for (const char* repair : {"requeue", "retry"}) {
    CHECK_THAT(outbox.run({repair, id}).err, contains("delayed on purpose") && contains("hasten"));
  }
  CHECK(outbox.succeed({"hasten", id}) == "hastened 1 row\n");
  CHECK(outbox.succeed({"withdraw", id}) == "withdrew 1 row\n");
  CHECK(outbox.work_once().empty());
}

TEST_CASE("withdraw --all says so if it has left a row that will be delivered") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string id = outbox.append({"a", "--delay", "3d"});
  outbox.succeed({"subscribe", "crm", "*"});
  outbox.succeed({"subscribe", "mail", "*"});
  CHECK_THAT(outbox.run({"withdraw", "--all", "--subscriber", "crm"}).err,
             contains(id + " will still be delivered") && contains("for all of its subscribers"));
  CHECK(outbox.run({"discard", "--all"}).err.empty());
  CHECK(outbox.run({"withdraw", "--all"}).err.empty());
  CHECK(outbox.value("SELECT count(*) FROM outbox_events") == "0");
}

TEST_CASE("hastening an event for one subscriber leaves it delayed for the others") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  scene.operations.subscribe("mail", {"Ping"});
  const EventId id = scene.append(1, {.delay = 72h});
  CHECK(scene.operations.hasten({.ids = {id}, .subscriber = "crm"}) == 0);
  CHECK(scene.why(id).command == "onceward hasten " + id.str());
  CHECK_THAT(scene.why(id).text, contains("one row for all of its subscribers"));
}

TEST_CASE("withdraw deletes only pending rows, frees their keys, and spares other subscribers") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("mail", {"Ping"});
  Worker worker{scene.store, "crm"};
  const EventId running = scene.append(1);
  const EventId delayed = scene.append(2, {.key = "k", .delay = 72h});
  scene.append(3, {.key = "k"});
  CHECK(scene.operations.withdraw({.ids = {delayed}, .subscriber = "crm"}) == 0);

  REQUIRE(numbers_of(worker.claim()) == Numbers{1});
  CHECK(scene.operations.withdraw({.ids = {running, delayed}, .subscriber = "crm"}) == 1);
  CHECK(numbers_of(worker.claim()) == Numbers{3});
  CHECK(scene.reasons(delayed) == "mail: delayed");
  CHECK(scene.operations.replay({.subscriber = "crm"}).discarded == 1);
}

}  // namespace
}  // namespace onceward::test
