// How limits are checked, stored and changed. tests/upkeep has what they show of themselves.

#include "tests/cli/cli_outbox.hpp"
#include "tests/operations/scene.hpp"
#include "tests/store/worker.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void hold_subscriber(int /*n*/) { throw RetryAfter{1h, "slow down", Hold::subscriber}; }

std::optional<Timestamp> held_until(const Scene& scene) {
  return scene.store.status().subscribers.at(0).held_until;
}

Limits configured(const Scene& scene) { return scene.operations.limits("crm").configured; }

/// Opens the breaker of `crm` with two events, which are then due again.
void open_breaker(Scene& scene) {
  scene.append_all({1, 2});
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("crm", {.breaker_failures = 2, .breaker_wait = 1h}).calls([](const Ping& ping) {
    stumble(ping.n);
  });
  testing::drain(relay);
  scene.clock.advance(5s);
  REQUIRE(scene.operations.backlog().subscribers.at(0).breaker_open);
}

TEST_CASE("a limit or a breaker that is out of range is refused, with an example") {
  const auto [options, message] = GENERATE(table<SubscriberOptions, std::string>({
      {{.max_running = 0}, "max_running is 0"},
      {{.max_running = -1}, "max_running is -1"},
      {{.max_running = 1'000'000'001}, "max_running is 1000000001"},
      {{.group_max_running = 0}, "group_max_running is 0"},
      {{.rate = "0/1s"}, "rate is 0/1s"},
      {{.rate = "-5/1s"}, "rate is -5/1s"},
      {{.rate = "5/0s"}, "rate is 5/0s"},
      {{.rate = "5/366d"}, "rate is 5/366d"},
      {{.rate = Rate{5, Duration::min()}}, "rate is 5/-"},
      {{.group_rate = "1000000001/1s"}, "group_rate is 1000000001/1s"},
      {{.breaker_failures = 0}, "breaker_failures is 0"},
      {{.breaker_failures = 1001}, "breaker_failures is 1001"},
      {{.breaker_failures = 5, .breaker_wait = 0s}, "breaker_wait is 0s"},
      {{.breaker_wait = 1s}, "breaker_wait is set, but there is no breaker"},
  }));
  const Scene scene{StoreKind::sqlite};
  CHECK_THROWS_WITH(scene.deliver("crm", {"Ping"}, options),
                    contains(R"(subscriber "crm": )" + message) && contains("such as"));
  CHECK(scene.store.status().subscribers.empty());
}

TEST_CASE("the largest limits let events through") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  scene.append(1);
  CHECK(scene.deliver("crm", {"Ping"},
                      {.max_running = 1'000'000'000,
                       .rate = "1000000000/365d",
                       .group_max_running = 1'000'000'000,
                       .group_rate = "1000000000/365d",
                       .breaker_failures = 1000,
                       .breaker_wait = std::chrono::days{365}}) == Numbers{1});
}

TEST_CASE("D1 refuses each limit by its name") {
  const auto [options, name] = GENERATE(table<SubscriberOptions, std::string>({
      {{.max_running = 1}, "max_running"},
      {{.rate = "5/1s"}, "rate"},
      {{.group_max_running = 1}, "group_max_running"},
      {{.group_rate = "5/1s"}, "group_rate"},
      {{.breaker_failures = 5}, "breaker_failures"},
      {{.breaker_wait = 1s}, "breaker_wait"},
  }));
  Scene scene{StoreKind::d1};
  scene.operations.subscribe("crm", {"Ping"});
  CHECK_THROWS_WITH(scene.deliver("crm", {"Ping"}, options),
                    contains(": " + name + " does not work on D1"));
  CHECK_THROWS_WITH(scene.operations.limit("crm", {.all = {.rate = "5/1s"}}),
                    contains("limit does not work on D1"));
  CHECK(scene.db.count("outbox_limits") == 0);
}

TEST_CASE("a lone worker's limits replace those stored, under an operator's overrides") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  const auto in_force = [&] { return scene.operations.limits("crm").in_force; };
  scene.deliver("crm", {"Ping"}, {.max_running = 8, .rate = "5/1s", .group_max_running = 2});
  CHECK(in_force() == Limits{{8, "5/1s"}, {.max_running = 2}});

  scene.operations.limit("crm", {.all = {.rate = "9/1m"}});
  scene.operations.limit("crm",
                         {.all = {.max_running = 3}, .groups = {{"acme", {.rate = "1/1s"}}}});
  CHECK(in_force() == Limits{{3, "9/1m"}, {.max_running = 2}, {{"acme", {2, "1/1s"}}}});

  scene.deliver("crm", {"Ping"}, {.rate = "6/1s"});
  CHECK(scene.operations.limits("crm").configured == Limits{{.rate = "6/1s"}});
  CHECK(in_force() == Limits{{3, "9/1m"}, {}, {{"acme", {.rate = "1/1s"}}}});

  scene.operations.clear_limits("crm");
  CHECK(in_force() == Limits{{.rate = "6/1s"}, {}, {{"acme", {.rate = "1/1s"}}}});
  scene.operations.clear_limits("crm", "acme");
  scene.deliver("crm");
  CHECK(scene.db.count("outbox_limits") == 0);
}

