// Transactions on PostgreSQL that handlers share, or that begin with the commit before them.

#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

constexpr SubscriberOptions sharing{.concurrency = 1, .shared_commit = true};

/// Its effects note their transactions.
struct Sharing : Outbox {
  Sharing() : Outbox{StoreKind::postgres} {
    db.sql(
        "ALTER TABLE effects ADD COLUMN xact xid8 DEFAULT pg_current_xact_id();"
        "CREATE TABLE counters AS SELECT n, 0 AS total FROM generate_series(0, 9) AS n");
  }

  /// A relay whose subscriber runs the statements, with the event's number as `$1` if they have it.
  [[nodiscard]] Relay with_sql(const std::vector<std::string>& texts, const Store& on,
                               const SubscriberOptions& options = sharing) const {
    std::vector<any::Statement> statements;
    statements.reserve(texts.size());
    for (const std::string& text : texts) {
      statements.push_back(
          {text, [has_number = text.find("$1") != std::string::npos](const Event& event) {
             const std::string n = std::to_string(decode<Ping>(event).n);
             return std::vector<std::optional<std::string>>(has_number ? 1 : 0, n);
           }});
    }
    Relay relay{on, logged()};
    any::adds_sql(relay.on("worker", {"Ping"}, options), statements);
    return relay;
  }

  [[nodiscard]] std::int64_t most_in_a_transaction() const {
    return db.number("SELECT count(*) FROM effects GROUP BY xact ORDER BY 1 DESC LIMIT 1");
  }

  [[nodiscard]] std::int64_t deadlocks() const {
    return db.number("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()");
  }
};

const std::string insert_effect = "INSERT INTO effects (n) VALUES ($1::integer)";

std::string count_on(int counter) {
  return "UPDATE counters SET total = total + 1 WHERE n = " + std::to_string(counter);
}

std::string drained(Relay relay) { return describe(relay.drain_once()); }

TEST_CASE("a shared commit on PostgreSQL stays below 64 savepoints, with those of its handlers") {
  const bool nests = GENERATE(false, true);
  Sharing box;
  box.append_all(up_to(700));
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker", sharing).adds([&](const Ping& ping, Transaction& tx) {
    nests ? tx.transact([&](Transaction& inner) { box.add_effect(ping, inner); })
          : box.add_effect(ping, tx);
  });
  CHECK(describe(relay.drain_once()) == "700 processed");
  CHECK(box.effects() == up_to(700));
  CHECK(box.most_in_a_transaction() > 1);
  CHECK(box.most_in_a_transaction() <= (nests ? 32 : 64));
}

TEST_CASE("a shared commit holds no earlier event's locks while it waits for another's") {
  enum class Way : std::uint8_t { handler, hiding_handler, statements };
  const Way way = GENERATE(Way::handler, Way::hiding_handler, Way::statements);
  CAPTURE(way);
  Sharing box;
  // Each of the events before the last locks counter 0, and that one needs counter 1.
  constexpr int last = 40;
  box.append_all(up_to(last));
  const Connection application = box.db.connect();
  application.sql("BEGIN; " + count_on(1));
  Relay relay =
      way == Way::statements
          ? box.with_sql(
                {insert_effect, "UPDATE counters SET total = total + 1 WHERE n = $1::integer / 40"},
                box.store)
          : Relay{box.store, box.logged()};
  if (way != Way::statements) {
    relay.on<Ping>("worker", sharing)
        .adds([way, add = box.add_effect](const Ping& ping, Transaction& tx) {
          add(ping, tx);
          try {
            sql(StoreKind::postgres, tx, count_on(ping.n / last));
          } catch (const std::exception&) {
            if (way == Way::hiding_handler) throw PermanentError{"no such counter"};
            throw;
          }
        });
  }
  relay.start();

  REQUIRE(eventually([&] { return box.effects() == up_to(last - 1); }));
  application.sql(count_on(0) + "; COMMIT");
  CHECK(box.counts_when("40 processed") == "40 processed");
  CHECK(box.effects() == up_to(last));
  CHECK(box.db.column("SELECT total FROM counters WHERE n < 2 ORDER BY n") == Row{"40", "2"});
  CHECK(box.db.count("outbox_events WHERE attempts <> 1") == 0);
}

