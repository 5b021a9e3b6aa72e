// Rebuilding a projection, and keeping its events.

#include <onceward/rebuild.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;

Rebuilt rebuild_effects(const Outbox& box, const std::string& subscriber,
                        const RebuildOptions& options = {}) {
  const auto reset = [&](Transaction& tx) { sql(box.db.kind(), tx, "DELETE FROM effects"); };
  return rebuild(box.store, subscriber, reset, options);
}

/// Rebuilds "view", and stops as soon as the reset has committed.
void reset_only(const Outbox& box) {
  const std::stop_source cut;
  const auto reset = [&](Transaction& tx) {
    sql(box.db.kind(), tx, "DELETE FROM effects");
    cut.request_stop();
  };
  rebuild(box.store, "view", reset, {.progress = {.stop = cut.get_token()}});
}

TEST_CASE(
    "a rebuild delivers each key's history before its newer events, to that subscriber alone") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("audit", {"Ping"});
  scene.append_all(up_to(3), {.key = "k"});
  scene.apply("view");
  scene.append_all({4, 5}, {.key = "k"});
  REQUIRE(scene.deliver("audit") == up_to(5));
  scene.append(6, {.key = "k"});

  CHECK(rebuild_effects(scene, "view").events == 5);
  CHECK(scene.effects().empty());
  scene.apply("view");
  CHECK(scene.effects() == up_to(6));
  CHECK(scene.deliver("audit") == Numbers{6});
  CHECK(scene.counts() == "12 processed");
}

TEST_CASE("a rebuild has the events from before the subscriber began, and its dead letters") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "k"});
  scene.deliver("audit");
  scene.append(2, {.key = "k"});
  const EventId discarded = scene.append(3);
  Relay faulty{scene.store, scene.logged({.start = Start::now})};
  faulty.on<Ping>("view").adds([](const Ping& ping, Transaction&) { reject(ping.n); });
  testing::drain(faulty);
  scene.operations.discard({.ids = {discarded}, .subscriber = "view"});

  const Rebuilt rebuilt = rebuild_effects(scene, "view");
  CHECK(rebuilt.events == 2);
  CHECK(rebuilt.discarded == 1);
  scene.apply("view");
  CHECK(scene.effects() == up_to(2));
}

TEST_CASE("what a handler appends for an event that it had before is not stored again") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").adds_batch([&](std::span<const Ping> pings, Transaction& tx) {
    for (const Ping& ping : pings) {
      scene.add_effect(ping, tx);
      tx.append({"Mail", std::to_string(ping.n)});
    }
  });
  Words mailed;
  relay.on("mailer", {"Mail"}).calls([&](const Event& event) { mailed.push_back(event.payload); });
  scene.append_all(up_to(2));
  testing::drain(relay);

  scene.append(3);
  for (int again = 0; again < 2; ++again) rebuild_effects(scene, "view");
  testing::drain(relay);
  CHECK(sorted(scene.effects()) == up_to(3));
  CHECK(mailed == Words{"1", "2", "3"});
}

TEST_CASE("a rebuild stores nothing again for a replay's copy that is pending or dead") {
  ON_EACH_STORE(kind);
  const AppendOptions options = GENERATE(AppendOptions{}, AppendOptions{.key = "k"});
  Scene scene{kind};
  int rejected = 0;
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").sets([&](const Ping& ping, Transaction& tx) {
    if (ping.n == rejected) reject(ping.n);
    tx.append({"Mail", std::to_string(ping.n)});
  });
  Numbers mailed;
  relay.on("mailer", {"Mail"}).calls([&](const Event& event) {
    mailed.push_back(std::stoi(event.payload));
  });
  const auto replay = [&] {
    return scene.operations.replay({.subscriber = "view"}, ReplayScope::all).replayed;
  };

  // The first row of each event is another subscriber's, so all the rows of "view" are copies.
  scene.append_all(up_to(2), options);
  scene.deliver("audit");
  scene.operations.subscribe("view", {"Ping"});
  REQUIRE(replay() == 2);
  testing::drain(relay);
  REQUIRE(replay() == 2);
  rejected = 2;
  REQUIRE(testing::drain(relay).failed == 1);
  rejected = 0;
  REQUIRE(sorted(mailed) == Numbers{1, 1, 2});
  scene.append(3, options);
  REQUIRE(replay() == 1);

  mailed.clear();
  rebuild_effects(scene, "view");
  testing::drain(relay);
  CHECK(mailed == Numbers{3});
}

