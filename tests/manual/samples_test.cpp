// Runs the manual's commands, files and SQL. Only addresses, paths and sizes are changed.

#include <onceward/json.hpp>

#include "tests/http/endpoint.hpp"
#include "tests/manual/page.hpp"
#include "tests/support/d1_server.hpp"

namespace onceward::test {
namespace {

/// Put before a sample whose `onceward work` would never end.
const std::string work_ends =
    R"(onceward() { if [[ $1 == work ]]; then set -- "$@" --once; fi; command onceward "$@"; })"
    "\n";

/// Put before a sample that leaves processes in the background.
const std::string jobs_end = "trap 'kill $(jobs -p); wait' EXIT\n";

std::string address_of(const Socket& socket) {
  return "127.0.0.1:" + std::to_string(static_cast<int>(socket.port()));
}

/// The test run itself is one of these, and the others take minutes, so they are asked for help.
void check_scripts_exist(const std::string& sample) {
  for (const std::string& line : lines_of(sample)) {
    CHECK_THAT(Shell{}.succeed("\"$SOURCE\"/" + line.substr(0, line.find(' ')) + " --help"),
               contains("Usage: "));
  }
}

/// Gives `crm` a dead letter with that id.
void fail_for_crm(const CliOutbox& outbox, const std::string& id) {
  outbox.append_file(R"({"tag":"order.placed","payload":{},"id":")" + id + "\"}");
  outbox.work_once(with(sql_for_all("'DELETE FROM absent'"), "stats.log", "crm") +
                   "max_attempts = 1");
}

const std::string event_id = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";

TEST_CASE("manual: the scripts that it names exist") {
  for (const char* path : {"README.md", "CONTRIBUTING.md"}) {
    Page page{path};
    check_scripts_exist(page.take("sh"));
    page.check_none_left();
  }
}

TEST_CASE("manual: the command line") {
  Page page{"docs/cli.md"};
  CHECK_THAT(Shell{}.succeed(page.take("sh")), contains(R"("payload":{"id":1}})"));

  const CliOutbox outbox{StoreKind::sqlite};
  CHECK(outbox.append_file(page.take("json")) == "appended 2 events");
  outbox.append({"RuleActivated", R"({"org_id":"acme"})"});
  outbox.sql("CREATE TABLE rule_counts AS SELECT 'acme' AS org_id, 0 AS n");
  CHECK(lines_of(outbox.work_once(page.take("toml"))).size() == 3);
  CHECK(outbox.number("SELECT n FROM rule_counts") == 1);

  const std::string line = page.take("json");
  outbox.append_file(line);
  outbox.sql("UPDATE outbox_events SET created_at = 1645557742000");
  CHECK(outbox.work_once() == line);
  page.check_none_left();
}

TEST_CASE("manual: tables and plain SQL") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  Page page{"docs/tables.md"};
  const CliOutbox outbox{kind};
  outbox.succeed({"migrate"});
  outbox.sql(page.take("sql"));
  CHECK(printed(outbox.work_once(), "tag") == Words{R"("RuleActivated")"});
  outbox.sql(page.take("sql"));
  CHECK(printed(outbox.work_once(), "key") == Words{R"("order-1")"});

  outbox.sql("DELETE FROM outbox_events");
  outbox.succeed({"unsubscribe", "print"});
  const std::string find = page.take("sql");
  fail_for_crm(outbox, event_id);
  CHECK(outbox.column(find) == Words{event_id});
  outbox.sql(page.take("sql"));
  CHECK(outbox.rows("failed_at IS NULL AND attempts = 0") == 1);
  fail_for_crm(outbox, event_id);
  outbox.sql(page.take("sql"));
  CHECK(outbox.rows() == 0);
  // tests/upkeep runs these, each under a role of its own.
  CHECK_THAT(page.take("sql"), contains("GRANT "));
  page.check_none_left();
}

