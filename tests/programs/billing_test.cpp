#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "apps/billing/commands.hpp"
#include "tests/support/process.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using Words = std::vector<std::string>;

Words billing_command(const std::string& db, Words words) {
  words.insert(words.begin(), ONCEWARD_BILLING);
  words.insert(words.end(), {"--db", db});
  return words;
}

/// Runs a subcommand that has to succeed, and gives its output.
std::string succeeds(const TestDatabase& db, Words words) {
  const Finished finished = run(billing_command(db.address(), std::move(words)));
  INFO(finished.out << finished.err);
  REQUIRE(finished.status == 0);
  return finished.out;
}

Finished verify(const TestDatabase& db) { return run(billing_command(db.address(), {"verify"})); }

Rows quotas(const TestDatabase& db) {
  return db.sql("SELECT org_id, active_rules FROM billing_quota ORDER BY org_id");
}

TEST_CASE("billing counts each activated rule once") {
  ON_EACH_STORE(kind);
  const Words work = GENERATE(Words{"work", "--once"}, Words{"work", "--once", "--deliver-twice"});
  const TestDatabase db{kind};

  succeeds(db, {"activate", "--rules", "105", "--orgs", "2"});
  CHECK(db.count("labeling_rules WHERE active") == 105);
  CHECK(db.count("outbox_events WHERE event_tag = 'RuleActivated'") == 105);
  succeeds(db, work);

  CHECK(quotas(db) == Rows{{"org-1", "53"}, {"org-2", "52"}});
  CHECK(db.count("billing_receipts WHERE consumer = 'billing.quota'") == 105);
  CHECK_THAT(succeeds(db, {"verify"}), contains("Every quota is exact"));
}

TEST_CASE("billing appends nothing for a rule that is active already") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const auto activate_twice = [](auto store) {
    commands::create_tables(store);
    std::string rule_id =
        store.transact([](auto& tx) { return labeling::create_rule(tx, "acme"); });
    for (int i = 0; i < 2; ++i) {
      store.transact([&](auto& tx) { labeling::activate_rule(tx, rule_id); });
    }
    return rule_id;
  };

  const std::string rule_id = kind == StoreKind::sqlite
                                  ? activate_twice(sqlite::open(db.address()))
                                  : activate_twice(postgres::open(db.address()));

  CHECK(db.column("SELECT payload FROM outbox_events") ==
        Words{R"({"org_id":"acme","rule_id":")" + rule_id + R"("})"});
}

TEST_CASE("billing verify fails on a wrong quota and names it") {
  ON_EACH_STORE(kind);
  const auto [damage, org_id] = GENERATE(table<std::string, std::string>({
      {"UPDATE billing_quota SET active_rules = 3 WHERE org_id = 'org-1'", "org-1"},
      {"UPDATE billing_quota SET active_rules = 1 WHERE org_id = 'org-2'", "org-2"},
      {"DELETE FROM billing_quota WHERE org_id = 'org-2'", "org-2"},
      {"INSERT INTO billing_quota VALUES ('no-rules', 1)", "no-rules"},
  }));
  const TestDatabase db{kind};
  succeeds(db, {"activate", "--rules", "4", "--orgs", "2"});
  succeeds(db, {"work", "--once"});
  db.sql(damage);

  const Finished finished = verify(db);

  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("wrong quotas: 1 of"));
  for (const std::string& line : lines_of(finished.out)) {
    CHECK(line.ends_with("wrong") == line.starts_with(org_id));
  }
}

TEST_CASE("billing verify says that events are still to be worked") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  succeeds(db, {"activate", "--rules", "4"});

  const Finished finished = verify(db);

  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("still to be worked: 4"));
}

TEST_CASE("billing processes that start together on an empty database all succeed") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};
  const Journal<int> statuses;

  race(4, [&](int) {
    statuses.add(run(billing_command(db.address(), {"activate", "--rules", "5"})).status);
  });

  CHECK(statuses.entries() == std::vector{0, 0, 0, 0});
  CHECK(db.count("labeling_rules") == 20);
}

