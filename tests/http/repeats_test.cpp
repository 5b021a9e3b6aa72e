// Which webhooks the inbox takes for repeats.

#include <onceward/idempotency.hpp>
#include <onceward/json.hpp>
#include <set>

#include "peers.hpp"

namespace onceward::test {
namespace {

const std::string created = R"({"type":"order.created","id":7})";
const std::string paid = R"({"type":"order.paid","id":7})";
const std::string started = R"({"type":"job","id":"j1","state":"started"})";
const std::string succeeded = R"({"type":"job","id":"j1","state":"succeeded"})";

HttpRequest keyed(HttpRequest request, const std::string& idempotency_key) {
  return with_header(std::move(request), "Idempotency-Key", idempotency_key);
}

std::string id_of(const Inbox& inbox, const HttpRequest& request) {
  const HttpResponse answer = inbox.send(request);
  INFO(answer.body);
  REQUIRE(answer.status / 100 == 2);
  return answer.member("id");
}

/// Leaves what release 0.1's inbox did for a token source's `body`, and gives the event's id.
std::string store_as_0_1(const Inbox& inbox, const std::string& type, const std::string& body,
                         const std::string& old_key_of_body) {
  std::string id =
      id_of(inbox, to_events(R"({"tag":"token.)" + type + R"(","payload":)" + body +
                             R"(,"operation_id":)" + json::quote(old_key_of_body) + "}"));
  inbox.sql("UPDATE outbox_intents SET fingerprint = '' WHERE key = " + literal(old_key_of_body));
  return id;
}

TEST_CASE("a token source stores each distinct body once, whatever its id") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const Words bodies{created, paid, started, succeeded, "[1]", "[2]", R"({"a":1,"a":2})"};
  std::vector<HttpResponse> answers;
  for (const std::string& body : bodies) answers.push_back(inbox.send(from_token(body)));
  for (std::size_t at = 0; at < bodies.size(); ++at) {
    CHECK(inbox.stored(answers[at], "payload") == bodies[at]);
    CHECK(inbox.send(from_token(bodies[at])).body == answers[at].body);
  }
  CHECK(id_of(inbox, from_token(R"({ "id":7.0, "type":"order.paid" })")) ==
        answers[1].member("id"));
  CHECK(inbox.rows() == std::ssize(bodies));
}

TEST_CASE("bodies whose numbers round to one double are distinct") {
  const Inbox inbox{StoreKind::sqlite};
  const Words numbers{"1",
                      "1.000000000000000001",
                      "1.000000000000000002",
                      "-9007199254740992",
                      "-9007199254740993.0",
                      "-9007199254740993e0",
                      "5e-324",
                      "4.9e-324"};
  for (const std::string& number : numbers) {
    const std::string body = R"({"note":"\"","amount":)" + number + "}";
    const HttpResponse answer = inbox.send(from_token(body));
    CHECK(inbox.stored(answer, "payload") == body);
    CHECK(inbox.send(from_token(body)).body == answer.body);
  }
  CHECK(id_of(inbox, from_token(R"(["1.000000000000000001",19.99])")) ==
        id_of(inbox, from_token(R"(["1.000000000000000001", 19.990])")));
}

TEST_CASE("a token source can say that its id is the event's") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind, inbox_on() + all_sources + "dedup = 'id'"};
  const auto id_for = [&](const std::string& body) { return id_of(inbox, from_token(body)); };
  const std::string long_id = R"({"id":")" + std::string(300, 'i');
  CHECK(id_for(R"({"id":1,"try":1})") == id_for(R"({"id":1,"try":2})"));
  CHECK(id_for(R"({"id":1})") != id_for(R"({"id":"1"})"));
  CHECK(id_for(long_id + R"(1"})") == id_for(long_id + R"(1","try":2})"));
  CHECK(id_for(long_id + R"(1"})") != id_for(long_id + R"(2"})"));
  CHECK(id_for(R"({"a":1,"id":null})") == id_for(R"({ "id":null, "a":1.0 })"));
  CHECK(id_for("[1]") != id_for("[2]"));
  CHECK(id_for(created) == id_of(inbox, keyed(from_token(created), "k")));
  CHECK(id_for(created) ==
        id_of(inbox, keyed(from_token(R"({"type":"order.created","id":7,"try":2})"), "k")));
  check_problem(inbox.send(from_token(paid)), 422, "token.order.created");
  CHECK(inbox.rows() == 8);
}

TEST_CASE("a signed source's id under another type is refused, and with another body a repeat") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const std::string push = id_of(inbox, from_github("push", "1", "{}"));
  check_problem(inbox.send(from_github("ping", "1", "{}")), 422, "github.push");
  CHECK(id_of(inbox, from_github("push", "1", "[]")) == push);

  CHECK(id_of(inbox, from_standard("1", created)) != push);
  check_problem(inbox.send(from_standard("1", paid)), 422, "standard.order.created");

  CHECK(id_of(inbox, from_stripe(started)) == id_of(inbox, from_stripe(succeeded)));
  check_problem(inbox.send(from_stripe(R"({"type":"other","id":"j1"})")), 422, "stripe.job");
  CHECK(inbox.rows() == 3);
}