TEST_CASE("a worker that comes and goes lifts no limit of a live one, and is warned") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  const LiveWorker strict{scene, "crm", {"Ping"}, {.max_running = 2, .group_rate = "5/1s"}};
  scene.deliver("crm");
  CHECK(configured(scene) == Limits{{.max_running = 2}, {.rate = "5/1s"}});
  CHECK(eventually([&] { return scene.log.has("warning", "max_running 2, group_rate 5/1s"); }));
}

TEST_CASE("of each limit the strictest holds, until its worker has gone") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  LiveWorker first{
      scene,
      "crm",
      {"Ping"},
      {.max_running = 2, .rate = "5/1s", .group_max_running = 1, .group_rate = "1/1s"}};
  const LiveWorker second{
      scene, "crm", {"Ping"}, {.max_running = 8, .rate = "100/1m", .group_rate = "60/1m"}};
  CHECK(configured(scene) == Limits{{2, "5/3s"}, {1, "1/1s"}});

  first.relay.stop();
  CHECK(second.in_time(
      [&] { return configured(scene) == Limits{{8, "100/1m"}, {.rate = "60/1m"}}; }));
}

TEST_CASE("the rate that holds keeps to that of each live worker") {
  const auto [first, second, both] = GENERATE(table<Rate, Rate, Rate>({
      {"5/1s", "10/1s", "5/1s"},
      {"5/1s", "5/1m", "5/1m"},
      {"5/1s", "1000/1d", "5/432s"},
      {"2000/1m", "50/1s", "50/1500ms"},
      {"2/1s", "7/10s", "2/3334ms"},
  }));
  Scene scene{StoreKind::sqlite};
  const LiveWorker one{scene, "crm", {"Ping"}, {.rate = first}};
  const LiveWorker other{scene, "crm", {"Ping"}, {.rate = second}};
  CHECK(eventually([&, both = both] { return configured(scene).all.rate == both; }));
}

TEST_CASE("a live worker restores its limits, and keeps a stricter one of a worker yet unseen") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  const LiveWorker worker{scene, "crm", {"Ping"}, {.rate = "5/1s"}};
  scene.db.sql("DELETE FROM outbox_limits");
  CHECK(eventually([&] { return configured(scene) == Limits{{.rate = "5/1s"}}; }));

  // Neither of the two sees the record of the other.
  scene.db.sql("DELETE FROM outbox_workers");
  scene.deliver("crm", {"Ping"}, {.max_running = 1});
  CHECK(eventually([&] { return configured(scene) == Limits{{1, "5/1s"}}; }));
  CHECK(worker.in_time([&] { return configured(scene) == Limits{{.rate = "5/1s"}}; }));
}

TEST_CASE("an open breaker is forgotten only when no live worker has one") {
  ON_EACH_STORE_BUT_D1(kind, "it has no breaker");
  Scene scene{kind};
  open_breaker(scene);
  LiveWorker careful{scene, "crm", {"Ping"}, {.breaker_failures = 2, .breaker_wait = 1h}};
  const LiveWorker careless{scene, "crm"};
  const std::optional<Timestamp> until = held_until(scene);
  REQUIRE(until);

  careful.relay.stop();
  CHECK(careless.in_time([&] { return !held_until(scene); }));
  CHECK(careless.got.reaches(2));
}

TEST_CASE("a limit that is refused changes nothing") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping"});
  const Limit good{.max_running = 1};
  CHECK_THROWS_AS(scene.operations.limit("cmr", {good}), NotFound);
  CHECK_THROWS_AS(scene.operations.clear_limits("cmr"), NotFound);
  CHECK_THROWS_AS(scene.operations.limits("cmr"), NotFound);
  CHECK_THROWS_AS(scene.operations.limit("crm", {good, {.max_running = 0}}), InvalidInput);
  CHECK_THROWS_AS(scene.operations.limit("crm", {good, {}, {{"", good}}}), InvalidInput);
  CHECK_THROWS_AS(scene.operations.limit("crm", {good, {}, {{"a", {.rate = "0/1s"}}}}),
                  InvalidInput);
  CHECK(scene.db.count("outbox_limits") == 0);
}

