#include <algorithm>
#include <onceward/json.hpp>
#include <set>

#include "connectors/http/text.hpp"
#include "peers.hpp"

namespace onceward::test {
namespace {

using Names = std::set<std::string>;

class Description {
 public:
  /// The value at the end of a path of member names, following each `$ref` on the way.
  [[nodiscard]] std::string_view at(const Words& path) const {
    std::string_view value = text_;
    for (const std::string& name : path) {
      const std::vector<json::Member> members = json::members(value);
      const auto found = std::ranges::find(members, name, &json::Member::name);
      INFO("looking for " << name);
      REQUIRE(found != members.end());
      value = followed(found->value);
    }
    return value;
  }

 private:
  [[nodiscard]] std::string_view followed(std::string_view value) const {
    if (!value.starts_with('{')) return value;
    const std::vector<json::Member> members = json::members(value);
    if (members.empty() || members[0].name != "$ref") return value;
    std::string pointer = json::unquote(members[0].value).substr(2);
    std::ranges::replace(pointer, '/', '\n');
    return at(lines_of(pointer));
  }

  std::string text_ = read_file(ONCEWARD_SOURCE_DIR "/docs/openapi.json");
};

Names names_in(std::string_view object) {
  Names names;
  for (const json::Member& member : json::members(object)) names.insert(member.name);
  return names;
}

TEST_CASE("the OpenAPI file lists just the answers that the routes give, and its examples work") {
  const Description api;
  const Inbox inbox{StoreKind::sqlite, inbox_on() + all_sources};
  const Inbox hasty{StoreKind::sqlite, inbox_on() + "client_timeout = '10ms'" + all_sources};
  const std::string events = "/events";
  const std::string hooks = "/hooks/{name}";
  REQUIRE(names_in(api.at({"paths"})) == Names{events, hooks});
  std::map<std::string, Names> seen;
  const auto check = [&](const std::string& route, const HttpResponse& answer) {
    const std::string status = std::to_string(answer.status);
    INFO(route << " " << status << " " << answer.body);
    seen[route].insert(status);
    const Names properties =
        names_in(api.at({"paths", route, "post", "responses", status, "content",
                         answer.header("content-type"), "schema", "properties"}));
    CHECK(std::ranges::includes(properties, names_in(answer.body)));
  };

  for (const auto& [route, good] :
       {std::pair{events, to_events(numbered(1))}, {hooks, from_token("{}")}}) {
    CHECK(names_in(api.at({"paths", route})) == Names{"options", "post"});
    CHECK(inbox.send({"PUT", good.target}).header("allow") == "OPTIONS, POST");
    const HttpResponse consent = inbox.send({"OPTIONS", good.target});
    for (const std::string& name : names_in(api.at({"paths", route, "options", "responses",
                                                    std::to_string(consent.status), "headers"}))) {
      CHECK(consent.headers.contains(http::lower_case(name)));
    }
    for (const std::string& type :
         names_in(api.at({"paths", route, "post", "requestBody", "content"}))) {
      const std::string example{
          api.at({"paths", route, "post", "requestBody", "content", type, "example"})};
      HttpRequest request = route == events ? to_events(example) : from_token(example);
      if (type.ends_with("urlencoded")) {
        request =
            from_github("ping", "1", "payload=" + json::unquote(json::members(example)[0].value));
      }
      const HttpResponse answer = inbox.send(with_header(request, "Content-Type", type));
      CHECK(answer.status / 100 == 2);
      check(route, answer);
    }
    for (const HttpRequest& bad :
         {with_header(good, "Content-Length", "0"), with_header(good, "Authorization", "none"),
          with_header(good, "Content-Length", "99999999"),
          with_header(good, "Content-Encoding", "br"),
          with_header(good, "Long", std::string(40'000, 'x'))}) {
      check(route, inbox.send(bad));
    }
    check(route, answer_to_half(hasty.port, good.head(hasty.port)));
  }
  check(hooks, inbox.send({"POST", "/hooks/nobody"}));
  check(hooks, inbox.send(from_github("push", "1", "{}")));

  const HttpRequest keyed = to_events(numbered(1), {{"Idempotency-Key", "k"}});
  inbox.sql("BEGIN IMMEDIATE");
  HttpClient first{inbox.port};
  first.send(keyed.head(inbox.port) + keyed.body);
  REQUIRE(inbox.send({}).status == 404);
  check(events, inbox.send(keyed));
  inbox.sql("ROLLBACK");
  check(events, first.receive());
  check(events, inbox.send(to_events(numbered(2), keyed.headers)));

  inbox.sql("ALTER TABLE outbox_events RENAME TO elsewhere");
  check(events, inbox.send(to_events(numbered(1))));
  check(hooks, inbox.send(from_token("[]")));

  for (const auto& [route, statuses] : seen) {
    CHECK(statuses == names_in(api.at({"paths", route, "post", "responses"})));
  }
}

}  // namespace
}  // namespace onceward::test
