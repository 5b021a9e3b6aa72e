#include <algorithm>
#include <csignal>

#include "endpoint.hpp"

namespace onceward::test {
namespace {

TEST_CASE("a CloudEvent is one event in all three modes, by its source and id") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  const HttpResponse first = inbox.send(binary_cloudevent("1", "application/json", R"({"a": 1})"));
  CHECK(first.status == 201);
  CHECK(inbox.stored(first, "event_tag") == "seen");
  CHECK(inbox.stored(first, "payload") == R"({"a": 1})");
  CHECK(inbox.stored(first, "headers") ==
        R"({"ce-datacontenttype":"application/json","ce-id":"1","ce-source":"/a b",)"
        R"("ce-specversion":"1.0","ce-type":"seen"})");
  const std::string same = cloudevent("/a b", "1", R"(,"data":{"a":1})");
  CHECK(inbox.send(structured(same)).body == first.body);

  const std::string batch = "[" + same + "," + cloudevent("/a", "b:1", "") + "," +
                            cloudevent("/a:b", "1", R"(,"partitionkey":"k","data":[2])") + "]";
  const HttpResponse ids = inbox.send(structured(batch, "-batch+json"));
  CHECK(ids.status == 201);
  CHECK_THAT(ids.member("ids"), contains(R"([")" + first.member("id")));
  CHECK(inbox.send(structured(batch, "-batch+json")).body == ids.body);
  CHECK(inbox.rows() == 3);
  CHECK(inbox.value("SELECT payload FROM outbox_events WHERE ordering_key = 'k'") == "[2]");
}

TEST_CASE("a CloudEvent of another type under a known source and id is refused") {
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const Inbox inbox{kind};
  CHECK(inbox.send(structured(cloudevent("/a", "1", ""))).status == 201);
  const std::string other = R"({"specversion":"1.0","type":"paid","source":"/a","id":"1"})";
  check_problem(inbox.send(structured(other)), 422, R"(the tag "seen")");
  const std::string batch = "[" + cloudevent("/a", "2", "") + "," + other + "]";
  check_problem(inbox.send(structured(batch, "-batch+json")), 422, "event 2 of the batch");
  CHECK(inbox.rows() == 1);
}

TEST_CASE("a CloudEvent's data that is not JSON becomes a string, and a bad event is refused") {
  const Inbox inbox{StoreKind::sqlite};
  const auto payload_of = [&](const HttpRequest& request) {
    const HttpResponse answer = inbox.send(request);
    const bool encoded = inbox.stored(answer, "headers").find("base64") != std::string::npos;
    return inbox.stored(answer, "payload") + (encoded ? " in base64" : "");
  };
  CHECK(payload_of(binary_cloudevent("1", "text/plain", "1\n")) == R"("1\n")");
  CHECK(payload_of(binary_cloudevent("2", "", "[1]")) == "[1]");
  CHECK(payload_of(binary_cloudevent("3", "application/json", "")) == "null");
  CHECK(payload_of(binary_cloudevent("4", "image/png", "\x89PNG")) == R"("iVBORw==" in base64)");
  CHECK(payload_of(structured(cloudevent("/", "5", R"(,"data_base64":"iVBORw==")"))) ==
        R"("iVBORw==" in base64)");

  check_problem(inbox.send(binary_cloudevent("6", "application/json", "{")), 400, "JSON");
  check_problem(inbox.send(binary_cloudevent("", "", "1")), 400, R"(no "id")");
  check_problem(inbox.send(binary_cloudevent("%ff", "", "1")), 400, "UTF-8");
  check_problem(inbox.send(structured(R"({"specversion":"0.3"})")), 400, R"(only "1.0")");
  check_problem(inbox.send(structured(cloudevent("/", "7", R"(,"id":"8")"))), 400, "twice");
  for (const std::string second : {"data", "data_base64"}) {
    const std::string both = R"(,"data":"a",")" + second + R"(":"Yg==")";
    check_problem(inbox.send(structured(cloudevent("/", "7", both))), 400, "data twice");
  }
  check_problem(inbox.send(structured("", "+avro")), 415, "only JSON");
  CHECK(inbox.rows() == 5);

  HttpRequest keyed = binary_cloudevent("9", "", "1");
  keyed.headers["Idempotency-Key"] = "k";
  CHECK(inbox.send(keyed).status == 201);
  keyed.headers["ce-id"] = "10";
  check_problem(inbox.send(keyed), 422, "used before");
}

TEST_CASE("a CloudEvent's header is the same in quotes as percent-encoded") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  for (const auto& [encoded, quoted] : {std::pair{"a%20b", R"("a b")"},
                                        {"say%20%22hi%22%5C", R"("say \"hi\"\\")"},
                                        {"100%25", R"("100%25")"},
                                        {"%22a%22,%22b%22", R"("a","b")"}}) {
    INFO(quoted);
    const HttpResponse first = inbox.send(binary_cloudevent(encoded, "", "1"));
    CHECK(first.status == 201);
    CHECK(inbox.send(binary_cloudevent(quoted, "", "1")).body == first.body);
  }
  CHECK(inbox.send(binary_cloudevent("%22a%20b%22", "", "1")).status == 201);
  CHECK(inbox.rows() == 5);
}

TEST_CASE("a sender that asks first with OPTIONS gets consent, where the route is open") {
  const HttpHeaders asking{{"WebHook-Request-Origin", "events.example"},
                           {"WebHook-Request-Rate", "120"}};
  const Inbox inbox{StoreKind::sqlite};
  for (const char* target : {"/events", "/hooks/token?access_token=x", "/hooks/standard"}) {
    const HttpResponse answer = inbox.send({"OPTIONS", target, asking});
    CHECK(answer.status == 200);
    CHECK(answer.header("webhook-allowed-origin") == "*");
    CHECK(answer.header("webhook-allowed-rate") == "*");
    CHECK_THAT(answer.header("allow"), contains("POST"));
    CHECK(inbox.send({"POST", target, asking, "{}"}).status == 401);
  }
  const Inbox closed{StoreKind::sqlite, "[inbox]\nlisten = 'localhost:0'\n" + all_sources};
  for (const char* target : {"/events", "/hooks/nobody"}) {
    const HttpResponse answer = closed.send({"OPTIONS", target, asking});
    CHECK(answer.status / 100 == 4);
    CHECK(answer.header("webhook-allowed-origin").empty());
  }
}

TEST_CASE("a token may come as access_token in the URL, and is neither logged nor stored") {
  ON_ALL_STORES(kind);
  const CliOutbox outbox{kind};
  ProcessOptions options = with_secrets();
  options.env["TOKEN"] = "hunter2+/=";
  Process worker{outbox.worker("[log]\nlevel = 'debug'\n" + inbox_on() + all_sources), options};
  const Port port = listening_port(worker, "inbox");
  const auto post = [&](const std::string& target) {
    return fetch(port, {"POST", target, {}, numbered(1)});
  };
  for (const char* target :
       {"/events?access_token=hunter2%2B%2F%3D",
        "/events?a=1&access_token=hunter2+/=", "/hooks/token?access_token=hunter2+/=&b=2"}) {
    const HttpResponse answer = post(target);
    CHECK(answer.status / 100 == 2);
    CHECK(answer.header("cache-control") == "private");
  }
  for (const char* target : {"/events?access_token=hunter2", "/events?access_token=",
                             "/events?token=hunter2+/=", "/hooks/github?access_token=hunter2+/="}) {
    const HttpResponse answer = post(target);
    CHECK(answer.status == 401);
    CHECK_THAT(answer.body, !contains("hunter2"));
  }
  CHECK(post("/hooks/nobody/hunter2?access_token=hunter2").status == 404);
  worker.signal(SIGTERM);
  CHECK_THAT(worker.wait().err,
             contains("status=401") && contains("status=404") && !contains("hunter2"));
  CHECK(outbox.rows("headers IS NULL") == 3);
}

TEST_CASE("a CloudEvent whose data_base64 is not base64 is refused") {
  const Inbox inbox{StoreKind::sqlite};
  const auto send = [&](const std::string& value) {
    return inbox.send(
        structured(cloudevent("/", std::to_string(inbox.rows()), R"(,"data_base64":)" + value)));
  };
  for (const char* value :
       {R"("not base64!!")", R"("YQ")", R"("Y===")", R"("YQ==YQ==")", R"("-_-_")", "1234"}) {
    check_problem(send(value), 400, "a string of base64");
  }
  for (const char* value : {R"("")", R"("YQ==")", R"("+\/8=")"}) CHECK(send(value).status == 201);
  CHECK(inbox.rows() == 3);
}

TEST_CASE("a CloudEvent's data is sent on as what it was, with its own type") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const Endpoint endpoint;
  const std::string as_json = R"("datacontenttype":"application/json","data":)";
  const auto mislabelled = [](const std::string& payload) {
    return to_events(R"({"tag":"a","payload":)" + payload +
                     R"(,"headers":{"content-transfer-encoding":"base64"}})");
  };
  Words expected;
  for (const auto& [request, data] : std::vector<std::pair<HttpRequest, std::string>>{
           {binary_cloudevent("1", "image/png", "\x89PNG"),
            R"("datacontenttype":"image/png","data_base64":"iVBORw==")"},
           {structured(cloudevent("/", "2", R"(,"data_base64":"YQ==")")),
            R"("data_base64":"YQ==")"},
           {binary_cloudevent("3", "text/xml", "<a/>"),
            R"("datacontenttype":"text/xml","data":"<a/>")"},
           {binary_cloudevent("4", "application/ld+json", "[4]"),
            R"("datacontenttype":"application/ld+json","data":[4])"},
           {binary_cloudevent("5", "application/x-www-form-urlencoded", "[5]"), as_json + "[5]"},
           {mislabelled("[6]"), as_json + "[6]"},
           {mislabelled(R"("7!")"), as_json + R"("7!")"}}) {
    REQUIRE(inbox.send(request).status == 201);
    expected.push_back(data + "}");
  }
  send_once(inbox, webhook_to(endpoint.url()) + "format = 'cloudevents'");
  Words sent;
  for (const http::Request& request : endpoint.requests.entries()) {
    sent.push_back(request.body.substr(request.body.find(R"("data)")));
  }
  std::ranges::sort(sent);
  std::ranges::sort(expected);
  CHECK(sent == expected);
}

TEST_CASE("a CloudEvent's trace keeps its state, and does not get that of another trace") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const std::string trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-";
  const std::string parent = trace + "00f067aa0ba902b7-01";
  const std::string other = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const auto stored_for = [&](HttpHeaders headers) {
    HttpRequest request = binary_cloudevent(std::to_string(inbox.rows()), "", "1");
    request.headers.merge(headers);
    const std::string all =
        inbox.stored(inbox.send(with_header(request, "ce-traceparent", parent)), "headers");
    return all.substr(all.find(R"("traceparent")"));
  };
  const std::string alone = R"("traceparent":")" + parent + '"';
  const std::string both = alone + R"(,"tracestate":"a=1"})";
  CHECK(stored_for({{"ce-tracestate", "a=1"}}) == both);
  CHECK(stored_for({{"ce-tracestate", "a=1"}, {"traceparent", parent}, {"tracestate", "b=2"}}) ==
        both);
  CHECK(stored_for({{"tracestate", "a=1"}}) == both);
  CHECK(stored_for({{"traceparent", trace + "b7ad6b7169203331-01"}, {"tracestate", "a=1"}}) ==
        both);
  CHECK(stored_for({{"traceparent", other}, {"tracestate", "b=2"}}) == alone + "}");
}

}  // namespace
}  // namespace onceward::test
