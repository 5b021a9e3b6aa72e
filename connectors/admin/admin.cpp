#include <algorithm>
#include <mutex>
#include <onceward/admin.hpp>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>

#include "connectors/admin/brokers.hpp"
#include "connectors/admin/dashboard/api.hpp"
#include "connectors/admin/dashboard/assets.hpp"
#include "connectors/admin/guard.hpp"
#include "connectors/admin/metrics.hpp"
#include "connectors/http/late_store.hpp"
#include "runtime/delivery/config/relay_config.hpp"

namespace onceward::admin {
namespace {

constexpr std::string_view api_path = "/api/";
constexpr std::string_view brokers_path = "/api/brokers";

std::string media_type_of(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript";
  if (name.ends_with(".css")) return "text/css";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html";
}

http::Response file(std::string_view name) {
  const auto asset = std::ranges::find(assets(), name, &Asset::name);
  if (asset == assets().end()) return http::problem(404, "the dashboard has no such file");
  return {200, media_type_of(name) + "; charset=utf-8", std::string{asset->text}};
}

}  // namespace

class Admin::State {
 public:
  State(std::function<AnyStore()> store, const Options& options)
      : guard_{options},
        api_{http::failing_as_outage(std::move(store))},
        label_{options.label},
        needs_brokers_{options.needs_brokers} {}

  [[nodiscard]] std::optional<http::Response> screen(const http::Request& request) const {
    if (auto refusal = guard_.refuse_stranger(request)) return hardened(std::move(*refusal));
    if (guard_.admits(request)) return std::nullopt;
    return hardened(http::unauthorized("send the admin token, as Authorization: Bearer TOKEN"));
  }

  http::Response answer(const http::Request& request) {
    try {
      return route(request);
    } catch (const NotFound& error) {
      return http::problem(404, printable(error.what()));
    } catch (const InvalidInput& error) {
      return http::problem(400, printable(error.what()));
    } catch (const StoreError& error) {
      return http::try_again(printable(error.what()));
    }
  }

  [[nodiscard]] const Guard& guard() const { return guard_; }

  void observe(const Observation& observation) { metrics_.observe(observation); }

  void expect_source(std::string_view source) { metrics_.expect_source(source); }
  void observe_answer(std::string_view source, int status) {
    metrics_.observe_answer(source, status);
  }

  void watch(const detail::RelayParts& relay) {
    for (const auto& subscriber : relay.config->subscribers()) metrics_.expect(subscriber.name);
    const std::scoped_lock lock{mutex_};
    relay_health_ = relay.health;
  }

  Brokers& brokers() { return brokers_; }

  std::string metrics() {
    Readings readings{.relay = relay_health(), .brokers = brokers_.statuses()};
    try {
      auto [backlog, age] = api_.backlog();
      readings.backlog = std::move(backlog);
      readings.backlog_age = age;
      readings.healthy = health().status == 200;
      readings.timer_lag = api_.timer_lag();
    } catch (const StoreError&) {
      // Ignored: the metrics say so, and this process's own are still of use.
    }
    return metrics_.text(readings);
  }

 private:
  http::Response route(const http::Request& request) {
    const std::string_view path = request.path;
    if (path.starts_with(api_path) && path != session_path && path != brokers_path) {
      return api_.answer(path.substr(api_path.size()), request);
    }
    if (request.method != "GET" && request.method != "HEAD") {
      return http::method_not_allowed("GET, HEAD");
    }
    if (path == "/healthz") return health();
    if (path == "/metrics") return {200, "text/plain; version=0.0.4; charset=utf-8", metrics()};
    if (path == session_path) return session(request);
    if (path == brokers_path) return http::json_response(brokers_json(brokers_.statuses()));
    if (path == "/") return file("index.html");
    if (path.starts_with(assets_path)) return file(path.substr(assets_path.size()));
    return http::problem(404, "the routes are /, /metrics and /healthz");
  }

  [[nodiscard]] Health relay_health() const {
    const std::scoped_lock lock{mutex_};
    return relay_health_ ? relay_health_() : Health{.running = true};
  }

  bool database_answers() {
    const auto ping = [&] {
      try {
        api_.ping();
        return true;
      } catch (const StoreError&) {
        return false;
      }
    };
    return ping_.get(ping).value;
  }

  // Anyone may ask, so the reasons name nothing. The log and the metrics have the rest.
  http::Response health() {
    const Health relay = relay_health();
    if (relay.store_error || !database_answers()) {
      return http::try_again("the database cannot be used");
    }
    if (!relay.running) return http::try_again("the relay is not running");
    if (relay.fault) return http::try_again(*relay.fault);
    if (!relay.ok()) return http::try_again("too many of a subscriber's handlers are stuck");
    if (needs_brokers_ && std::ranges::any_of(brokers_.statuses(), is_unhealthy)) {
      return http::try_again("messages do not get to or from a broker");
    }
    return http::json_response(R"({"status":"ok"})");
  }

  [[nodiscard]] http::Response session(const http::Request& request) const {
    if (!guard_.has_token(request)) return http::json_response(R"({"signed_in":false})");
    return http::json_response(R"({"signed_in":true,"store":)" + json::quote(label_) + "}");
  }

  Guard guard_;
  Metrics metrics_;
  Brokers brokers_;
  Api api_;
  Paced<bool> ping_{10};
  std::string label_;
  bool needs_brokers_;
  mutable std::mutex mutex_;
  std::function<Health()> relay_health_;
};

Admin::Admin(const AnyStore& store, const Options& options)
    : Admin{[store] { return store; }, options} {}

Admin::Admin(std::function<AnyStore()> store, const Options& options)
    : state_{std::make_shared<State>(std::move(store), options)} {}

http::Service Admin::service() const {
  return http::self_screening(
      {.screen = std::bind_front(&State::screen, state_),
       .handle = [state = state_](
                     const http::Request& request,
                     const http::Reply& reply) { reply(hardened(state->answer(request))); },
       // One for each of the counts that can be slow at once, and two for probes and files.
       .threads = 6,
       .limits = {.body_bytes = std::size_t{16} * 1024,
                  .client_timeout = std::chrono::seconds{10}}});
}

http::Response Admin::answer(http::Request request) const {
  return http::call(service(), std::move(request));
}

std::string Admin::metrics() const { return state_->metrics(); }

const std::string& Admin::token() const { return state_->guard().token(); }

std::function<void(const Observation&)> Admin::observer() const {
  return [state = state_](const Observation& observation) { state->observe(observation); };
}

std::function<void(std::string_view, int)> Admin::inbox_observer(
    const std::vector<std::string>& sources) const {
  state_->expect_source("");
  for (const std::string& source : sources) state_->expect_source(source);
  return std::bind_front(&State::observe_answer, state_);
}

void Admin::watch(broker::Probe probe) const { state_->brokers().watch(std::move(probe)); }

void Admin::watch(const AnyRelay& relay) const { state_->watch(detail::Access::parts(relay)); }

}  // namespace onceward::admin
