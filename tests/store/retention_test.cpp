#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

using std::chrono::days;

constexpr auto nothing = [](Transaction&) {};

/// Processes the even numbers, and makes dead letters of the odd.
void process_even(const Outbox& box) {
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("billing.quota").adds([](const Ping& ping, Transaction&) {
    if (ping.n % 2 != 0) throw PermanentError{"odd"};
  });
  testing::drain(relay);
}

TEST_CASE("retention deletes processed rows after 7 days and receipts after 30") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(2);
  box.append(4, {.key = "k"});
  process_even(box);

  clock.advance(days{7} - 1s);
  CHECK(box.store.cleanup().events == 0);
  clock.advance(2s);
  CHECK(box.store.cleanup().events == 2);
  CHECK(box.counts() == "nothing");

  clock.advance(days{23} - 2s);
  CHECK(box.store.cleanup().receipts == 0);
  clock.advance(2s);
  CHECK(box.store.cleanup().receipts == 2);
  CHECK(box.db.count("billing_receipts") == 0);
}

TEST_CASE("retention never deletes a dead letter or a pending row") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append_all({1, 2});
  box.append_all({3, 4}, {.key = "k"});
  box.append(6, {.delay = 1h});
  process_even(box);
  box.append(8);

  clock.advance(days{1000});
  CHECK(box.store.cleanup().events == 1);
  CHECK(box.pings() == Numbers{1, 3, 4, 6, 8});
  CHECK(box.counts() == "3 pending, 2 failed");
}

TEST_CASE("retention counts from when a row was processed, not from when it was appended") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(2);
  clock.advance(days{100});
  process_even(box);
  clock.advance(days{6});
  CHECK(box.store.cleanup().events == 0);
  CHECK(box.counts() == "1 processed");
}

TEST_CASE("one retention pass works through more rows than a batch holds") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.db.sql(R"(
      WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 12000)
      INSERT INTO outbox_events (event_tag, payload, created_at, available_at, processed_at)
      SELECT 'Old', '1', 1, 1, CASE WHEN n % 1000 <> 0 THEN 1 END FROM numbers)");
  const Counter batches;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_cleanup, [batches] { batches.add(); });

  CHECK(box.store.cleanup().events == 11988);
  CHECK(box.counts() == "12 pending");
  CHECK(batches.count() > 1);
}

/// Adds processed rows that have long expired, whose payloads count from 1.
void insert_expired(const Outbox& box, int rows) {
  box.db.sql(
      "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < " +
      std::to_string(rows) + R"()
      INSERT INTO outbox_events (event_tag, payload, created_at, available_at, processed_at)
      SELECT 'Old', CAST(n AS text), 1, 1, 1 FROM numbers)");
}

/// Makes a table of the user's refer to those events.
void refer_to_events(const Outbox& box, const std::string& which, const std::string& mode = "") {
  const std::string type = box.db.kind() == StoreKind::postgres ? "uuid" : "text";
  box.db.sql("CREATE TABLE audit (event_id " + type +
             " PRIMARY KEY REFERENCES outbox_events (id) " + mode +
             "); INSERT INTO audit SELECT id FROM outbox_events WHERE " + which);
}

void refuse_deletes(const Outbox& box, const std::string& table, const std::string& when) {
  const std::string trigger =
      "CREATE TRIGGER keep BEFORE DELETE ON " + table + " FOR EACH ROW WHEN (" + when + ") ";
  box.db.sql(box.db.kind() != StoreKind::postgres
                 ? trigger + "BEGIN SELECT RAISE(ABORT, 'on legal hold'); END"
                 : "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS "
                   "$$BEGIN RAISE 'on legal hold'; END$$;" +
                       trigger + "EXECUTE FUNCTION hold()");
}

void add_expired_receipts(const Outbox& box, const Row& keys) {
  for (const std::string& key : keys) box.store.once("billing.quota", key, nothing);
  box.db.sql("UPDATE billing_receipts SET created_at = 1");
}

