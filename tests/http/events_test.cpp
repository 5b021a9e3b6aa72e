#include <array>
#include <csignal>
#include <list>
#include <sstream>

#include "peers.hpp"

namespace onceward::test {
namespace {

/// Keeps the inbox from committing while it lives.
class WriteLock {
 public:
  explicit WriteLock(const Inbox& inbox) : connection_{inbox.kind(), inbox.address()} {
    connection_.sql(inbox.kind() == StoreKind::sqlite
                        ? "BEGIN IMMEDIATE"
                        : "BEGIN; LOCK TABLE outbox_events IN SHARE MODE");
  }

 private:
  Connection connection_;
};

/// Sends each request on a connection of its own, and returns when the inbox has read them.
std::list<HttpClient> send_all(const Inbox& inbox, const std::vector<HttpRequest>& requests) {
  std::list<HttpClient> clients;
  for (const HttpRequest& request : requests) {
    clients.emplace_back(inbox.port).send(request.head(inbox.port) + request.body);
  }
  REQUIRE(inbox.send({}).status == 404);
  return clients;
}

TEST_CASE("an event that is posted is stored as it was written, and delivered") {
  ON_EACH_STORE(kind);
  Inbox inbox{kind, inbox_on() + print_all};
  const std::string trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
  const HttpResponse answer = inbox.send(
      to_events(R"({"tag":"order.placed","key":"o1","payload":{"total": 1.10, "é":1e400}})",
                {{"Content-Type", "application/json; charset=UTF-8"}, {"traceparent", trace}}));
  CHECK(answer.status == 201);
  CHECK(answer.header("content-type") == "application/json");
  CHECK(inbox.stored(answer, "event_tag") == "order.placed");
  CHECK(inbox.stored(answer, "ordering_key") == "o1");
  CHECK(inbox.stored(answer, "payload") == R"({"total": 1.10, "é":1e400})");
  CHECK(inbox.stored(answer, "headers") == R"({"traceparent":")" + trace + R"("})");
  CHECK(eventually([&] { return inbox.rows("processed_at IS NOT NULL") == 1; }));

  inbox.process->signal(SIGTERM);
  const Finished finished = inbox.process->wait();
  INFO(finished.err);
  CHECK(finished.status == 0);
  CHECK_THAT(finished.out, contains(answer.member("id")));
}

TEST_CASE("a posted event has its group, and another group is another request") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  const auto post_for = [&](const std::string& group, const std::string& key) {
    return inbox.send(
        to_events(R"({"tag":"a","payload":1,"group":)" + group + "}", {{"Idempotency-Key", key}}));
  };
  CHECK(inbox.stored(post_for(R"("acme")", "first"), "group_key") == "acme");
  CHECK(post_for(R"("acme")", "first").header("idempotent-replayed") == "true");
  CHECK(post_for(R"("zenith")", "first").status == 422);
  CHECK(post_for(R"("")", "empty").status == 400);
  CHECK(post_for("7", "number").status == 400);
  CHECK(inbox.rows() == 1);
}

TEST_CASE("a list of events is stored all or none, and an id or operation id once") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  const std::string named = R"({"tag":"a","payload":1,"operation_id":"op"})";
  const std::string with_id =
      R"({"id":"017f22e2-79b0-7cc3-98c4-dc0c0c07398f","tag":"a","payload":)";
  const std::string id = inbox.send(to_events(named)).member("id");
  CHECK(inbox.send(to_events("[" + named + "," + with_id + "1}]")).member("ids") ==
        R"([")" + id + R"(","017f22e2-79b0-7cc3-98c4-dc0c0c07398f"])");
  CHECK(inbox.send(to_events(with_id + "1}")).status == 201);
  CHECK(inbox.send(to_events("\xEF\xBB\xBF" + named + "\r\n")).member("id") == id);
  CHECK(inbox.send(to_events("[]")).body == R"({"ids":[]})");
  check_problem(inbox.send(to_events("[" + numbered(1) + "," + with_id + "2}]")), 422,
                "another tag or payload");
  check_problem(inbox.send(to_events("[" + numbered(1) + ",{}]")), 400, "event 2 of the batch");
  CHECK(inbox.rows() == 2);
}

