// Upgrading a database of release 0.1 while it is in use.

#include <csignal>
#include <onceward/doctor.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/compatibility/release.hpp"

namespace onceward::test {
namespace {

const std::string plain_append =
    "INSERT INTO outbox_events (event_tag, payload) VALUES ('meanwhile', '{}')";

/// Fails, and does not hang, if the migration keeps it out.
const std::string bounded_append = "SET lock_timeout = '30s'; " + plain_append;

void check_upgraded(const TestDatabase& database, int appended) {
  const Words nothing;
  CHECK(mend(database.open({.migrate = Migrate::never})) == nothing);
  CHECK(database.count("outbox_events WHERE event_tag = 'meanwhile'") == appended);
}

TEST_CASE("migrate says from where to where it has upgraded a database") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  restore(folder_of("0.1"), outbox);
  const Finished first = outbox.run({"migrate"});
  const std::string from = kind == StoreKind::postgres ? "5" : "2";
  CHECK(first.out == "upgraded the tables from migration " + from + " to " +
                         outbox.value("SELECT max(version) FROM outbox_migrations") +
                         "\nthe database is up to date\n");
  CHECK(first.err.empty());
  CHECK(outbox.succeed({"migrate"}) == "the database is up to date\n");
}

TEST_CASE("the script for a migration tool upgrades a database in one transaction") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind, Tables::none};
  restore(folder_of("0.1"), outbox);
  const std::string from = outbox.value("SELECT max(version) FROM outbox_migrations");
  outbox.sql("BEGIN; " + outbox.succeed({"migrate", "--print", "--from", from}) + "COMMIT");
  check_upgraded(outbox, 0);
}

TEST_CASE("several processes may upgrade a database at once") {
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder_of("0.1"), database);
  race(4, [&](int /*thread*/) { const Store store = database.open(); });
  check_upgraded(database, 0);
}

TEST_CASE("an upgraded database refuses a group that is empty or too long") {
  ON_EACH_STORE(kind);
  const TestDatabase database{kind};
  restore(folder_of("0.1"), database);
  const Store store = database.open();
  const std::string insert =
      "INSERT INTO outbox_events (event_tag, payload, group_key) VALUES ('t', '{}', ";
  database.sql(insert + literal(std::string(255, 'g')) + ")");
  for (const std::string& group : {literal(""), literal(std::string(256, 'g'))}) {
    CHECK_THROWS_WITH(database.sql(insert + group + ")"), contains("group_key"));
    CHECK_THROWS_WITH(database.sql("UPDATE outbox_events SET group_key = " + group),
                      contains("group_key"));
  }
}

TEST_CASE("SQLite: an upgrade commits in steps, and the next one finishes it") {
  const TestDatabase database{StoreKind::sqlite};
  restore(folder_of("0.1"), database);
  database.sql(R"(
    CREATE TRIGGER cut_short BEFORE INSERT ON outbox_migrations WHEN NEW.name = 'indexes'
    BEGIN SELECT RAISE(ABORT, 'cut short'); END)");
  CHECK_THROWS_WITH(database.open(), contains("cut short"));
  CHECK(database.count("sqlite_master WHERE name = 'outbox_events_grouped'") == 1);
  database.sql(plain_append);
  CHECK_THROWS_AS(database.open({.migrate = Migrate::never}), SchemaBehind);

  database.sql("DROP TRIGGER cut_short");
  const Store store = database.open();
  check_upgraded(database, 1);
}

TEST_CASE("PostgreSQL: appends pass an index build, and the next upgrade finishes a killed one") {
  const bool server_notices = GENERATE(true, false);
  const CliOutbox outbox{StoreKind::postgres, Tables::none};
  restore(folder_of("0.1"), outbox);
  const Connection reader = outbox.connect();
  reader.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");

  const std::string builds =
      "pg_stat_progress_create_index WHERE datname = current_database() "
      "AND phase = 'waiting for old snapshots'";
  Process first{outbox.command({"migrate"})};
  REQUIRE(eventually([&] { return outbox.count(builds) == 1; }));
  outbox.sql(bounded_append);
  first.signal(SIGKILL);
  first.wait();
  if (server_notices) outbox.sql("SELECT pg_terminate_backend(pid, 60000) FROM " + builds);
  CHECK(outbox.count("pg_index WHERE NOT indisvalid") == 1);

  Process second{outbox.command({"migrate"})};
  outbox.sql(bounded_append);
  reader.sql("COMMIT");
  const Finished finished = second.wait();
  CHECK(finished.err.empty());
  CHECK_THAT(finished.out, contains("from migration 6") && !contains("mended"));
  check_upgraded(outbox, 2);
}

TEST_CASE("PostgreSQL: appends pass an upgrade that waits for someone's open transaction") {
  const CliOutbox outbox{StoreKind::postgres, Tables::none};
  restore(folder_of("0.1"), outbox);
  const Connection other = outbox.connect();
  other.sql("BEGIN; " + plain_append);

  Process migrate{outbox.command({"migrate"})};
  REQUIRE(eventually([&] {
    return outbox.count(
               "pg_locks WHERE relation = 'outbox_events'::regclass AND NOT granted AND database = "
               "(SELECT oid FROM pg_database WHERE datname = current_database())") == 1;
  }));
  outbox.sql(bounded_append);
  other.sql("COMMIT");
  CHECK(migrate.wait().status == 0);
  check_upgraded(outbox, 2);
}

TEST_CASE("PostgreSQL: an upgrade that never gets its lock says what to do, and changes nothing") {
  const TestDatabase database{StoreKind::postgres};
  restore(folder_of("0.1"), database);
  const Connection other = database.connect();
  other.sql("BEGIN; " + plain_append);
  CHECK_THROWS_WITH(database.open({.wait = std::chrono::seconds{3}}),
                    contains("end any long transaction"));
  CHECK(database.number("SELECT max(version) FROM outbox_migrations") == 5);
}

TEST_CASE("PostgreSQL: several processes upgrade a schema of its own through PgBouncer") {
  const Cluster cluster;
  const Bouncer bouncer{cluster};
  const CliOutbox outbox{cluster.url()};
  const std::string script = outbox.succeed({"migrate", "--print", "--schema", "outbox_Jobs"});
  outbox.sql(script.substr(0, script.find("-- Onceward: migration 6")));

  const OpenOptions options{.schema = "outbox_Jobs", .max_connections = 3};
  race(4, [&](int /*thread*/) { open_store(StoreKind::postgres, bouncer.url(), options); });
  CHECK(mend(outbox.open(options)).empty());
}

TEST_CASE("PostgreSQL: after an upgrade, a worker of 0.1 can settle, and cannot claim") {
  const TestDatabase database{StoreKind::postgres};
  restore(folder_of("0.1"), database);
  const Store store = database.open();
  CHECK(database.value(R"(
    SELECT outbox_finish(NULL, true, array_agg(ctid), array_agg(id), array_agg(fence))
    FROM outbox_events WHERE claimed_until IS NOT NULL)") == "{}");
  CHECK(database.count("outbox_events WHERE claimed_until IS NOT NULL") == 0);
  CHECK_THROWS_WITH(database.sql("SELECT * FROM outbox_claim('()', '{}', '{}')"),
                    contains("does not exist"));
}

}  // namespace
}  // namespace onceward::test
