#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Values for columns that a client has no business with.
Words odd_values(StoreKind kind) {
  const std::string nil = "'00000000-0000-0000-0000-000000000000'";
  Words values{"processed_at = 0",
               "processed_at = -62135596800000",
               "failed_at = 0",
               "claimed_until = 0",
               "lane = 'default'",
               "suspect = true",
               "position = 0",
               "position = 7",
               "first_position = -1",
               "origin_id = " + nil,
               "fence = 0",
               "attempts = -2147483648",
               "attempts = 2147483647",
               "expiries = 2147483647",
               "put_offs = -5",
               "failures = 'null'",
               R"(failures = '[{"at":"soon"}]')",
               "last_error = ''",
               "available_at = -9223372036854775807",
               "created_at = -1",
               "headers = 'null'",
               "headers = ' [ ] '",
               "headers = ''",
               R"(headers = '{"traceparent":null}')"};
  const Words own = kind == StoreKind::postgres
                        ? Words{"seq = 0", "seq = 9223372036854775807", "lapsed = true"}
                        : Words{"processed_at = ''",     "failed_at = '0001-01-01 00:00:00'",
                                "suspect = 'false'",     "origin_id = ''",
                                "available_at = -1e300", "available_at = 0.5",
                                "attempts = 'none'",     "claimed_until = ''"};
  values.insert(values.end(), own.begin(), own.end());
  return values;
}

TEST_CASE("a new row has its one effect, whatever a client has put in Onceward's columns") {
  ON_EACH_STORE(kind);
  const bool keyed = GENERATE(false, true);
  Scene scene{kind};
  scene.operations.subscribe("mail", {"Ping"});
  int rows = 0;
  for (const std::string& assignment : odd_values(kind)) {
    const std::size_t equals = assignment.find(" = ");
    // Two of each, as a value may make them seem one event.
    for (int twin = 0; twin < 2; ++twin) {
      const std::string number = std::to_string(++rows);
      scene.db.sql("INSERT INTO outbox_events (event_tag, payload, ordering_key, " +
                   assignment.substr(0, equals) + ") VALUES ('Ping', " +
                   literal(encode(Ping{rows}).payload) + ", " + (keyed ? literal(number) : "NULL") +
                   ", " + assignment.substr(equals + 3) + ")");
    }
  }
  scene.clock.advance(1h);
  CHECK(scene.store.status().counts.pending == rows);
  scene.apply("billing");
  CHECK(sorted(scene.effects()) == up_to(rows));
  CHECK(sorted(scene.deliver("mail")) == up_to(rows));
  CHECK(findings(scene).empty());
}

TEST_CASE("a lease that a client has made up holds no row for long") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(
      "INSERT INTO outbox_events (event_tag, payload, available_at, claimed_until, lease_ms) "
      "VALUES ('Ping', " +
      literal(encode(Ping{1}).payload) + ", 0, 8000000000000000000, 8000000000000000000)");
  CHECK(scene.deliver("crm") == Numbers{1});
}

TEST_CASE("an empty map of headers, as Go and PHP write it, is no headers") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  for (const char* headers : {"null", "[]", R"({"a":null})", "[1]"}) {
    scene.db.sql(
        "INSERT INTO outbox_events (event_tag, payload, available_at, headers) "
        "VALUES ('Ping', '{}', 0, " +
        literal(headers) + ")");
  }
  std::vector<Headers> got;
  Relay relay{scene.store, scene.logged()};
  relay.on("crm", {"Ping"}).calls([&](const Event& event) { got.push_back(event.headers); });
  CHECK(describe(testing::drain(relay)) == "3 processed, 1 failed");
  CHECK(got == std::vector<Headers>(3));
}

TEST_CASE("the finished rows of a dump stay finished") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(
      "INSERT INTO outbox_events (event_tag, payload, processed_at) VALUES ('Ping', '{}', 5)");
  scene.db.sql(
      "INSERT INTO outbox_events (event_tag, payload, failed_at, attempts) VALUES ('Ping', '{}', "
      "5, 10)");
  CHECK(scene.counts() == "1 processed, 1 failed");
  CHECK(scene.db.count("outbox_events WHERE attempts = 10") == 1);
}

}  // namespace
}  // namespace onceward::test
