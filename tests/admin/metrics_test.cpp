#include <chrono>
#include <csignal>

#include "tests/admin/admin_worker.hpp"
#include "tests/support/loopback.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

const std::filesystem::path source = ONCEWARD_SOURCE;

void check_with_promtool(const std::string& scrape) {
  const Finished finished = run({"promtool", "check", "metrics"}, {.input = scrape});
  INFO(finished.out << finished.err << scrape);
  CHECK(finished.status == 0);
}

/// Each word of `text` that starts with `prefix`.
Words words_with(const std::string& prefix, const std::string& text) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
  Words words;
  for (auto at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at + 1)) {
    words.push_back(text.substr(at, text.find_first_not_of(letters, at) - at));
  }
  return words;
}

TEST_CASE("the metrics count deliveries and the backlog, and promtool accepts them") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.append_file(numbered_events(3));
  box.append({"later", "--delay", "1h"});
  AdminWorker worker{box.worker(admin_on_loopback + print_all + failing_at_once)};
  check_with_promtool(worker.metrics_with({
      R"(onceward_deliveries_total{outcome="processed",subscriber="print"} 3)",
      R"(onceward_deliveries_total{outcome="dead",subscriber="print"} 0)",
      R"(onceward_deliveries_total{outcome="dead",subscriber="stats.log"} 3)",
      R"(onceward_handler_duration_seconds_count{subscriber="stats.log"} 3)",
      R"(onceward_delivery_lag_seconds_bucket{subscriber="print",le="3600"} 3)",
      R"(onceward_delivery_lag_seconds_count{subscriber="stats.log"} 0)",
      R"(onceward_dead_letters{subscriber="stats.log"} 3)",
      R"(onceward_pending{subscriber="print"} 1)",
      R"(onceward_oldest_pending_seconds{subscriber="print"} 0)",
      "onceward_healthy 1",
  }));
  CHECK(worker.get("/healthz").body == R"({"status":"ok"})");

  worker.process.signal(SIGTERM);
  const Finished finished = worker.process.wait();
  INFO(finished.err);
  CHECK(finished.status == 0);
}

TEST_CASE("the metrics give the limits in force and an open breaker, and name no group") {
  ON_EACH_STORE_BUT_D1(kind, "it has no limits");
  const CliOutbox box{kind};
  box.append_file(numbered_events(2));
  const AdminWorker worker{box.worker(
      admin_on_loopback + print_all + "rate = '3000/1m'\ngroup_max_running = 2\n" +
      sql_for_all("'DELETE FROM missing'") + "breaker_failures = 2\nbreaker_wait = '1h'")};
  worker.metrics_with({R"(onceward_breaker_open{subscriber="stats.log"} 1)"});
  box.succeed({"limit", "print", "--group", "acme", "--rate", "1/1s"});
  box.succeed({"limit", "print", "--max-running", "7"});
  const std::string scrape = worker.metrics_with({
      R"(onceward_held{subscriber="stats.log"} 1)",
      R"(onceward_held{subscriber="print"} 0)",
      R"(onceward_limited{subscriber="print"} 0)",
      R"(onceward_rate_limit_per_second{scope="all",subscriber="print"} 50)",
      R"(onceward_max_running{scope="all",subscriber="print"} 7)",
      R"(onceward_max_running{scope="each_group",subscriber="print"} 2)",
  });
  check_with_promtool(scrape);
  CHECK_THAT(scrape, !contains("acme"));
}

TEST_CASE("the timers' lag is how long the first has been due, and 0 while none is") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.succeed({"migrate"});
  const std::string gauge = "\nonceward_timer_lag_seconds ";
  const std::string on_time = "onceward_timer_lag_seconds 0";
  const AdminWorker watcher{box.worker(admin_on_loopback)};
  watcher.metrics_with({on_time});

  const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  const auto ago = [&](Duration age) {
    return std::to_string((now - age).time_since_epoch().count());
  };
  box.sql(
      "INSERT INTO outbox_timers (name, due_at, event_tag, payload) VALUES "
      "('never', 9223372036854775807, 't', '1'), ('a', " +
      ago(std::chrono::hours{1}) + ", 't', '2'), ('b', " + ago(std::chrono::hours{2}) +
      ", 't', '3')");
  std::string scrape;
  double lag = 0;
  REQUIRE(eventually([&] {
    scrape = watcher.get("/metrics").body;
    const std::size_t at = scrape.find(gauge);
    if (at != std::string::npos) lag = std::stod(scrape.substr(at + gauge.size()));
    return lag > 0;
  }));
  CHECK(lag >= 2 * 3600);
  CHECK(lag < 3 * 3600);
  check_with_promtool(scrape);

  CHECK(printed(box.work_once(), "payload") == Words{"3", "2"});
  CHECK_NOTHROW(watcher.metrics_with({on_time}));
}

