#include "apps/onceward/admin/guard.hpp"

#include "tests/admin/admin_worker.hpp"

namespace onceward::test {
namespace {

const std::string token = "s3cret-of-the-test";
const std::string with_token = "token_env = 'ADMIN_TOKEN'\n";
const std::string discard_all = "all=true&confirmed=2";

/// Two dead letters, and a worker that only serves `[admin]`.
struct Guarded {
  explicit Guarded(const std::string& keys = {}, StoreKind kind = StoreKind::sqlite)
      : box{kind}, worker{box.worker(admin_on_loopback + keys), {.env = {{"ADMIN_TOKEN", token}}}} {
    REQUIRE(worker.health_becomes(200));
    box.append_file(numbered_events(2));
    box.work_once(failing_at_once);
  }

  /// Checks that with these headers nothing is read or changed.
  void check_shut_out(const HttpHeaders& headers, int status) const {
    for (const char* target : {"/", "/metrics", "/api/backlog", "/api/events", "/api/causes"}) {
      INFO(target);
      const HttpResponse response = worker.get(target, headers);
      CHECK(response.status == status);
      CHECK_THAT(response.body, !contains("stats.log"));
      CHECK(response.header("access-control-allow-origin").empty());
    }
    CHECK(worker.post("/api/discard", discard_all, headers).status == status);
    CHECK(box.rows("failed_at IS NOT NULL") == 2);
  }