TEST_CASE("handlers that run already count against a new limit") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  const bool by_operator = GENERATE(false, true);
  Scene scene{kind};
  Worker worker{scene.store, "crm"};
  scene.append_all({1, 2});
  const ClaimedRows running = worker.claim();
  REQUIRE(running.size() == 2);
  if (by_operator) {
    scene.operations.limit("crm", {.all = {.max_running = 2}});
  } else {
    scene.deliver("crm", {"Ping"}, {.max_running = 2});
  }
  scene.append_all({3, 4});
  CHECK(worker.claim().empty());
  worker.settle(running.front(), Action::processed);
  CHECK(worker.claim().size() == 1);
}

TEST_CASE("a subscriber's on_dead has none of its limits") {
  const Scene scene{StoreKind::sqlite};
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("crm", {.rate = "1/1h"})
      .calls([](const Ping&) {})
      .on_dead([](const Ping&, const auto&, auto&) {});
  testing::drain(relay);
  CHECK(scene.operations.limits("crm").in_force == Limits{{.rate = "1/1h"}});
  CHECK(scene.operations.limits("crm:on_dead").in_force == Limits{});
}

TEST_CASE("a renamed subscriber takes over its overrides and its hold, once") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  scene.append(1);
  scene.deliver("crm", hold_subscriber);
  const Limits overrides{{.max_running = 3}, {}, {{"acme", {.rate = "1/1s"}}}};
  scene.operations.limit("crm", overrides);
  scene.append(2);

  const SubscriberOptions renamed{.formerly = "crm", .rate = "5/1s"};
  CHECK(scene.deliver("sales", {"Ping"}, renamed).empty());
  CHECK(held_until(scene) == scene.clock.now() + 1h);
  CHECK(scene.operations.limits("sales").overrides == overrides);
  CHECK(scene.operations.limits("sales").in_force.all == Limit{3, "5/1s"});
  CHECK(scene.db.number("SELECT count(*) FROM outbox_limits WHERE subscriber = 'crm'") == 0);

  scene.operations.clear_limits("sales");
  scene.operations.resume("sales");
  CHECK(scene.deliver("sales", {"Ping"}, renamed) == Numbers{2});
  CHECK(scene.operations.limits("sales").in_force.all == Limit{.rate = "5/1s"});
}

TEST_CASE("a rename does not start a rate's window anew") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  scene.append_all(up_to(5));
  CHECK(scene.deliver("crm", {"Ping"}, {.rate = "2/1h"}).size() == 2);
  const SubscriberOptions renamed{.formerly = "crm", .rate = "2/1h"};
  CHECK(scene.deliver("sales", {"Ping"}, renamed).empty());
  scene.clock.advance(62min);
  CHECK(scene.deliver("sales", {"Ping"}, renamed).size() == 2);
}

TEST_CASE("resume ends a hold, and a pause does not") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.deliver("crm", hold_subscriber);
  scene.append(2);
  CHECK(scene.deliver("crm").empty());
  scene.operations.pause("crm");
  CHECK(held_until(scene) == scene.clock.now() + 1h);
  scene.operations.resume("crm");
  CHECK_FALSE(held_until(scene));
  CHECK(scene.deliver("crm") == Numbers{2});
}

TEST_CASE("an open breaker outlasts a restart, but not resume or a worker that has none") {
  ON_EACH_STORE_BUT_D1(kind, "it has no breaker");
  const bool resumes = GENERATE(false, true);
  Scene scene{kind};
  open_breaker(scene);
  const SubscriberOptions with_breaker{.breaker_failures = 2};
  CHECK(scene.deliver("crm", {"Ping"}, with_breaker).empty());
  if (resumes) scene.operations.resume("crm");
  CHECK(sorted(scene.deliver("crm", {"Ping"}, resumes ? with_breaker : SubscriberOptions{})) ==
        Numbers{1, 2});
  CHECK_FALSE(held_until(scene));
}

TEST_CASE("unsubscribing a whole subscriber forgets its limits") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  Scene scene{kind};
  scene.operations.subscribe("crm", {"Ping", "Pong"});
  scene.operations.limit("crm", {.all = {.max_running = 3}});
  scene.operations.unsubscribe("crm", Words{"Pong"});
  CHECK(scene.db.count("outbox_limits") == 1);
  scene.operations.unsubscribe("crm");
  CHECK(scene.db.count("outbox_limits") == 0);
}

TEST_CASE("a bad limit in the worker's file is refused with its line and an example") {
  const auto [lines, parts] = GENERATE(table<std::string, Words>({
      {R"(rate = "5")", {"w.toml:5: ", R"("5/1s")"}},
      {"rate = 5", {"w.toml:5: ", R"("5/1s")"}},
      {R"(rate = "5/s")", {"w.toml:5: ", R"("5/1s")"}},
      {"rate = '5/1s'\ngroup_rate = '0/1s'", {"w.toml:6: ", "group_rate is 0/1s", R"("5/1s")"}},
      {"max_running = 0", {"w.toml:5: ", "max_running", "such as", "onceward pause"}},
      {"group = 'acme'", {"w.toml:5: ", "onceward limit NAME --group"}},
      {"[subscriber.groups.acme]\nrate = '5/1s'", {"w.toml:5: ", "onceward limit NAME --group"}},
      {"group_max_running = '2'", {"w.toml:5: ", "group_max_running", "such as"}},
      {"breaker_failures = 5000", {"w.toml:5: ", "from 1 to 1000", "such as"}},
      {"breaker_wait = '1s'", {"w.toml:5: ", "breaker_failures = 20"}},
      {"[relay]\nmax_running = 8", {"w.toml:6: ", "under each [[subscriber]]"}},
  }));
  check_refused({"work", "--once", "--config", "w.toml"}, parts, "w.toml", print_all + lines);
}