TEST_CASE("a replay leaves to an unfinished rebuild the events that it is to deliver") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.operations.subscribe("view", {"Ping"});
  scene.operations.subscribe("audit", {"Ping"});
  int rejected = 2;
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").adds([&](const Ping& ping, Transaction& tx) {
    if (ping.n == rejected) reject(ping.n);
    scene.add_effect(ping, tx);
    tx.append({"Mail", std::to_string(ping.n)});
  });
  Words mailed;
  relay.on("mailer", {"Mail"}).calls([&](const Event& event) { mailed.push_back(event.payload); });
  const EventId had = scene.append(1);
  const EventId discarded = scene.append(2);
  testing::drain(relay);
  rejected = 0;
  REQUIRE(scene.operations.discard({.ids = {discarded}, .subscriber = "view"}) == 1);

  reset_only(scene);
  const Replayed replayed =
      scene.operations.replay({.ids = {had, discarded}, .subscriber = "view"}, ReplayScope::all);
  CHECK(replayed.unfinished == 1);
  CHECK(replayed.replayed == 1);
  rebuild_effects(scene, "view");
  testing::drain(relay);
  CHECK(sorted(scene.effects()) == up_to(2));
  CHECK(mailed == Words{"1", "2"});
}

TEST_CASE("a replay that is under way heeds a rebuild, and outlasts other changes of subscribers") {
  ON_EACH_STORE(kind);
  const bool rebuilds = GENERATE(false, true);
  Scene scene{kind};
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").sets_batch([](std::span<const Ping>, Transaction&) {});
  scene.append_all(up_to(1005));
  testing::drain(relay);

  const auto after_first_batch = [&](std::int64_t replayed) {
    if (replayed != 1000) return;
    if (rebuilds) {
      rebuild_effects(scene, "view");
    } else {
      scene.operations.subscribe("audit", {"Pong"});
      testing::drain(relay);
    }
  };
  const Replayed replayed = scene.operations.replay({.subscriber = "view"}, ReplayScope::all,
                                                    {.report = after_first_batch});
  CHECK(replayed.replayed == (rebuilds ? 1000 : 1005));
  CHECK(replayed.unfinished == (rebuilds ? 5 : 0));
  CHECK(scene.db.count("outbox_events WHERE processed_at IS NULL AND had_before IS NULL") ==
        (rebuilds ? 0 : 5));
}

TEST_CASE("a rebuild forgets the subscriber's if_newer numbers, and no one else's records") {
  ON_EACH_STORE_BUT_D1(kind, "A batch cannot read.");
  Scene scene{kind};
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("shop.view").sets([&](const Ping& ping, Transaction& tx) {
    tx.if_newer("shop.view", "k", Version{ping.n}, [&](auto& in) { scene.add_effect(ping, in); });
  });
  const auto nothing = [](Transaction&) {};
  scene.store.once("shop.inbox", "m1", nothing);
  scene.append_all(up_to(2), {.key = "k"});
  testing::drain(relay);

  rebuild_effects(scene, "shop.view");
  testing::drain(relay);
  CHECK(scene.effects() == up_to(2));
  CHECK(scene.store.once("shop.inbox", "m1", nothing) == Verdict::duplicate);
}

TEST_CASE("a rebuild leaves out a tag that the subscriber no longer takes") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "k"});
  scene.append({"Former", R"({"n":9})", {.key = "k"}});
  scene.append(2, {.key = "k"});
  scene.deliver("view", {"Ping", "Former"}, {});
  scene.operations.unsubscribe("view", {"Former"});
  scene.apply("view");

  CHECK(rebuild_effects(scene, "view").events == 2);
  scene.append(3, {.key = "k"});
  scene.apply("view");
  CHECK(scene.effects() == up_to(3));
  CHECK(scene.counts() == "4 processed");
}

