#include <onceward/doctor.hpp>
#include <onceward/to_json.hpp>

#include "tests/support/role.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

/// The manual's grants to `whom`, made out to the role.
std::string documented_grants(const std::string& whom, const Role& role) {
  std::string sql;
  for (const std::string& line : lines_of(read_file(ONCEWARD_SOURCE "/docs/tables.md"))) {
    const std::string ending = " TO " + whom + ";";
    if (!line.starts_with("GRANT ") || !line.ends_with(ending)) continue;
    sql += line.substr(0, line.size() - ending.size()) + " TO " + role.name() + ";";
  }
  REQUIRE_FALSE(sql.empty());
  return sql;
}

/// The outbox in the manual's schema, and a role with no right of its own.
struct Guarded {
  Guarded() { db.open({.schema = "onceward"}).add_slice("billing"); }

  [[nodiscard]] Store open() const {
    return role.open({.migrate = Migrate::never, .schema = "onceward"});
  }

  [[nodiscard]] std::string drain() const {
    Relay relay{open()};
    relay.on<Ping>("billing.quota").adds([](const Ping&, Transaction&) {});
    return describe(relay.drain_once());
  }

  /// Runs the command that the refusal gives.
  void follow_cure() const {
    try {
      const std::string drained = drain();
      FAIL("it was not refused, and gave " << drained);
    } catch (const UnfitDatabase& refusal) {
      const std::string& cure = refusal.findings().front().cure;
      const std::size_t start = cure.find('`') + 1;
      db.sql(cure.substr(start, cure.find('`', start) - start));
    }
  }

  TestDatabase db{StoreKind::postgres};
  Role role{db};
};

const std::string insert_keyed =
    R"(INSERT INTO onceward.outbox_events (event_tag, payload, ordering_key) VALUES ('Ping', '{"n":1}', 'k'))";

TEST_CASE("the manual's grants are enough for a plain INSERT, and let it read no event") {
  const Guarded box;
  box.db.sql(documented_grants("inserter", box.role));
  const Connection own{StoreKind::postgres, box.role.url()};
  own.sql(insert_keyed);
  own.sql(
      "INSERT INTO onceward.outbox_events (event_tag, payload, available_at) VALUES ('Ping', '{}', "
      "0)");
  own.sql(R"(
    INSERT INTO onceward.outbox_timers (name, due_at, event_tag, payload) VALUES ('t', 0, 'Ping', '{}')
    ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at)");
  CHECK_THROWS(own.sql("SELECT payload FROM onceward.outbox_events"));
}

TEST_CASE("the manual's grants are enough for a producer that uses the library") {
  const Guarded box;
  box.db.sql(documented_grants("producer", box.role));
  const EventId id = EventId::generate();
  for (int repeat = 0; repeat < 2; ++repeat) {
    box.open().transact([&](Transaction& tx) {
      tx.append(Ping{1}, {.key = "k"});
      tx.append(Ping{2}, {.operation_id = "once"});
      tx.append(Ping{3}, {.id = id});
      tx.append(Ping{4}, {.timer = "t"});
      CHECK(tx.cancel("t"));
    });
  }
  CHECK(box.db.count("onceward.outbox_events") == 4);
}

TEST_CASE("the manual's grants are enough for a worker, also to rebuild what was lost") {
  const Guarded box;
  box.db.sql(documented_grants("worker", box.role));
  box.db.sql(insert_keyed);
  box.db.sql(
      "TRUNCATE onceward.outbox_router; ALTER TABLE onceward.outbox_events ALTER seq RESTART");
  CHECK(box.drain() == "1 processed");
  CHECK(box.open().cleanup().events == 0);
  CHECK_THAT(to_json(doctor(box.open())), !contains("damaged"));
}

