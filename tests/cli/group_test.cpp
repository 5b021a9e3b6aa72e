// Groups on the command line, in event files, and for the worker's subscribers.

#include "tests/cli/cli_outbox.hpp"

namespace onceward::test {
namespace {

TEST_CASE("a group goes from append through a stdout line into another outbox") {
  ON_EACH_STORE(kind);
  const CliOutbox from{kind};
  const CliOutbox to{kind};
  from.append({"a", "1", "--group", "a\"\n'"});
  from.append_file(
      R"([{"tag":"b","payload":2,"group":"zenith"},{"tag":"c","payload":3,"group":null}])");
  const std::string lines = from.work_once();
  CHECK_THAT(lines, contains(R"("tag":"b","key":null,"group":"zenith",)") &&
                        contains(R"("tag":"c","key":null,"created_at")"));
  to.append_file(lines);
  to.sql("CREATE TABLE seen (tag text, whose text)");
  to.work_once(sql_for_all("'INSERT INTO seen VALUES (:tag, :group)'"));
  CHECK(to.sql("SELECT * FROM seen ORDER BY tag") ==
        Rows{{"a", "a\"\n'"}, {"b", "zenith"}, {"c", "NULL"}});
}

TEST_CASE("a bad group is refused before a database is made") {
  check_refused({"append", "t", "--group", ""}, {"group"});
  check_refused({"append", "t", "--group", std::string(256, 'g')}, {"the group is 256 bytes"});
  check_refused({"append", "--file", "e.jsonl", "--group", "g"}, {"leave out", "--group"});
  check_refused({"append", "--file", "e.jsonl"}, {"e.jsonl:1", R"("group" must be a string)"},
                "e.jsonl", R"({"tag":"t","payload":1,"group":7})");
}

TEST_CASE("list and show give an event's group, and a filter selects by it") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string plain = outbox.append({"t"});
  CHECK_THAT(outbox.succeed({"list"}), !contains("group"));
  CHECK_THAT(outbox.succeed({"show", plain}), !contains("group"));
  CHECK_THAT(outbox.succeed({"show", plain, "--json"}), contains(R"("group":null)"));

  const std::string group = "acme\x1B[2J";
  const std::string id = outbox.append({"t", "--group", group});
  for (const Words& command : {Words{"list"}, Words{"show", id}}) {
    CHECK_THAT(outbox.succeed(command), contains("group") && contains("acme") && !contains("\x1B"));
  }
  CHECK_THAT(outbox.succeed({"list", "--group", group, "--json"}),
             contains(id) && contains(R"("group":"acme\u001b[2J")") && !contains(plain));
  outbox.succeed({"withdraw", "--all", "--group", group});
  CHECK(outbox.column("SELECT id FROM outbox_events") == Words{plain});
}

TEST_CASE("list shows a group that only a later page has") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"t", "--group", "acme"});
  outbox.append_file(numbered_events(1500));
  CHECK_THAT(outbox.succeed({"list", "--limit", "2000"}),
             contains("  group  ") && contains("  acme  "));
}

}  // namespace
}  // namespace onceward::test
