#include <filesystem>
#include <onceward/json.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/support/loopback.hpp"

namespace onceward::test {
namespace {

TEST_CASE("every --help shows an example") {
  std::vector<Words> requests{{"--help"}, {"work", "-h"}};
  for (const char* subcommand :
       {"migrate", "append", "status", "doctor", "list", "causes", "show", "requeue", "discard",
        "retry", "replay", "subscribe", "unsubscribe", "pause", "resume", "cleanup"}) {
    requests.push_back({subcommand, "--help"});
  }
  for (const Words& arguments : requests) {
    const Finished help = run_onceward(arguments);
    CHECK(help.status == 0);
    CHECK_THAT(help.out,
               contains("Example:\n  onceward " + (arguments.size() > 1 ? arguments[0] : "")));
    CHECK_THAT(help.out, contains("--db"));
  }
}

TEST_CASE("onceward prints its version") {
  const Finished version = run_onceward({"--version"});
  CHECK(version.status == 0);
  CHECK(version.out == "onceward " ONCEWARD_VERSION "\n");
}

TEST_CASE("bad usage gets one line that says what to do") {
  check_refused({}, {"no subcommand", "append"});
  check_refused({"apend", "t"}, {R"(did you mean "append"?)"});
  check_refused({"append", "t", "--dealy", "1s"}, {R"(did you mean "--delay"?)"});
  check_refused({"append", "t", "--delay"}, {"--delay"});
  check_refused({"append", "t", "--key", "a", "--key", "b"}, {"--key"});
  check_refused({"append", "t", "{}", "more"}, {R"(unexpected argument "more")"});
  check_refused({"append"}, {"TAG or --file"});
  check_refused({"append", "--file", "unused", "--key", "k"}, {"leave out"});
  check_refused({"migrate", "--slice", "Billing"}, {"--slice", "Billing"});
  check_refused({"migrate", "--schema", "jobs"}, {"--schema", "SQLite"});
  check_refused({"work", "--once"}, {"--config"});
  check_refused({"status", "--config", "absent.toml"}, {"absent.toml", "No such file"});
}

TEST_CASE("a D1 address that lacks a part is told its form") {
  check_refused({"migrate", "--db", "d1://account"}, {"d1://ACCOUNT/DATABASE"});
}

TEST_CASE("the database is --db or else ONCEWARD_DB or else the file's db or else onceward.db") {
  const auto created_by = [](const Words& arguments, const std::string& variable) {
    const TempDir directory;
    directory.write("w.toml", "db = 'file.db'");
    REQUIRE(
        run_onceward(arguments, {.env = {{"ONCEWARD_DB", variable}}, .directory = directory.path()})
            .status == 0);
    Words databases;
    for (const auto& entry : std::filesystem::directory_iterator{directory.path()}) {
      if (entry.path().extension() == ".db") databases.push_back(entry.path().filename());
    }
    return databases;
  };
  CHECK(created_by({"migrate", "--config", "w.toml", "--db", "é f.db"}, "env.db") ==
        Words{"é f.db"});
  CHECK(created_by({"--db", "first.db", "migrate"}, "env.db") == Words{"first.db"});
  CHECK(created_by({"migrate", "--config", "w.toml"}, "env.db") == Words{"env.db"});
  CHECK(created_by({"migrate", "--config", "w.toml"}, "") == Words{"file.db"});
  CHECK(created_by({"migrate"}, "") == Words{"onceward.db"});
}

TEST_CASE("status and cleanup create no database and nor does a file that forbids it") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  const std::string config = outbox.config("migrate = false\n" + print_all);
  check_failure(outbox.run({"status"}), 1, {"migrate"});
  check_failure(outbox.run({"cleanup"}), 1, {"migrate"});
  check_failure(outbox.run({"append", "t", "--config", config}), 1, {"migrate"});
  check_failure(outbox.run({"work", "--config", config}), 1, {"migrate"});
  CHECK_FALSE(std::filesystem::exists(outbox.address()));
  CHECK_THROWS(outbox.rows());

  outbox.succeed({"migrate", "--config", config});
  outbox.append({"t", "--config", config});
  CHECK(outbox.rows() == 1);
}

TEST_CASE("migrate creates the receipts of each slice and can run again") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  outbox.succeed({"migrate", "--slice", "billing", "--slice", "stats"});
  outbox.append({"t"});
  outbox.succeed({"migrate", "--slice", "billing"});
  CHECK(outbox.count("billing_receipts") + outbox.count("stats_receipts") == 0);
  CHECK(outbox.rows() == 1);
}

