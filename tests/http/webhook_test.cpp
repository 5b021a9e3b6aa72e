#include <sys/socket.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "endpoint.hpp"
#include "stores/curl/loopback.hpp"

namespace onceward::test {
namespace {

/// An endpoint for one connection. It sends `start`, and then `filler` until the client hangs up.
class Misbehaving {
 public:
  Misbehaving(const std::string& start, const std::string& filler)
      : thread_{[this, start, filler] { serve(start, filler); }} {}
  ~Misbehaving() { ::shutdown(listener_.fd(), SHUT_RDWR); }

  [[nodiscard]] std::string url() const { return url_at(listener_.port()); }

  Counter requests;
  Counter hang_ups;

 private:
  void serve(const std::string& start, const std::string& filler) const {
    const Socket client = listener_.accept();
    std::array<char, 4096> bytes{};
    const auto read = [&] { return ::recv(client.fd(), bytes.data(), bytes.size(), 0) > 0; };
    const auto write = [&](const std::string& text) {
      return ::send(client.fd(), text.data(), text.size(), MSG_NOSIGNAL) >= 0;
    };
    if (!read()) return;
    requests.add();
    write(start);
    while (filler.empty() ? read() : write(filler)) {
    }
    hang_ups.add();
  }

  Socket listener_ = Socket::listen();
  std::jthread thread_;
};

std::string field(const CliOutbox& outbox, const std::string& column) {
  return outbox.value("SELECT " + column + " FROM outbox_events");
}

TEST_CASE("a webhook is signed with each secret, and keeps its ids from one attempt to the next") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const Endpoint endpoint{{{503, "text/plain", "busy\n"}, {204}}};
  const std::string id = outbox.append({"order.placed", R"({"total": 1.10})"});
  outbox.sql("UPDATE outbox_events SET created_at = 1645557742007");
  send_once(outbox, webhook_to(endpoint.url(), "ROTATING"));
  CHECK(field(outbox, "last_error") == "the endpoint answered 503: busy");
  send_once(outbox, webhook_to(endpoint.url(), "ROTATING"));
  CHECK(outbox.rows("processed_at IS NOT NULL AND attempts = 2") == 1);

  const std::vector<http::Request> requests = endpoint.requests.entries();
  REQUIRE(requests.size() == 2);
  CHECK(EventId::parse(requests[0].header("idempotency-key").value()));
  for (const http::Request& request : requests) {
    CHECK(request.method + " " + request.path + "?" + request.query == "POST /in?a=1");
    CHECK(request.body == R"({"type":"order.placed","timestamp":"2022-02-22T19:22:22.007Z",)"
                          R"("data":{"total": 1.10}})");
    CHECK(request.media_type() == "application/json");
    CHECK(request.header("webhook-id") == id);
    CHECK(request.header("idempotency-key") == requests[0].header("idempotency-key"));
    const std::int64_t time_s =
        std::stoll(std::string{request.header("webhook-timestamp").value()});
    const auto signed_with = [&](const std::string& signing_key) {
      return from_standard(id, request.body, time_s, signing_key).headers["webhook-signature"];
    };
    CHECK(request.header("webhook-signature") == signed_with(key) + " " + signed_with(old_key));
  }
}

TEST_CASE("a webhook passes on a trace context, and no text of an event adds a header") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint;
  outbox.append_file(
      R"({"tag":"a","payload":1,"headers":{"Traceparent":"00-ab-cd-01","tracestate":"v=1"}})"
      "\n"
      R"({"tag":"b\r\nAdded: 1","payload":2,"key":"\r\nAdded: 2","headers":)"
      R"({"traceparent":"x\r\nAdded: 3","Added":"4","Authorization":"5"}})");
  send_once(outbox, webhook_to(endpoint.url()) + "concurrency = 1\nformat = 'cloudevents'");
  REQUIRE(endpoint.requests.size() == 2);
  for (const http::Request& request : endpoint.requests.entries()) {
    const bool traced = request.body.ends_with(":1}");
    CHECK(request.header("traceparent").value_or("") == (traced ? "00-ab-cd-01" : ""));
    CHECK(request.header("tracestate").value_or("") == (traced ? "v=1" : ""));
    CHECK_FALSE(request.header("added"));
    CHECK_FALSE(request.header("authorization"));
  }
}

