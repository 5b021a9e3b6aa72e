#include <csignal>

#include "tests/cli/cli_outbox.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void await_workers(const CliOutbox& outbox, int count) {
  REQUIRE(eventually([&] { return outbox.count("outbox_workers") == count; }));
}

TEST_CASE("a worker is alive from its start to its stop, however far the clock moves") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  // Until it learns that its handler is slow, the worker would claim the second event ahead.
  const Gate claims;
  testing::Failpoints failpoints{scene.store};
  failpoints.on(Failpoint::before_claim, [&] {
    if (scene.store.status().counts.running > 0) claims.pass();
  });
  LiveWorker worker{scene, "crm", {"Ping"}, {.timeout = 1h, .concurrency = 1}};
  scene.append(LiveWorker::blocking);
  REQUIRE(worker.gate.reached());
  const EventId id = scene.append(1);
  for (const Duration step : {Duration{1h}, Duration{-30min}}) {
    scene.clock.advance(step);
    CHECK(eventually([&] { return scene.reasons(id) == "crm: queued"; }));
    CHECK(findings(scene).empty());
  }
  scene.operations.pause("crm");
  claims.open();
  worker.gate.open();
  worker.relay.stop();
  scene.operations.resume("crm");
  CHECK(scene.db.count("outbox_workers") == 0);
  CHECK(findings(scene) == "no_worker");
}

TEST_CASE(
    "a worker that is killed is gone at once, and one that is frozen when its record lapses") {
  ON_EACH_STORE_BUT_D1(kind, "only the length of a beat differs");
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  const CliOutbox outbox{kind};
  outbox.succeed({"migrate"});
  Process worker{outbox.worker(print_all + "[relay]\npoll_interval = '1h'")};
  await_workers(outbox, 1);
  worker.signal(signal);
  if (signal == SIGKILL) worker.wait();

  const Store store = outbox.open();
  testing::ManualClock clock{store, std::chrono::floor<Duration>(std::chrono::system_clock::now())};
  const EventId id = store.transact([](Transaction& tx) { return tx.append(Ping{1}); });
  const auto reason = [&] { return to_string(Operations{store}.why(id).at(0).reason); };
  CHECK(reason() == (signal == SIGKILL ? "no_worker" : "queued"));
  clock.advance(3min);
  CHECK(reason() == "no_worker");
}

TEST_CASE(
    "doctor names a subscription that the workers have dropped, and its cure ends only that") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.deliver("crm", {"order.*"}, {});
  const EventId placed = scene.append_as("order.placed", 1, {.key = "k"});
  const EventId paid = scene.append_as("order.paid", 2, {.key = "k"});
  CHECK(scene.deliver("crm", {"order.paid"}, {}).empty());

  const std::string cure = "onceward unsubscribe crm 'order.*' --discard";
  CHECK(scene.log.has("warning", cure));
  REQUIRE(findings(scene) == "no_worker");
  CHECK_THAT(words(scene), contains(R"(do not handle its 1 event with the tag "order.placed")") &&
                               contains(cure));
  CHECK(scene.why(paid).blocked_by == placed);
  CHECK(scene.why(paid).command == cure);

  CHECK_THROWS_WITH(scene.operations.unsubscribe("crm", {"order.*"}), contains("1 pending"));
  CHECK_THROWS_WITH(scene.operations.unsubscribe("crm", {"order.placed"}),
                    contains(R"("order.*")"));
  CHECK(scene.operations.unsubscribe("crm", {"order.*"}, OnBacklog::discard) == 1);
  CHECK(scene.deliver("crm", {"order.paid"}, {}) == Numbers{2});
  CHECK(findings(scene).empty());
}

TEST_CASE("doctor names a tag that no live worker handles, and none that a deploy has added") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker old{scene, "crm"};
  {
    const LiveWorker newer{scene, "crm", {"Ping", "Pong"}};
    scene.append_as("Pong", 1);
    REQUIRE(newer.got.reaches(1));
    CHECK(findings(scene).empty());
  }
  scene.append_as("Pong", 2);
  REQUIRE(findings(scene) == "no_worker");
  CHECK_THAT(words(scene), contains("`onceward unsubscribe crm Pong --discard`"));
}

TEST_CASE(
    "unsubscribe ends single tags from the command line, and the last one ends the subscriber") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"b"});
  outbox.succeed({"subscribe", "crm", "a", "b", "c.*"});
  CHECK(outbox.succeed({"unsubscribe", "crm", "a", "c.*"}) == "unsubscribed crm from 2 tags\n");
  CHECK(outbox.column("SELECT tag FROM outbox_subscriptions") == Words{"b"});
  check_failure(outbox.run({"unsubscribe", "crm", "b"}), 2, {"1 pending", "--discard"});
  outbox.succeed({"unsubscribe", "crm", "b", "--discard"});
  CHECK(outbox.count("outbox_subscribers") + outbox.rows() == 0);
}

