#pragma once

#include <onceward/log.hpp>
#include <string>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/delivery/config/subscriber.hpp"

namespace onceward::detail {

/// A relay's options and subscribers. It does not change while the relay runs.
class RelayConfig {
 public:
  /// Throws `InvalidInput`. The log's thread comes from `env`, or else from the system.
  RelayConfig(RelayOptions options, const Tuning& tuning, const SharedEnv& env = nullptr);

  /// Throws `InvalidInput`, and then changes nothing.
  void add(const std::string& name, const SubscriberOptions& options, Handler handler);
  void add(AttemptMiddleware middleware) { middleware_.push_back(std::move(middleware)); }

  [[nodiscard]] const RelayOptions& options() const { return options_; }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] const Log& log() const { return log_; }
  [[nodiscard]] const std::vector<Subscriber>& subscribers() const { return subscribers_; }
  /// Its `formerly`. The subscriber of an `on_dead` handler is renamed with the one that it is for.
  [[nodiscard]] std::optional<std::string> former_name(const Subscriber& subscriber) const;
  /// The outermost first.
  [[nodiscard]] std::span<const AttemptMiddleware> middleware() const { return middleware_; }
  /// For rows that have no subscriber.
  [[nodiscard]] const Settings& defaults() const { return defaults_; }
  [[nodiscard]] Duration poll_interval() const {
    return options_.poll_interval.value_or(tuning_.poll_interval);
  }

 private:
  RelayOptions options_;
  Tuning tuning_;
  Log log_;
  Settings defaults_;
  std::vector<Subscriber> subscribers_;
  std::vector<AttemptMiddleware> middleware_;
};

}  // namespace onceward::detail
