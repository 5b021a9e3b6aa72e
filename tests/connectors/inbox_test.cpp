// The inbox and the webhook subscriber as libraries. tests/http has their protocols.

#include <onceward/inbox.hpp>
#include <onceward/webhook.hpp>
#include <set>

#include "connectors/http/exchange.hpp"
#include "connectors/inbox/answer_log.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using Type = inbox::Source::Type;

const std::string shared_secret = "whsec_a2V5IG9mIHRoZSBjb25uZWN0b3JzJyB0ZXN0cw==";

/// A route of the user's own, which passes on what it gets.
http::Service route_to(const inbox::Inbox& inbox) {
  return {.handle =
              [inbox](http::Request request, const http::Reply& reply) {
                reply(inbox.receive("shop", std::move(request)));
              },
          .threads = 2};
}

TEST_CASE("a typed event goes as a signed webhook to a route of the user's own, once") {
  ON_EACH_STORE(kind);
  Outbox sending{StoreKind::sqlite};
  const Outbox receiving{kind};
  const inbox::Inbox inbox{receiving.store, {{{"shop", Type::standard, {shared_secret + "\n"}}}}};
  const http::Server server{{}, route_to(inbox)};
  const std::string url = "http://" + server.endpoint().str() + "/any/path";
  Relay relay{sending.store, sending.logged({.deliver_twice = true})};
  relay.on<Ping>("signs").calls(webhook::Sender{{.url = url, .secret = shared_secret}});
  relay.on<Ping>("forges").calls(webhook::Sender{{.url = url, .secret = "whsec_b3RoZXI="}});

  sending.append(7);
  CHECK(describe(relay.drain_once()) == "1 processed, 1 retried");
  CHECK(sending.log.has("warning", "the endpoint answered 401"));
  CHECK(receiving.db.sql("SELECT event_tag FROM outbox_events") == Rows{{"shop.Ping"}});
  CHECK_THAT(receiving.db.value("SELECT payload FROM outbox_events"),
             contains(R"("data":{"n":7})"));
}

TEST_CASE(
    "the threads of the user's server get one id for one request, whatever the headers' case") {
  const Outbox outbox{StoreKind::sqlite};
  const inbox::Inbox inbox{outbox.store, {.token = "t"}};
  Journal<std::string> bodies;
  race(8, [&](int /*thread*/) {
    bodies.add(inbox
                   .answer({.method = "POST",
                            .path = "/events",
                            .headers = {{"AUTHORIZATION", "Bearer t"},
                                        {"Ce-SpecVersion", "1.0"},
                                        {"CE-Type", "a"},
                                        {"Ce-Source", "/s"},
                                        {"Ce-Id", "1"}}})
                   .body);
  });
  const std::vector<std::string> all = bodies.entries();
  const std::string id = outbox.db.value("SELECT id FROM outbox_events");
  CHECK(std::set(all.begin(), all.end()) == std::set{R"({"id":")" + id + R"("})"});
  CHECK(inbox.receive("unknown", {}).status == 404);
}

TEST_CASE("an inbox whose store does not open answers 503 whatever the cause, and logs why") {
  const CapturedLog log;
  const auto error = GENERATE(std::make_exception_ptr(Unavailable{"not yet"}),
                              std::make_exception_ptr(InvalidInput{"not yet"}));
  const inbox::Inbox inbox{
      [error]() -> AnyStore { std::rethrow_exception(error); },
      {.sources = {{"jobs", Type::token, {"t"}}}, .log_sink = log_to(log.logger())}};
  const http::Request request{.headers = {{"Authorization", "Bearer t"}}, .body = "{}"};
  CHECK(inbox.receive("jobs", request).status == 503);
  CHECK(eventually([&] { return log.has("warning", "not yet"); }));
}

TEST_CASE("a request that comes past the inbox's own server is still checked") {
  const Outbox outbox{StoreKind::sqlite};
  const inbox::Inbox inbox{outbox.store, {.sources = {{"jobs", Type::token, {"t"}}}, .token = "t"}};
  http::Request request{.method = "POST",
                        .path = GENERATE("/events", "/hooks/jobs"),
                        .body = R"({"tag":"a","payload":1})"};
  const Journal<int> statuses;
  inbox.service().handle(request,
                         [statuses](const http::Response& reply) { statuses.add(reply.status); });
  CHECK(statuses.entries() == Numbers{401});

  request.headers = {{"Authorization", "Bearer t"}};
  request.body.resize(inbox::default_limits().body_bytes + 1, ' ');
  CHECK(inbox.answer(request).status == 413);
  CHECK(outbox.counts() == "nothing");
}

TEST_CASE("a thread of the user's server gets 503 if no answer comes in time") {
  const Journal<http::Reply> unanswered;
  const http::Service silent{.handle = [&](const http::Request& /*request*/,
                                           const http::Reply& reply) { unanswered.add(reply); },
                             .limits = {.answer_timeout = Duration{1}}};
  CHECK(http::call(silent, {}).status == 503);
  CHECK_NOTHROW(unanswered.entries().at(0)({}));
}