TEST_CASE("manual: adding, renaming and rebuilding a subscriber") {
  Page page{"docs/subscribers.md"};
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"order.placed", "1"});
  outbox.work_once();
  CHECK(printed(outbox.work_once(page.take("toml")), "payload") == Words{"1"});
  outbox.append({"order.paid", "2"});
  CHECK(printed(outbox.work_once(page.take("toml")), "payload") == Words{"2"});
  CHECK(outbox.rows("subscriber = 'index'") == 2);

  outbox.sql("CREATE TABLE totals (n INTEGER)");
  outbox.work_once(sql_for_all("'INSERT INTO totals VALUES (:payload)'") + "start = 'beginning'");
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  CHECK_THAT(shell.succeed(page.take("sh")), contains("2 events"));
  CHECK(outbox.count("totals") == 0);
  page.check_none_left();
}

TEST_CASE("manual: repair") {
  Page page{"docs/repair.md"};
  const CliOutbox outbox{StoreKind::sqlite};
  fail_for_crm(outbox, event_id);
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  // `doctor` exits 1 here, as it should.
  const Finished repaired = shell.run("set +e\n" + page.take("sh"));
  CHECK(repaired.err == "onceward: events are at risk\n");
  CHECK_THAT(repaired.out, contains("no such table: absent"));
  CHECK(outbox.rows("failed_at IS NULL") == 1);

  shell.succeed(page.take("sh"));
  CHECK(outbox.rows("subscriber = 'search'") == 1);
  page.check_none_left();
}

TEST_CASE("manual: timers") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  Page page{"docs/timers.md"};
  const CliOutbox outbox{kind};
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  CHECK_THAT(shell.succeed(page.take("sh")), contains("remind-42") && contains("\n1\n"));
  shell.succeed(page.take("sh"));
  CHECK(outbox.succeed({"cancel", "index-7"}) == "1\n");

  const std::string set = page.take("sql");
  outbox.sql(set);
  outbox.sql(set);
  CHECK(printed(outbox.work_once(), "tag") == Words{R"("order.unpaid")"});
  outbox.sql(set);
  outbox.sql(page.take("sql"));
  CHECK(outbox.work_once().empty());
  page.check_none_left();
}

TEST_CASE("manual: erasing") {
  Page page{"docs/erasing.md"};
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"t", "--key", "customer-42"});
  outbox.append({"t", "--group", "acme"});
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  CHECK(shell.succeed(page.take("sh")) == "erased 1 row\nerased 1 row\n");
  page.check_none_left();
}

TEST_CASE("manual: sending webhooks") {
  Page page{"docs/sending.md"};
  const Endpoint endpoint;
  Shell shell;
  shell.write("onceward.toml",
              with(page.take("toml"), "https://crm.example.com/hooks", endpoint.url()));
  shell.succeed(R"(onceward append --db app.db order.placed '{"id":1}')");
  shell.env["CRM_SECRET"] = shell.succeed(work_ends + page.take("sh") + "printf %s $CRM_SECRET");

  const http::Request request = endpoint.requests.entries().at(0);
  std::string script = "const rawBody = " + json::quote(request.body) + ", request = {headers: {";
  for (const auto& [name, value] : request.headers) {
    script += json::quote(name) + ":" + json::quote(value) + ",";
  }
  shell.write("check.mjs", script + "}};\n" + page.take("js") + "console.log(event.type);");
  CHECK(shell.succeed(R"(ln -s "$SOURCE/tests/node_modules" .; node check.mjs)") ==
        "order.placed\n");
  page.check_none_left();
}

TEST_CASE("manual: limits, fair turns and outages") {
  Page page{"docs/flow.md"};
  const Endpoint endpoint;
  Shell shell;
  std::string file = with(page.take("toml"), "https://sms.example.com/send", endpoint.url());
  file += page.take("toml");
  shell.write("onceward.toml", file + page.take("toml"));
  const std::string work = "onceward work --once --config onceward.toml\n";
  CHECK_THAT(shell.succeed(work + page.take("sh")), contains("in place of the worker's 3000/1m"));
  shell.succeed(page.take("sh") + work);
  CHECK(endpoint.requests.size() == 1);
  CHECK_THAT(shell.succeed(page.take("sh")), contains(R"(group "acme")"));
  page.check_none_left();
}

