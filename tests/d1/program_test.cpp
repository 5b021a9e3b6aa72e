#include <csignal>

#include "tests/cli/cli_outbox.hpp"
#include "tests/support/d1_server.hpp"
#include "tests/support/http.hpp"

namespace onceward::test {
namespace {

const std::string example = ONCEWARD_D1_EXAMPLE;

/// The example's tables, made as Wrangler would make them.
struct Labeling : CliOutbox {
  Labeling() : CliOutbox{StoreKind::d1} {
    sql(read_file(example + "/migrations/0001_rules.sql"));
    sql(run_onceward({"migrate", "--db", "d1://", "--print", "--slice", "billing"}).out);
  }

  void activate(int first, int last) const {
    for (int rule = first; rule <= last; ++rule) {
      const std::string path =
          "/orgs/org-" + std::to_string(rule % 3) + "/rules/r" + std::to_string(rule) + "/activate";
      REQUIRE(server.post_to_worker(path) == R"({"activated":true})");
    }
  }

  D1Server server{address()};
  std::string billing = read_file(example + "/onceward.toml");
};

TEST_CASE("D1: the example Worker appends, and a relay that is killed leaves the quotas exact") {
  const Labeling app;
  const std::string config = app.billing + "\n[relay]\npoll_interval = '10ms'\n";
  // The length tells the leases of the killed workers from those of the last one.
  const std::string doomed = config + "lease = '3m'\n";
  const auto expire_leases = [&] {
    app.sql("UPDATE outbox_events SET claimed_until = 1 WHERE claimed_until AND lease_ms = 180000");
  };
  // Each kill comes while the worker holds leases and does not know whether its commit was made.
  const Words faults{"lose_reply", "lose_request", "fail_after", "fail_before"};
  int rules = 0;
  for (const std::string& fault : faults) {
    app.activate(rules + 1, rules + 10);
    rules += 10;
    const std::int64_t before = app.server.usage("faults");
    app.server.add_fault({fault, "billing_quota"});
    app.server.add_fault({"throttle", "put_offs = "});
    Process worker{app.worker(doomed)};
    const bool struck = eventually([&] { return app.server.usage("faults") >= before + 2; });
    INFO(worker.err());
    REQUIRE(struck);
    worker.signal(SIGKILL);
    CHECK(worker.wait().status == 128 + SIGKILL);
    expire_leases();
  }
  CHECK(app.server.post_to_worker("/orgs/org-1/rules/r1/activate") == R"({"activated":false})");

  Process worker{app.worker(config)};
  REQUIRE(eventually([&] {
    // A killed worker's last claim may have been still on its way.
    expire_leases();
    return app.rows("processed_at IS NULL") == 0;
  }));
  CHECK(app.rows() == rules);
  CHECK(app.sql("SELECT org_id, active_rules FROM billing_quota ORDER BY 1") ==
        Rows{{"org-0", "13"}, {"org-1", "14"}, {"org-2", "13"}});
}

TEST_CASE("D1: work --once drains 1,000 events through an sql subscriber in at most 100 requests") {
  const int keys = GENERATE(0, 1, 1000);
  CAPTURE(keys);
  const CliOutbox outbox{StoreKind::d1};
  const D1Server server{outbox.address()};
  outbox.sql("CREATE TABLE log (n INTEGER, key TEXT)");
  outbox.append_file(numbered_events(1000, keys));
  const std::int64_t before = server.usage("requests");
  outbox.work_once(sql_for_all("'INSERT INTO log VALUES (:payload, :key)'"));

  CHECK(server.usage("requests") - before <= 100);
  CHECK(outbox.column("SELECT n FROM log ORDER BY n") == numbers(1000));
  if (keys == 1) CHECK(outbox.column("SELECT n FROM log ORDER BY rowid") == numbers(1000));
  CHECK(outbox.count("log WHERE key IS NULL") == (keys == 0 ? 1000 : 0));

  outbox.sql("UPDATE outbox_events SET processed_at = 1");
  outbox.succeed({"cleanup"});
  CHECK(outbox.rows() == 0);
}

TEST_CASE("D1: the inbox answers 413 to an event that no row can hold") {
  const CliOutbox outbox{StoreKind::d1};
  Process worker{outbox.worker("[inbox]\nlisten = '127.0.0.1:0'\ntoken_env = 'TOKEN'\n"),
                 {.env = {{"TOKEN", "a-token"}}}};
  const Port port = listening_port(worker, "inbox");
  const auto post = [&](std::size_t bytes) {
    return fetch(port, {"POST",
                        "/events",
                        {{"Authorization", "Bearer a-token"}},
                        R"({"tag":"a","payload":")" + std::string(bytes, 'x') + R"("})"})
        .status;
  };
  REQUIRE(eventually([&] { return post(1) == 201; }));

  CHECK(post(1'950'000) == 413);
}

TEST_CASE("D1: a wrong token or database gets a clear message that does not show the token") {
  const CliOutbox outbox{StoreKind::d1};
  const Words work{"work", "--config", outbox.config(print_all)};
  const auto with_token = [&](std::optional<std::string> token) {
    const Finished finished =
        outbox.run(work, {.env = {{"CLOUDFLARE_API_TOKEN", std::move(token)}}});
    CHECK_THAT(finished.err, !contains("hunter2"));
    return finished;
  };
  check_failure(with_token("hunter2"), 1, {"refused the token", "CLOUDFLARE_API_TOKEN"});
  check_failure(with_token("hunter2\n"), 2, {"CLOUDFLARE_API_TOKEN", "line break"});
  check_failure(with_token(std::nullopt), 2, {"CLOUDFLARE_API_TOKEN is not set"});
  check_failure(run_onceward({"status", "--db", outbox.address() + "0"}), 1,
                {"no such database", "wrangler d1 list"});

  // This refusal quotes the token.
  D1Server{outbox.address()}.add_fault({"deny"});
  check_failure(outbox.run({"status"}), 1, {"Authentication error for (the token)"});
}

TEST_CASE("D1: work waits out an export, at its start and later, and uses no attempt") {
  const CliOutbox outbox{StoreKind::d1};
  const D1Server server{outbox.address()};
  outbox.sql("CREATE TABLE seen (n INTEGER)");
  outbox.append_file(numbered_events(50));
  server.add_fault({"export", "outbox_migrations", 2});
  server.add_fault({"export", "UPDATE outbox_settings"});
  server.add_fault({"export", "INTO seen", 2});
  const Process worker{outbox.worker(
      "[retention]\nprocessed = '1h'\n[relay]\npoll_interval = '50ms'\nmax_attempts = 1\n" +
      sql_for_all("'INSERT INTO seen VALUES (:payload)'"))};
  const bool drained = eventually([&] {
    return server.usage("faults") == 5 && outbox.rows("processed_at IS NOT NULL") == 50 &&
           worker.err().find("working until") != std::string::npos;
  });
  INFO(worker.err());
  REQUIRE(drained);
  CHECK_THAT(worker.err(), contains("trying again in 250ms") && contains("long-running export"));
  CHECK(outbox.column("SELECT n FROM seen ORDER BY n") == numbers(50));
  CHECK(outbox.rows("attempts = 1 AND last_error IS NULL") == 50);
  CHECK(outbox.open().retention().processed == std::chrono::hours{1});
}

TEST_CASE("D1: a migration whose triggers the API cuts short is told the way through Wrangler") {
  const CliOutbox outbox{StoreKind::d1, Tables::none};
  D1Server{outbox.address()}.add_fault({"cut_trigger", "CREATE TRIGGER", 100});
  const std::string print = "onceward migrate --db d1:// --print --from 0";
  for (const Words& arguments :
       {Words{"migrate"}, Words{"work", "--config", outbox.config(print_all)}}) {
    check_failure(outbox.run(arguments), 1,
                  {"incomplete input", print, "wrangler d1 execute NAME --remote --file"});
  }

  outbox.sql(run_onceward({"migrate", "--db", "d1://", "--print", "--from", "0"}).out);
  outbox.append({"a", "1"});
  CHECK(printed(outbox.work_once(), "payload") == Words{"1"});
}

TEST_CASE("D1: a worker keeps to the share of requests that its file gives it") {
  const CliOutbox thrifty{StoreKind::d1};
  const CliOutbox other{StoreKind::d1};
  const auto requests = [](const CliOutbox& outbox) {
    return D1Server{outbox.address()}.usage("requests");
  };
  thrifty.append_file(numbered_events(5));
  const std::int64_t before = requests(thrifty);
  const auto start = std::chrono::steady_clock::now();
  Process worker{thrifty.worker("[d1]\nrequests_per_window = 10\n" + print_all)};
  REQUIRE(eventually([&] { return requests(thrifty) >= before + 2; }));

  // The same work and more, with the default share.
  other.append_file(numbered_events(5));
  CHECK(lines_of(other.work_once()).size() == 5);
  // Two of the ten may go at once, and the other eight are spread over five minutes.
  const std::int64_t made = requests(thrifty) - before;
  CHECK(made <= 2 + 8 * (std::chrono::steady_clock::now() - start) / std::chrono::minutes{5});
  CHECK(worker.running());
}

}  // namespace
}  // namespace onceward::test
