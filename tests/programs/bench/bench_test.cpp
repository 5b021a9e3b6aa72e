#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/process.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using Arguments = std::vector<std::string>;

Finished bench(const std::string& db, const std::string& workload, const Arguments& more = {}) {
  Arguments command{ONCEWARD_BENCH, "--db", db, "--workload", workload};
  command.insert(command.end(), more.begin(), more.end());
  return Process{command}.wait(std::chrono::minutes{2});
}

/// The figures of a run that must succeed.
nlohmann::json measure(const TestDatabase& db, const std::string& workload, int events,
                       Arguments more = {}) {
  more.insert(more.end(), {"--json", "--events", std::to_string(events)});
  const Finished finished = bench(db.address(), workload, more);
  INFO(workload << ": " << finished.err);
  REQUIRE(finished.status == 0);
  REQUIRE(lines_of(finished.out).size() == 1);
  nlohmann::json figures = nlohmann::json::parse(finished.out);
  CHECK(figures.at("workload") == workload);
  if (workload != "steady") CHECK(figures.at("events") == events);
  CHECK(figures.at("peak_rss_mb") > 0);
  CHECK(figures.at(workload.ends_with("latency") ? "p50_ms" : "events_per_s") > 0);
  return figures;
}

std::int64_t processed(const TestDatabase& db) {
  return db.count("outbox_events WHERE processed_at IS NOT NULL");
}

/// Makes the outbox misbehave: runs `statement` after the insert of an event with such a payload.
void tamper(const TestDatabase& db, const std::string& like, const std::string& statement) {
  (void)db.open();
  const std::string condition =
      "NEW.origin_id IS NULL AND NEW.attempts = 0 AND NEW.payload LIKE " + literal(like);
  if (db.kind() == StoreKind::sqlite) {
    db.sql("CREATE TRIGGER tamper AFTER INSERT ON outbox_events WHEN " + condition + " BEGIN " +
           statement + "; END");
  } else {
    db.sql("CREATE FUNCTION tamper() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + statement +
           "; RETURN NULL; END $$; CREATE TRIGGER tamper AFTER INSERT ON outbox_events " +
           "FOR EACH ROW WHEN (" + condition + ") EXECUTE FUNCTION tamper()");
  }
}

void tamper(const TestDatabase& db, int n, const std::string& statement) {
  tamper(db, "%\"n\":" + std::to_string(n) + ",%", statement);
}

constexpr const char* lose = "DELETE FROM outbox_events WHERE id = NEW.id";

std::string append_beside(const std::string& payload) {
  return "INSERT INTO outbox_events (event_tag, payload, attempts) VALUES (NEW.event_tag, " +
         payload + ", 1)";
}

void check_caught(const Finished& finished, const std::string& problem) {
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains(problem));
  CHECK(finished.out.empty());
}

TEST_CASE("the bench drains every event, and clears its own earlier run") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  for (const auto& [workload, events] :
       {std::pair{"drain", 1500}, {"pinned", 300}, {"ordered-pinned", 1100}, {"floor", 2500}}) {
    measure(db, workload, events);
    CHECK(db.count("outbox_events") == events);
    CHECK(db.count("outbox_events WHERE attempts = 1") == events);
    CHECK(processed(db) == events);
  }
}

TEST_CASE("the bench's effect workloads leave a count and a receipt for each event") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  for (const auto& [workload, events] : {std::pair{"effect", 200},
                                         {"effect-shared", 300},
                                         {"effect-sql", 1200},
                                         {"effect-batch", 2300}}) {
    measure(db, workload, events);
    CHECK(db.number("SELECT sum(total) FROM onceward_bench_counters") == events);
    CHECK(db.count("onceward_bench_receipts") == events);
  }
}

TEST_CASE(
    "the bench delivers beside four producers, and catches a lost event there and in effect-sql") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  CHECK(measure(db, "flow", 950).at("append_per_s") > 0);
  CHECK(processed(db) == 950);
  tamper(db, 7, lose);
  for (const char* workload : {"flow", "effect-sql"}) {
    check_caught(bench(db.address(), workload, {"--events", "20"}), "1 lost");
  }
}