TEST_CASE("doctor names two programs that use one subscriber's name, and no two copies of one") {
  ON_EACH_STORE(kind);
  const auto [tags, identity, expected] = GENERATE(table<Words, std::string, std::string>({
      {{"Ping"}, "shop", ""},
      {{"P*"}, "shop", ""},
      {{"Ping"}, "warehouse", "shared_name"},
      {{"Pong"}, "shop", "shared_name"},
  }));
  Scene scene{kind};
  const LiveWorker one{scene, "audit", {"Ping"}, {.identity = "shop"}};
  LiveWorker other{scene, "audit", tags, {.identity = identity}};
  CHECK(findings(scene) == expected);
  other.relay.stop();
  CHECK(findings(scene).empty());
}

TEST_CASE("two workers' files that send one subscriber's events to different places are found") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.succeed({"migrate", "--slice", "stats"});
  const Process one{outbox.worker(sql_for_all("'SELECT 1'"))};
  const Process copy{outbox.worker(sql_for_all("'SELECT 1'") + "timeout = '5s'")};
  await_workers(outbox, 2);
  CHECK(outbox.run({"doctor"}).status == 0);

  const Process other{outbox.worker(sql_for_all("'SELECT 2'"))};
  await_workers(outbox, 3);
  const Finished doctor = outbox.run({"doctor"});
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out,
             contains(R"(the name "stats.log")") && contains("pid " + std::to_string(other.pid())));
}

TEST_CASE("while two programs live, the longer retention holds") {
  ON_EACH_STORE(kind);
  const bool set_before_start = GENERATE(true, false);
  const Retention decade{std::chrono::days{3650}, std::chrono::days{3651}};
  const Retention day{24h, 48h};
  Scene scene{kind};
  if (set_before_start) scene.store.set_retention(decade);
  LiveWorker archive{scene, "archive"};
  if (!set_before_start) scene.store.set_retention(decade);

  Store other = scene.db.open();
  const testing::ManualClock same_time{other, scene.clock.now()};
  const LiveWorker hasty{scene, other, "hasty"};
  other.set_retention(day);
  CHECK(other.retention() == decade);
  REQUIRE(findings(scene) == "retention_differs (warning)");
  CHECK_THAT(words(scene), contains("rows for 1d") && contains("rows for 3650d"));

  scene.db.sql("UPDATE outbox_settings SET processed_ms = 1");
  CHECK(eventually([&] { return other.retention() == decade; }));

  archive.relay.stop();
  CHECK(other.retention() == decade);
  other.set_retention(day);
  CHECK(other.retention() == day);
}

TEST_CASE("a program can shorten its own retention while its relay runs") {
  Scene scene{StoreKind::sqlite};
  scene.store.set_retention({240h, 480h});
  const LiveWorker worker{scene, "crm"};
  scene.store.set_retention({1h, 2h});
  CHECK(scene.store.retention() == Retention{1h, 2h});
  CHECK(findings(scene).empty());
}

TEST_CASE("a worker with no subscribers cleans") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"a"});
  outbox.work_once();
  outbox.sql("UPDATE outbox_events SET processed_at = 1");
  const Process worker{
      outbox.worker("[admin]\nlisten = '127.0.0.1:0'\n[retention]\ninterval = '50ms'")};
  CHECK(eventually([&] { return outbox.rows() == 0; }));
}

TEST_CASE("a handler can pause its subscriber, which uses no attempt, and doctor says why") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all(up_to(200));
  const Counter calls;
  Relay relay{scene.store, scene.logged({.concurrency = 2})};
  relay.on<Ping>("crm").calls([calls](const Ping& ping) {
    calls.add();
    if (ping.n > 100) throw PauseSubscriber{"the account is closed"};
  });
  relay.drain_once();
  const std::int64_t processed = scene.store.status().counts.processed;
  // Each runner may meet it in the claim that was under way, too.
  CHECK(calls.count() - processed <= 4);
  CHECK(scene.db.count("outbox_events WHERE processed_at IS NULL AND attempts > 0") == 0);
  CHECK(scene.log.has("warning", "the subscriber is paused"));
  REQUIRE(findings(scene) == "paused");
  CHECK_THAT(words(scene), contains("the account is closed") && contains("`onceward resume crm`"));

  scene.operations.resume("crm");
  CHECK(std::ssize(scene.deliver("crm")) == 200 - processed);
  scene.operations.pause("crm");
  CHECK(findings(scene) == "paused (warning)");
}

}  // namespace
}  // namespace onceward::test