TEST_CASE("events that no subscription matches have metrics of their own") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.append({"stray"});
  box.work_once("[relay]\nmax_attempts = 1\n[[subscriber]]\nname='p'\ntype='stdout'\ntags='x'");
  box.append({"stray"});
  const AdminWorker worker{box.worker(admin_on_loopback + "[relay]\nretry_delay = '1h'\n" +
                                      "[[subscriber]]\nname='p'\ntype='stdout'\ntags='x'")};
  CHECK_NOTHROW(worker.metrics_with({
      R"(onceward_dead_letters{subscriber=""} 1)",
      R"(onceward_retrying{subscriber=""} 1)",
      R"(onceward_deliveries_total{outcome="retried",subscriber=""} 1)",
  }));
}

TEST_CASE("with no subscribers, admin reports the backlog of others and keeps their names text") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.succeed({"migrate"});
  box.sql(
      "INSERT INTO outbox_events (event_tag, payload, subscriber, failed_at) VALUES ('t', '1', " +
      literal("a\"} 9\n<b>\x1b[2J\\") + ", 1)");
  box.append({"untouched"});
  const AdminWorker worker{box.worker(admin_on_loopback)};
  check_with_promtool(worker.metrics_with(
      {R"(onceward_dead_letters{subscriber="a\"} 9 <b>\\x1b[2J\\"} 1)", "onceward_healthy 1"}));
  CHECK(box.rows("attempts > 0") == 0);
}

TEST_CASE("a worker that starts before its database answers probes, and turns healthy") {
  Cluster cluster;
  const CliOutbox box{cluster.url()};
  cluster.stop();
  const AdminWorker worker{box.worker(admin_on_loopback + print_all)};
  CHECK(worker.get("/healthz").status == 503);
  const std::string scrape = worker.metrics_with({"onceward_database_up 0"});
  check_with_promtool(scrape);
  CHECK_THAT(scrape, !contains("onceward_timer_lag_seconds"));
  cluster.start();
  CHECK(worker.health_becomes(200));
}

TEST_CASE("the alerts use only real metrics, and the manual explains every alert and metric") {
  const std::string rules = read_file(source / "deploy/alerts.yml");
  const std::string manual = read_file(source / "docs/operations.md");
  const CliOutbox box{StoreKind::sqlite};
  const Socket no_broker = Socket::reserve();
  const std::string reading =
      "[[source]]\nname = 's'\ntype = 'nats'\nstream = 'S'\nurl = '127.0.0.1:" +
      std::to_string(static_cast<int>(no_broker.port())) + "'\n";
  const AdminWorker worker{
      box.worker(admin_on_loopback + print_all + "max_running = 8\nrate = '5/1s'\n" + reading +
                 "[inbox]\nlisten = '127.0.0.1:0'\ntoken_env = 'TOKEN'"),
      {.env = {{"TOKEN", "a-token"}}}};
  const std::string scrape = worker.metrics_with(
      {R"(onceward_paused{subscriber="print"} 0)", R"(onceward_source_reading{source="s"} 0)"});
  check_with_promtool(scrape);
  for (const std::string& metric : words_with("onceward_", rules)) {
    CHECK_THAT(scrape, contains("# TYPE " + metric + " "));
  }
  for (const std::string& alert : words_with("Onceward", rules)) {
    CHECK_THAT(manual, contains("`" + alert + "`"));
  }
  for (const std::string& line : lines_of(scrape)) {
    if (!line.starts_with("# TYPE ")) continue;
    CHECK_THAT(manual, contains("`" + words_with("onceward_", line).at(0) + "`"));
  }
}

}  // namespace
}  // namespace onceward::test
