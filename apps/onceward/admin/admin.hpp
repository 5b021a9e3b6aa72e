#pragma once

#include <functional>
#include <memory>
#include <onceward/relay.hpp>

#include "../http/server.hpp"
#include "../listeners.hpp"
#include "../settings.hpp"

namespace onceward::cli::admin {

/// What `[admin]` serves: `/healthz`, `/metrics` and the dashboard. Thread-safe.
class Admin {
 public:
  /// The settings have an `[admin]`. Throws `InvalidInput` if its token is not set.
  Admin(const Settings& settings, LateDatabase database);

  /// Each of these may outlive this object.
  [[nodiscard]] http::Service service() const;
  [[nodiscard]] std::function<void(const Observation&)> observer() const;

  /// A worker with subscribers is healthy only while this relay is.
  void watch(std::weak_ptr<const AnyRelay> relay) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace onceward::cli::admin