TEST_CASE("the schema is --schema or else the file's") {
  const CliOutbox outbox{StoreKind::postgres, Tables::none};
  const std::string config = "schema = 'jobs'\n" + print_all;
  outbox.append({"t", "1", "--config", outbox.config(config)});
  outbox.append({"t", "2", "--config", outbox.config(config), "--schema", "other"});
  CHECK(outbox.column("SELECT payload FROM other.outbox_events") == Words{"2"});
  CHECK(printed(outbox.work_once(config), "payload") == Words{"1"});
  CHECK_THROWS(outbox.rows());
}

TEST_CASE("a file that is no database is named and left as it is") {
  const TempDir directory;
  const std::string text = "These are notes, and they are long enough to fill a header.\n";
  const std::string notes = directory.write("notes.txt", text);
  const std::string config = directory.write("w.toml", print_all);
  for (const std::string subcommand : {"migrate", "status", "work"}) {
    check_failure(run_onceward({subcommand, "--db", notes, "--config", config}), 1, {"notes.txt"});
  }
  CHECK(read_file(notes) == text);
}

TEST_CASE("no part of a password reaches the output of onceward") {
  const Socket closed = Socket::reserve();
  const std::string host = "127.0.0.1:" + std::to_string(static_cast<int>(closed.port()));
  const auto check_hidden = [](const Words& arguments, int status) {
    const Finished finished = run_onceward(arguments);
    check_failure(finished, status, {});
    CHECK_THAT(finished.err, !contains("hunter") && !contains("swordfish"));
  };
  check_hidden({"status", "--db", "postgres://app:hunter@" + host + "/db"}, 1);
  check_hidden({"postgres://app:hunter" + std::string(5000, 'x') + "@" + host}, 2);
  check_hidden({"append", "t", "--db", "postgresql://" + host + "/db?password=hunter"}, 1);
  for (const std::string& url :
       {"postgres://app:hunter%zzswordfish@" + host + "/db",
        "postgres://app:hunter@swordfish@" + host + "/db",
        "postgres://app:hunter/swordfish@" + host + "/db", "postgres://app:hunter@[" + host + "/db",
        "postgres:/app:hunter@" + host + "/db", "mysql://app:hunter@" + host + "/db",
        std::string{"user=app password=hunter"}}) {
    INFO(url);
    check_hidden({"migrate", "--db", url}, 2);
    check_hidden({"migrate", url}, 2);
  }
}

TEST_CASE("a user's text puts no terminal escape in a message") {
  const std::string escapes = "\x1b[2J\r\xc2\x9b\xff";
  const std::string shown = R"(\x1b[2J\x0d\xc2\x9b\xff)";
  check_refused({escapes}, {shown});
  check_refused({"append", "--file", escapes}, {shown});
  check_refused({"append", "--file", "e"}, {R"(\x1b[2J b)"}, "e", R"({"\u001b[2J\nb":1})");
  check_refused({"work", "--config", "w"}, {R"(\x1b[2J)"}, "w", R"("\u001b[2J" = 1)");
}

TEST_CASE("status counts rows in all and by subscriber") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append_file(numbered_events(3));
  outbox.sql("INSERT INTO outbox_events (event_tag, payload) VALUES ('t', 'not JSON')");
  outbox.work_once();
  const std::string counts =
      R"("pending":0,"running":0,"processed":3,"failed":1,"oldest_pending_ms":0)";
  CHECK(outbox.succeed({"status", "--json"}) ==
        "{" + counts + R"(,"subscribers":[{"name":"print","paused":false,)" + counts +
            R"(,"held_until":null,"breaker_open":false,"held_groups":0}]})" + "\n");

  outbox.append({"t"});
  outbox.sql(
      "UPDATE outbox_events SET created_at = created_at - 184000000, "
      "available_at = available_at - 184000000");
  const Words table = lines_of(outbox.succeed({"status"}));
  REQUIRE(table.size() == 3);
  CHECK(table[0] == "subscriber  pending  running  processed  failed  oldest pending");
  CHECK(table[1].starts_with("print "));
  CHECK(table[2] == "(all rows)        1        0          3       1           2d 3h");
}

TEST_CASE("cleanup deletes the processed rows that are past the file's retention") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append_file(numbered_events(3));
  outbox.work_once();
  outbox.append({"t", "3"});
  outbox.sql("UPDATE outbox_events SET processed_at = processed_at - 7200000 WHERE payload <> '0'");
  CHECK_THAT(outbox.succeed({"cleanup"}), contains("deleted 0 processed rows"));
  CHECK(outbox.succeed({"cleanup", "--config", outbox.config("[retention]\nprocessed = '1h'")}) ==
        "deleted 2 processed rows, 0 receipts and 0 operation ids\n");
  CHECK(outbox.column("SELECT payload FROM outbox_events ORDER BY payload") == Words{"0", "3"});
}

}  // namespace
}  // namespace onceward::test