TEST_CASE("only 2xx succeeds, and Retry-After is honoured up to a day") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint elsewhere;
  const Endpoint endpoint{{{307, "", "", {{"Location", elsewhere.url()}}},
                           {429, "", "", {{"Retry-After", "7200"}}},
                           {503, "", "", {{"Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"}}},
                           {500, "", std::string(1 << 20, 'x')},
                           {401, "", "who is Bearer " + token + "?"}}};
  outbox.append({"a"});
  const auto attempt = [&] {
    send_once(outbox, webhook_to(endpoint.url()) + "token_env = 'TOKEN'");
    outbox.succeed({"resume", "crm"});
    return field(outbox, "last_error");
  };
  const auto hours_to_wait = [&] {
    return (std::stoll(field(outbox, "available_at")) / 1000 - now_s() + 1800) / 3600;
  };
  CHECK(attempt() == "the endpoint answered 307, and redirects are not followed");
  CHECK(elsewhere.requests.size() == 0);
  CHECK(hours_to_wait() == 0);
  CHECK(attempt() == "the endpoint answered 429");
  CHECK(hours_to_wait() == 2);
  attempt();
  CHECK(hours_to_wait() == 24);
  CHECK(attempt() == "the endpoint answered 500: " + std::string(1024, 'x'));
  CHECK(attempt() == "the endpoint answered 401: who is Bearer [hidden]?");
  CHECK(field(outbox, "failed_at") == "NULL");
}

TEST_CASE("an endpoint that answers 410 has its subscriber paused, and doctor says why") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const CliOutbox outbox{kind};
  const Endpoint endpoint{{{410, "", "gone"}}};
  outbox.append_file(numbered_events(1000));
  const Words work{"work", "--once", "--config",
                   outbox.config(webhook_to(endpoint.url()) + "concurrency = 2")};
  for (int run = 0; run < 2; ++run) CHECK(outbox.run(work, with_secrets()).status == 0);
  CHECK(endpoint.requests.size() <= 4);
  CHECK(outbox.rows(untouched) == 1000);
  const Finished doctor = outbox.run({"doctor"});
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out,
             contains("paused by its handler") && contains("the endpoint answered 410: gone"));
}

TEST_CASE("a short Retry-After does not use the attempts up in seconds") {
  const auto [attempt, setting, wait_s] =
      GENERATE(table<int, std::string, int>({{1, "", 1},
                                             {11, "", 1024},
                                             {21, "", 7200},
                                             {21, "max_retry_delay = '5m'", 300},
                                             {21, "[relay]\nmax_retry_delay = '1ms'", 1}}));
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint{{{503, "", "", {{"Retry-After", "1"}}}}};
  outbox.append({"a"});
  outbox.sql("UPDATE outbox_events SET attempts = " + std::to_string(attempt - 1));
  const std::int64_t before_s = now_s();
  send_once(outbox, webhook_to(endpoint.url()) + setting);
  const std::int64_t failed_s = std::stoll(field(outbox, "available_at")) / 1000 - wait_s;
  CHECK(failed_s >= before_s);
  CHECK(failed_s <= now_s());
}

TEST_CASE("a Retry-After on 429 or 503 holds the subscriber, for only as long as it asks") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const int status = GENERATE(429, 503, 500);
  const CliOutbox outbox{kind};
  const Endpoint endpoint{{{status, "", "", {{"Retry-After", "600"}}}, {}}};
  outbox.append({"a"});
  // This event's own wait is by now two hours.
  outbox.sql("UPDATE outbox_events SET attempts = 20");
  const std::int64_t before_s = now_s();
  send_once(outbox, webhook_to(endpoint.url()));
  outbox.append({"b"});
  REQUIRE(outbox
              .run({"work", "--once", "--config", outbox.config(webhook_to(endpoint.url()))},
                   with_secrets())
              .status == 0);
  CHECK(endpoint.requests.size() == (status == 500 ? 2 : 1));
  const auto until = nlohmann::json::parse(outbox.succeed({"status", "--json"}))
                         .at("subscribers")
                         .at(0)
                         .at("held_until");
  REQUIRE(until.is_null() == (status == 500));
  if (until.is_null()) return;
  CHECK(until.get<std::int64_t>() / 1000 - 600 >= before_s);
  CHECK(until.get<std::int64_t>() / 1000 - 600 <= now_s());
  CHECK_THAT(outbox.succeed({"status"}), contains("crm (held)") && contains("crm is held until"));
}

TEST_CASE("a secret that the endpoint echoes is not stored") {
  const std::string padding(1018, 'x');
  const auto [reply, stored] = GENERATE_COPY(table<std::string, std::string>(
      {{"Cannot POST /in?a=1&key=0123456789/abcdefgh", "Cannot POST /in?a=1&key=[hidden]/[hidden]"},
       {"not Basic bWU6aHVudGVyMg==", "not Basic [hidden]"},
       {padding + token, padding + "[hidden]"},
       {"timeout", "timeout"}}));
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint{{{404, "text/plain", reply}}};
  std::string url = endpoint.url() + "&key=0123456789/abcdefgh";
  url.insert(url.find("//") + 2, "me:hunter2@");
  outbox.append({"a"});
  send_once(outbox, webhook_to(url) + "token_env = 'TOKEN'");
  CHECK(field(outbox, "last_error") == "the endpoint answered 404: " + stored);
}

