#include <array>
#include <cctype>
#include <cstdio>
#include <sstream>

#include "peers.hpp"

namespace onceward::test {
namespace {

const std::string invoice = "{ \"id\": \"evt_1\",\n  \"type\": \"invoice.paid\", \"n\": 1.0 }\n";

std::string form_encoded(const std::string& text) {
  std::string form;
  for (const unsigned char c : text) {
    std::array<char, 4> escape{};
    std::snprintf(escape.data(), escape.size(), std::isalnum(c) != 0 ? "%c" : "%%%02X", c);
    form += c == ' ' ? "+" : escape.data();
  }
  return form;
}

HttpRequest form_from_github(const std::string& type, const std::string& delivery,
                             const std::string& json) {
  HttpRequest request = from_github(type, delivery, "payload=" + form_encoded(json));
  request.headers["Content-Type"] = "application/x-www-form-urlencoded";
  return request;
}

TEST_CASE("each type of source stores the body untouched, and once when it is sent twice") {
  ON_EACH_STORE(kind);
  const Inbox inbox{kind};
  for (const auto& [request, tag] : {std::pair{from_github("push", "1", invoice), "github.push"},
                                     {form_from_github("ping", "2", invoice), "github.ping"},
                                     {from_stripe(invoice), "stripe.invoice.paid"},
                                     {from_standard("evt_1", invoice), "standard.invoice.paid"},
                                     {from_token(invoice), "token.invoice.paid"}}) {
    const HttpResponse answer = inbox.send(request);
    CHECK(answer.status == 200);
    CHECK(inbox.stored(answer, "event_tag") == tag);
    CHECK(inbox.stored(answer, "payload") == invoice);
    const HttpResponse again = inbox.send(request);
    CHECK(again.status == 200);
    CHECK(again.body == answer.body);
  }
  CHECK(inbox.rows() == 5);
}

TEST_CASE("a signature is checked before the body is parsed, and so is its time") {
  const Inbox inbox{StoreKind::sqlite};
  for (HttpRequest request :
       {from_github("push", "1", "{"), from_stripe("{"), from_standard("1", "{")}) {
    check_problem(inbox.send(request), 400, "JSON");
    request.body = "[";
    check_problem(inbox.send(request), 401, "does not match");
    check_problem(inbox.send({"POST", request.target, {}, invoice}), 401, "not signed");
  }
  check_problem(inbox.send({"POST", "/hooks/token", {}, invoice}), 401, "token");
  for (const std::int64_t time_s : {now_s() - 301, now_s() + 420, INT64_MIN, INT64_MAX}) {
    check_problem(inbox.send(from_stripe(invoice, time_s)), 401, "within 5m");
    check_problem(inbox.send(from_standard("1", invoice, time_s)), 401, "within 5m");
  }
  HttpRequest renamed = from_standard("1", invoice);
  renamed.headers["webhook-id"] = "2";
  check_problem(inbox.send(renamed), 401, "does not match");
  check_problem(inbox.send(from_standard("1", invoice, now_s(), "other")), 401, "does not match");
  check_problem(inbox.send(from_stripe(R"({"type":"a"})")), 400, R"(no string "id")");
  check_problem(inbox.send(from_stripe(R"({"type":1,"id":"1"})")), 400, R"(no string "type")");
  check_problem(inbox.send(from_github("push", "", invoice)), 400, "x-github-delivery");
  CHECK(inbox.rows() == 0);

  CHECK(inbox.send(from_stripe(invoice, now_s() - 180, old_secret)).status == 200);
  CHECK(inbox.send(from_standard("1", invoice, now_s() + 299, old_key)).status == 200);
}

TEST_CASE("a type that a source does not want gets 200 and is not stored") {
  const Inbox inbox{StoreKind::sqlite, inbox_on() + all_sources + "types = ['push', 'invoice.*']"};
  for (const std::string type : {"push", "pushed", "invoice.paid", "invoices"}) {
    const HttpResponse answer = inbox.send(from_token(R"({"type":")" + type + R"("})"));
    CHECK(answer.status == 200);
    CHECK((answer.member("id") == "null") == (type == "pushed" || type == "invoices"));
  }
  CHECK(inbox.rows() == 2);
}

TEST_CASE("GitHub's own payloads reach a subscriber byte for byte, and once when sent twice") {
  const auto folder = shared_data("github-webhooks");
  if (!folder) ONCEWARD_SKIP("../shared/data/github-webhooks is absent");
  const auto files = json_files(*folder);
  REQUIRE(files.size() > 20);
  ON_STORES(kind, StoreKind::sqlite, StoreKind::postgres, StoreKind::d1);
  const Inbox inbox{kind};
  std::vector<std::pair<std::string, std::string>> sent;
  for (const auto& file : files) {
    INFO(file);
    const std::string type = file.stem();
    const std::string text = read_file(file);
    for (const auto& [request, tag] :
         {std::pair{from_github(type, type, text), "github." + type},
          {form_from_github(type, type + " as a form", text), "github." + type},
          {from_token(text), "token.event"}}) {
      const HttpResponse answer = inbox.send(request);
      CHECK(inbox.stored(answer, "event_tag") == tag);
      CHECK(inbox.send(request).body == answer.body);
      sent.emplace_back(answer.member("id"), text);
    }
  }

  inbox.sql("CREATE TABLE received (id text, payload text)");
  inbox.work_once(sql_for_all("'INSERT INTO received VALUES (:id, :payload)'"));
  CHECK(inbox.count("received") == std::ssize(sent));
  for (const auto& [id, text] : sent) {
    CHECK(inbox.column("SELECT payload FROM received WHERE id = " + literal(id)) == Words{text});
  }
}

TEST_CASE("the inbox stores its dedup keys as release 0.1 did, so repeats survive an upgrade") {
  const Inbox inbox{StoreKind::sqlite, inbox_on() + all_sources + "dedup = 'id'"};
  for (const HttpRequest& request :
       {from_github("push", "d1", "{}"), from_stripe(R"({"id":"evt_1","type":"a"})"),
        from_standard("msg_1", R"({"type":"a"})"), from_token(R"({"id":7})"), from_token("{}"),
        from_token(R"({"id":")" + std::string(300, 'i') + R"("})"),
        structured(cloudevent("/a", "1", "")),
        to_events(numbered(1), {{"Idempotency-Key", "k"}})}) {
    CHECK(inbox.send(request).status / 100 == 2);
  }
  CHECK(inbox.column("SELECT key FROM outbox_intents WHERE kind = 'operation' ORDER BY rowid") ==
        Words{"hook:github:d1", "hook:stripe:evt_1", "hook:standard:msg_1", "hook-number:token:7",
              "hook:token:bcbfc3a96a5643a91c5a28bb683311241b82f88c5a1aeea875feaf9c23007ca2",
              "sha256:736c01b9f8d16568ab10a5c2c8b12995ba75bac7f077258e3b1f8c67fe7676f9",
              R"(cloudevent:"/a":1)"});
  CHECK(inbox.sql("SELECT scope, key, fingerprint FROM outbox_intents WHERE kind = 'response'") ==
        Rows{{"inbox", "k", "630948cea16f099cf7d6c57e7f0896ec6c6898ae73a97c47447d0400b3e357d6"}});
}

TEST_CASE("a standard source takes Svix's headers as it does its own") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  HttpRequest svix = from_standard("msg_1", invoice);
  for (const std::string name : {"id", "timestamp", "signature"}) {
    svix.headers["Svix-" + name] = svix.headers.extract("webhook-" + name).mapped();
  }
  const HttpResponse answer = inbox.send(svix);
  CHECK(inbox.stored(answer, "event_tag") == "standard.invoice.paid");
  CHECK(inbox.send(from_standard("msg_1", invoice)).body == answer.body);
  CHECK(inbox.send(with_header(svix, "webhook-id", "unsigned")).body == answer.body);
  check_problem(inbox.send(with_header(svix, "Svix-id", "msg_2")), 401, "does not match");
  svix.headers.erase("Svix-timestamp");
  check_problem(inbox.send(svix), 401, "no header svix-timestamp");
  CHECK(inbox.rows() == 1);
}

TEST_CASE("a standard source stores any signed JSON that has no type as the type event") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  for (const std::string body : {R"({"test": 2})", R"({"type":1})", "[1]", "null"}) {
    const HttpResponse answer = inbox.send(from_standard(std::to_string(inbox.rows()), body));
    CHECK(inbox.stored(answer, "event_tag") == "standard.event");
    CHECK(inbox.stored(answer, "payload") == body);
  }
}