TEST_CASE("a server refuses limits that it cannot keep") {
  const auto handle = [](const http::Request& /*request*/, const http::Reply& reply) { reply({}); };
  for (const http::Service& service :
       {http::Service{}, http::Service{.handle = handle, .threads = -1},
        http::Service{.handle = handle, .limits = {.connections = 0}},
        http::Service{.handle = handle, .limits = {.header_bytes = 60'001}}}) {
    CHECK_THROWS_AS((http::Server{{}, service}), InvalidInput);
  }
  CHECK(http::Server{{"localhost"}, {.handle = handle}}.endpoint().ip == "127.0.0.1");
}

TEST_CASE("an empty secret is refused, and never taken for a key that anyone could sign with") {
  const Outbox outbox{StoreKind::sqlite};
  const auto open = [&](const inbox::Options& options) { inbox::Inbox{outbox.store, options}; };
  const std::string empty = GENERATE("", " \n");
  for (const Type type : {Type::github, Type::stripe, Type::standard, Type::token}) {
    CHECK_THROWS_WITH(open({{{"a", type, {empty}}}}),
                      contains(R"(source "a")") && contains("empty"));
    CHECK_THROWS_WITH(open({{{"a", type}}}), contains("no secret"));
  }
  CHECK_THROWS_AS(open({.token = empty}), InvalidInput);
  const std::string url = "https://crm.example";
  CHECK_THROWS_AS((webhook::Sender{{.url = url, .secret = empty}}), InvalidInput);
  CHECK_THROWS_AS((webhook::Sender{{.url = url, .token = empty}}), InvalidInput);
}

TEST_CASE("a connector refuses an option that cannot work, and quotes no secret") {
  const Outbox outbox{StoreKind::sqlite};
  const auto open = [&](const inbox::Options& options) { inbox::Inbox{outbox.store, options}; };
  const inbox::Source source{"a", Type::github, {"hunter2"}};
  CHECK_THROWS_WITH(open({{source, source}}), contains("two of that name"));
  CHECK_THROWS_WITH(open({{{"a/b", Type::github, {"s"}}}}), contains("part of its URL"));
  CHECK_THROWS_WITH(open({{{"a", Type::standard, {"hunter2!"}}}}),
                    contains("whsec_") && !contains("hunter2"));
  CHECK_THROWS_WITH((webhook::Sender{{.url = "ftp://hunter2"}}),
                    contains("https://") && !contains("hunter2"));
  CHECK_THROWS_WITH((webhook::Sender{{.url = "https://a", .token = "hunter2\r\nX: y"}}),
                    contains("one line") && !contains("hunter2"));
}

TEST_CASE("refusals are logged once a minute for each source and status, with their number") {
  const Journal<std::string> lines;
  const Log log{[lines](const LogRecord& record) {
    const std::string line = to_text(record);
    lines.add(line.substr(line.find("source"), line.find(" cause") - line.find("source")));
  }};
  inbox::AnswerLog answers{
      log, [](std::string_view /*source*/, int /*status*/) { throw Error{"broken"}; }};
  for (int second = 0; second <= 60; ++second) {
    const inbox::AnswerLog::Clock::time_point now{std::chrono::seconds{second}};
    answers.note("shop", http::problem(401, "no"), now);
    if (second < 58) continue;
    answers.note("shop", http::problem(400, "no"), now);
    answers.note("jobs", http::problem(401, "no"), now);
    answers.note("jobs", http::try_again("later", 409), now);
    answers.note_unknown(std::to_string(second), now);
  }
  REQUIRE(lines.reaches(5));
  log.flush();
  CHECK(lines.entries() == std::vector<std::string>{R"(source="shop" status=401 requests=1)",
                                                    R"(source="shop" status=400 requests=1)",
                                                    R"(source="jobs" status=401 requests=1)",
                                                    R"(source="58" status=404 requests=1)",
                                                    R"(source="shop" status=401 requests=60)"});
}

TEST_CASE("an inbox's observer hears once of each request that the user's own server passes on") {
  const Outbox outbox{StoreKind::sqlite};
  const Journal<std::string> heard;
  const inbox::Inbox inbox{outbox.store,
                           {.sources = {{"jobs", Type::token, {"t"}}},
                            .log_sink = log_to(outbox.log.logger()),
                            .observer = [heard](std::string_view source, int status) {
                              heard.add(std::string{source} + " " + std::to_string(status));
                            }}};
  CHECK(inbox.receive("jobs", {.body = "{}"}).status == 401);
  CHECK(inbox.receive("jobs", {.query = "access_token=t", .body = "{}"}).status == 200);
  CHECK(inbox.receive("jobs", {.body = std::string(inbox::default_limits().body_bytes + 1, ' ')})
            .status == 413);
  CHECK(heard.entries() == std::vector<std::string>{"jobs 401", "jobs 200", "jobs 413"});
}

}  // namespace
}  // namespace onceward::test