TEST_CASE("the bench posts to an inbox and receives webhooks, and catches a lost event in both") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  for (const char* workload : {"inbox", "webhook"}) {
    measure(db, workload, 300);
    CHECK(processed(db) == 300);
  }
  tamper(db, 7, lose);
  for (const char* workload : {"inbox", "webhook"}) {
    check_caught(bench(db.address(), workload, {"--events", "20"}), "lost");
  }
}

TEST_CASE("the bench publishes beside a baseline, and catches what the broker lacks") {
  const std::string workload = GENERATE("nats", "kafka");
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  CHECK(measure(db, workload, 2500).at("baseline_per_s") > 0);
  // One event goes ahead of those that are timed.
  CHECK(processed(db) == 2501);
  tamper(db, 7, lose);
  check_caught(bench(db.address(), workload, {"--events", "20"}), "the broker: 1 lost");
}

TEST_CASE("the bench has asynchronous calls wait side by side, and catches a lost one") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto figures = measure(db, "waiting", 300, {"--handler-wait", "200ms"});
  CHECK(figures.at("most_calls") > figures.at("most_threads"));
  CHECK(processed(db) == 300);
  tamper(db, 7, lose);
  check_caught(bench(db.address(), "waiting", {"--events", "20"}), "lost");
}

TEST_CASE("the bench times single appends") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto figures = measure(db, GENERATE("latency", "insert-latency"), 10);
  CHECK(figures.at("p50_ms") <= figures.at("p99_ms"));
  CHECK(processed(db) == 10);
}

TEST_CASE("the bench fans out to three subscribers") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  measure(db, "fanout", 300);
  CHECK(db.column("SELECT count(processed_at) FROM outbox_events GROUP BY subscriber") ==
        Arguments{"300", "300", "300"});
}

TEST_CASE("the bench deals mixed tags to twenty subscribers") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  measure(db, "mixed", 600);
  CHECK(processed(db) == 600);
  CHECK(db.number("SELECT count(DISTINCT subscriber) FROM outbox_events") == 20);
  CHECK(db.count("outbox_events WHERE subscriber <> event_tag") == 0);
}

TEST_CASE("the bench keeps keys in order across worker processes") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  measure(db, "ordered", 2200, {"--workers", "2", "--handler-wait", "1ms"});
  CHECK(processed(db) == 2200);
  CHECK(db.number("SELECT count(DISTINCT ordering_key) FROM outbox_events") == 1000);
}

TEST_CASE("the bench delivers groups across worker processes, with limits and without") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const std::string workload = GENERATE("grouped", "limited");
  measure(db, workload, 2200, {"--workers", "2"});
  CHECK(processed(db) == 2200);
  CHECK(db.number("SELECT count(DISTINCT group_key) FROM outbox_events") == 1000);
  CHECK(db.count("outbox_limits") == (workload == "limited" ? 2 : 0));
}

TEST_CASE("the bench leaves the crowd as it was") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  measure(db, "crowded", 200, {"--crowd", "900"});
  CHECK(processed(db) == 200 + 300);
  CHECK(db.count("outbox_events WHERE attempts = 0 AND subscriber IS NOT NULL") == 600);
}

TEST_CASE("the bench appends payloads of the size asked for, beside a baseline") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  CHECK(measure(db, "append", 30, {"--payload-bytes", "5000"}).at("baseline_per_s") > 0);
  CHECK(db.count("outbox_events WHERE length(payload) = 5000") == 30);
  CHECK(db.count("onceward_bench_baseline WHERE length(payload) = 5000") == 30);
}

TEST_CASE("the bench samples a steady run, and puts the retention back") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto figures = measure(db, "steady", 200, {"--duration", "1s", "--retention", "100ms"});
  REQUIRE(!figures.at("samples").empty());
  for (const char* name : {"elapsed_s", "backlog", "lag_ms", "rss_mb", "wal_mb"}) {
    CHECK(figures.at("samples").back().contains(name));
  }
  CHECK(db.count("outbox_events WHERE processed_at IS NULL") == 0);
  CHECK(db.open().retention() == Retention{});
}

TEST_CASE("chaos loses, doubles and reorders nothing") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto figures = measure(db, "chaos", 600, {"--seed", "7", "--kills", "4"});
  CHECK(figures.at("kills") == 4);
  CHECK(figures.at("freezes") > 0);
  CHECK(figures.at("throws") > 0);
  CHECK(figures.at("rollbacks") > 0);
  CHECK((figures.at("cut_connections") > 0) == (db.kind() == StoreKind::postgres));
  CHECK(processed(db) == figures.at("deliveries"));
  CHECK(db.count("outbox_events WHERE subscriber LIKE '%latecomer'") > 0);
  CHECK(db.count("outbox_events WHERE subscriber LIKE '%renamed'") == 600);
}

