#pragma once

#include <functional>
#include <memory>
#include <onceward/broker.hpp>
#include <onceward/http.hpp>
#include <onceward/relay.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The dashboard, `/healthz`, and metrics for Prometheus.
namespace onceward::admin {

struct Options {
  /// The bearer token. Without one it makes a random one: see `Admin::token`.
  std::optional<std::string> token{};
  /// The names that it answers to, with no port. It always answers to `localhost`.
  std::vector<std::string> hosts{};
  /// Set it if only this machine can connect. It then answers to no address but loopback, and with
  /// a random token `/metrics` needs none, as a scraper could not know it.
  bool on_loopback = false;
  /// Whether it is unhealthy once a broker that it watches has been down for 5 s. Leave that off in
  /// a process that takes requests, whose events can wait in the outbox.
  bool needs_brokers = false;
  /// Shown in the dashboard's header, to those who have signed in.
  std::string label{};
};

/// Throws the `InvalidInput` that `Admin` would.
void validate(const Options& options);

/// Copies share their state. Thread-safe.
class Admin {
 public:
  Admin(const AnyStore& store, const Options& options = {});

  /// For a store that opens later. It is unhealthy while `store()` throws. That is called for each
  /// request, so it should keep the store.
  Admin(std::function<AnyStore()> store, const Options& options = {});

  /// For `RelayOptions::observer`. Without it, the metrics count no deliveries.
  [[nodiscard]] std::function<void(const Observation&)> observer() const;

  /// For `inbox::Options::observer`, so that the metrics count the inbox's requests. The counts of
  /// `sources` start at zero, which lets Prometheus see their first increase.
  [[nodiscard]] std::function<void(std::string_view source, int status)> inbox_observer(
      const std::vector<std::string>& sources) const;

  /// From now on it is healthy only while this relay is. It watches one relay, the last that
  /// it was given. Add the subscribers first. The relay may be moved or destroyed afterwards.
  void watch(const AnyRelay& relay) const;

  /// Shows a broker's publisher or source, given its `probe()`.
  void watch(broker::Probe probe) const;

  /// In Prometheus's text format. It asks the database for the backlog, but only now and then if
  /// that is slow.
  [[nodiscard]] std::string metrics() const;

  /// Answers a request for `/`, `/assets/…`, `/api/…`, `/healthz` or `/metrics`, and checks its
  /// token, `Host` and origin. It may wait for the database. To serve the dashboard under a path
  /// such as `/ops/`, take `/ops` off the request's path, and redirect `/ops` itself to `/ops/`.
  [[nodiscard]] http::Response answer(http::Request request) const;

  /// Those routes for an `http::Server`.
  [[nodiscard]] http::Service service() const;

  /// A link to the dashboard that ends in `#token=` and this signs in.
  [[nodiscard]] const std::string& token() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace onceward::admin