  CliOutbox box;
  AdminWorker worker;
};

TEST_CASE("without the admin token nothing is read or changed") {
  const Guarded admin{with_token};
  admin.check_shut_out({}, 401);
  for (const std::string& wrong : {"Bearer " + token + "x", "Bearer " + token.substr(1),
                                   std::string{"Bearer"}, "Basic " + token, token}) {
    INFO(wrong);
    admin.check_shut_out({{"Authorization", wrong}}, 401);
  }
  CHECK(admin.worker.get("/metrics", {{"Accept", "text/html"}}).status == 401);
  CHECK(admin.worker.get("/assets/../api/events").status == 404);
  CHECK(admin.worker.get("/api/session").body == R"({"locked":true,"signed_in":false})");

  const HttpHeaders bearer{{"Authorization", "Bearer " + token}};
  CHECK(admin.worker.get("/", bearer).status == 200);
  CHECK_THAT(admin.worker.get("/metrics", bearer).body, contains("stats.log"));
  CHECK(admin.worker.post("/api/discard", discard_all, bearer).member("count") == "2");
  CHECK_THAT(admin.worker.process.err(), !contains(token));
}

TEST_CASE("admin does not start off loopback without a token, or with a setting that is wrong") {
  const Words work{"work", "--config", "w.toml"};
  // `status` reads the file as `work` does, and would open no port if this guard were broken.
  for (const std::string address : {"0.0.0.0:0", "[::]:0"}) {
    check_refused({"status", "--config", "w.toml"}, {"w.toml:2", "token_env"}, "w.toml",
                  "[admin]\nlisten = '" + address + "'");
  }
  check_refused(work, {"w.toml:3", "ONCEWARD_UNSET", "not set"}, "w.toml",
                admin_on_loopback + "token_env = 'ONCEWARD_UNSET'");
  check_refused(work, {"w.toml:3", "with no port"}, "w.toml",
                admin_on_loopback + "hosts = ['ops.example:9090']");
}

TEST_CASE("a request with a foreign Host reads and changes nothing") {
  const Guarded admin{"hosts = ['Ops.example']"};
  for (const char* host : {"other.example", "localhost.other.example", "127.0.0.1.other.example",
                           "ops.example.other.example", "localhost:1@other.example", "192.0.2.1"}) {
    INFO(host);
    admin.check_shut_out({{"Host", std::string{host} + ":9090"}}, 403);
  }
  for (const char* host : {"localhost", "LOCALHOST:1", "[::1]:9090", "[::1]", "ops.example:443"}) {
    INFO(host);
    CHECK(admin.worker.get("/metrics", {{"Host", host}}).status == 200);
  }
}

TEST_CASE("off loopback, admin answers to any address but still to no foreign name") {
  const cli::admin::Guard guard{{.listener = {.listen = {{"0.0.0.0", 9090}}}}};
  const auto refuses = [&](std::vector<cli::http::Header> headers) {
    return guard.refuse_stranger({.method = "GET", .headers = std::move(headers)}).has_value();
  };
  CHECK_FALSE(refuses({{"host", "192.0.2.1:9090"}}));
  CHECK_FALSE(refuses({{"host", "[2001:db8::1]"}}));
  CHECK(refuses({{"host", "other.example:9090"}}));
  CHECK(refuses({{"host", "192.0.2.1"}, {"host", "other.example"}}));
  CHECK(refuses({}));
}

TEST_CASE("a request from another origin reads and changes nothing, even with the token") {
  const Guarded admin{with_token};
  const HttpHeaders::value_type bearer{"Authorization", "Bearer " + token};
  const std::string own = url_at(admin.worker.port);
  for (const std::string& origin :
       Words{"https://other.example", "null", "http://127.0.0.1:1", own + ".other.example"}) {
    INFO(origin);
    admin.check_shut_out({bearer, {"Origin", origin}}, 403);
  }
  admin.check_shut_out({bearer, {"Sec-Fetch-Site", "cross-site"}}, 403);
  admin.check_shut_out({bearer, {"Sec-Fetch-Site", "same-site"}}, 403);

  const HttpHeaders link{bearer, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Dest", "document"}};
  CHECK(admin.worker.get("/", link).status == 200);
  CHECK(admin.worker.get("/api/events", link).status == 403);
  CHECK(admin.worker.get("/api/events", {bearer, {"Origin", own}}).status == 200);
}

TEST_CASE("admin's answers and refusals carry a strict Content-Security-Policy") {
  const Guarded admin{with_token};
  for (const char* target : {"/", "/assets/main.js", "/assets/none", "/healthz", "/metrics"}) {
    INFO(target);
    const HttpResponse response = admin.worker.get(target, {{"Accept", "text/html"}});
    CHECK_THAT(response.header("content-security-policy"),
               contains("default-src 'none'") && contains("frame-ancestors 'none'") &&
                   !contains("unsafe") && !contains("*"));
    CHECK(response.header("x-content-type-options") == "nosniff");
  }
}

TEST_CASE("a bad request to the dashboard gets a clear error and changes nothing") {
  ON_EACH_STORE(kind);
  const Guarded admin{"", kind};
  const auto check_error = [](const HttpResponse& response, int status, const std::string& part) {
    CHECK(response.status == status);
    CHECK_THAT(response.member("detail"), contains(part));
  };
  const std::string unknown_id = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
  check_error(admin.worker.get("/api/event?id=" + unknown_id), 404, unknown_id);
  check_error(admin.worker.get("/api/event?id=twelve"), 400, "twelve");
  check_error(admin.worker.get("/api/events?state=asleep"), 400, "asleep");
  check_error(admin.worker.get("/api/activity?range=9d"), 400, "5m");
  check_error(admin.worker.post("/api/pause", "subscriber=nobody"), 404, "nobody");
  check_error(admin.worker.post("/api/requeue", ""), 400, "which rows");
  check_error(admin.worker.post("/api/discard", "all=true"), 400, "confirmed");
  check_error(admin.worker.post("/api/discard", "all=true&confirmed=1"), 409, "more have failed");
  CHECK(admin.worker.get("/api/discard?" + discard_all).status == 405);
  CHECK(admin.worker.post("/api/discard", discard_all + std::string(20'000, '&')).status == 413);
  CHECK(admin.box.rows("failed_at IS NOT NULL") == 2);
}

}  // namespace
}  // namespace onceward::test