TEST_CASE("the bench fires timers that are due, and times some beside others that wait") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  measure(db, "timer-latency", 4, {"--crowd", "50"});
  CHECK(processed(db) == 4);
  CHECK(db.count("outbox_timers") == 50);
  measure(db, "timers", 2500);
  CHECK(processed(db) == 2500);
  CHECK(db.count("outbox_timers") == 0);
}

TEST_CASE("under kills and freezes, each timer is replaced, is cancelled or fires once") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto figures = measure(db, "timer-chaos", 600, {"--kills", "4"});
  CHECK(figures.at("freezes") > 0);
  CHECK(figures.at("replaced").get<int>() + figures.at("set_after_firing").get<int>() > 0);
  CHECK(processed(db) == figures.at("fired"));
  CHECK(db.count("outbox_timers") == 0);
}

TEST_CASE("under kills and faults, each event passes through a broker once and in order") {
  const auto [workload, from_kind, to_kind] = GENERATE(table<std::string, StoreKind, StoreKind>(
      {{"nats-chaos", StoreKind::postgres, StoreKind::sqlite},
       {"kafka-chaos", StoreKind::sqlite, StoreKind::postgres}}));
  const TestDatabase from{from_kind};
  const TestDatabase to{to_kind};
  const auto figures = measure(from, workload, 900, {"--kills", "2", "--to-db", to.address()});
  for (const char* name : {"publisher_kills", "consumer_kills", "broker_faults"}) {
    CHECK(figures.at(name) == 1);
  }
  CHECK(processed(from) == 900);
  CHECK(processed(to) == 900);
  CHECK(to.count("onceward_bench_effects") == 900);
}

TEST_CASE("the chaos of a broker fails on an effect that is lost, doubled or out of order") {
  const TestDatabase from{StoreKind::sqlite};
  const TestDatabase to{StoreKind::sqlite};
  // The events 0 and 32 have the same key.
  tamper(to, "%",
         std::string{lose} + " AND payload ->> 'n' = 7; " +
             "INSERT INTO outbox_events (event_tag, payload, attempts) "
             "SELECT NEW.event_tag, NEW.payload, 1 WHERE NEW.payload ->> 'n' = 9; "
             "UPDATE outbox_events SET payload = json_object('n', 32 - (payload ->> 'n')) "
             "WHERE id = NEW.id AND payload ->> 'n' IN (0, 32)");
  const Finished finished = bench(from.address(), GENERATE("nats-chaos", "kafka-chaos"),
                                  {"--events", "50", "--kills", "0", "--to-db", to.address()});
  check_caught(finished, "effects: 1 lost, such as n=7");
  check_caught(finished, "effects: 1 doubled, such as n=9");
  check_caught(finished, "effects: 1 out of order, such as n=0");
}

TEST_CASE("the chaos of a broker fails on a dead letter on either side") {
  const TestDatabase from{StoreKind::sqlite};
  const TestDatabase to{StoreKind::sqlite};
  tamper(GENERATE(true, false) ? from : to, 7,
         "UPDATE outbox_events SET failed_at = 1, last_error = 'spoilt' WHERE id = NEW.id");
  check_caught(bench(from.address(), "nats-chaos",
                     {"--events", "50", "--kills", "0", "--to-db", to.address()}),
               "1 dead letters, such as: spoilt");
}

TEST_CASE("the chaos of timers fails on one that is lost, doubled or early") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto [statement, problem] = GENERATE(table<std::string, std::string>(
      {{lose, " lost"},
       {"INSERT INTO outbox_events (event_tag, payload, headers, attempts) VALUES (NEW.event_tag, "
        "NEW.payload, NEW.headers, 1)",
        " doubled"},
       {"UPDATE outbox_events SET created_at = created_at - 3600000 WHERE id = NEW.id",
        " fired early"}}));
  tamper(db, "%", statement);
  check_caught(bench(db.address(), "timer-chaos", {"--events", "30", "--kills", "0"}), problem);
}

