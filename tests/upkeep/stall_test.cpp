#include <onceward/admin.hpp>
#include <thread>

#include "runtime/operations/waiting/stall_watch.hpp"
#include "runtime/transaction/store_core.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void check_is_reported(const LiveWorker& worker, const EventId& id) {
  const Scene& scene = *worker.scene;
  REQUIRE(worker.in_time([&] { return !worker.relay.health().stalled_events.empty(); }));
  const admin::Admin admin{scene.store};
  admin.watch(worker.relay);
  CHECK_THAT(admin.metrics(), contains(R"(onceward_stalled_events{subscriber="crm"} 1)"));
  CHECK(eventually([&] { return scene.log.has("warning", "due events are stalled"); }));
  REQUIRE(eventually([&] { return findings(scene) == "stalled"; }));
  CHECK_THAT(words(scene), contains(id.str()) && contains("open transaction"));
  CHECK(scene.reasons(id) == "crm: stalled");
}

void check_has_recovered(const LiveWorker& worker) {
  CHECK(worker.in_time([&] { return worker.relay.health().stalled_events.empty(); }));
  CHECK(eventually([&] { return findings(*worker.scene).empty(); }));
}

TEST_CASE(
    "an event that an open transaction has locked is reported as stalled, while others flow") {
  const AppendOptions options = GENERATE(AppendOptions{}, AppendOptions{.key = "k"});
  Scene scene{StoreKind::postgres};
  const EventId id = scene.append(1, options);
  const Connection forgotten = scene.db.connect();
  forgotten.sql("BEGIN; SELECT FROM outbox_events FOR UPDATE");
  const LiveWorker worker{scene, "crm"};
  scene.append(2);
  REQUIRE(worker.got.reaches(1));
  check_is_reported(worker, id);

  forgotten.sql("ROLLBACK");
  REQUIRE(worker.got.reaches(2));
  check_has_recovered(worker);
}

TEST_CASE("a stall is not put down to a limit that has room") {
  const SubscriberOptions options = GENERATE(SubscriberOptions{.max_running = 8, .rate = "5/1s"},
                                             SubscriberOptions{.group_max_running = 2});
  Scene scene{StoreKind::postgres};
  const EventId id = scene.append(1, {.group = "acme"});
  const Connection forgotten = scene.db.connect();
  forgotten.sql("BEGIN; SELECT FROM outbox_events FOR UPDATE");
  const LiveWorker worker{scene, "crm", {"Ping"}, options};
  check_is_reported(worker, id);
  CHECK(worker.in_time([&] {
    return scene.operations.backlog().subscribers.at(0).state == SubscriberState::stalled;
  }));
  CHECK(findings(scene) == "stalled");
}

TEST_CASE("an event that a user's trigger keeps from every claim is reported as stalled") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(1, {.key = "k"});
  if (kind == StoreKind::postgres) {
    scene.db.sql(
        "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
        "CREATE TRIGGER frozen BEFORE INSERT ON outbox_keys FOR EACH ROW EXECUTE FUNCTION skip()");
  } else {
    scene.db.sql(
        "CREATE TRIGGER frozen BEFORE INSERT ON outbox_keys BEGIN SELECT RAISE(IGNORE); END");
  }
  const LiveWorker worker{scene, "crm"};
  REQUIRE(worker.in_time([&] { return !worker.relay.health().stalled_events.empty(); }));
  CHECK(eventually([&] { return scene.log.has("warning", "due events are stalled"); }));
  CHECK(eventually([&] { return findings(scene) == "damaged, stalled"; }));
  CHECK(scene.reasons(id) == "crm: stalled");

  scene.db.sql(kind == StoreKind::postgres ? "DROP TRIGGER frozen ON outbox_keys"
                                           : "DROP TRIGGER frozen");
  CHECK(worker.in_time([&] { return worker.got.size() == 1; }));
  check_has_recovered(worker);
}

TEST_CASE("a worker whose claims keep failing says so in the database") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker worker{scene, "crm"};
  scene.operations.subscribe("mail", {"Ping"});
  scene.db.sql("CREATE UNIQUE INDEX no_twins ON outbox_events (payload)");
  const EventId id = scene.append(1);
  const std::string about = "outbox_workers WHERE about LIKE '%unique%' OR about LIKE '%UNIQUE%'";
  REQUIRE(worker.in_time([&] { return scene.db.count(about) == 1; }));
  CHECK(eventually([&] { return scene.reasons(id) == "crm: stalled, mail: no_worker"; }));
  CHECK_THAT(findings(scene), contains("stalled"));
}

TEST_CASE("doctor and why name a migration that keeps a PostgreSQL table locked") {
  Scene scene{StoreKind::postgres};
  const EventId id = scene.append(1);
  const Connection migration = scene.db.connect();
  const std::string pid = migration.value("SELECT pg_backend_pid()");
  migration.sql("BEGIN; ALTER TABLE outbox_events ADD tenant text");
  const Diagnosis locked = examine(scene);
  REQUIRE(in_short(locked) == "write_locked");
  CHECK_THAT(locked.findings[0].cure, contains("pg_terminate_backend(" + pid + ")"));
  CHECK_THROWS_WITH(scene.operations.why(id), contains("pg_terminate_backend(" + pid + ")"));
  migration.sql("DELETE FROM outbox_events; COMMIT");
  CHECK(findings(scene).empty());
}