TEST_CASE("cleanup deletes all but the rows that a user's table refers to, and reports those") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const std::string mode = GENERATE("", "DEFERRABLE INITIALLY DEFERRED");
  CAPTURE(mode);
  insert_expired(box, 2500);
  refer_to_events(box, "payload IN ('1', '1700', '2500')", mode);
  add_expired_receipts(box, {"a"});

  CHECK_THROWS_WITH(box.store.cleanup(),
                    contains("deleted 2498 rows") && contains("3 expired rows in outbox_events"));
  CHECK(box.db.column("SELECT payload FROM outbox_events ORDER BY payload") ==
        Row{"1", "1700", "2500"});
  CHECK(box.db.count("billing_receipts") == 0);

  box.db.sql("DELETE FROM audit");
  CHECK(box.store.cleanup().events == 3);
}

TEST_CASE("a relay's cleanup goes around a delete that a user's trigger refuses, and logs why") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  add_expired_receipts(box, {"a", "b", "c"});
  refuse_deletes(box, "billing_receipts", "OLD.event_id = 'b'");
  std::ignore = box.store.respond({"s", "k"}, "r", [](Transaction&) { return Response{}; });
  box.db.sql("UPDATE outbox_intents SET created_at = 1");
  Relay relay{box.store, box.logged({.cleanup_interval = 100ms})};
  relay.on<Ping>("worker").calls([](const Ping&) {});
  relay.start();

  REQUIRE(eventually([&] { return box.log.has("warning", "1 expired row in billing_receipts"); }));
  CHECK(box.log.has("warning", "on legal hold"));
  CHECK(box.db.column("SELECT event_id FROM billing_receipts") == Row{"b"});
  CHECK(box.db.count("outbox_intents") == 0);
}

TEST_CASE("rows that can never be deleted do not keep cleanup from the newer ones") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  insert_expired(box, 4000);
  refer_to_events(box, "CAST(payload AS integer) <= 3000 OR payload = '3500'");

  CHECK_THROWS_WITH(box.store.cleanup(), contains("3001 expired rows"));
  CHECK(box.db.count("outbox_events") == 3001);
}

TEST_CASE("a cleanup of which every delete is refused makes fewer tries than there are rows") {
  Outbox box{StoreKind::postgres};
  insert_expired(box, 5000);
  // A sequence counts also in a transaction that fails.
  box.db.sql("CREATE SEQUENCE tries");
  refuse_deletes(box, "outbox_events", "nextval('tries') > 0");

  CHECK_THROWS_WITH(box.store.cleanup(), contains("5000 expired rows"));
  CHECK(box.db.number("SELECT last_value FROM tries") < 1100);
}

TEST_CASE("a table that someone has locked does not keep cleanup from the others") {
  Outbox box{StoreKind::postgres};
  insert_expired(box, 1);
  add_expired_receipts(box, {"a"});
  Store impatient = box.db.open({.on_connect = "SET lock_timeout = '1ms'"});
  const Connection holder = box.db.connect();
  holder.sql("BEGIN; LOCK TABLE outbox_events");

  CHECK_THROWS_AS(impatient.cleanup(), Contention);
  CHECK(box.db.count("billing_receipts") == 0);
}

TEST_CASE("a batch of a cleanup ends when its rows have 16 MiB") {
  ON_EACH_STORE_BUT_D1(kind, "its events are over the size of a row");
  Outbox box{kind};
  // PostgreSQL counts the bytes that it stores, and would compress these to nothing.
  if (kind == StoreKind::postgres)
    box.db.sql("ALTER TABLE outbox_events ALTER payload SET STORAGE EXTERNAL");
  const NewEvent large{"Large", '"' + std::string(std::size_t{9} << 20U, 'x') + '"'};
  for (int n = 0; n < 5; ++n) box.append(large);
  box.db.sql("UPDATE outbox_events SET processed_at = 1");
  std::vector<std::int64_t> left;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_cleanup, [&] { left.push_back(box.db.count("outbox_events")); });

  CHECK(box.store.cleanup().events == 5);
  left.resize(3);
  CHECK(left == std::vector<std::int64_t>{3, 1, 0});
}

TEST_CASE("a retention pass with nothing to delete does not wait for SQLite's write lock") {
  Outbox box{StoreKind::sqlite};
  box.append(1);
  box.db.sql("UPDATE outbox_events SET processed_at = created_at");
  const Connection writer = box.db.connect();
  writer.sql("BEGIN IMMEDIATE");

  CHECK(box.store.cleanup().events == 0);
}