TEST_CASE("the body of an endpoint's reply goes to the row and not to the log") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const int status = GENERATE(422, 410);
  const CliOutbox outbox{kind};
  const Endpoint endpoint{{{status, "text/plain", "Ann Lee has no credit"}}};
  outbox.append({"a"});
  const Finished finished = outbox.run(
      {"work", "--once", "--config", outbox.config(webhook_to(endpoint.url()))}, with_secrets());
  const std::string answered = "the endpoint answered " + std::to_string(status);
  CHECK_THAT(finished.err, contains("error=\"" + answered + "\"\n"));
  CHECK(field(outbox, "last_error") == answered + ": Ann Lee has no credit");
}

TEST_CASE("a webhook's URL can come from the environment, and is then as secret") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint{{{404, "text/plain", "no hunter2-hunter2"}}};
  const std::string hook = "[[subscriber]]\nname = 'crm'\ntype = 'webhook'\ntags = '*'\n";
  const auto work = [&](const std::string& keys, const std::optional<std::string>& url) {
    const Finished finished = outbox.run({"work", "--once", "--config", outbox.config(hook + keys)},
                                         {.env = {{"CRM_URL", url}}});
    CHECK_THAT(finished.err, !contains("hunter2"));
    return finished;
  };
  outbox.append({"a"});
  CHECK(work("url_env = 'CRM_URL'", endpoint.url() + "&k=hunter2-hunter2\n").status == 0);
  CHECK(endpoint.requests.entries().at(0).query == "a=1&k=hunter2-hunter2");
  CHECK(field(outbox, "last_error") == "the endpoint answered 404: no [hidden]");

  check_failure(work("url_env = 'CRM_URL'", std::nullopt), 2, {":5: ", "CRM_URL is not set"});
  check_failure(work("url_env = 'CRM_URL'", "hunter2"), 2,
                {":5: ", "CRM_URL, the URL must start with"});
  check_failure(work("url_env = 'http://127.0.0.1:1/hunter2'", ""), 2, {":5: ", "variable's name"});
  check_failure(work("url_env = 'CRM_URL'\nurl = 'http://127.0.0.1:1'", ""), 2, {":5: ", "both"});
  check_failure(work("", ""), 2, {R"(no "url")", "url_env"});
}

TEST_CASE("a request to loopback goes through no proxy, and another does") {
  const std::string variable = GENERATE("http_proxy", "ALL_PROXY");
  const Endpoint proxy;
  const Endpoint endpoint;
  const CliOutbox outbox{StoreKind::d1};
  ProcessOptions options = with_secrets();
  for (const char* unset : {"no_proxy", "NO_PROXY", "http_proxy", "all_proxy"}) {
    options.env[unset] = std::nullopt;
  }
  options.env[variable] = proxy.url().substr(0, proxy.url().rfind('/'));
  const auto send_to = [&](const std::string& host) {
    std::string url = endpoint.url();
    url.replace(url.find("127.0.0.1"), 9, host);
    outbox.append({"a"});
    REQUIRE(outbox.run({"work", "--once", "--config", outbox.config(webhook_to(url))}, options)
                .status == 0);
  };
  for (const char* host : {"127.0.0.1", "LocalHost", "me:pw@127.1"}) send_to(host);
  CHECK(endpoint.requests.size() == 3);
  CHECK(proxy.requests.size() == 0);
  send_to("crm.invalid");
  CHECK(proxy.requests.size() == 1);
}

TEST_CASE("loopback is known by each of its addresses and names") {
  const auto is_loopback = [](const std::string& host) {
    return curl::is_loopback("https://" + host + ":8443/in",
                             std::istringstream{"127.0.1.1\tbox.lan box # crm\n192.0.2.1 erp\n"});
  };
  for (const char* host : {"127.8.9.1", "2130706433", "0.0.0.0", "[::1]", "[::]", "[::ffff:7f00:1]",
                           "localhost.", "app.localhost", "BOX", "box.lan"}) {
    INFO(host);
    CHECK(is_loopback(host));
  }
  for (const char* host : {"192.0.2.1", "[2001:db8::1]", "127.0.0.1.example", "localhost.example",
                           "localhost@crm.example", "crm", "erp"}) {
    INFO(host);
    CHECK_FALSE(is_loopback(host));
  }
}