TEST_CASE("an event that had succeeded is not compensated if it dies in a rebuild") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.apply("view");
  scene.append(2);
  rebuild_effects(scene, "view");

  Relay faulty{scene.store, scene.logged()};
  faulty.on<Ping>("view")
      .adds([](const Ping& ping, Transaction&) { reject(ping.n); })
      .on_dead([&](const Ping& ping, const DeadLetter&, Transaction& tx) {
        scene.add_effect(ping, tx);
      });
  testing::drain(faulty);
  CHECK(scene.counts() == "1 processed, 2 failed");
  CHECK(scene.effects() == Numbers{2});
}

TEST_CASE("PostgreSQL: a rebuild drops what a handler inserts under a role that may only insert") {
  Scene scene{StoreKind::postgres};
  const std::string role = scene.db.value("SELECT lower(current_database())") + "_inserter";
  scene.db.sql("CREATE ROLE " + role + "; GRANT INSERT ON outbox_events TO " + role +
               "; GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO " + role);
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").adds([&](const Ping&, Transaction& tx) {
    sql(StoreKind::postgres, tx,
        "SET LOCAL ROLE " + role +
            "; INSERT INTO outbox_events (event_tag, payload) VALUES ('Mail', '{}')");
    CHECK(sql(StoreKind::postgres, tx, "SELECT current_user") == Rows{{role}});
  });
  relay.on("mailer", {"Mail"}).calls([](const Event&) {});
  scene.append(1);
  testing::drain(relay);

  rebuild_effects(scene, "view");
  CHECK(describe(testing::drain(relay)) == "1 processed");
  CHECK(scene.counts() == "2 processed");
}

TEST_CASE("a handler that was claimed before a rebuild cannot commit after its reset") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(1, {.key = "k"});
  Relay relay{box.store, box.logged({.poll_interval = 20ms})};
  relay.on<Ping>("view").adds(box.add_effect);
  relay.drain_once();
  box.append(2, {.key = "k"});
  const Gate gate;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_claim, [&] {
    if (box.counts() == "1 running, 1 processed") gate.pass();
  });
  relay.start();
  REQUIRE(gate.reached());

  rebuild_effects(box, "view");
  gate.open();
  CHECK(box.counts_when("2 processed") == "2 processed");
  relay.stop();
  CHECK(box.effects() == up_to(2));
}

TEST_CASE("a reset that fails changes nothing, and the subscriber goes on") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.apply("view");
  const auto reset = [&](Transaction& tx) {
    sql(kind, tx, "DELETE FROM effects");
    sql(kind, tx, "DELETE FROM misspelt");
  };
  CHECK_THROWS_WITH(rebuild(scene.store, "view", reset), contains("misspelt"));

  scene.append(2);
  scene.operations.replay({.subscriber = "view"}, ReplayScope::all);
  scene.apply("view");
  CHECK(scene.effects() == up_to(2));
}

TEST_CASE("a rebuild that is cut short after its reset is finished by the subscriber's worker") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_all(up_to(3), {.key = "k"});
  scene.apply("view");
  reset_only(scene);
  scene.append(4, {.key = "k"});
  CHECK_THAT(scene.notes(), contains("\"view\" is being rebuilt"));

  scene.apply("view");
  CHECK(scene.effects() == up_to(4));
}

TEST_CASE("a rebuild refuses a subscriber that calls outside, or that it does not know") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.operations.subscribe("mailer", {"Ping"});
  scene.apply("view");
  CHECK_THROWS_WITH(rebuild_effects(scene, "mailer"), contains("start its worker"));
  scene.deliver("mailer");
  CHECK_THROWS_WITH(rebuild_effects(scene, "mailer"), contains("calls outside"));
  CHECK_THROWS_AS(rebuild_effects(scene, "veiw"), NotFound);
  CHECK(scene.effects() == Numbers{1});
  CHECK(scene.counts() == "2 processed");
}

