#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "runtime/base/semaphore.hpp"
#include "stores/postgres/connection/connection.hpp"
#include "stores/postgres/connection/handler_shares.hpp"

namespace onceward::postgres {

struct PoolSettings {
  std::function<std::string()> url;
  std::size_t max_connections = 0;
  Duration wait_timeout{};
  Hook on_connect;
  detail::SharedEnv env;
};

/// Throws `InvalidInput` unless each use of a pool can have a connection.
void check_max_connections(int max_connections);

/// A bounded set of connections. Each use has its own share, so that handlers can never take the
/// connections that claims and settles need. Handlers use a part of the application's. Connections
/// that stay idle are closed, except the last. Thread-safe.
class Pool {
 public:
  enum class Use : std::uint8_t { application, relay, listening };

  explicit Pool(PoolSettings settings);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] std::size_t application_share() const;
  [[nodiscard]] const detail::Env& env() const { return *settings_.env; }
  [[nodiscard]] Duration wait_timeout() const { return settings_.wait_timeout; }
  /// For a connection, from `now`.
  [[nodiscard]] Duration longest_wait(const detail::SessionOptions& session,
                                      detail::SteadyTime now) const;

 private:
  friend class PooledConnection;

  struct Idle {
    std::shared_ptr<Connection> connection;
    detail::SteadyTime since;
  };

  std::shared_ptr<Connection> take();
  void put_back(std::shared_ptr<Connection> connection);
  void retire_all();
  void watch_over(const std::stop_token& stop);
  void cut_silent();
  void close_surplus();

  PoolSettings settings_;
  detail::Semaphore listening_{1};
  detail::Semaphore relay_;
  detail::Semaphore application_;
  HandlerShares handlers_;
  std::mutex mutex_;
  std::list<Idle> idle_;  ///< The last is taken first, so that those which are not needed grow old.
  std::list<std::weak_ptr<Connection>> open_;
  std::atomic<bool> deallocates_{false};  ///< The user's code deallocates prepared statements.
  std::jthread watchdog_;
};

}  // namespace onceward::postgres
