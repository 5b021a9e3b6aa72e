#include "peers.hpp"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>

namespace onceward::test {
namespace {

using Mac = std::array<unsigned char, 32>;

Mac mac_of(const std::string& signing_key, const std::string& message) {
  Mac mac{};
  HMAC(EVP_sha256(), signing_key.data(), static_cast<int>(signing_key.size()),
       reinterpret_cast<const unsigned char*>(message.data()), message.size(), mac.data(), nullptr);
  return mac;
}

std::string hex(const Mac& mac) {
  std::array<char, 65> text{};
  for (std::size_t at = 0; at < mac.size(); ++at) std::snprintf(&text[2 * at], 3, "%02x", mac[at]);
  return text.data();
}

std::string base64(const Mac& mac) {
  std::array<unsigned char, 45> text{};
  EVP_EncodeBlock(text.data(), mac.data(), static_cast<int>(mac.size()));
  return {text.begin(), text.end() - 1};
}

}  // namespace

const std::string all_sources = R"(
[[inbox.source]]
name = "github"
type = "github"
secret_env = "PLAIN"
[[inbox.source]]
name = "stripe"
type = "stripe"
secret_env = "ROTATING"
[[inbox.source]]
name = "standard"
type = "standard"
secret_env = "ROTATING"
[[inbox.source]]
name = "token"
type = "token"
secret_env = ["PLAIN", "TOKEN"]
)";

ProcessOptions with_secrets() {
  return {.env = {{"TOKEN", token},
                  {"PLAIN", plain_secret},
                  {"SECRET", secret},
                  {"OLD_SECRET", old_secret + "="},
                  {"ROTATING", secret + " " + old_secret + "\n"},
                  {"no_proxy", "*"}}};
}

std::string inbox_on(Port port) {
  return "[inbox]\ntoken_env = 'TOKEN'\nlisten = '127.0.0.1:" +
         std::to_string(static_cast<int>(port)) + "'\n";
}

std::string webhook_to(const std::string& url, const std::string& secret_env,
                       const std::string& name) {
  return "[[subscriber]]\nname = '" + name + "'\ntype = 'webhook'\ntags = '*'\nurl = '" + url +
         "'\nsecret_env = '" + secret_env + "'\n";
}

Inbox::Inbox(StoreKind kind, const std::string& file) : CliOutbox{kind}, command_{worker(file)} {
  start();
}

void Inbox::start() {
  process.emplace(command_, with_secrets());
  port = listening_port(*process, "inbox");
  const auto at_work = [&] { return process->err().find("working until") != std::string::npos; };
  if (!eventually([&] { return at_work() || !process->running(); }) || !at_work()) {
    throw std::runtime_error{"the worker did not start: " + process->err()};
  }
}

void Inbox::kill() {
  process->signal(SIGKILL);
  const Finished finished = process->wait();
  INFO(finished.err);
  REQUIRE(finished.status == 128 + SIGKILL);
}

std::string Inbox::stored(const HttpResponse& answer, const std::string& column) const {
  INFO(answer.body);
  REQUIRE(answer.status / 100 == 2);
  return value("SELECT " + column +
               " FROM outbox_events WHERE id = " + literal(answer.member("id")));
}

HttpRequest to_events(std::string body, HttpHeaders headers) {
  headers.try_emplace("Authorization", "Bearer " + token);
  return {"POST", "/events", std::move(headers), std::move(body)};
}

std::string numbered(int n) { return R"({"tag":"counted","payload":)" + std::to_string(n) + "}"; }

std::int64_t now_s() { return std::time(nullptr); }

HttpRequest from_github(const std::string& type, const std::string& delivery, std::string body) {
  return {"POST",
          "/hooks/github",
          {{"Content-Type", "application/json"},
           {"X-GitHub-Event", type},
           {"X-GitHub-Delivery", delivery},
           {"X-Hub-Signature-256", "sha256=" + hex(mac_of(plain_secret, body))}},
          std::move(body)};
}

HttpRequest from_stripe(std::string body, std::int64_t time_s, const std::string& signing_secret) {
  const std::string time = std::to_string(time_s);
  const std::string signature = hex(mac_of(signing_secret, time + "." + body));
  return {"POST",
          "/hooks/stripe",
          {{"Stripe-Signature", "t=" + time + ",v1=00,v1=" + signature + ",v0=00"}},
          std::move(body)};
}

HttpRequest from_standard(const std::string& id, std::string body, std::int64_t time_s,
                          const std::string& signing_key) {
  const std::string time = std::to_string(time_s);
  return {
      "POST",
      "/hooks/standard",
      {{"webhook-id", id},
       {"webhook-timestamp", time},
       {"webhook-signature", "v1," + base64(mac_of(signing_key, id + "." + time + "." + body))}},
      std::move(body)};
}

HttpRequest from_token(std::string body) {
  HttpRequest request = to_events(std::move(body));
  request.target = "/hooks/token";
  return request;
}

std::string cloudevent(const std::string& source, const std::string& id, const std::string& rest) {
  return R"({"specversion":"1.0","type":"seen","source":")" + source + R"(","id":")" + id + '"' +
         rest + "}";
}

HttpRequest structured(std::string body, const std::string& format) {
  return to_events(std::move(body),
                   {{"Content-Type", "application/CloudEvents" + format + "; charset=utf-8"}});
}

HttpRequest binary_cloudevent(const std::string& id, const std::string& type, std::string data) {
  HttpHeaders headers{
      {"ce-specversion", "1.0"}, {"CE-Type", "seen"}, {"ce-source", "/a%20b"}, {"ce-id", id}};
  if (!type.empty()) headers["Content-Type"] = type;
  return to_events(std::move(data), headers);
}

HttpRequest with_header(HttpRequest request, const std::string& name, const std::string& value) {
  request.headers[name] = value;
  return request;
}

HttpResponse answer_to_half(Port port, const std::string& bytes) {
  HttpResponse answer;
  CHECK(eventually([&] {
    HttpClient client{port};
    client.send(bytes);
    answer = client.receive();
    return answer.status != 0;
  }));
  return answer;
}

void check_problem(const HttpResponse& response, int status, const std::string& cause) {
  INFO(response.body);
  CHECK(response.status == status);
  CHECK(response.header("content-type") == "application/problem+json");
  CHECK(response.member("status") == std::to_string(status));
  CHECK_THAT(response.member("detail"), contains(cause));
}

}  // namespace onceward::test
