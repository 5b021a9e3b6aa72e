// Timers and erasure on the command line.

#include "tests/cli/cli_outbox.hpp"

namespace onceward::test {
namespace {

TEST_CASE(
    "append sets and replaces a timer, cancel says if it was in time, and work --once fires") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"a", "1", "--timer", "replaced", "--delay", "3d"});
  const std::string id = outbox.append({"a", "2", "--timer", "replaced", "--delay", "0s"});
  outbox.append({"b", "3", "--timer", "capped", "--delay", "3d", "--max-delay", "0s"});
  outbox.append({"c", "4", "--timer", "cancelled", "--delay", "0s"});
  outbox.append({"d", "5", "--timer", "waits", "--delay", "3d"});
  CHECK(outbox.succeed({"cancel", "cancelled"}) == "1\n");
  CHECK(outbox.succeed({"cancel", "cancelled"}) == "0\n");
  CHECK(outbox.rows() == 0);

  const std::string lines = outbox.work_once();
  CHECK(printed(lines, "payload") == Words{"2", "3"});
  CHECK_THAT(lines, contains(id));
  CHECK(outbox.succeed({"cancel", "replaced"}) == "0\n");
  CHECK(outbox.column("SELECT name FROM outbox_timers") == Words{"waits"});
}

TEST_CASE("timers lists them all, soonest first, and keeps their text as text") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"t", "--timer", "a\x1B[2J\n", "--delay", "3d", "--key", "k"});
  outbox.sql(R"(
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
    INSERT INTO outbox_timers (name, due_at, event_tag, payload) SELECT 't' || n, n, 'u', '{}' FROM numbers
    UNION ALL SELECT 'first', -9000000000000000000, 'u', '{}'
    UNION ALL SELECT 'last', 9223372036854775807, 'u', '{}')");
  const Words lines = lines_of(outbox.succeed({"timers", "--json"}));
  REQUIRE(lines.size() == 10'003);
  CHECK_THAT(lines[10'000], contains(R"({"name":"t10000","due_at":10000,"tag":"u","key":null,)"));
  CHECK_THAT(lines[10'001], contains(R"("name":"a\u001b[2J\n")") && contains(R"("key":"k")"));
  CHECK_THAT(outbox.succeed({"timers"}), contains("in 2d 23h") && !contains("\x1B"));
  CHECK(lines_of(outbox.succeed({"timers", "--limit", "2"})).size() == 3);

  const Finished doctor = outbox.run({"doctor"});
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out, contains("At least 1000 timers") && contains(R"("first", "t1")"));
}

TEST_CASE("a sql subscriber sets a timer in its event's transaction") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"placed", "42"});
  outbox.work_once(sql_for_all(R"("""
    INSERT INTO outbox_timers (name, due_at, event_tag, payload) VALUES ('remind', 4102444800000, 'unpaid', :payload)
    """)"));
  CHECK(outbox.sql("SELECT name, payload FROM outbox_timers") == Rows{{"remind", "42"}});
}

TEST_CASE("erase prints how many rows and timers it has deleted") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string id = outbox.append({"t"});
  outbox.append({"t", "--key", "k"});
  outbox.append({"t", "--key", "k", "--timer", "a", "--delay", "1h"});
  outbox.append({"t", "--group", "g"});
  outbox.append({"t"});
  CHECK(outbox.succeed({"erase", id}) == "erased 1 row\n");
  CHECK(outbox.succeed({"erase", id}) == "erased 0 rows\n");
  CHECK(outbox.succeed({"erase", "--key", "k"}) == "erased 1 row and 1 timer\n");
  CHECK(outbox.succeed({"erase", "--group", "g", "--json"}) ==
        "{\"erased\":1,\"timers\":0,\"outrun\":false}\n");
  CHECK(outbox.rows() == 1);
}

TEST_CASE("a bad timer or erasure is refused before a database is opened") {
  check_refused({"append", "t", "--timer", "a"}, {"--timer needs --delay"});
  check_refused({"append", "t", "--timer", "", "--delay", "1s"}, {"timer's name"});
  check_refused({"append", "t", "--delay", "1s", "--max-delay", "2s"}, {"only a timer"});
  check_refused({"append", "t", "--timer", "a", "--delay", "1s", "--max-delay", "soon"},
                {"--max-delay"});
  check_refused({"append", "--file", "e.jsonl", "--timer", "a"}, {"leave out", "--timer"});
  check_refused({"cancel"}, {"NAME"});
  check_refused({"cancel", ""}, {"timer's name"});
  check_refused({"erase"}, {"exactly one"});
  check_refused({"erase", "--key", "k", "--group", "g"}, {"exactly one"});
  check_refused({"erase", "--key", ""}, {"ordering key"});
  check_refused({"erase", "--all"}, {"--all"});
  check_refused({"erase", "customer-42"}, {"customer-42"});
}

}  // namespace
}  // namespace onceward::test