TEST_CASE("JSON that starts with a byte-order mark is stored without it, and signed with it") {
  ON_ALL_STORES(kind);
  const Inbox inbox{kind};
  const std::string marked = "\xEF\xBB\xBF" + invoice;
  for (const HttpRequest& request :
       {from_github("push", "1", marked), form_from_github("push", "2", marked),
        from_stripe(marked), from_standard("1", marked), from_token(marked),
        binary_cloudevent("1", "application/json", marked), binary_cloudevent("2", "", marked)}) {
    CHECK(inbox.stored(inbox.send(request), "payload") == invoice);
  }
  CHECK(inbox.send(from_token(invoice)).status == 200);
  CHECK(inbox.rows() == 7);
}

/// A JSON string of that size, whose every byte a form has to escape.
HttpRequest swollen_form(std::size_t payload_bytes) {
  std::string form = "payload=%22";
  for (std::size_t at = 2; at < payload_bytes; ++at) form += "%2C";
  return with_header(from_github("push", std::to_string(payload_bytes), form + "%22"),
                     "Content-Type", "application/x-www-form-urlencoded");
}

TEST_CASE("the limit on GitHub's form applies to its payload, and not to its escapes") {
  ON_EACH_STORE_BUT_D1(kind, "a row cannot hold such a payload");
  const Inbox inbox{kind};
  const std::size_t payload_bytes = limits::payload_bytes / 5 * 2;
  CHECK(inbox.stored(inbox.send(swollen_form(payload_bytes)), "length(payload)") ==
        std::to_string(payload_bytes));
}

