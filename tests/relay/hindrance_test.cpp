// A database that refuses one row, is slow, or is kept by another subscriber.

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Has a trigger refuse each update of a row that meets the condition on `NEW`.
void refuse_updates(const Outbox& box, const std::string& condition) {
  const std::string head =
      "CREATE TRIGGER refuse BEFORE UPDATE ON outbox_events FOR EACH ROW WHEN (" + condition + ") ";
  box.db.sql(box.db.kind() == StoreKind::postgres
                 ? "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE "
                   "'not this one'; END $$;" +
                       head + "EXECUTE FUNCTION refuse()"
                 : head + "BEGIN SELECT RAISE(ABORT, 'not this one'); END");
}

void allow_updates(const Outbox& box) {
  box.db.sql(box.db.kind() == StoreKind::postgres ? "DROP FUNCTION refuse CASCADE"
                                                  : "DROP TRIGGER refuse");
}

TEST_CASE("a trigger that refuses the settle of one row leaves only that row unsettled") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const int others = kind == StoreKind::d1 ? 100 : 2500;
  box.append_all(up_to(20));
  const EventId refused = box.append(0);
  box.append_all(up_to(others - 20));
  refuse_updates(box, "NEW.processed_at IS NOT NULL AND NEW.id = " + literal(refused.str()));
  const Counter calls;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("caller").calls([calls](const Ping&) { calls.add(); });
  relay.start();

  const std::string all_but_one = "1 running, " + std::to_string(others) + " processed";
  REQUIRE(box.counts_when(all_but_one) == all_but_one);
  CHECK(eventually(
      [&] { return relay.health().store_error && box.log.has("warning", refused.str()); }));
  allow_updates(box);
  CHECK(eventually([&] { return box.state(refused) == "processed/1" && relay.health().ok(); }));
  CHECK(calls.count() == others + 1);
}

TEST_CASE("a settle that is refused again and again does not renew its hold") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  testing::Failpoints failpoints{box.store};
  const Counter settles;
  failpoints.on(Failpoint::before_settle, [settles] { settles.add(); });
  box.append(0);
  refuse_updates(box, "NEW.last_error IS NOT NULL");
  Relay relay{box.store, box.logged({.shutdown_grace = 0s})};
  relay.on<Ping>("caller").calls([](const Ping& ping) {
    if (ping.n == 0) throw RetryAfter{3s, "later", Hold::subscriber};
  });
  relay.start();
  REQUIRE(settles.reaches(2));
  CHECK(box.store.status().subscribers.at(0).held_until == clock.now() + 3s);

  clock.advance(3s);
  REQUIRE(settles.reaches(settles.count() + 2));
  box.append(1);
  CHECK(box.counts_when("1 running, 1 processed") == "1 running, 1 processed");
  allow_updates(box);
}

TEST_CASE("a large event whose failure cannot be stored keeps no memory from later events") {
  ON_EACH_STORE_BUT_D1(kind, "its events are too small");
  Outbox box{kind};
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  const std::string padding(std::size_t{17} << 20U, ' ');
  const EventId large =
      box.append({"Ping", R"({"n":0,"card":"4111-secret")" + padding + "}", {.key = key}});
  refuse_updates(box, "NEW.last_error IS NOT NULL");
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("caller").calls([](const Ping& ping) {
    if (ping.n == 0) throw std::runtime_error{"declined: 4111-secret"};
  });
  relay.start();
  REQUIRE(eventually([&] { return box.log.has("warning", "cannot settle"); }));

  box.append_all(up_to(10));

  CHECK(box.counts_when("1 running, 10 processed") == "1 running, 10 processed");
  allow_updates(box);
  REQUIRE(eventually([&] { return box.log.has("warning", "declined"); }));
  CHECK_FALSE(box.log.has("warning", "4111-secret"));
  CHECK_THAT(box.of(large, "last_error"), contains("declined: 4111-secret"));
}

TEST_CASE("a drain delivers the others before it fails for a row that cannot be settled") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId refused = box.append(0);
  box.append_all(up_to(100));
  refuse_updates(box, "NEW.processed_at IS NOT NULL AND NEW.id = " + literal(refused.str()));
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("caller").calls([](const Ping&) {});

  CHECK_THROWS_WITH(relay.drain_once(), contains("not this one"));
  CHECK(box.counts() == "1 running, 100 processed");
}