TEST_CASE("a malformed request is told the cause, and stores nothing") {
  const Inbox inbox{StoreKind::sqlite};
  const auto check_body = [&](const std::string& body, int status, const std::string& cause) {
    check_problem(inbox.send(to_events(body)), status, cause);
  };
  check_body("", 400, "at byte 1");
  check_body(R"({"tag":"a","payload":{]})", 400, "at byte 23");
  check_body("{\"tag\":\"a\",\"payload\":\"\xff\"}", 400, "UTF-8");
  check_body(R"({"tag":"a"})", 400, R"(no "payload")");
  check_body(R"({"tag":"a","paylod":1})", 400, R"(did you mean "payload"?)");
  check_body(R"({"tag":"a\u0000","payload":1})", 400, "NUL");
  check_body(R"({"payload":1,"tag":")" + std::string(256, 't') + R"("})", 400, "255 bytes");
  check_body(R"({"tag":"a","payload":)" + std::string(100'000, '['), 400, "512");
  std::string many = "[1";
  for (int n = 0; n < 1000; ++n) many += ",1";
  check_body(many + "]", 413, "limit is 1000");

  check_problem(inbox.send(to_events("", {{"Content-Length", "27000000"}})), 413, "25 MiB");
  check_problem(inbox.send(to_events(numbered(1), {{"Content-Encoding", "gzip"}})), 415,
                "Encoding");
  for (const std::string& bad_key : {std::string{}, std::string(256, 'k')}) {
    check_problem(inbox.send(to_events(numbered(1), {{"Idempotency-Key", bad_key}})), 400,
                  "idempotency key");
  }
  check_problem(inbox.send(to_events(numbered(1), {{"Authorization", "Bearer no"}})), 401, "token");
  check_problem(inbox.send({"POST", "/events", {}, numbered(1)}), 401, "token");
  check_problem(inbox.send({"POST", "/hooks/nobody"}), 404, "routes");
  CHECK(inbox.send({"GET", "/events"}).header("allow") == "OPTIONS, POST");
  CHECK(inbox.rows() == 0);
}

TEST_CASE("a payload may nest as deep in a batch as alone, and no deeper") {
  const Inbox inbox{StoreKind::sqlite};
  const auto batch = [](std::size_t depth) {
    return to_events(R"([{"tag":"a","payload":)" + std::string(depth, '[') +
                     std::string(depth, ']') + "}]");
  };
  CHECK(inbox.send(batch(limits::json_nesting)).status == 201);
  check_problem(inbox.send(batch(limits::json_nesting + 1)), 400, "512");
}

TEST_CASE("a payload at the limit is stored, in chunks too, and one byte more is not") {
  const Inbox inbox{StoreKind::sqlite};
  const std::string event =
      R"({"tag":"a","payload":)" + ("[" + std::string(limits::payload_bytes - 2, ' ')) + "]}";
  std::ostringstream chunked;
  chunked << std::hex << event.size() << "\r\n" << event << "\r\n0\r\n\r\n";
  CHECK(inbox.stored(inbox.send(to_events(chunked.str(), {{"Transfer-Encoding", "chunked"}})),
                     "length(payload)") == std::to_string(limits::payload_bytes));
  const std::string over = std::string(limits::payload_bytes, ' ') + "1";
  check_problem(inbox.send(from_github("push", "1", over)), 413, "25 MiB");
}

TEST_CASE("a repeat under an Idempotency-Key gets the stored answer, also after a restart") {
  ON_EACH_STORE(kind);
  Inbox inbox{kind};
  const HttpResponse first = inbox.send(to_events(numbered(1), {{"Idempotency-Key", "k"}}));
  CHECK(first.status == 201);
  CHECK(first.header("idempotent-replayed").empty());
  inbox.kill();
  inbox.start();
  for (const char* spelling : {"k", R"("k")"}) {
    const HttpResponse again = inbox.send(to_events(numbered(1), {{"Idempotency-Key", spelling}}));
    CHECK(again.status == 201);
    CHECK(again.body == first.body);
    CHECK(again.header("idempotent-replayed") == "true");
  }
  check_problem(inbox.send(to_events(numbered(2), {{"Idempotency-Key", "k"}})), 422,
                "another body");
  CHECK(inbox.rows() == 1);
}

TEST_CASE("32 requests at once with one Idempotency-Key, to two workers, append one event") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  Process second{inbox.worker(inbox_on()), with_secrets()};
  const std::array ports{inbox.port, listening_port(second, "inbox")};
  REQUIRE(eventually([&] { return fetch(ports[1], to_events("[]")).status == 201; }));
  const Journal<HttpResponse> answers;
  race(32, [&](int n) {
    answers.add(fetch(ports[n % 2], to_events(numbered(1), {{"Idempotency-Key", "k"}})));
  });
  const std::string id = inbox.value("SELECT id FROM outbox_events");
  int firsts = 0;
  for (const HttpResponse& answer : answers.entries()) {
    if (answer.status == 409) continue;
    CHECK(answer.member("id") == id);
    if (answer.header("idempotent-replayed").empty()) ++firsts;
  }
  CHECK(firsts == 1);
}

TEST_CASE("a key that is still in flight gets 409, and a stopping worker answers the first") {
  ON_EACH_STORE(kind);
  Inbox inbox{kind};
  const HttpRequest request = to_events(numbered(1), {{"Idempotency-Key", "k"}});
  std::optional<WriteLock> lock{inbox};
  std::list<HttpClient> first = send_all(inbox, {request});
  check_problem(inbox.send(request), 409, "in flight");
  inbox.process->signal(SIGTERM);
  REQUIRE(eventually([&] { return !Socket::connect(inbox.port); }));
  lock.reset();
  CHECK(inbox.stored(first.front().receive(), "payload") == "1");
  CHECK(inbox.process->wait().status == 0);
}

TEST_CASE("requests that arrive together share a commit, and a bad one fails alone") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  const std::string taken = inbox.append({"taken"});
  inbox.sql(kind == StoreKind::sqlite
                ? "CREATE TRIGGER no_13 BEFORE INSERT ON outbox_events WHEN NEW.payload = '13' "
                  "BEGIN SELECT RAISE(ABORT, 'unlucky'); END"
                : "ALTER TABLE outbox_events ADD CONSTRAINT unlucky CHECK (payload <> '13')");
  const auto answers_to = [&](const std::vector<HttpRequest>& requests) {
    std::optional<WriteLock> lock{inbox};
    std::list<HttpClient> clients = send_all(inbox, requests);
    lock.reset();
    std::vector<HttpResponse> answers;
    for (HttpClient& client : clients) answers.push_back(client.receive());
    return answers;
  };
  std::vector<HttpRequest> requests(12);
  for (int n = 0; n < 12; ++n) requests[n] = to_events(numbered(n));
  for (const HttpResponse& answer : answers_to(requests)) CHECK(answer.status == 201);
  if (kind == StoreKind::postgres) {
    CHECK(inbox.number("SELECT count(DISTINCT xmin::text) FROM outbox_events") < 12);
  }

  requests[2].headers["Idempotency-Key"] = "k";
  requests[4].body = R"({"tag":"other","payload":4,"id":")" + taken + R"("})";
  requests[7].body = numbered(13);
  const std::vector<HttpResponse> answers = answers_to(requests);
  check_problem(answers[4], 422, taken);
  check_problem(answers[7], 503, "did not confirm");
  for (int n = 0; n < 12; ++n) {
    if (n != 4 && n != 7) CHECK(inbox.stored(answers[n], "payload") == std::to_string(n));
  }
  CHECK(inbox.rows() == 1 + 12 + 10);
  CHECK(eventually([&] { return inbox.process->err().find("unlucky") != std::string::npos; }));
}

TEST_CASE("a request that waits for another process's lock does not hold up the rest") {
  const Inbox inbox{StoreKind::postgres};
  const std::string id = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
  const Connection frozen = inbox.connect();
  frozen.sql("BEGIN; INSERT INTO outbox_events (id, event_tag, payload) VALUES (" + literal(id) +
             ", 'a', '1')");
  std::list<HttpClient> waiting =
      send_all(inbox, {to_events(R"({"tag":"a","payload":1,"id":")" + id + R"("})")});
  REQUIRE(eventually([&] {
    return inbox.count(
               "pg_stat_activity WHERE datname = current_database() AND wait_event_type = "
               "'Lock'") == 1;
  }));
  CHECK(inbox.send(to_events(numbered(2))).status == 201);
  frozen.sql("COMMIT");
  CHECK(waiting.front().receive().member("id") == id);
}

TEST_CASE("a request that comes while the worker opens its database waits for that") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.sql("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE");
  Process worker{outbox.worker(inbox_on()), with_secrets()};
  const Port port = listening_port(worker, "inbox");
  const HttpRequest request = to_events(numbered(1));
  HttpClient early{port};
  early.send(request.head(port) + request.body);
  REQUIRE(fetch(port, {}).status == 404);
  outbox.sql("COMMIT");
  CHECK(early.receive().status == 201);
}

