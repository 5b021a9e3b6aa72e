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