TEST_CASE("a dead letter that the database refuses is stored later, and logged only then") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId unmatched = box.append({"Stray", "{}"});
  refuse_updates(box, "NEW.failed_at IS NOT NULL");
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("caller").calls([](const Ping&) {});
  relay.start();

  REQUIRE(eventually([&] { return box.log.has("warning", "cannot settle"); }));
  CHECK_FALSE(box.log.has("warning", "dead letter"));
  allow_updates(box);
  REQUIRE(eventually([&] { return box.log.has("warning", "dead letter"); }));
  CHECK(box.state(unmatched) == "dead/1");
}

TEST_CASE("one subscriber's suspects are delivered while another's hangs") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Gate hung;
  Relay relay{box.store, box.logged({.timeout = 1h})};
  relay.on<Ping>("hung").calls([hung](const Ping&) { hung.pass(); });
  relay.on<Ping>("sound").calls([](const Ping&) {});
  // They wait in their subscribers' lanes, as two crashes would have left them.
  Relay earlier{box.store, box.logged()};
  for (const char* name : {"hung", "sound"}) {
    earlier.on<Ping>(name).calls([](const Ping&) { throw Snooze{0ms}; });
  }
  box.append_all(up_to(5));
  REQUIRE(describe(earlier.drain_once()) == "10 snoozed");
  box.db.sql("UPDATE outbox_events SET suspect = true, attempts = 2, expiries = 2");
  relay.start();

  REQUIRE(hung.reached());
  CHECK(eventually([&] { return box.counts() == "4 pending, 1 running, 5 processed"; },
                   patience / 2));
  CHECK(hung.arrivals() == 1);
  hung.open();
}

TEST_CASE("events are delivered although every claim takes longer than their lease") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(3));
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_claim,
                [] { std::ignore = eventually([] { return false; }, 600ms); });
  Relay relay{box.store, box.logged({.timeout = 250ms, .lease = 500ms, .retry_delay = 1ms})};
  relay.on<Ping>("caller").calls([](const Ping&) {});
  relay.start();

  CHECK(box.counts_when("3 processed") == "3 processed");
}

TEST_CASE("on SQLite a row is claimed once, although it waits long for the write lock") {
  Outbox box{StoreKind::sqlite};
  box.append_all(up_to(10));
  box.db.sql(R"(
    CREATE TABLE claims (id);
    CREATE TRIGGER count_claims AFTER UPDATE OF fence ON outbox_events WHEN NEW.claimed_until IS NOT NULL
    BEGIN INSERT INTO claims VALUES (NEW.id); END)");
  const Connection holder = box.db.connect();
  const Counter locked;
  testing::Failpoints failpoints{box.store};
  failpoints.once(Failpoint::after_claim, [&] {
    holder.sql("BEGIN IMMEDIATE");
    locked.add();
  });
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("writer").adds(box.add_effect);
  relay.start();
  REQUIRE(locked.reaches(1));
  // A relay that released waiting rows would do so after a second.
  CHECK_FALSE(eventually([&] { return !box.effects().empty(); }, 1500ms));
  holder.sql("ROLLBACK");

  REQUIRE(box.counts_when("10 processed") == "10 processed");
  CHECK(box.db.count("claims") == 10);
}

TEST_CASE("on SQLite a call uses no attempt if another's transaction keeps it past its deadline") {
  Outbox box{StoreKind::sqlite};
  const EventId id = box.append(1);
  const Connection holder = box.db.connect();
  const Counter calls;
  const Counter given_up;
  Relay relay{box.store,
              box.logged({.timeout = 2s, .lease = 10min, .max_attempts = 1, .retry_delay = 1ms})};
  relay.on<Ping>("caller").calls(
      [&holder, calls, given_up, add = box.add_effect](const Ping& ping, Call& call) {
        if (calls.add() == 1) holder.sql("BEGIN IMMEDIATE");
        const std::stop_callback at_deadline{call.stop_token(), [&] { given_up.add(); }};
        try {
          call.commit([&](Transaction& tx) { add(ping, tx); });
        } catch (const StoreError&) {
          wait_for_stop(call.stop_token());
        }
      });
  relay.start();
  REQUIRE(given_up.reaches(1));
  holder.sql("ROLLBACK");

  CHECK(eventually([&] { return box.state(id) == "processed/1"; }));
  CHECK(box.effects() == Numbers{1});
}

}  // namespace
}  // namespace onceward::test
