// Events and handlers that are bad in themselves, and must harm nothing else.

#include <map>
#include <onceward/json.hpp>
#include <onceward/testing.hpp>
#include <stdexcept>

#include "ledger.hpp"
#include "worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

/// `payload` and `headers` are SQL expressions.
EventId insert_row(const Ledger& ledger, const std::string& payload,
                   const std::string& headers = "NULL") {
  const EventId id = EventId::generate();
  ledger.db.sql("INSERT INTO outbox_events (id, event_tag, payload, headers) VALUES (" +
                literal(id.str()) + ", " + literal(order_tag) + ", " + payload + ", " + headers +
                ")");
  return id;
}

TEST_CASE("a row that holds no valid event fails at once and the rest go on") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const std::string deep = literal(std::string(100'000, '[') + std::string(100'000, ']'));
  std::map<std::string, EventId> bad;
  ledger.append("1");
  bad["invalid JSON"] = insert_row(ledger, R"('{"order":')");
  bad["no text"] = insert_row(ledger, "''");
  bad["deep nesting"] = insert_row(ledger, deep);
  ledger.append("2");
  bad["headers that are no JSON"] = insert_row(ledger, "'0'", "'traceparent'");
  bad["headers that are no object"] = insert_row(ledger, "'0'", R"('["a"]')");
  bad["a header that is no string"] = insert_row(ledger, "'0'", R"('{"retries":3}')");
  bad["deep headers"] = insert_row(ledger, "'0'", deep);
  // In UTF-8, PostgreSQL's text holds none of these.
  if (store == StoreKind::sqlite) {
    bad["invalid UTF-8"] = insert_row(ledger, "CAST(x'22fffe22' AS TEXT)");
    bad["NUL after the value"] = insert_row(ledger, "CAST(x'300030' AS TEXT)");
    bad["a BLOB"] = insert_row(ledger, "x'00ff89504e47'");
    bad["a BLOB for headers"] = insert_row(ledger, "'0'", "x'00ff'");
  }
  ledger.append("3");

  const Drained drained = ledger.drain();

  CHECK(ledger.sorted_effects() == numbers(3));
  CHECK(drained.failed == bad.size());
  for (const auto& [defect, id] : bad) {
    INFO(defect);
    CHECK(ledger.field(id, "failed_at") != "NULL");
    CHECK(ledger.field(id, "attempts") == "1");
    CHECK(ledger.field(id, "last_error") != "NULL");
  }
}

TEST_CASE("invalid UTF-8 in a PostgreSQL database that accepts it fails only its own row") {
  const TestDatabase scratch{StoreKind::postgres};
  recreate(scratch, "TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'");
  Ledger ledger{scratch.address()};
  ledger.append("1");
  const EventId bad = insert_row(ledger, R"(E'"\xff\xfe"')");
  ledger.append("2");

  CHECK(ledger.drain().failed == 1);

  CHECK(ledger.field(bad, "failed_at") != "NULL");
  CHECK(ledger.sorted_effects() == numbers(2));
}

TEST_CASE("escapes and big or padded numbers in a payload are delivered as written") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const std::string payload =
      R"({ "nul": "a\u0000b", "big": 9007199254740993,  "price": 1.10, "e": 1E+2, "e": "\u00e9é" })";
  const Journal<std::string> delivered;
  Relay relay{ledger.store, ledger.options()};
  // With two subscribers, one of them gets a copy of the row.
  for (const char* name : {"first", "second"}) {
    relay.on(name, {order_tag}).calls([delivered](const Event& event) {
      delivered.add(event.payload);
    });
  }
  ledger.append(payload);
  insert_row(ledger, literal(payload));

  relay.drain_once();

  CHECK(delivered.entries() == std::vector(4, payload));
}

TEST_CASE("a failure is recorded whatever the handler throws") {
  ON_EACH_STORE(store);
  WITH_EACH_KIND(kind);
  Ledger ledger{store};
  const auto throw_by_payload = [](const Delivery& delivery, Transaction&) {
    const std::string& payload = delivery.event().payload;
    if (payload == "1") {
      // The letters have two bytes, and start at an odd one, so a cut at the limit splits one.
      std::string letters = "é";
      while (letters.size() < 10'000'000) letters += letters;
      throw std::runtime_error{"cause" + letters};
    }
    if (payload == "2") throw std::runtime_error{"cause\0after"s};
    if (payload == "3") throw std::runtime_error{"cause \xff\xc3\x28 \xed\xa0\x80 '\"\\"};
    if (payload == "4") throw 42;
  };
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, store, kind, {.after = throw_by_payload});
  ledger.append_numbers(1, 5);

  CHECK(relay.drain_once().retried == 4);

  CHECK(ledger.effects() == Effects{"5"});
  const Rows failed = ledger.db.sql(
      "SELECT payload, last_error, failures FROM outbox_events WHERE last_error IS NOT NULL");
  CHECK(failed.size() == 4);
  for (const Row& row : failed) {
    CAPTURE(row[0]);
    CHECK(row[1].starts_with("cause") == (row[0] != "4"));
    CHECK_FALSE(row[1].empty());
    CHECK(row[1].size() <= limits::error_bytes);
    CHECK(json::unquote(json::quote(row[1])) == row[1]);
    CHECK_NOTHROW(json::check(row[2]));
  }
}