TEST_CASE("a rebuild refuses a history that was partly cleaned, unless it may be partial") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1);
  scene.apply("view");
  scene.clock.advance(days{8});
  scene.append(2);
  scene.apply("view");
  REQUIRE(scene.store.cleanup().events == 1);

  CHECK_THROWS_WITH(rebuild_effects(scene, "view"), contains("--partial") && contains("keep"));
  CHECK(scene.effects() == up_to(2));
  CHECK(rebuild_effects(scene, "view", {.partial = true}).gone_until);
  scene.apply("view");
  CHECK(scene.effects() == Numbers{2});
}

TEST_CASE("events that are kept outlast every retention, and rebuild a projection after years") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const Retention retention{.keep = {"Pi*", "a_b"}};
  scene.store.set_retention(retention);
  CHECK(scene.db.open().retention() == retention);
  CHECK_THROWS_AS(scene.store.set_retention({.keep = {"*.placed"}}), InvalidInput);
  scene.operations.subscribe("view", {"Ping"});
  scene.append_all(up_to(2), {.key = "k"});
  for (const char* tag : {"a_b", "axb", "ping"}) scene.append_as(tag, 9);
  scene.deliver("audit", {"*"}, {});
  scene.apply("view");

  scene.clock.advance(days{1000});
  CHECK(scene.store.cleanup().events == 2);
  scene.operations.replay({.subscriber = "view"}, ReplayScope::all);
  scene.apply("view");
  CHECK(scene.effects() == up_to(2));

  CHECK(rebuild_effects(scene, "view").events == 2);
  scene.apply("view");
  CHECK(scene.effects() == up_to(2));
}

TEST_CASE("an event that was discarded stays out of a rebuild for as long as it is kept") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.store.set_retention({.keep = {"Ping"}});
  scene.operations.subscribe("view", {"Ping"});
  const EventId discarded = scene.append(1);
  scene.deliver("audit");
  Relay faulty{scene.store, scene.logged()};
  faulty.on<Ping>("view").adds([](const Ping& ping, Transaction&) { reject(ping.n); });
  testing::drain(faulty);
  REQUIRE(scene.operations.discard({.ids = {discarded}, .subscriber = "view"}) == 1);
  scene.append(2);
  scene.apply("view");
  scene.clock.advance(days{1000});
  scene.store.cleanup();

  CHECK(rebuild_effects(scene, "view").discarded == 1);
  scene.apply("view");
  CHECK(scene.effects() == Numbers{2});
}

TEST_CASE("tags are kept until a program says otherwise") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  Store store = box.open();
  store.set_retention({.keep = {"a"}});
  store.set_retention({.receipts = days{60}});
  box.work_once("[retention]\nprocessed = '8d'\n" + print_all);
  CHECK(store.retention() == Retention{days{8}, days{60}, {"a"}});

  if (GENERATE(true, false)) {
    store.stop_keeping();
  } else {
    box.work_once("[retention]\nkeep = []\n" + print_all);
  }
  CHECK(store.retention() == Retention{days{8}, days{60}});
}

TEST_CASE("onceward rebuild empties a projection, and its worker fills it again") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.sql("CREATE TABLE seen (tag text)");
  const std::string file =
      "[retention]\nkeep = [\"*\"]\n" + sql_for_all(R"x("INSERT INTO seen VALUES (:tag)")x");
  box.append_file(numbered_events(3));
  box.work_once(file);
  CHECK(box.open().retention().keep == Words{"*"});

  check_failure(box.run({"rebuild", "stats.log"}), 2, {"--reset", "applied twice"});
  check_failure(box.run({"rebuild", "stats.log", "--reset", "DELETE FROM sen"}), 1, {"sen"});
  check_failure(box.run({"rebuild", "stats.log", "--reset", "COMMIT"}), 2, {"--reset"});
  check_failure(box.run({"rebuild", "stats.log", "--reset", " ; "}), 2, {"--reset"});
  CHECK(box.count("seen") == 3);

  CHECK(box.succeed({"rebuild", "stats.log", "--reset", "DELETE FROM seen"}) ==
        "reset stats.log, whose workers now deliver 3 events to it again\n");
  CHECK(box.count("seen") == 0);
  box.work_once(file);
  CHECK(box.count("seen") == 3);
}

}  // namespace
}  // namespace onceward::test
