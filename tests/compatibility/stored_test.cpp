// What each release stored, and what was written against it. Add to these; never change them.

#include <onceward/operations.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/compatibility/recording.hpp"
#include "tests/compatibility/release.hpp"
#include "tests/manual/page.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

const std::string processed = R"({"is": "processed", "n": 1.10, "text": "é😀"})";

#define FOR_EACH_RELEASE(folder) \
  const auto folder /* NOLINT(bugprone-macro-parentheses) */ = folder_of(GENERATE("0.1", "0.2"))

TEST_CASE("a release's database opens whole, and drains with each effect once") {
  FOR_EACH_RELEASE(folder);
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder, database);
  Store store = database.open();
  testing::ManualClock clock{store, recorded_at};
  Operations operations{store};

  CHECK(describe(store.status().counts) == "10 pending, 2 running, 2 processed, 1 failed");
  const Cause cause = operations.causes().at(0);
  CHECK(operations.show(cause.example).deliveries.at(0).failures.at(0).error == "no such customer");

  Journal<Event> mailed;
  Journal<Event> archived;
  Relay relay{store};
  relay.on("billing.quota", {"order.*"}).adds([kind](const Event& event, Transaction& tx) {
    sql(kind, tx, "INSERT INTO effects VALUES (" + literal(event.payload) + ")");
  });
  relay.on("mailer", {"order.done"}).calls([mailed](const Event& event) { mailed.add(event); });
  relay.on("archive", {"order.done", "other"}).calls([archived](const Event& event) {
    archived.add(event);
  });
  const auto effects = [&] { return database.column("SELECT payload FROM effects"); };

  // Leases, delays, backoff, the pause and the dead letter all still hold.
  CHECK(describe(relay.drain_once()) == "2 processed");
  CHECK(effects() == Words{processed, R"("new")"});
  const Event again = mailed.entries().at(0);
  CHECK(again.payload == processed);
  CHECK(again.key == "done");
  CHECK(again.headers == Headers{{"tenant", "acme"}});
  CHECK(again.created_at == recorded_at);
  CHECK(operations.replay({.tag = "order.done", .subscriber = "billing.quota"}).delivered == 1);

  clock.advance(2h);
  operations.resume("archive");
  CHECK(operations.requeue({}) == 1);
  relay.drain_once();
  CHECK(describe(store.status().counts) == "15 processed");
  CHECK(archived.size() == 2);
  const Words all = effects();
  CHECK(all.size() == 11);
  const auto place = [&](const std::string& state) {
    const auto found = std::ranges::find(all, '"' + state + '"');
    REQUIRE(found != all.end());
    return found - all.begin();
  };
  for (const char* state : {"retried", "snoozed", "delayed", "leased"}) place(state);
  CHECK(place("dead") < place("blocked 1"));
  CHECK(place("blocked 1") < place("blocked 2"));
  CHECK(place("leased with a key") < place("new with a key"));
}

TEST_CASE("a release's database still knows its repeats and its retention") {
  FOR_EACH_RELEASE(folder);
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder, database);
  Store store = database.open();
  testing::ManualClock clock{store, recorded_at};

  const auto nothing = [](Transaction& /*tx*/) {};
  CHECK(store.once("billing.import", "message-1", nothing) == Verdict::duplicate);
  CHECK(store.at_version("cart-1", Version{0}, nothing).value == Version{1});
  CHECK(store.if_newer("search", "cart-1", Version{7}, nothing).verdict == Verdict::stale);
  const auto another = [](Transaction& /*tx*/) { return "cart-2"; };
  CHECK(store.create({"acme", "017f22e2-79b0-7cc3-98c4-dc0c0c07398f"}, "body", another).value ==
        "cart-1");
  const auto answer = [](Transaction& /*tx*/) { return Response{}; };
  CHECK(store.respond({"acme", "key-1"}, "POST /carts", answer).value ==
        Response{201, std::string{"\xFF\0ok", 4}});
  const EventId id = store.transact([](Transaction& tx) {
    return tx.append({"order.done", "1", {.operation_id = "order-1:placed"}});
  });
  CHECK(Operations{store}.show(id).payload == processed);

  CHECK(store.retention() == Retention{48h, 96h});
  clock.advance(100h);
  CHECK(store.cleanup().receipts == 0);
  clock.advance(21h);
  CHECK(store.cleanup().receipts == 2);
}