TEST_CASE("operation ids and responses expire with receipts; versions and client ids never do") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  const std::string id = EventId::generate().str();
  const auto use_all = [&] {
    return std::vector{
        box.store.once("inbox", "k", nothing),
        box.store.respond({"s", "k"}, "r", [](Transaction&) { return Response{}; }).verdict,
        box.store.create({"s", id}, "b", [](Transaction&) { return ""; }).verdict,
        box.store.at_version("s", Version{0}, nothing).verdict,
        box.store.if_newer("view", "s", Version{1}, nothing).verdict};
  };
  use_all();
  const EventId first = box.append(1, {.operation_id = "op"});

  using enum Verdict;
  clock.advance(days{29});
  CHECK(box.store.cleanup().operations == 0);
  CHECK(use_all() == std::vector{duplicate, duplicate, duplicate, stale, stale});
  CHECK(box.append(2, {.operation_id = "op"}) == first);

  clock.advance(days{2});
  CHECK(box.store.cleanup().operations == 2);
  CHECK(use_all() == std::vector{applied, applied, duplicate, stale, stale});
  CHECK(box.append(3, {.operation_id = "op"}) != first);
}

TEST_CASE("retention is stored in the database, so that every cleaner agrees") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  CHECK(box.store.retention() == Retention{days{7}, days{30}});
  box.db.open().set_retention({1h, 2h});
  CHECK(box.store.retention() == Retention{1h, 2h});

  testing::ManualClock clock{box.store};
  box.append(2);
  process_even(box);
  clock.advance(61min);
  const Cleaned cleaned = box.store.cleanup();
  CHECK(cleaned.events == 1);
  CHECK(cleaned.receipts == 0);
}

TEST_CASE("a retention under which receipts would not outlive processed rows is refused") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.store.add_slice("billing", days{10});
  CHECK_THROWS_AS(box.store.set_retention({days{2}, days{1}}), InvalidInput);
  CHECK_THROWS_AS(box.store.set_retention({days{2}, days{2}}), InvalidInput);
  CHECK_THROWS_AS(box.store.set_retention({-1s, days{2}}), InvalidInput);
  CHECK_THROWS_WITH(box.store.set_retention({days{11}, days{30}}), contains("billing"));
  CHECK_THROWS_AS(box.store.add_slice("shipping", days{7}), InvalidInput);
  CHECK(box.store.retention() == Retention{});
}

TEST_CASE("any process's cleaner covers a slice, with the slice's own retention") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.store.add_slice("billing", days{90});
  box.store.add_slice("billing");
  box.store.once("billing.quota", "k", nothing);
  box.store.once("shipping.label", "k", nothing);

  Store other = box.db.open();
  testing::ManualClock clock{other};
  clock.advance(days{31});
  CHECK(other.cleanup().receipts == 1);
  CHECK(box.db.count("billing_receipts") == 1);
  clock.advance(days{60});
  CHECK(other.cleanup().receipts == 1);
  CHECK(box.db.count("billing_receipts") == 0);
}

TEST_CASE("a receipts table that Onceward did not register is refused and never cleaned") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.db.sql(
      "CREATE TABLE shop_receipts (consumer text, event_id text, created_at bigint);"
      "INSERT INTO shop_receipts VALUES ('till', 'paper', 1)");
  CHECK_THROWS_WITH(box.store.add_slice("shop"), contains("shop_receipts"));
  CHECK_THROWS_WITH(box.store.once("shop.till", "k", nothing), contains("shop_receipts"));
  CHECK(box.store.cleanup().receipts == 0);
  CHECK(box.db.count("shop_receipts") == 1);
}

TEST_CASE("a slice's name is a short lower-case identifier") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  for (const std::string& name : Row{"", "Billing", "1st", "a-b", "a;b", std::string(41, 'a')}) {
    CAPTURE(name);
    CHECK_THROWS_AS(box.store.add_slice(name), InvalidInput);
  }
  const std::string longest = "a_1" + std::string(37, 'a');
  box.store.add_slice(longest);
  CHECK(box.db.count(longest + "_receipts") == 0);
}

}  // namespace
}  // namespace onceward::test