TEST_CASE("a worker with the manual's rights is woken by a plain INSERT") {
  const Guarded guarded;
  guarded.db.sql(documented_grants("worker", guarded.role));
  const Counter delivered;
  Relay relay{guarded.open(), {.poll_interval = std::chrono::hours{1}}};
  relay.on("crm", {"t"}).calls([delivered](const Event&) { delivered.add(); });
  relay.start();
  for (const int n : up_to(3)) {
    guarded.db.sql("INSERT INTO onceward.outbox_events (event_tag, payload) VALUES ('t', '{}')");
    REQUIRE(delivered.reaches(n));
  }
}

TEST_CASE("a worker that lacks rights is refused with the statements that grant them") {
  const Guarded box;
  box.db.sql(insert_keyed);
  box.db.sql("REVOKE ALL ON ALL ROUTINES IN SCHEMA onceward FROM PUBLIC");
  // The schema, the migrations, the other tables, the functions, and the slice's receipts.
  for (int lack = 0; lack < 5; ++lack) box.follow_cure();
  CHECK(box.drain() == "1 processed");
}

TEST_CASE("row-level security that could hide rows from a worker is refused") {
  const auto [table, policy, works] =
      GENERATE(Catch::Generators::table<std::string, std::string, bool>({
          {"outbox_events", "", false},
          {"outbox_migrations", "", false},
          {"outbox_subscriptions", "FOR SELECT USING (true)", false},
          {"outbox_events", "USING (headers IS NOT NULL)", false},
          {"outbox_events", "TO postgres USING (true)", false},
          {"outbox_events", "AS RESTRICTIVE USING (true)", false},
          {"outbox_events", "USING (true)", true},
      }));
  CAPTURE(table, policy);
  const Guarded box;
  box.db.sql(documented_grants("worker", box.role) + insert_keyed);
  box.db.sql("ALTER TABLE onceward." + table + " ENABLE ROW LEVEL SECURITY");
  if (!policy.empty()) box.db.sql("CREATE POLICY own ON onceward." + table + " " + policy);
  if (works) {
    CHECK(box.drain() == "1 processed");
  } else {
    CHECK_THROWS_WITH(box.drain(),
                      contains("Row-level security can hide rows of onceward." + table));
  }
}

TEST_CASE("a running worker reports row-level security, and the owner's doctor hears of it") {
  Scene scene{StoreKind::postgres};
  const Role role{scene.db};
  scene.db.sql("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role.name());
  const Store store = role.open({.migrate = Migrate::never});
  testing::ManualClock clock{store, scene.clock.now()};
  const LiveWorker worker{scene, store, "crm"};
  scene.db.sql("ALTER TABLE outbox_events ENABLE ROW LEVEL SECURITY");
  clock.advance(std::chrono::seconds{20});
  REQUIRE(eventually([&] { return findings(scene) == "stalled"; }));
  CHECK_THAT(words(scene), contains("Row-level security"));
  CHECK(eventually([&] { return scene.log.has("error", "Row-level security"); }));
}

TEST_CASE("doctor under a role that may only read finds nothing beside a live worker") {
  Scene scene{StoreKind::postgres};
  const Role role{scene.db};
  scene.db.sql("GRANT pg_read_all_data TO " + role.name());
  const Store store = role.open({.migrate = Migrate::never});
  const testing::ManualClock clock{store, scene.clock.now()};
  CHECK_THAT(to_json(doctor(store)), contains("damaged"));
  const LiveWorker worker{scene, "crm"};
  CHECK_THAT(to_json(doctor(store)),
             !contains("damaged") && contains("no worker can run that way"));
}

TEST_CASE("a connection on which no trigger fires is refused") {
  const TestDatabase db{StoreKind::postgres};
  Relay relay{db.open({.on_connect = "SET session_replication_role = replica"})};
  relay.on<Ping>("crm").calls([](const Ping&) {});
  CHECK_THROWS_WITH(relay.start(), contains("session_replication_role"));
}

}  // namespace
}  // namespace onceward::test