TEST_CASE("a billing worker counts an event from plain SQL and stops on a signal") {
  ON_EACH_STORE(kind);
  const int signal = GENERATE(SIGTERM, SIGINT);
  const TestDatabase db{kind};
  succeeds(db, {"verify"});
  Process worker{billing_command(db.address(), {"work"})};

  db.sql(R"(INSERT INTO outbox_events (event_tag, payload)
            VALUES ('RuleActivated', '{"org_id":"acme","rule_id":"r1"}'))");

  CHECK(eventually([&] { return quotas(db) == Rows{{"acme", "1"}}; }));
  worker.signal(signal);
  CHECK(worker.wait().status == 0);
}

TEST_CASE("the billing demo ends with exact quotas after its kills") {
  ON_EACH_STORE(kind);
  const TestDatabase db{kind};

  CHECK_THAT(succeeds(db, {"demo"}), contains("SIGKILL 5") && contains("Every quota is exact"));

  const auto rules = db.count("labeling_rules");
  CHECK(db.number("SELECT sum(active_rules) FROM billing_quota") == rules);
  CHECK(db.count("outbox_events WHERE processed_at IS NOT NULL") == rules);
}

TEST_CASE("the billing demo needs no database and leaves no file") {
  const TempDir directory;

  const Finished finished = run(
      {ONCEWARD_BILLING, "demo"},
      {.env = {{"TMPDIR", directory.path().string()}, {"ONCEWARD_DB", directory.file("app.db")}},
       .directory = directory.path()});

  INFO(finished.err);
  CHECK(finished.status == 0);
  CHECK_THAT(finished.out, contains("Every quota is exact"));
  CHECK(std::filesystem::is_empty(directory.path()));
}

TEST_CASE("billing takes its database from the flag before the environment") {
  const TempDir directory;
  const ProcessOptions options{.env = {{"ONCEWARD_DB", "variable.db"}},
                               .directory = directory.path()};

  CHECK(run(billing_command("flag.db", {"activate", "--rules", "1"}), options).status == 0);
  CHECK(std::filesystem::exists(directory.file("flag.db")));
  CHECK_FALSE(std::filesystem::exists(directory.file("variable.db")));

  CHECK(run({ONCEWARD_BILLING, "verify"}, options).status == 0);
  CHECK(std::filesystem::exists(directory.file("variable.db")));
}

TEST_CASE("billing refuses bad usage in one line and creates nothing") {
  const auto [words, db, cause] = GENERATE(table<Words, std::string, std::string>({
      {{"activate"}, "app.db", "--rules"},
      {{"activate", "--rules", "many"}, "app.db", "--rules"},
      {{"activate", "--rules", "-1"}, "app.db", "--rules"},
      {{"activate", "--rules", "1", "--orgs", "0"}, "app.db", "--orgs"},
      {{"work", "--timeout", "soon"}, "app.db", "soon"},
      {{"work", "--timeout", "0s"}, "app.db", "timeout"},
      {{"verify", "--bogus"}, "app.db", "--bogus"},
      {{"verify"}, "unknown://", "--db"},
      {{"verify"}, "", "--db"},
  }));
  const TempDir directory;

  const Finished finished = run(billing_command(db, words), {.directory = directory.path()});

  CHECK(finished.status == 2);
  CHECK(lines_of(finished.err).size() == 1);
  CHECK_THAT(finished.err, contains(cause));
  CHECK(std::filesystem::is_empty(directory.path()));
}

TEST_CASE("billing fails in one line on a file that is no database") {
  const TempDir directory;
  const std::string content(4096, 'x');
  const std::string file = directory.write("notes.txt", content);

  const Finished finished = run(billing_command(file, {"verify"}));

  CHECK(finished.status == 1);
  CHECK(lines_of(finished.err).size() == 1);
  CHECK(read_file(file) == content);
}

}  // namespace
}  // namespace onceward::test
