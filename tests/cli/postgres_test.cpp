// How the program gets, or does not get, its connections to PostgreSQL.

#include <list>

#include "tests/cli/cli_outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

bool comes_to_log(Process& worker, const std::string& part) {
  const auto logged = [&] { return worker.err().find(part) != std::string::npos; };
  return eventually([&] { return logged() || !worker.running(); }) && logged();
}

bool lets_in(const Connection& connection) {
  try {
    return connection.number("SELECT 1") == 1;
  } catch (const std::runtime_error&) {
    return false;
  }
}

TEST_CASE("a keyword that a PostgreSQL URL cannot have is named, unless it may be of a password") {
  const Socket closed = Socket::reserve();
  const std::string url = url_of({closed.port()});
  const auto check = [&](const std::string& query, const Words& parts) {
    const Finished finished =
        run_onceward({"work", "--db", url + query, "--config", "-"}, {.input = print_all});
    check_failure(finished, 2, parts);
    CHECK_THAT(finished.err, !contains("hunter"));
  };
  check("?schema=public", {R"(keyword "schema")", "--schema"});
  check("?sslmode=disable&pgbouncer=true", {R"(keyword "pgbouncer")", "remove it"});
  check("?password=hunter&currentSchema=a", {R"(keyword "currentSchema")", "--schema"});
  check("?connection_limit=5", {R"(keyword "connection_limit")", "max_connections"});
  check("?sslMode=require", {R"(keyword "sslMode")", R"(did you mean "sslmode"?)"});
  check("?statusColor=red&password=hunter", {R"(keyword "statusColor")", "remove it"});
  check("?options=-cwork_mem=1MB", {R"(keyword "options")", "percent-encode"});
  check("?sslmode=no-verify", {"sslmode", "no-verify", "correct that in the URL"});
  check("?password=a&hunter=2", {"malformed"});
}

TEST_CASE("work waits at its start while PgBouncer has no room for another client") {
  const Cluster cluster;
  const Bouncer bouncer{cluster, Bouncer::Sessions::wiped, "max_client_conn = 8"};
  const CliOutbox outbox{cluster.url()};
  outbox.append({"a"});
  std::list<Connection> others;
  // A client that has just left may count for a moment longer.
  while (others.size() < 8) {
    const Connection& other = others.emplace_back(StoreKind::postgres, bouncer.url());
    REQUIRE(eventually([&] { return lets_in(other); }));
  }

  const CliOutbox pooled{bouncer.url()};
  Process worker{pooled.worker(print_all)};
  CHECK(comes_to_log(worker, "trying again in"));
  CHECK_THAT(worker.err(),
             contains("max_client_conn") && contains("raise its limit") && !contains("password"));
  REQUIRE(worker.running());
  others.clear();
  CHECK(eventually([&] { return outbox.rows("processed_at IS NOT NULL") == 1; }));
}

TEST_CASE("work gives up on a wrong login or database, at the server and at PgBouncer") {
  const Cluster cluster;
  const Connection admin = cluster.connect();
  const std::string users = admin.value("SHOW data_directory") + "/users";
  admin.sql(
      "CREATE ROLE locked NOLOGIN; CREATE ROLE guarded LOGIN PASSWORD 'right'; CREATE ROLE "
      "stranger LOGIN;"
      "COPY (VALUES ('host all guarded all scram-sha-256'), ('host all postgres,locked,nobody all "
      "trust')) TO " +
      literal(admin.value("SHOW hba_file")) + R"(; COPY (VALUES ('"postgres" ""')) TO )" +
      literal(users) + "; SELECT pg_reload_conf()");
  const std::string as = cluster.url() + "?user=";
  REQUIRE(eventually([&] { return !lets_in({StoreKind::postgres, as + "stranger"}); }));
  const Bouncer open{cluster};
  const Bouncer checking{cluster, Bouncer::Sessions::wiped,
                         "auth_type = trust\nauth_file = " + users};

  for (const std::string& url :
       {as + "nobody", as + "locked", as + "stranger", as + "guarded",
        as + "guarded&password=wrong", with_database(cluster.url(), "absent"),
        with_database(open.url(), "absent"), with_database(checking.url(), "absent"),
        checking.url() + "?user=nobody"}) {
    INFO(url);
    check_failure(run_onceward({"work", "--db", url, "--config", "-"}, {.input = print_all}), 1,
                  {"check the user"});
  }
}

TEST_CASE("work waits at its start for a database that takes no connections") {
  const Cluster cluster;
  const Connection admin = cluster.connect();
  admin.sql("CREATE DATABASE shut ALLOW_CONNECTIONS false");
  const CliOutbox outbox{with_database(cluster.url(), "shut")};
  Process worker{outbox.worker(print_all)};
  CHECK(comes_to_log(worker, "trying again in"));
  admin.sql("ALTER DATABASE shut ALLOW_CONNECTIONS true");
  CHECK(comes_to_log(worker, "working until"));
}

TEST_CASE("a worker opens no more connections than its file gives it") {
  const CliOutbox outbox{StoreKind::postgres};
  outbox.sql("CREATE TABLE seen (clients bigint)");
  outbox.append_file(numbered_events(200));
  outbox.work_once("[postgres]\nmax_connections = 3\n" + sql_for_all(R"("""
    INSERT INTO seen SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'onceward'""")"));
  CHECK(outbox.count("seen WHERE clients BETWEEN 1 AND 3") == 200);
}

}  // namespace
}  // namespace onceward::test