TEST_CASE("the bench fails when an event is lost") {
  const std::string workload = GENERATE("drain", "effect-batch", "append", "floor", "timers");
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  tamper(db, 7, lose);
  check_caught(bench(db.address(), workload, {"--events", "20"}), "1 lost");
}

TEST_CASE("the bench fails when an event is doubled") {
  const std::string workload = GENERATE("drain", "effect", "append", "floor");
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  tamper(db, 7, append_beside("NEW.payload"));
  check_caught(bench(db.address(), workload, {"--events", "20"}), "1 doubled");
}

TEST_CASE("the bench fails when a key's events are out of order") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  // When the key's second event is appended, its first is moved behind it.
  const std::string to_the_end = kind == StoreKind::sqlite ? "rowid = 1000000" : "seq = DEFAULT";
  tamper(db, 1007,
         "UPDATE outbox_events SET " + to_the_end +
             " WHERE ordering_key = NEW.ordering_key AND id <> NEW.id");
  check_caught(bench(db.address(), "ordered", {"--events", "1010"}), "1 out of order, such as n=7");
}

TEST_CASE("chaos fails on a lost event, a doubled one, and one that was rolled back") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  tamper(db, 7,
         std::string{lose} + "; " + append_beside(R"('{"n":8}')") + "; " +
             append_beside(R"('{"n":-1}')"));
  const Finished finished = bench(db.address(), "chaos", {"--events", "50", "--kills", "0"});
  check_caught(finished, "adds_batch: 1 lost, such as n=7");
  check_caught(finished, "adds_batch: 1 doubled, such as n=8");
  check_caught(finished, "adds_batch: 1 run though rolled back");
}

TEST_CASE("the bench refuses a database that an application uses, and changes nothing") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  Store store = db.open();
  SECTION("with an event") {
    store.transact([](auto& tx) { tx.append({"theirs", "{}"}); });
  }
  SECTION("with a timer") {
    store.transact([](auto& tx) { tx.append({"theirs", "{}", {.timer = "t"}}); });
  }
  SECTION("with a subscriber") {
    Relay relay{store};
    relay.on("theirs", {"*"}).calls([](const Event&) {});
    relay.drain_once();
  }
  const Finished finished = bench(db.address(), "drain");
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, contains("not the bench's own, such as \"theirs\""));
  CHECK(db.count("outbox_events") + db.count("outbox_subscribers") + db.count("outbox_timers") ==
        1);
  CHECK_THROWS(db.count("onceward_bench_counters"));
}

TEST_CASE("the bench prints a table unless it is asked for JSON") {
  const TestDatabase db{StoreKind::sqlite};
  const Finished finished = bench(db.address(), "drain", {"--events", "10"});
  CHECK(finished.status == 0);
  CHECK(finished.err.empty());
  const Arguments lines = lines_of(finished.out);
  REQUIRE(lines.size() == 4);
  CHECK(lines[0] == "workload                   drain");
  CHECK(lines[1] == "events                        10");
}

TEST_CASE("the bench names the flag that it cannot use, and creates no database") {
  const TempDir files;
  const std::string db = files.file("bench.db");
  const auto refused = [](const Finished& finished, const std::string& flag) {
    CHECK(finished.status == 2);
    CHECK_THAT(finished.err, contains(flag));
    CHECK(lines_of(finished.err).size() == 1);
  };
  refused(bench(db, "sprint"), "--workload");
  refused(bench(db, "drain", {"--events", "0"}), "--events");
  refused(bench(db, "drain", {"--kills", "3"}), "--kills");
  refused(bench(db, "drain", {"--handler-wait", "soon"}), "--handler-wait");
  refused(bench(db, "drain", {"--payload-bytes", "99999999"}), "--payload-bytes");
  refused(bench(db, "nats-chaos", {"--broker", "nats://127.0.0.1:1"}), "--broker");
  refused(bench(db, "nats-chaos", {"--to-db", db}), "--to-db");
  refused(bench("d1://account/database", "drain"), "--db");
  CHECK(!std::filesystem::exists(db));
}

TEST_CASE("the bench shows no password when it cannot connect") {
  const Finished finished = bench("postgres://user:se%zzcret@127.0.0.1/bench", "drain");
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, !contains("cret"));
}

}  // namespace
}  // namespace onceward::test