TEST_CASE("events that wait for a reason are never stalled") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("resting", {"Ping"});
  scene.operations.pause("resting");
  const LiveWorker resting{scene, "resting"};
  const LiveWorker busy{scene, "busy", {"Ping"}, {.timeout = 24h, .lease = 48h, .concurrency = 1}};
  const LiveWorker in_line{scene, "in_line", {"Ping"}, {.timeout = 24h, .lease = 48h}};
  scene.append(LiveWorker::blocking, {.key = "k"});
  REQUIRE((busy.gate.reached() && in_line.gate.reached()));
  scene.append(1, {.key = "k"});
  scene.append(2);
  scene.append(3, {.delay = 100h});

  for (int round = 0; round < 4; ++round) {
    scene.clock.advance(10min);
    const std::string now = std::to_string(scene.clock.now().time_since_epoch().count());
    REQUIRE(eventually(
        [&] { return scene.db.count("outbox_workers WHERE alive_until > " + now) == 3; }));
    CHECK(findings(scene) == "paused (warning)");
  }
  CHECK_THAT(scene.log.text(), !contains("warning"));
}

TEST_CASE(
    "a wait is a stall only if it lasts, while there is room and no older row is being routed") {
  using namespace detail;
  const Staffing staffing{{{"crm", "*"}}, {{.duties = {{"crm", {"*"}}}}}};
  const LongestWait stuck{"crm", "t", EventId::generate(), 0, Timestamp{1h}, 1};
  StallWatch watch;
  Timestamp now{2h};
  const auto look = [&](const std::vector<LongestWait>& waits, bool has_room = true) {
    const auto result = watch.judge({waits, staffing, now += 20s, {}},
                                    [&](const std::string&, SteadyTime) { return has_room; });
    return std::string{result.suspicious ? "suspicious" : ""} + (result.stalls.empty() ? "" : "!");
  };
  CHECK(look({stuck}).empty());
  CHECK(look({stuck}) == "suspicious");
  CHECK(look({stuck}, false).empty());
  CHECK(look({stuck}) == "suspicious!");

  const auto unrouted = [](Duration due) {
    return LongestWait{{}, "u", EventId::generate(), 0, Timestamp{due}, 1};
  };
  CHECK(look({stuck, unrouted(61min)}) == "suspicious!");
  CHECK(look({stuck, unrouted(59min)}).empty());
  CHECK(look({stuck}) == "suspicious");

  LongestWait tried_since = stuck;
  ++tried_since.attempts;
  CHECK(look({tried_since}).empty());
}

TEST_CASE("events that pass a stalled one are not counted with it") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId first = scene.append(1);
  scene.append(2);
  scene.clock.advance(detail::stall_time);
  scene.append(3);

  const auto waits = detail::Access::core(scene.store)
                         ->backend()
                         .upkeep()
                         .longest_waits(scene.clock.now(), detail::stall_time);
  REQUIRE(waits.size() == 1);
  CHECK(waits[0].event == first);
  CHECK(waits[0].overdue == 2);
}

TEST_CASE("an idle subscriber that only waits for its next poll has not gone without") {
  const detail::SteadyTime seen{10h};
  const detail::Appetite idle{.found_nothing_at = seen - 1s, .idle_since = seen - 1s};
  CHECK_FALSE(idle.went_without(seen, seen + 5min, 10min));
  CHECK(idle.went_without(seen, seen + 21min, 10min));
  CHECK(detail::Appetite{.found_nothing_at = seen + 1s}.went_without(seen, seen + 2s, 10min));
  CHECK_FALSE(detail::Appetite{}.went_without(seen, seen + 1h, 1s));
}

TEST_CASE("a gate explains a wait only for as long as it keeps rows back") {
  const detail::SteadyTime seen{10h};
  detail::Appetite appetite{.found_nothing_at = seen + 1min, .kept_back_at = seen + 1min};
  CHECK_FALSE(appetite.went_without(seen, seen + 2min, 10min));
  appetite.found_nothing_at += 1s;
  CHECK(appetite.went_without(seen, seen + 2min, 10min));
}

TEST_CASE("one late claim is no stall for events that have waited long at a gate") {
  const detail::SteadyTime seen{10h};
  const detail::SteadyTime last_claim = seen + 1h;
  const detail::Appetite appetite{last_claim, seen - 1s, last_claim};
  CHECK_FALSE(appetite.went_without(seen, last_claim + 29s, 1s));
  CHECK(appetite.went_without(seen, last_claim + 30s, 1s));
}

TEST_CASE("doctor names due events that wait behind a long delay in their key") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "brief", .delay = 30s});
  scene.append(2, {.key = "brief"});
  scene.append(3, {.key = "in turn", .delay = 72h});
  scene.append(4, {.key = "in turn", .delay = 73h});
  scene.deliver("crm");
  CHECK(findings(scene).empty());

  const EventId reminder = scene.append(5, {.key = "order", .delay = 72h});
  scene.append(6, {.key = "order"});
  scene.deliver("crm");
  REQUIRE(findings(scene) == "blocked_key");
  CHECK_THAT(words(scene), contains("1 event blocked by an event that is delayed until") &&
                               contains("`onceward hasten " + reminder.str()) &&
                               contains("`onceward withdraw " + reminder.str()));
}

TEST_CASE("doctor finds nothing while events are appended, delivered and cleaned") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const LiveWorker crm{scene, "crm"};
  const LiveWorker copy{scene, "crm"};
  const LiveWorker mail{scene, "mail", {"*"}};
  std::jthread producer{[&](const std::stop_token& stop) {
    for (int n = 100; !stop.stop_requested(); ++n) {
      scene.append_all({n, n},
                       {.key = n % 2 == 0 ? std::optional{std::to_string(n % 6)} : std::nullopt});
    }
  }};
  for (int round = 0; round < 10; ++round) {
    REQUIRE(mail.got.reaches(10 * round));
    CHECK(findings(scene).empty());
    scene.store.cleanup();
  }
  CHECK_THAT(scene.log.text(), !contains("warning"));
}

}  // namespace
}  // namespace onceward::test