TEST_CASE("manual: receiving, behind nginx") {
  Page page{"docs/receiving.md"};
  const Socket inbox = Socket::reserve();
  const Socket proxy = Socket::reserve();
  const auto here = [&](const std::string& sample) {
    return with(sample, "127.0.0.1:8080", address_of(inbox));
  };
  Shell shell;
  shell.env["PROXY"] = address_of(proxy);
  shell.write("onceward.toml", here(page.take("toml")));
  shell.write("site.conf",
              with(with(here(page.take("nginx")), "listen 443", "listen " + address_of(proxy)),
                   "/etc/ssl/", ""));
  shell.write("nginx.conf", R"(
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
      uwsgi_temp_path .; scgi_temp_path .; include site.conf;
    })");

  const Lines answers = lines_of(shell.succeed(jobs_end + here(page.take("sh")) + R"(
    post() { echo; curl -s --retry 20 --retry-connrefused -H "Authorization: Bearer $INBOX_TOKEN" "$@"; }
    post -d '{"tag":"a","paylod":1}' http://)" +
                                               address_of(inbox) + R"(/events
    openssl req -x509 -newkey ed25519 -nodes -subj /CN=hooks -addext subjectAltName=IP:127.0.0.1 \
      -keyout hooks.key -out hooks.pem
    nginx -e stderr -p "$PWD" -c nginx.conf &
    for route in hooks/github events; do
      post -d '{}' --cacert hooks.pem -o /dev/null -w '%{http_code}' "https://$PROXY/$route"
    done)"));
  REQUIRE(answers.size() == 4);
  CHECK_THAT(answers[0], contains(R"({"id":")"));
  CHECK(answers[1] + "\n" == page.take("json"));
  CHECK(answers[2] == "401");
  CHECK(answers[3] == "404");
  page.check_none_left();
}

/// Put before a sample that needs brokers. The files in the directory get their addresses.
const std::string brokers_start = R"(
  source "$SOURCE/tests/brokers/start.sh"
  sed -i "s/127.0.0.1:9092/$KAFKA/; s/127.0.0.1:4222/$NATS/" ./*.toml
)";

TEST_CASE("manual: publishing to brokers, and consuming from them") {
  Page publishing{"docs/publishing.md"};
  Page consuming{"docs/consuming.md"};
  Shell shell;
  shell.write("out.toml", publishing.take("toml"));
  shell.write("in.toml", consuming.take("toml"));
  // Nothing listens there, so this only shows that librdkafka takes the properties.
  const Socket nobody = Socket::reserve();
  shell.write("cloud.toml",
              with(with(publishing.take("toml"), "kafka-1.example.com:9093", address_of(nobody)),
                   "kafka-2.example.com:9093", address_of(nobody)));
  shell.env["KAFKA_PASSWORD"] = "secret";
  CHECK(lines_of(shell.succeed(brokers_start + R"sh(
    onceward work --once --db cloud.db --config cloud.toml
    onceward append --db out.db order.placed '{"id":1}' >&2
    onceward work --once --db out.db --config out.toml
    onceward work --db in.db --config in.toml >lines &
    await '"shop[^"]*"' lines
    await '"depot[^"]*"' lines)sh")) == Lines{R"("shop.order.placed")", R"("depot.order.placed")"});
  shell.write("ignore.toml", consuming.take("toml"));
  CHECK_THAT(shell.succeed(R"(onceward append --db ignore.db shop.unwanted
    onceward work --once --db ignore.db --config ignore.toml
    onceward list --db ignore.db --json)"),
             contains(R"("state":"processed")"));
  publishing.check_none_left();
  consuming.check_none_left();
}

TEST_CASE("manual: coming from Debezium") {
  Page page{"docs/debezium.md"};
  const CliOutbox outbox{StoreKind::postgres};
  outbox.succeed({"migrate"});
  for (int sample = 0; sample < 3; ++sample) outbox.sql(page.take("sql"));
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  shell.write("onceward.toml", page.take("toml"));
  CHECK(shell.succeed(brokers_start + "onceward work --once --config onceward.toml\n" +
                      with(page.take("sh"), "127.0.0.1:9092", "$KAFKA")) == page.take("text"));
  page.check_none_left();
}

TEST_CASE("manual: operations") {
  Page page{"docs/operations.md"};
  const CliOutbox outbox{StoreKind::sqlite};
  std::string file = with(page.take("toml"), ":9090", ":0");
  file += page.take("toml");
  Process worker{outbox.worker(file), {.env = {{"ADMIN_TOKEN", "a-token"}}}};
  REQUIRE(eventually([&] { return worker.err().find("listen") != std::string::npos; }));
  CHECK_THAT(worker.err(), contains(R"("level":"info")"));

  const Shell shell;
  shell.write("prometheus.yml", with(page.take("yaml"), "/etc/prometheus/", ""));
  CHECK_THAT(shell.succeed(R"(touch onceward-token; cp "$SOURCE/deploy/alerts.yml" .
                              promtool check config prometheus.yml)"),
             contains("16 rules found"));

  // The test may have no systemd, and must not touch the machine's.
  const std::string installing = with(
      with(with(page.take("sh"), "/etc/", "etc/"), "/usr/share/onceward", "\"$SOURCE/deploy\""),
      "-g onceward", "-g $(id -g)");
  CHECK(shell.succeed("systemctl() { echo \"$@\"; }\n" + installing +
                      "onceward migrate --db app.db --config etc/onceward/onceward.toml >&2") ==
        "enable --now onceward\n");
  CHECK(shell.succeed("stat -c %a etc/onceward/*") == "600\n640\n");
  page.check_none_left();
}

TEST_CASE("manual: Cloudflare D1") {
  Page page{"docs/d1.md"};
  const CliOutbox outbox{StoreKind::d1};
  Shell shell;
  shell.env["ONCEWARD_DB"] = outbox.address();
  shell.succeed(R"(cp -r "$SOURCE"/examples/d1_worker/* .)");
  // Wrangler would go to Cloudflare, so the test applies its files in its place.
  const std::string set_up = page.take("sh");
  const std::size_t rest = set_up.find("export ");
  outbox.sql(shell.succeed(
      R"(wrangler() { if [[ $2 == execute ]]; then cat "$6"; else cat migrations/*.sql; fi; })"
      "\n" +
      set_up.substr(0, rest)));
  D1Server{outbox.address()}.post_to_worker("/orgs/acme/rules/r1/activate");
  shell.succeed(work_ends + with(with(set_up.substr(rest), "...", "$CLOUDFLARE_API_TOKEN"),
                                 "d1://ACCOUNT/DATABASE", outbox.address()));
  CHECK(outbox.number("SELECT active_rules FROM billing_quota") == 1);

  CHECK_THAT(shell.succeed("\"$SOURCE\"/" + page.take("sh")), contains("pending"));
  page.check_none_left();
}

TEST_CASE("manual: the benchmark's commands") {
  const auto check = [](const char* path, const auto& adapt) {
    Page page{path};
    const std::string sample = with(page.take("sh"), "scripts/build\n", "");
    CHECK_THAT(Shell{}.succeed(adapt(with(sample, "build/bin/", ""))), contains("events"));
    page.check_none_left();
  };
  const TestDatabase database{StoreKind::postgres};
  check("docs/performance.md", [&](const std::string& sample) {
    return with(with(sample, "drain", "drain --events 100"), "postgres://USER@HOST/EMPTY_DATABASE",
                "'" + database.address() + "'");
  });
  check("docs/guarantees.md", [](const std::string& sample) {
    return with(sample, "--events 1000000 --kills 1000", "--events 200 --kills 1");
  });
}

}  // namespace
}  // namespace onceward::test