TEST_CASE("the inbox's limits follow its settings, and without a token /events is closed") {
  const Inbox inbox{
      StoreKind::sqlite,
      "[inbox]\nlisten = 'localhost:0'\nmax_body_mib = 1\nmax_connections = 3\n" + all_sources};
  check_problem(inbox.send(to_events(numbered(1), {{"Authorization", "Bearer "}})), 401, "closed");
  check_problem(inbox.send(from_token(std::string((1 << 20) + 1, '1'))), 413, "1 MiB");
  std::list<HttpClient> busy;
  CHECK(eventually([&] {
    HttpRequest request = from_token("1");
    request.headers["Expect"] = "100-continue";
    busy.emplace_back(inbox.port).send(request.head(inbox.port));
    return busy.back().receive().status == 503;
  }));
  CHECK(busy.size() <= 4);

  const Inbox hasty{StoreKind::sqlite, inbox_on() + "client_timeout = '10ms'"};
  check_problem(answer_to_half(hasty.port, "POST"), 408, "10ms");
}

TEST_CASE("a missing secret or a bad HTTP setting stops the start, and names its line") {
  const auto check_file = [](const std::string& file, const Words& parts) {
    const TempDir directory;
    ProcessOptions options = with_secrets();
    options.directory = directory.path();
    options.env.insert({{"UNSET", std::nullopt}, {"BLANK", " "}, {"LINES", "a\nb"}});
    const Finished finished =
        run_onceward({"work", "--config", directory.write("w.toml", file)}, options);
    check_failure(finished, 2, parts);
    for (const std::string& hidden : {secret, plain_secret, std::string{"hunter2"}}) {
      CHECK_THAT(finished.err, !contains(hidden));
    }
    CHECK_FALSE(std::filesystem::exists(directory.file("onceward.db")));
  };
  const std::string source = inbox_on() + "[[inbox.source]]\nname = 's'\n";
  const std::string url = "http://127.0.0.1:1/hunter2";
  check_file("[inbox]\nlisten = '127.0.0.1:0'\ntoken_env = 'UNSET'", {":3: ", "UNSET is not set"});
  check_file(source + "type = 'github'\nsecret_env = 'BLANK'", {":7: ", "BLANK is empty"});
  check_file(source + "type = 'standard'\nsecret_env = 'PLAIN'", {":7: ", "whsec_ and base64"});
  check_file(source + "type = 'github'", {":4: ", "secret_env"});
  check_file(source + "type = 'gihub'\nsecret_env = 'PLAIN'", {":6: ", R"(mean "github"?)"});
  check_file(source + "type = 'token'\nsecret_env = 'TOKEN'\ndedup = 'ids'",
             {":8: ", R"(mean "id"?)"});
  check_file(source + "type = 'github'\nsecret_env = 'PLAIN'\ndedup = 'id'", {":8: ", "alone"});
  check_file(inbox_on() + all_sources + all_sources, {R"(already a source "github")"});
  check_file(inbox_on() + "[[inbox.source]]\nname = 'a/b'\ntype = 'token'\nsecret_env = 'TOKEN'",
             {":5: ", "part of its URL"});
  check_file(inbox_on() + "max_in_flight_mib = 25", {":4: ", "above"});
  check_file(inbox_on() + "client_timeout = '0s'", {":4: ", "above 0s"});
  check_file("[inbox]\nlisten = '8080'", {":2: ", "127.0.0.1:8080"});
  check_file(webhook_to(url, "UNSET"), {":6: ", "UNSET is not set"});
  check_file(webhook_to(url, secret), {":6: ", "the variable's name"});
  check_file(webhook_to(url) + "token_env = 'LINES'", {":7: ", "one line"});
  check_file(webhook_to(url) + "ca_file = 'absent.pem'", {":7: ", "absent.pem"});
  check_file(webhook_to(url) + "format = 'cloudevent'", {":7: ", R"(mean "cloudevents"?)"});
  check_file(webhook_to(url) + "source = '/shop'", {":7: ", "cloudevents"});
  check_file(webhook_to("file:///hunter2"), {":5: ", "https://"});
  check_file(webhook_to("http://127.0.0.1:port/hunter2"), {":5: ", "not a valid URL"});
}

TEST_CASE("other subcommands need no secret, and a port that is taken fails the start") {
  const Inbox inbox{StoreKind::sqlite};
  const std::string file = inbox_on(inbox.port) + all_sources;
  CHECK(inbox.run({"status", "--config", inbox.config(file)}).status == 0);
  CHECK(inbox.work_once(file + print_all).empty());
  check_failure(run(inbox.worker(file), with_secrets()), 1, {"cannot listen on 127.0.0.1:"});
}

TEST_CASE("an Idempotency-Key is the text of its quoted string, whatever parameters follow") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  for (const HttpRequest& request : {to_events(numbered(1)), from_token("{}")}) {
    const auto id_under = [&](const std::string& spelling) {
      return inbox.stored(inbox.send(with_header(request, "Idempotency-Key", spelling)), "id");
    };
    CHECK(id_under(R"("k";v=1;note="a;b")") == id_under("k"));
    CHECK(id_under(R"("a\"b\\";v)") == id_under(R"(a"b\)"));
    CHECK(id_under("k;v=1") != id_under("k"));
    CHECK(id_under(R"("k;v=1")") == id_under("k;v=1"));
  }
  CHECK(inbox.rows() == 6);
}

}  // namespace
}  // namespace onceward::test
