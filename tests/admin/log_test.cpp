#include <nlohmann/json.hpp>

#include "runtime/delivery/report/attempt_log.hpp"
#include "tests/admin/admin_worker.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

const std::string trace = "4bf92f3577b34da6a3ce929d0e0e4736";
const std::string warnings_only = "[log]\nlevel = 'warning'\n";
const std::string hostile_event =
    R"({"tag":"<b>\u001b[31m\n\u202e\" attempt=7","payload":{"card":"4242-4242"},)"
    R"("headers":{"Traceparent":"00-)" +
    trace + R"(-00f067aa0ba902b7-01"}})";

/// PostgreSQL's error quotes the row that breaks a constraint.
std::string refusing_subscriber(const CliOutbox& box) {
  box.sql("CREATE TABLE cards (payload text CHECK (payload = ''))");
  return sql_for_all("'INSERT INTO cards VALUES (:payload)'") + "max_attempts = 2\n";
}

std::string log_of_one_pass(const CliOutbox& box, const std::string& config) {
  box.sql("UPDATE outbox_events SET available_at = created_at");
  const Finished finished = box.run({"work", "--once", "--config", box.config(config)});
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  return finished.err;
}

TEST_CASE("a failure and a dead letter are each one line of the log, with no payload or escape") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.append_file(hostile_event);
  const std::string config = warnings_only + refusing_subscriber(box);
  const std::string fields = "event=" + box.value("SELECT id FROM outbox_events") +
                             R"( tag="<b>\u001b[31m\n\xe2\x80\xae\" attempt=7")"
                             R"( subscriber="stats.log" attempt=)";
  for (const std::string& line :
       {"Z warning: attempt failed: " + fields + "1 trace_id=" + trace + " retry_in=",
        "Z warning: dead letter: " + fields + "2 trace_id=" + trace + " error="}) {
    const std::string log = log_of_one_pass(box, config);
    CHECK(lines_of(log).size() == 1);
    CHECK_THAT(log, contains(line) && contains("constraint") && !contains("4242-"));
  }
}

TEST_CASE("a JSON log has a member for each field, and a tag cannot forge one") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.append_file(hostile_event);
  const Words lines =
      lines_of(log_of_one_pass(box, "[log]\nformat = 'json'\n" + refusing_subscriber(box)));
  REQUIRE(lines.size() == 2);
  auto failure = nlohmann::json::parse(lines[0]);
  CHECK_THAT(failure["error"], contains("constraint") && !contains("4242-"));
  for (const char* varying : {"error", "time", "retry_in"}) CHECK(failure.erase(varying) == 1);
  CHECK(failure == nlohmann::json{{"level", "warning"},
                                  {"message", "attempt failed"},
                                  {"event", box.value("SELECT id FROM outbox_events")},
                                  {"tag", R"(<b>\x1b[31m \xe2\x80\xae" attempt=7)"},
                                  {"subscriber", "stats.log"},
                                  {"attempt", 1},
                                  {"trace_id", trace}});
  CHECK(nlohmann::json::parse(lines[1])["message"] ==
        "0 processed, 1 to be retried, 0 failed, 0 snoozed");
}

TEST_CASE("the log is silent while all is well, and has two lines for an outage") {
  Cluster cluster;
  const CliOutbox box{cluster.url()};
  box.append_file(numbered_events(20));
  AdminWorker worker{
      box.worker("[relay]\npoll_interval = '10ms'\n" + admin_on_loopback + print_all)};
  worker.metrics_with(
      {R"(onceward_pending{subscriber="print"} 0)", R"(onceward_running{subscriber="print"} 0)"});
  const auto since_start = [&] {
    const std::string log = worker.process.err();
    const std::size_t start = log.find("working until");
    return start == std::string::npos ? Words{} : lines_of(log.substr(start));
  };
  REQUIRE(eventually([&] { return since_start().size() == 1; }));

  cluster.stop();
  REQUIRE(eventually([&] { return since_start().size() > 1; }));
  for (int probe = 0; probe < 20; ++probe) {
    CHECK(worker.get("/healthz").status == 503);
    CHECK(worker.get("/api/events", worker.signed_in()).status == 503);
  }
  worker.metrics_with({"onceward_database_up 0", "onceward_healthy 0",
                       R"(onceward_deliveries_total{outcome="processed",subscriber="print"} 20)"});

  cluster.start();
  REQUIRE(worker.health_becomes(200));
  REQUIRE(eventually([&] { return since_start().back().ends_with("the database works again"); }));
  INFO(worker.process.err());
  CHECK(since_start().size() == 3);
}

