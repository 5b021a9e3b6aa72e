#include "connectors/admin/guard.hpp"

#include "tests/admin/admin_worker.hpp"

namespace onceward::test {
namespace {

const std::string token = "s3cret-of-the-test";
const std::string with_token = "token_env = 'ADMIN_TOKEN'\n";
const HttpHeaders::value_type bearer{"Authorization", "Bearer " + token};

/// Two dead letters, and a worker that only serves `[admin]`.
struct Guarded {
  explicit Guarded(const std::string& keys = {}, StoreKind kind = StoreKind::sqlite)
      : box{kind},
        worker{box.worker(admin_on_loopback + with_token + keys),
               {.env = {{"ADMIN_TOKEN", token}}}} {
    REQUIRE(worker.health_becomes(200));
    box.append_file(numbered_events(2));
    box.work_once(failing_at_once);
    discard_all =
        "all=true&confirmed=" + worker.get("/api/count?all=true", {bearer}).member("sighting");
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
  std::string discard_all;
};

TEST_CASE("without the admin token nothing is read or changed") {
  const Guarded admin;
  admin.check_shut_out({}, 401);
  for (const std::string& wrong : {"Bearer " + token + "x", "Bearer " + token.substr(1),
                                   std::string{"Bearer"}, "Basic " + token, token}) {
    INFO(wrong);
    admin.check_shut_out({{"Authorization", wrong}}, 401);
  }
  CHECK(admin.worker.get("/metrics", {{"Accept", "text/html"}}).status == 401);
  CHECK(admin.worker.get("/assets/../api/events").status == 404);
  CHECK(admin.worker.get("/api/session").body == R"({"signed_in":false})");

  CHECK(admin.worker.get("/", {bearer}).status == 200);
  CHECK_THAT(admin.worker.get("/metrics", {bearer}).body, contains("stats.log"));
  CHECK(admin.worker.post("/api/discard", admin.discard_all, {bearer}).member("count") == "2");
  CHECK_THAT(admin.worker.process.err(), !contains(token));
}

TEST_CASE("with no token_env on loopback, only the health and the metrics are open") {
  ON_EACH_STORE(kind);
  const CliOutbox box{kind};
  const std::string id = box.append({"paid", R"({"card":4242})"});
  box.work_once(failing_at_once);
  const AdminWorker worker{box.worker(admin_on_loopback)};
  CHECK(worker.health_becomes(200));
  CHECK(worker.get("/metrics").status == 200);

  const std::string confirmed =
      worker.get("/api/count?all=true", worker.signed_in()).member("sighting");
  const std::string fields = "id=" + id + "&subscriber=stats.log&range=5m&confirmed=" + confirmed;
  for (const HttpHeaders& headers : {HttpHeaders{}, HttpHeaders{{"Authorization", "Bearer "}}}) {
    for (const std::string route :
         {"pulse", "backlog", "activity", "causes", "doctor", "events", "event", "count"}) {
      CHECK(worker.get("/api/" + route + "?" + fields, headers).status == 401);
    }
    for (const std::string route : {"requeue", "discard", "retry", "pause", "resume"}) {
      CHECK(worker.post("/api/" + route, fields, headers).status == 401);
    }
  }
  CHECK(box.rows("failed_at IS NOT NULL") == 1);
  CHECK_THAT(worker.get("/api/event?id=" + id, worker.signed_in()).body, contains("4242"));
  CHECK(worker.post("/api/discard", fields, worker.signed_in()).member("count") == "1");
}

TEST_CASE("with no token_env off loopback, the metrics need the random token too") {
  // `status` reads the file as `work` does, and opens no port.
  const CliOutbox box{StoreKind::sqlite};
  box.succeed({"migrate"});
  box.succeed({"status", "--config", box.config("[admin]\nlisten = '0.0.0.0:0'")});

  const admin::Guard guard{{.on_loopback = false}};
  CHECK(guard.admits({.path = "/healthz"}));
  for (const char* path : {"/metrics", "/api/events"}) {
    CHECK_FALSE(guard.admits({.path = path}));
    CHECK(guard.admits({.path = path, .headers = {{"authorization", "Bearer " + guard.token()}}}));
  }
}

TEST_CASE("admin does not start with a setting that is wrong") {
  const Words work{"work", "--config", "w.toml"};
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
    admin.check_shut_out({bearer, {"Host", std::string{host} + ":9090"}}, 403);
  }
  for (const char* host : {"localhost", "LOCALHOST:1", "[::1]:9090", "[::1]", "ops.example:443"}) {
    INFO(host);
    CHECK(admin.worker.get("/metrics", {bearer, {"Host", host}}).status == 200);
  }
}

TEST_CASE("off loopback, admin answers to any address but still to no foreign name") {
  const admin::Guard guard{{.on_loopback = false}};
  const auto refuses = [&](std::vector<http::Header> headers) {
    return guard.refuse_stranger({.method = "GET", .headers = std::move(headers)}).has_value();
  };
  CHECK_FALSE(refuses({{"host", "192.0.2.1:9090"}}));
  CHECK_FALSE(refuses({{"host", "[2001:db8::1]"}}));
  CHECK(refuses({{"host", "other.example:9090"}}));
  CHECK(refuses({{"host", "192.0.2.1"}, {"host", "other.example"}}));
  CHECK(refuses({}));
}

TEST_CASE("a request from another origin reads and changes nothing, even with the token") {
  const Guarded admin;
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
  const Guarded admin;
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
  const auto get = [&](const std::string& target) { return admin.worker.get(target, {bearer}); };
  const auto post = [&](const std::string& target, const std::string& form) {
    return admin.worker.post(target, form, {bearer});
  };
  const std::string unknown_id = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f";
  check_error(get("/api/event?id=" + unknown_id), 404, unknown_id);
  check_error(get("/api/event?id=twelve"), 400, "twelve");
  check_error(get("/api/events?state=asleep"), 400, "asleep");
  check_error(get("/api/activity?range=9d"), 400, "5m");
  check_error(post("/api/pause", "subscriber=nobody"), 404, "nobody");
  check_error(post("/api/requeue", ""), 400, "which rows");
  check_error(post("/api/discard", "all=true"), 400, "confirmed");
  check_error(post("/api/requeue", "all=true"), 400, "confirmed");
  for (const std::string garbled : {"", "2", "2.x", "2.1.-1"}) {
    check_error(post("/api/discard", "all=true&confirmed=" + garbled), 400, "reload");
  }
  CHECK(get("/api/discard?" + admin.discard_all).status == 405);
  CHECK(post("/api/discard", admin.discard_all + std::string(20'000, '&')).status == 413);
  CHECK(admin.box.rows("failed_at IS NOT NULL") == 2);
}

}  // namespace
}  // namespace onceward::test