TEST_CASE("shared commits that lock the same rows in any order all commit, with no deadlock") {
  const bool by_statements = GENERATE(false, true);
  CAPTURE(by_statements);
  Sharing box;
  box.append_all(up_to(600));
  const std::string count =
      "UPDATE counters SET total = total + 1 WHERE n = abs(hashint4($1::integer) % 10)";
  Relay relay = by_statements ? box.with_sql({count}, box.store, {.shared_commit = true})
                              : Relay{box.store, box.logged()};
  if (!by_statements) {
    relay.on<Ping>("worker", {.shared_commit = true}).adds([&](const Ping& ping, Transaction& tx) {
      any::execute(tx, count, {std::to_string(ping.n)});
    });
  }
  CHECK(describe(relay.drain_once()) == "600 processed");
  CHECK(box.db.number("SELECT sum(total) FROM counters") == 600);
  CHECK(box.deadlocks() == 0);
}

TEST_CASE("the statements of many events share a commit, whatever their groups, and one may fail") {
  Sharing box;
  box.db.sql("ALTER TABLE effects ADD CONSTRAINT not_77 CHECK (n <> 77)");
  for (const int n : up_to(120)) box.append(n, {.group = "tenant-" + std::to_string(n)});
  CHECK(drained(box.with_sql({insert_effect}, box.store)) == "119 processed, 1 retried");
  Numbers others = up_to(120);
  std::erase(others, 77);
  CHECK(sorted(box.effects()) == others);
  CHECK(box.most_in_a_transaction() > 1);
  CHECK_THAT(box.db.value("SELECT last_error FROM outbox_events WHERE processed_at IS NULL"),
             contains("not_77"));

  INFO("an event that has its receipt is left out");
  box.db.sql(
      "ALTER TABLE effects DROP CONSTRAINT not_77; UPDATE outbox_events SET processed_at = NULL, "
      "available_at = 0");
  CHECK(drained(box.with_sql({insert_effect}, box.store)) == "120 processed");
  CHECK(sorted(box.effects()) == up_to(120));
}

TEST_CASE("the literals of a batch's statements mean what they would for an event alone") {
  Sharing box;
  box.db.sql(
      "ALTER TABLE effects ADD COLUMN at timestamptz, ADD COLUMN began timestamptz DEFAULT now()");
  SECTION("the time") {
    for (int round = 0; round < 3; ++round) {
      box.append_all(up_to(40));
      drained(box.with_sql({"INSERT INTO effects (n, at) VALUES ($1::integer, 'now')"}, box.store));
    }
    CHECK(box.db.count("effects WHERE at = began") == 120);
  }
  SECTION("a setting of the event's own") {
    box.append_all(up_to(120));
    drained(box.with_sql({"SET LOCAL timezone = 'Asia/Tokyo'",
                          "INSERT INTO effects (n, at) VALUES ($1::integer, '2027-01-01 09:00')"},
                         box.store));
    CHECK(box.db.count("effects WHERE at = '2027-01-01 00:00Z'") == 120);
  }
  CHECK(box.most_in_a_transaction() > 1);
}

TEST_CASE("a slow statement in a batch keeps no other event's effect or locks") {
  Sharing box;
  box.append_all(up_to(40));
  Relay relay =
      box.with_sql({insert_effect, "SELECT pg_sleep(3600) WHERE $1::integer = 40"}, box.store,
                   {.timeout = std::chrono::hours{1}, .concurrency = 1, .shared_commit = true});
  relay.start();
  CHECK(eventually([&] { return box.effects() == up_to(39); }));
  CHECK(eventually([&] {
    return box.db.count(
               "(SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname = "
               "current_database() AND wait_event = 'PgSleep') AS cancelled") == 1;
  }));
}

TEST_CASE("a key's statements stay in order in a shared commit, and stop at the one that fails") {
  Sharing box;
  box.db.sql("ALTER TABLE effects ADD CHECK (n <> 50)");
  box.append_all(up_to(80), {.key = "k"});
  CHECK(drained(box.with_sql({insert_effect}, box.store)) == "49 processed, 1 retried");
  CHECK(box.effects() == up_to(49));
}