TEST_CASE("a webhook makes 22 attempts, unless the file sets a number") {
  const Socket closed = Socket::reserve();
  const std::string hook = webhook_to(url_at(closed.port(), "/hunter2"));
  for (const auto& [file, attempts] : {std::pair{hook, 22},
                                       {hook + "max_attempts = 3", 3},
                                       {hook + "[relay]\nmax_attempts = 10", 10}}) {
    const CliOutbox outbox{StoreKind::sqlite};
    outbox.append({"a"});
    outbox.sql("UPDATE outbox_events SET attempts = " + std::to_string(attempts - 2));
    send_once(outbox, file);
    CHECK(field(outbox, "failed_at") == "NULL");
    send_once(outbox, file);
    CHECK(field(outbox, "failed_at") != "NULL");
    CHECK_THAT(field(outbox, "last_error"), contains("connect") && !contains("hunter2"));
  }
}

TEST_CASE("an endpoint that hangs holds up no other subscriber, nor the worker's end") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const Misbehaving hanging{"", ""};
  const Endpoint healthy;
  const std::string other = webhook_to(healthy.url(), "SECRET", "erp");
  outbox.append_file(numbered_events(200));
  Process worker{outbox.worker("[relay]\ntimeout = '1h'\nshutdown_grace = '10ms'\n" +
                               webhook_to(hanging.url()) + other),
                 with_secrets()};
  REQUIRE(hanging.requests.reaches(1));
  CHECK(eventually([&] { return outbox.rows("processed_at IS NOT NULL") == 200; }));
  CHECK(healthy.requests.size() == 200);
  CHECK(hanging.hang_ups.count() == 0);
  worker.signal(SIGTERM);
  const Finished finished = worker.wait();
  INFO(finished.err);
  CHECK(finished.status == 0);
}

TEST_CASE("the deadline cancels a request") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Misbehaving hanging{"", ""};
  outbox.append({"a"});
  Process worker{outbox.worker(webhook_to(hanging.url()) + "timeout = '3s'\nmax_attempts = 1"),
                 with_secrets()};
  CHECK(hanging.hang_ups.reaches(1));
  CHECK(eventually([&] { return outbox.rows("failed_at IS NOT NULL") == 1; }));
  CHECK_THAT(field(outbox, "last_error"), contains("deadline"));
  CHECK(worker.running());
}

TEST_CASE("a reply that never ends is cut off long before the deadline, and its status decides") {
  const auto [start, filler, error] = GENERATE(table<std::string, std::string, std::string>(
      {{"HTTP/1.1 200 OK\r\n\r\n", "more", "NULL"},
       {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", "", "NULL"},
       {"HTTP/1.1 500 Oops\r\n\r\nmoremore", "more", "answered 500: moremore"},
       {"HTTP/1.1 200 OK\r\n", "More: 1\r\n", "over the limit of 64 KiB"},
       {"", "HTTP/1.1 100 Continue\r\n\r\n", "over the limit of 64 KiB"}}));
  const CliOutbox outbox{StoreKind::sqlite};
  const Misbehaving endpoint{start, filler};
  outbox.append({"a"});
  send_once(outbox, webhook_to(endpoint.url()) + "timeout = '1h'");
  CHECK_THAT(field(outbox, "last_error"), contains(error));
  CHECK(outbox.rows("processed_at IS NOT NULL") == (error == "NULL" ? 1 : 0));
}

TEST_CASE("a CloudEvent with a bearer token goes from one worker into another's /events") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Inbox inbox{StoreKind::sqlite};
  const std::string id = outbox.append({"order.placed", "[1.10]", "--key", "o1"});
  send_once(outbox, webhook_to(url_at(inbox.port, "/events")) +
                        "format = 'cloudevents'\nsource = '/shop'\ntoken_env = 'TOKEN'\n"
                        "[relay]\ndeliver_twice = true");
  CHECK(inbox.sql("SELECT event_tag, payload, ordering_key FROM outbox_events") ==
        Rows{{"order.placed", "[1.10]", "o1"}});
  CHECK_THAT(field(inbox, "headers"), contains(id) && contains(R"("ce-source":"/shop")"));
}

TEST_CASE("a webhook is not signed with a secret that lacks whsec_, though a source takes one") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Endpoint endpoint;
  outbox.append({"a"});
  const std::string bare = secret.substr(std::string_view{"whsec_"}.size());
  for (const std::string& given : {std::string{"abcd"}, bare}) {
    const Finished finished =
        outbox.run({"work", "--once", "--config", outbox.config(webhook_to(endpoint.url()))},
                   {.env = {{"SECRET", given}}});
    check_failure(finished, 2, {":6: ", "SECRET", "must be whsec_ and base64"});
    CHECK_THAT(finished.err, !contains(given));
  }
  CHECK(endpoint.requests.size() == 0);

  ProcessOptions options = with_secrets();
  options.env["ROTATING"] = bare;
  Process worker{outbox.worker(inbox_on() + all_sources), options};
  CHECK(fetch(listening_port(worker, "inbox"), from_standard("1", "{}")).status == 200);
}

}  // namespace
}  // namespace onceward::test