TEST_CASE("only a well-formed traceparent gives a trace id") {
  const std::string rest = "-00f067aa0ba902b7-01";
  CHECK(detail::trace_id("00-" + trace + rest).has_value());
  CHECK(detail::trace_id("01-" + trace + rest + "-more").has_value());
  for (const std::string& bad :
       {std::string{}, "00-" + trace, "00-" + trace + rest + "-more", "ff-" + trace + rest,
        "00-" + std::string(32, '0') + rest, "00-" + std::string(32, 'A') + rest,
        "00-" + trace + "-0000000000000000-01", "00 " + trace + rest}) {
    INFO(bad);
    CHECK_FALSE(detail::trace_id(bad).has_value());
  }
}

TEST_CASE("an error that repeats the payload is logged without it") {
  const Event event{.payload = "{\n\"card\": 4242}"};
  CHECK(detail::redacted_error("refused " + event.payload + " twice\nDETAIL: 4242", event) ==
        "refused <payload> twice");
  CHECK(detail::redacted_error("status 500", {.payload = "5"}) == "status 500");
}

TEST_CASE("an error is logged without the event's key and group") {
  const Event event{.payload = "{}", .key = "order-of-ann", .group = "Acme Corp"};
  CHECK(detail::redacted_error("Acme Corp has no order-of-ann", event) ==
        "<hidden> has no <hidden>");
}

TEST_CASE("an error is logged with its names and without its values") {
  const Event event{.tag = "t", .payload = R"({"to":["Ann Lee",{"pin":4711}],"n":5,"s":"ran"})"};
  const auto [error, logged] = GENERATE(table<std::string, std::string>({
      {R"(ERROR:  invalid input syntax for type integer: "a "b" c")",
       "ERROR:  invalid input syntax for type integer: <hidden>"},
      {R"(value "98765" is out of range for type smallint)",
       "value <hidden> is out of range for type smallint"},
      {"malformed array literal: \"a\" b \"c\nd\"", "malformed array literal: <hidden>"},
      {"ungültige Eingabesyntax für Typ integer: »a«",
       "ungültige Eingabesyntax für Typ integer: <hidden>"},
      {"bad JSON path: 'it's': SQLITE_ERROR", "bad JSON path: <hidden>"},
      {"number overflow parsing '1e999'", "number overflow parsing <hidden>"},
      {"duplicate key DETAIL:  Key (a)=(b) exists", "duplicate key"},
      {R"(refused: {"a":1})", "refused: <hidden>"},
      {"Ann Lee's pin is not 4711", "<hidden>'s pin is not <hidden>"},
      {"card 4242 4242 4242 4242 has expired", "card <hidden> has expired"},
      {R"(column "n" of relation "orders" does not exist)", ""},
      {R"(connection to server at "127.0.0.1", port 5432 failed)", ""},
      {R"("/srv/app.db": database is locked)", ""},
      {"key 'org_id' not found, and the handler's transaction can't commit", ""},
  }));
  CHECK(detail::redacted_error(error, event) == (logged.empty() ? error : logged));
}

TEST_CASE("a value that the database quotes goes to the row and not to the log") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const int attempts = GENERATE(1, 2);
  const CliOutbox box{kind};
  box.append({"t", R"({"card":"visa-4242"})"});
  const std::string sql = kind == StoreKind::postgres
                              ? "SELECT upper(:payload::json ->> 'card')::integer"
                              : "SELECT json_extract('0', upper(json_extract(:payload, '$.card')))";
  const std::string log = log_of_one_pass(
      box, sql_for_all('"' + sql + '"') + "max_attempts = " + std::to_string(attempts));
  CHECK_THAT(log, contains(kind == StoreKind::postgres ? "for type integer" : "JSON path") &&
                      !contains("VISA"));
  CHECK_THAT(box.value("SELECT last_error FROM outbox_events"), contains("VISA-4242"));
}