TEST_CASE(
    "each event's statements start without the settings of the one before, behind PgBouncer too") {
  const bool pooled = GENERATE(false, true);
  CAPTURE(pooled);
  const Cluster cluster;
  const Bouncer bouncer{cluster};
  const Connection db = cluster.connect();
  const Store store = open_store(StoreKind::postgres, pooled ? bouncer.url() : cluster.url());
  db.sql(R"(
    CREATE ROLE tenant; CREATE TABLE seen (n integer, inherited text, xact xid8 DEFAULT pg_current_xact_id());
    CREATE TABLE audit (n integer, tenant text); GRANT ALL ON audit TO tenant;
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO audit VALUES (NEW.n, current_setting('app.tenant')); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON seen INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
    INSERT INTO outbox_events (event_tag, payload) SELECT 'Ping', json_build_object('n', n) FROM generate_series(1, 30) n)");
  const Sharing box;
  CHECK(drained(box.with_sql(
            {"INSERT INTO seen VALUES ($1::integer, concat(current_setting('app.tenant', true),"
             " nullif(current_user, session_user), to_regclass('scratch')))",
             "CREATE TEMP TABLE IF NOT EXISTS scratch ()",
             "SELECT set_config('app.tenant', $1, true)", "SET LOCAL ROLE tenant"},
            store)) == "30 processed");
  CHECK(db.column("SELECT DISTINCT inherited FROM seen") == Row{""});
  CHECK(db.count("audit WHERE tenant = n::text") == 30);
  CHECK(db.number("SELECT count(DISTINCT xact) FROM seen") < 30);
}

TEST_CASE(
    "statements with large values, and with constraints of both modes, have their effects once") {
  const bool mixed = GENERATE(false, true);
  Sharing box;
  if (mixed) {
    box.db.sql(
        "CREATE TABLE other (a integer UNIQUE DEFERRABLE INITIALLY DEFERRED, b integer UNIQUE "
        "DEFERRABLE)");
  }
  for (const int n : up_to(30)) box.append({"Ping", '"' + std::string(n * 3000, 'x') + '"'});
  Relay relay{box.store, box.logged()};
  const Counter payloads_bound;
  const auto payload = [=](const Event& event) {
    payloads_bound.add();
    return std::vector{std::optional{event.payload}};
  };
  any::adds_sql(relay.on("worker", {"Ping"}, sharing),
                {{"INSERT INTO effects (n) VALUES (length($1::text) / 3000)", payload}});
  CHECK(describe(relay.drain_once()) == "30 processed");
  CHECK(box.effects() == up_to(30));
  CHECK((box.most_in_a_transaction() == 1) == mixed);
  if (mixed) CHECK(payloads_bound.count() == 30);
}

TEST_CASE("an effect stands when the next transaction, which its commit begins, cannot start") {
  Sharing box;
  box.append_all(up_to(60));
  box.db.sql(R"(
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no receipt'; END $$;
    CREATE FUNCTION number_of(text) RETURNS integer LANGUAGE sql
      AS 'SELECT (payload::json ->> ''n'')::integer FROM outbox_events WHERE id = $1::uuid';
    CREATE TRIGGER refuse BEFORE INSERT ON outbox_receipts FOR EACH ROW
      WHEN (number_of(NEW.event_id) % 3 = 0) EXECUTE FUNCTION refuse())");
  const Counter runs;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker", {.concurrency = 1}).adds([&](const Ping& ping, Transaction& tx) {
    runs.add();
    box.add_effect(ping, tx);
  });
  CHECK(describe(relay.drain_once()) == "40 processed, 20 retried");
  CHECK(runs.count() == 40);
  CHECK(box.db.count("effects WHERE n % 3 <> 0") == 40);
  CHECK(box.db.count("outbox_receipts") == 40);
  CHECK(box.most_in_a_transaction() == 1);
}

TEST_CASE("the receipt that a commit writes for the next event goes if that does not start") {
  Sharing box;
  box.append_all(up_to(60));
  const Gate committed;
  const Counter commits;
  const Counter stopping;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_effect_commit, [=] {
    if (commits.add() == 30) committed.pass();
  });
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker", {.concurrency = 1})
      .adds([&](const Ping& ping, Transaction& tx, const Delivery& delivery) {
        if (ping.n == 1) on_stop.emplace(delivery.stopping(), [stopping] { stopping.add(); });
        box.add_effect(ping, tx);
      });
  relay.start();
  REQUIRE(committed.reached());
  relay.request_stop();
  REQUIRE(stopping.reaches(1));
  committed.open();
  relay.stop();
  CHECK(box.db.count("outbox_receipts") == std::ssize(box.effects()));

  relay.drain_once();
  CHECK(sorted(box.effects()) == up_to(60));
}

}  // namespace
}  // namespace onceward::test