TEST_CASE("a thousand attempts back off to the cap and end in a dead letter") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  testing::ManualClock clock{ledger.store};
  RelayOptions options = ledger.options();
  options.max_attempts = 1000;
  options.retry_delay = 24h * 365;  // Times 1000⁴, this is beyond 64 bits.
  options.max_retry_delay = 24h * 730;
  Relay relay{ledger.store, options};
  relay.on("mailer", {order_tag}).calls([](const Event&) { throw std::runtime_error{"down"}; });
  const EventId id = ledger.append("1");

  // The fourth powers of the attempts after these pass 2³¹ and 2³².
  for (const int attempts : {215, 255, 998}) {
    CAPTURE(attempts);
    ledger.db.sql("UPDATE outbox_events SET attempts = " + std::to_string(attempts));
    REQUIRE(relay.drain_once().retried == 1);
    const Timestamp due{Duration{std::stoll(ledger.field(id, "available_at"))}};
    CHECK(due - clock.now() >= options.max_retry_delay * 9 / 10);
    CHECK(due - clock.now() <= options.max_retry_delay * 11 / 10);
    clock.advance(due - clock.now());
  }

  CHECK(relay.drain_once().failed == 1);
  CHECK(ledger.field(id, "attempts") == "1000");
}

TEST_CASE("a key keeps its order when the sequence passes 32 bits") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const std::int64_t boundary = GENERATE(std::int64_t{1} << 31, std::int64_t{1} << 32);
  const bool on_sqlite = store == StoreKind::sqlite;
  const std::string start = std::to_string(boundary - 5);
  ledger.append("1", {.key = "order-1"});
  ledger.db.sql(on_sqlite ? "UPDATE outbox_events SET rowid = " + start
                          : "SELECT setval(pg_get_serial_sequence('outbox_events', 'seq'), " +
                                start + ")");
  ledger.append_numbers(2, 12, "order-1");
  ledger.append("0");
  REQUIRE(ledger.db.number("SELECT max("s + (on_sqlite ? "rowid" : "seq") +
                           ") FROM outbox_events") > boundary);
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, store, Kind::adds, {.after = fail_once_at("4")});

  relay.start();

  REQUIRE(ledger.processes(13));
  Effects keyed = ledger.effects();
  CHECK(std::erase(keyed, "0") == 1);
  CHECK(keyed == numbers(12));
}

TEST_CASE("a call that never returns holds up neither other events nor the shutdown") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const EventId stuck = ledger.append("0");
  ledger.append_numbers(1, 20);
  Worker worker{
      ledger.db.address(),
      {"work", "kind=calls", "timeout=1h", "grace=100ms", "fault=hang", "at=call", "only=0"}};
  REQUIRE(worker.says("hang"));
  REQUIRE(ledger.processes(20));

  CHECK(worker.stop().status == 0);

  CHECK(worker.said("abandoned") == Row{"1"});
  CHECK(ledger.field(stuck, "coalesce(claimed_until, processed_at, failed_at)") == "NULL");
}

TEST_CASE("a handler that never returns from its transaction is replaced at its deadline") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  ledger.append_numbers(1, 20);
  Worker worker{
      ledger.db.address(),
      {"work", "timeout=500ms", "max_attempts=1000", "fault=hang", "at=effect", "only=1"}};
  REQUIRE(worker.says("hang"));

  REQUIRE(ledger.processes(20));

  CHECK(worker.stop().status == 0);
  CHECK(ledger.sorted_effects() == numbers(20));
}

TEST_CASE("a shutdown ends while a handler is stuck in its transaction") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  ledger.append("1");
  Worker worker{ledger.db.address(),
                {"work", "timeout=1h", "grace=100ms", "fault=hang", "at=effect"}};
  REQUIRE(worker.says("hang"));

  CHECK(worker.stop().status == 0);

  CHECK(worker.said("abandoned") == Row{"1"});
  CHECK(ledger.effects().empty());
  ledger.drain();
  CHECK(ledger.effects() == numbers(1));
}

}  // namespace
}  // namespace onceward::test