TEST_CASE("what a PostgreSQL function raises about an event is logged without its values") {
  const CliOutbox box{StoreKind::postgres};
  box.sql(R"(CREATE FUNCTION charge(p json) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    RAISE WARNING 'charging %', p ->> 'to'; RAISE 'no credit for %', p ->> 'to'; END $$)");
  box.append({"t", R"({"to":"Ann Lee"})"});
  CHECK_THAT(log_of_one_pass(box, sql_for_all("'SELECT charge(:payload::json)'")),
             contains("no credit for <hidden>") && !contains("Ann"));
}

TEST_CASE("the library logs a decoder's error and a put-off without the event's values") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  Outbox box{kind};
  const EventId id = box.append({"Ping", R"({"n":4242e999})"});
  box.append({"Other", "{}", {.key = "ann@example.com", .headers = {{"to", "Ann Lee"}}}});
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("decodes").calls([](const Ping&) {});
  relay.on("waits", {"Other"}).calls([](const Event& event) {
    throw Contention{"locked: " + *event.key + " of " + event.headers.at("to")};
  });
  relay.drain_once();
  CHECK_THAT(box.log.text(), contains("cannot decode") && !contains("4242e999") &&
                                 contains("locked: <hidden> of <hidden>"));
  CHECK_THAT(box.of(id, "last_error"), contains("the member \"n\""));
}

/// Makes the database refuse a write to an event, with an error that quotes its payload's `to`.
void refuse_with_value(const CliOutbox& box, StoreKind kind, const std::string& write,
                       const std::string& when) {
  const std::string trigger = "CREATE TRIGGER refuse BEFORE " + write +
                              " ON outbox_events FOR EACH ROW WHEN (" + when + ")";
  box.sql(kind == StoreKind::postgres
              ? "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                "PERFORM (NEW.payload::json ->> 'to')::integer; END $$;" +
                    trigger + " EXECUTE FUNCTION refuse()"
              : trigger + " BEGIN SELECT json_extract('0', NEW.payload ->> 'to'); END");
}

TEST_CASE("a settle that fails is logged without the value that the database quotes") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.append({"t", R"({"to":"Ann Lee"})"});
  refuse_with_value(box, kind, "UPDATE", "NEW.processed_at IS NOT NULL");
  const Finished finished = box.run({"work", "--once", "--config", box.config(print_all)});
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("cannot settle") && contains("<hidden>") && !contains("Ann"));
}

TEST_CASE("the inbox's 503 is logged without the value that the database quotes") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  box.succeed({"migrate"});
  refuse_with_value(box, kind, "INSERT", "true");
  Process worker{box.worker("[inbox]\nlisten = '127.0.0.1:0'\ntoken_env = 'TOKEN'\n"),
                 {.env = {{"TOKEN", "a-token"}}}};
  const HttpRequest request{"POST",
                            "/events",
                            {{"Authorization", "Bearer a-token"}},
                            R"({"tag":"t","payload":{"to":"Ann Lee"}})"};
  CHECK(fetch(listening_port(worker, "inbox"), request).status == 503);
  // The log has a thread of its own, so the answer may come first.
  REQUIRE(eventually([&] { return worker.err().find("answers 503") != std::string::npos; }));
  CHECK_THAT(worker.err(), contains("<hidden>") && !contains("Ann"));
}

TEST_CASE("a mistake in the log's settings names its line") {
  check_refused({"work", "--config", "w.toml"}, {"w.toml:2", R"(did you mean "json")"}, "w.toml",
                "[log]\nformat = 'jsn'\n" + print_all);
}

}  // namespace
}  // namespace onceward::test