TEST_CASE("a lowered limit holds for a form's payload, and only GitHub's forms may be longer") {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  const Inbox inbox{StoreKind::sqlite, inbox_on() + "max_body_mib = 1" + all_sources};
  const auto in_chunks = [](HttpRequest request) {
    std::ostringstream body;
    body << std::hex << request.body.size() << "\r\n" << request.body << "\r\n0\r\n\r\n";
    request.body = body.str();
    return with_header(request, "Transfer-Encoding", "chunked");
  };
  HttpRequest fitting = swollen_form(mebibyte - 100);
  CHECK(inbox.send(fitting).status == 200);
  CHECK(inbox.send(in_chunks(fitting)).status == 200);
  const HttpRequest over = swollen_form(mebibyte + 1);
  const HttpRequest plain = form_from_github("push", "1", std::string(mebibyte + 1, '1'));
  const HttpRequest elsewhere =
      with_header(from_token(fitting.body), "Content-Type", fitting.headers["Content-Type"]);
  for (const HttpRequest& request :
       {over, in_chunks(over), plain, elsewhere, in_chunks(elsewhere)}) {
    check_problem(inbox.send(request), 413, "1 MiB");
  }

  const Inbox tight{StoreKind::sqlite,
                    inbox_on() + "max_body_mib = 1\nmax_in_flight_mib = 2" + all_sources};
  CHECK(tight.send(fitting).status == 413);
}

}  // namespace
}  // namespace onceward::test