TEST_CASE("limit refuses bad arguments before it opens the database") {
  const auto [arguments, part] = GENERATE(table<Words, std::string>({
      {{"limit"}, "NAME"},
      {{"limit", "sms", "--rate", "5"}, R"("5/1s")"},
      {{"limit", "sms", "--group-rate", "0/1s"}, R"("5/1s")"},
      {{"limit", "sms", "--max-running", "0"}, "onceward pause"},
      {{"limit", "sms", "--group", "", "--rate", "5/1s"}, "group"},
      {{"limit", "sms", "--group", "a", "--group-rate", "5/1s"}, "with --group, give --rate"},
      {{"limit", "sms", "--clear", "--rate", "5/1s"}, "not both"},
  }));
  check_refused(arguments, {part});
}

TEST_CASE("status tells an open breaker from a Retry-After, and counts the held groups") {
  const CliOutbox outbox{StoreKind::sqlite};
  const bool has_breaker = GENERATE(false, true);
  Store store = outbox.open();
  Relay relay{store, {.logger = CapturedLog{}.logger()}};
  relay
      .on("crm", {"t"},
          has_breaker ? SubscriberOptions{.breaker_failures = 1} : SubscriberOptions{})
      .calls([](const Event&) { throw RetryAfter{1h, "slow down", Hold::subscriber}; });
  relay.on("sms", {"t"}).calls([](const Event&) { throw RetryAfter{1h, "no quota", Hold::group}; });
  outbox.append({"t", "--group", "acme"});
  testing::drain(relay);

  const std::string status = outbox.succeed({"status"});
  CHECK_THAT(status, contains(has_breaker ? "crm has an open breaker, and its next try is due at 2"
                                          : "crm is held until 2"));
  CHECK_THAT(status, contains("sms has 1 group held by a Retry-After\n"));
  CHECK_THAT(outbox.succeed({"status", "--json"}),
             contains(R"("held_until":null,"breaker_open":false,"held_groups":1)"));
}

TEST_CASE("limit sets, shows and clears limits, and status shows them too") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  const CliOutbox outbox{kind};
  outbox.work_once();
  CHECK(outbox.succeed({"limit", "print"}) == "print has no limits\n");
  check_failure(outbox.run({"limit", "pirnt", "--rate", "5/1s"}), 2, {R"(are "print")"});

  outbox.work_once(print_all + "max_running = 8\nrate = '3000/1m'");
  outbox.succeed({"limit", "print", "--group", "a'\x1b[2J", "--max-running", "4"});
  CHECK(outbox.succeed({"limit", "print", "--rate", "2/1h", "--group-rate", "6/1s"}) ==
        "for                limit        value  set by\n"
        "all events         max_running  8      the worker\n"
        "all events         rate         2/1h   onceward limit, in place of the worker's 3000/1m\n"
        "each group         rate         6/1s   onceward limit\n"
        "group \"a'\\x1b[2J\"  max_running  4      onceward limit\n");
  CHECK_THAT(outbox.succeed({"status"}),
             contains("print is limited to max_running 8, rate 2/1h, group_rate 6/1s\n"));
  outbox.append_file(numbered_events(3));
  CHECK(lines_of(outbox.work_once(print_all + "max_running = 8")).size() == 2);

  CHECK(outbox.succeed({"limit", "print", "--clear", "--json"}) ==
        R"({"max_running":8,"rate":null,"group_max_running":null,"group_rate":null,)"
        R"("groups":[{"group":"a'\u001b[2J","max_running":4,"rate":null}],)"
        R"("configured":{"max_running":8,"rate":null,"group_max_running":null,"group_rate":null},)"
        R"("overrides":{"max_running":null,"rate":null,"group_max_running":null,"group_rate":null,)"
        R"("groups":[{"group":"a'\u001b[2J","max_running":4,"rate":null}]}})"
        "\n");
  CHECK_THAT(outbox.succeed({"limit", "print", "--group", "a'\x1b[2J", "--clear"}),
             !contains("[2J"));
  CHECK(lines_of(outbox.work_once()).size() == 1);
}

}  // namespace
}  // namespace onceward::test
