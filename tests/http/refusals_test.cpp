// What the operator learns of the requests that the inbox refuses.

#include <csignal>

#include "peers.hpp"

namespace onceward::test {
namespace {

TEST_CASE(
    "a source whose secret is stale is named in the log with the cause and the cure, and counted") {
  ON_ALL_STORES(kind);
  Inbox inbox{kind, "[admin]\nlisten = '127.0.0.1:0'\n" + inbox_on() + all_sources};
  const Port admin = listening_port(*inbox.process, "admin");
  for (int n = 0; n < 3; ++n)
    CHECK(inbox.send(from_standard("1", "{}", now_s(), "stale")).status == 401);
  CHECK(inbox.send(from_github("push", "1", "{}")).status == 200);
  CHECK(inbox.send({"GET", "/hooks/github"}).status == 405);
  CHECK(inbox.send({"POST", "/events"}).status == 401);
  inbox.sql("ALTER TABLE outbox_events RENAME TO elsewhere");
  CHECK(inbox.send(from_token("{}")).status == 503);

  const std::string scrape = fetch(admin, {"GET", "/metrics"}).body;
  for (const std::string series :
       {R"({outcome="refused",source="standard"} 3)", R"({outcome="accepted",source="standard"} 0)",
        R"({outcome="accepted",source="github"} 1)", R"({outcome="refused",source="github"} 0)",
        R"({outcome="refused",source=""} 1)", R"({outcome="put_off",source="token"} 1)"}) {
    CHECK_THAT(scrape, contains("onceward_inbox_requests_total" + series + "\n"));
  }
  inbox.process->signal(SIGTERM);
  CHECK_THAT(
      inbox.process->wait().err,
      contains(R"(warning: the inbox refuses requests: source="standard" status=401 requests=1 )"
               R"(cause="the signature does not match)") &&
          contains(R"(cure="give the inbox the secret that the sender uses now)") &&
          contains(R"(route="/events" status=401)") && !contains(R"(source="github")"));
}

TEST_CASE("every way to refuse a sender reaches the log, without what was sent") {
  Inbox inbox{StoreKind::sqlite,
              inbox_on() + "max_body_mib = 1\nclient_timeout = '2s'" + all_sources};
  const HttpRequest unfinished = from_token("{}");
  CHECK(answer_to_half(inbox.port, unfinished.head(inbox.port)).status == 408);
  CHECK(inbox.send(with_header(from_github("push", "1", ""), "Content-Length", "2000000")).status ==
        413);
  CHECK(inbox.send(from_stripe("{}", now_s() - 600)).status == 401);
  CHECK(inbox.send(from_standard("1", R"({"type":"a"})")).status == 200);
  CHECK(inbox.send(from_standard("1", R"({"type":"b"})")).status == 422);
  check_problem(inbox.send(structured(R"({"specversion":"Ann Lee"})")), 400, "Ann Lee");
  CHECK(inbox.send({"POST", "/hooks/gitlab"}).status == 404);

  inbox.process->signal(SIGTERM);
  const std::string log = inbox.process->wait().err;
  for (const char* part :
       {R"(source="token" status=408)", R"(source="github" status=413)",
        R"(source="stripe" status=401)", "check both clocks", R"(source="standard" status=422)",
        R"(route="/events" status=400)", R"(source="gitlab" status=404)"}) {
    CHECK_THAT(log, contains(part));
  }
  CHECK_THAT(log, !contains("Ann Lee"));
}

}  // namespace
}  // namespace onceward::test
