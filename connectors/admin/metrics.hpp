#pragma once

#include <chrono>
#include <memory>
#include <onceward/broker.hpp>
#include <onceward/observer.hpp>
#include <onceward/operations.hpp>
#include <onceward/relay.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace onceward::admin {

/// What is looked up for each scrape.
struct Readings {
  std::optional<Backlog> backlog{};  ///< None if the database does not answer.
  std::chrono::duration<double> backlog_age{};
  std::optional<Duration> timer_lag{};  ///< None if the timers cannot be read.
  Health relay{};
  std::vector<broker::Status> brokers{};
  bool healthy = false;
};

/// This process's deliveries and requests, for Prometheus. Thread-safe.
class Metrics {
 public:
  Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  /// Starts the subscriber's series at zero, so that Prometheus sees their first increase.
  void expect(std::string_view subscriber);

  void observe(const Observation& observation);

  /// The same two for the inbox's answers. `source` is empty for `/events`.
  void expect_source(std::string_view source);
  void observe_answer(std::string_view source, int status);

  /// In Prometheus's text format.
  [[nodiscard]] std::string text(const Readings& readings) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onceward::admin
