#pragma once

#include <list>
#include <memory>
#include <optional>

#include "apps/onceward/config/settings.hpp"
#include "apps/onceward/worker/late_store.hpp"
#include "apps/onceward/worker/token_file.hpp"

namespace onceward::cli {

/// A worker's HTTP servers: `[inbox]` and `[admin]`.
class Listeners {
 public:
  /// Reads the secrets, and throws `InvalidInput` before any port is open. Then it listens, and
  /// logs `NAME listening on http://IP:PORT` for each. Throws `Error` if one cannot listen.
  void start(const Settings& settings, const std::shared_ptr<LateStore>& store,
             const LogSink& sink);

  /// Has the admin listener show it, if there is one or once there is.
  void watch(broker::Probe probe);

  [[nodiscard]] bool empty() const noexcept { return servers_.empty(); }
  [[nodiscard]] const std::optional<admin::Admin>& admin() const noexcept { return admin_; }

  /// Stops each, as `http::Server::stop` does.
  void stop() { servers_.clear(); }

 private:
  std::optional<admin::Admin> admin_;
  std::vector<broker::Probe> early_probes_;
  std::optional<TokenFile> token_file_;
  std::list<http::Server> servers_;
};

}  // namespace onceward::cli