TEST_CASE("an event that release 0.1 left without a subscription keeps its place in its key") {
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder_of("0.1"), database);
  // Between two routed events of its key. PostgreSQL's router kept a position free for it.
  const auto add = [&](const std::string& columns, const std::string& values) {
    database.sql("INSERT INTO outbox_events (event_tag, payload, ordering_key, " + columns +
                 ") VALUES (" + values + ")");
  };
  const std::string routed = "subscriber, processed_at, position";
  add(routed, "'mixed.paid', '1', 'm', 'audit', 1, 100");
  add("lane, attempts, last_error", "'mixed.placed', '2', 'm', '*', 1, 'no subscription'");
  add("failed_at, attempts, last_error", "'mixed.placed', '3', 'm', 1, 10, 'no subscription'");
  add(routed, "'mixed.paid', '4', 'm', 'audit', 1, " +
                  std::string{kind == StoreKind::postgres ? "103" : "101"});
  database.sql("UPDATE outbox_router SET position = 103");

  const Store store = database.open();
  store.transact([](Transaction& tx) { tx.append({"mixed.paid", "5", {.key = "m"}}); });
  Words got;
  Relay relay{store, {.logger = CapturedLog{}.logger()}};
  relay.on("late", {"mixed.*"}, {.start = Start::beginning}).calls([&](const Event& event) {
    got.push_back(event.payload);
  });
  testing::drain(relay);
  CHECK(got == Words{"1", "2", "3", "4", "5"});
}

TEST_CASE("a database of release 0.2 keeps its groups, timers, limits, renames and discards") {
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder_of("0.2"), database);
  const Store store = database.open();
  testing::ManualClock clock{store, recorded_at};
  const Operations operations{store};
  CHECK(operations.list({.group = "acme"}).rows.size() == 1);
  CHECK(operations.limits("mailer").overrides ==
        Limits{.all = {.rate = "900/1s"}, .groups = {{"acme", {.max_running = 7}}}});
  CHECK(database.count("outbox_discards WHERE subscriber = 'mailer'") == 1);

  Words fired;
  Relay relay{store, {.logger = CapturedLog{}.logger()}};
  relay.on("billing.quota", {"order.*"}).calls([&](const Event& event) {
    if (event.payload == R"("timer")") fired.push_back(event.group.value());
  });
  Words keys;
  relay.on("mailer", {"order.done"}).calls([&](const Event& event, const Delivery& delivery) {
    keys = {delivery.idempotency_key(), Delivery{event, "postman"}.idempotency_key()};
  });
  clock.advance(999h);
  testing::drain(relay);
  CHECK(keys.at(0) == keys.at(1));
  CHECK(fired.empty());
  clock.advance(1h);
  testing::drain(relay);
  CHECK(fired == Words{"acme"});
}

TEST_CASE("a release's migrations are never edited") {
  FOR_EACH_RELEASE(folder);
  Shell shell;
  shell.env["SUMS"] = folder / "migrations.sha256";
  CHECK_NOTHROW(shell.succeed(R"(cd "$SOURCE"; sha256sum --check "$SUMS")"));
}

TEST_CASE("a release's worker's file and commands still work") {
  FOR_EACH_RELEASE(folder);
  Shell shell;
  shell.env["RELEASE"] = folder;
  CHECK_NOTHROW(shell.succeed(R"(cp "$RELEASE/onceward.toml" .; bash "$RELEASE/commands.sh")"));
}

TEST_CASE("a program that uses all of release 0.1's API runs") {
  const TestDatabase postgres{StoreKind::postgres};
  const TestDatabase d1{StoreKind::d1};
  CHECK(Shell{}.succeed("api_0_1 app.db '" + postgres.address() + "' " + d1.address()) == "ok\n");
}

TEST_CASE("the programs of release 0.2 run") {
  Shell shell;
  shell.env["RELEASE"] = folder_of("0.2");
  SECTION("in C++") { CHECK(shell.succeed("api_0_2 app.db") == "ok\n"); }
  SECTION("in JavaScript") {
    CHECK(shell.succeed(R"(
      mkdir node_modules; ln -s "$SOURCE/clients/node" node_modules/onceward; cp "$RELEASE/client.mjs" .
      ONCEWARD_ENGINE=$(command -v onceward) node --no-warnings client.mjs)") ==
          "adds addsBatch calls callsBatch dead sets setsBatch\n");
  }
  SECTION("with brokers") {
    CHECK_THAT(shell.succeed(R"(
      source "$SOURCE/tests/brokers/start.sh"
      export ONCEWARD_DB=app.db TOKEN=a-token
      sed "s/@KAFKA@/$KAFKA/; s/@NATS@/$NATS/" "$RELEASE/brokers.toml" >onceward.toml
      onceward append order.placed
      onceward work --once --config onceward.toml
      onceward status --json)"),
               contains(R"("pending":0,"running":0,"processed":2,"failed":0)"));
  }
}

TEST_CASE("the keys that other systems hold are derived as in release 0.1") {
  const Event event{.id = EventId::parse("017f22e2-79b0-7cc3-98c4-dc0c0c07398f").value()};
  CHECK(Delivery{event, "payments.charge"}.idempotency_key() ==
        "a06cf76a-a368-83cd-923d-80a99df5c5f1");
  CHECK(content_hash("crm", R"({"b": 1.0, "a": "é"})", "1700000000") ==
        "2c879d82b6332ebd38dabf19e2ec9e1b7b957c70dedaecefc714c1c5c8798b34");
}

}  // namespace
}  // namespace onceward::test
