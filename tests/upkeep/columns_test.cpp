#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Inserts a row with one more column, which `assignment` gives as `NAME = VALUE`.
void insert_with(const Scene& scene, const std::string& assignment, int n, bool keyed) {
  const std::size_t equals = assignment.find(" = ");
  scene.db.sql("INSERT INTO outbox_events (event_tag, payload, ordering_key, " +
               assignment.substr(0, equals) + ") VALUES ('Ping', " +
               literal(encode(Ping{n}).payload) + ", " +
               (keyed ? literal(std::to_string(n)) : "NULL") + ", " +
               assignment.substr(equals + 3) + ")");
}

TEST_CASE("a row that the table accepts has its one effect, whatever is in Onceward's columns") {
  ON_EACH_STORE(kind);
  const bool keyed = GENERATE(false, true);
  Words values{"claimed_until = 0",
               "claimed_until = 8000000000000000000",
               "first_position = -1",
               "fence = 0",
               "lease_ms = 0",
               "attempts = -2147483648",
               "attempts = 2147483647",
               "expiries = 2147483647",
               "put_offs = -5",
               "failures = 'null'",
               R"(failures = '[{"at":"soon"}]')",
               "last_error = ''",
               "available_at = -9223372036854775807",
               "created_at = -1",
               "headers = ' [ ] '",
               "headers = ''"};
  const Words own = kind == StoreKind::postgres
                        ? Words{"seq = 9223372036854775807", "lapsed = true"}
                        : Words{"available_at = 0.5", "attempts = 'none'", "claimed_until = ''"};
  values.insert(values.end(), own.begin(), own.end());
  Scene scene{kind};
  scene.operations.subscribe("mail", {"Ping"});
  int rows = 0;
  for (const std::string& assignment : values) {
    // Two of each, as a value may make them seem one event.
    for (int twin = 0; twin < 2; ++twin) insert_with(scene, assignment, ++rows, keyed);
  }
  CHECK(scene.store.status().counts.pending == rows);
  // A lease that was made up may cost a row one attempt.
  for (int round = 0; round < 2; ++round) scene.apply("billing");
  CHECK(sorted(scene.effects()) == up_to(rows));
  CHECK(sorted(scene.deliver("mail")) == up_to(rows));
  CHECK(findings(scene).empty());
}

TEST_CASE("a row that would never be delivered is refused at its INSERT, which names the column") {
  ON_EACH_STORE(kind);
  Words values{"processed_at = 0",
               "processed_at = -62135596800000",
               "lane = 'default'",
               "suspect = true",
               "position = 0",
               "origin_id = '00000000-0000-0000-0000-000000000000'",
               "lease_ms = 8000000000000000000"};
  const Words own = kind == StoreKind::postgres ? Words{"seq = 0"}
                                                : Words{"processed_at = ''", "suspect = 'false'",
                                                        "origin_id = ''", "available_at = -1e300"};
  values.insert(values.end(), own.begin(), own.end());
  const Scene scene{kind};
  for (const std::string& assignment : values) {
    const std::string column = assignment.substr(0, assignment.find(' '));
    CAPTURE(assignment);
    CHECK_THROWS_WITH(insert_with(scene, assignment, 1, true),
                      contains(column == "available_at" ? "out of range" : "out of the INSERT"));
  }
  insert_with(scene, "failed_at = 0", 1, true);
  CHECK(scene.counts() == "1 failed");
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