TEST_CASE("a webhook's Idempotency-Key tells its events apart, within its own source") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind, inbox_on() + all_sources +
                              "[[inbox.source]]\nname = 'other'\ntype = 'token'\n"
                              "secret_env = 'TOKEN'"};
  const std::string first = id_of(inbox, keyed(from_token(created), "a"));
  const HttpResponse again = inbox.send(keyed(from_token(created), "a"));
  CHECK(again.status == 200);
  CHECK(again.member("id") == first);
  CHECK(again.header("idempotent-replayed") == "true");
  check_problem(inbox.send(keyed(from_token(paid), "a")), 422, "another body");
  CHECK(id_of(inbox, keyed(from_token(R"({"id":7, "type":"order.created"})"), "a")) == first);

  HttpRequest to_other = from_token(created);
  to_other.target = "/hooks/other";
  const std::set ids{first, id_of(inbox, keyed(from_token(created), "b")),
                     id_of(inbox, keyed(to_other, "a")),
                     id_of(inbox, keyed(to_events(numbered(1)), "a")),
                     id_of(inbox, keyed(from_github("push", "1", created), "a"))};
  CHECK(ids.size() == 5);
  CHECK(id_of(inbox, keyed(from_token(paid), "")) == id_of(inbox, from_token(paid)));
  CHECK(inbox.rows() == 6);
}

TEST_CASE("an Idempotency-Key, which is not signed, cannot make a signed webhook new") {
  const Inbox inbox{StoreKind::sqlite};
  const HttpRequest request = from_standard("1", created);
  CHECK(id_of(inbox, keyed(request, "a")) == id_of(inbox, keyed(request, "b")));
  check_problem(inbox.send(keyed(from_standard("2", created), "a")), 422, "used before");
  CHECK(inbox.rows() == 1);
}

TEST_CASE("webhooks that race, with keys and without, are each stored once and all get 200") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  store_as_0_1(inbox, "job", started, "hook:token:j1");
  const std::vector requests{from_token(started), from_token(succeeded), from_token(created),
                             keyed(from_token(paid), "k")};
  const Journal<std::pair<std::size_t, HttpResponse>> answers;
  race(16, [&](int n) { answers.add({n % 4, inbox.send(requests[n % 4])}); });
  for (const auto& [index, answer] : answers.entries()) {
    CHECK(inbox.stored(answer, "payload") == requests[index].body);
  }
  CHECK(inbox.rows() == 4);
}

TEST_CASE("a webhook that release 0.1 stored is still a repeat, and another under its id is not") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const auto by_content = [](const std::string& body) {
    return "hook:token:" + content_hash("token", body, "");
  };
  const std::string precise = "[0.10000000000000001]";
  const std::vector<std::pair<std::string, std::string>> old{
      {created, store_as_0_1(inbox, "order.created", created, "hook-number:token:7")},
      {started, store_as_0_1(inbox, "job", started, "hook:token:j1")},
      {"[1]", store_as_0_1(inbox, "event", "[1]", by_content("[1]"))},
      {precise, store_as_0_1(inbox, "event", precise, by_content(precise))}};
  const auto check_repeats = [&](const std::string& round) {
    for (const auto& [body, id] : old) {
      INFO(body);
      CHECK(id_of(inbox, from_token(body)) == id);
      CHECK(id_of(inbox, keyed(from_token(body), round + id)) == id);
    }
  };
  check_repeats("kept");
  CHECK(inbox.rows() == 4);

  std::map<std::string, std::string> fresh;
  for (const std::string& body : {paid, succeeded, std::string{"[0.100000000000000011]"}}) {
    const HttpResponse answer = inbox.send(from_token(body));
    CHECK(inbox.stored(answer, "payload") == body);
    fresh[body] = answer.member("id");
  }
  CHECK(inbox.rows() == 7);

  inbox.sql("DELETE FROM outbox_events");
  check_repeats("cleaned");
  for (const auto& [body, id] : fresh) CHECK(id_of(inbox, from_token(body)) == id);
  CHECK(inbox.rows() == 0);
}

TEST_CASE("an application's operation id that looks like a webhook's key hides no webhook") {
  const Inbox inbox{StoreKind::sqlite};
  inbox.append({"mine", "--operation-id", "hook:token:j1"});
  inbox.append({"mine", "--operation-id", "hook:github:1"});
  CHECK(inbox.stored(inbox.send(from_token(started)), "payload") == started);
  check_problem(inbox.send(from_github("push", "1", "{}")), 422, "hook:github:1");
}

}  // namespace
}  // namespace onceward::test
