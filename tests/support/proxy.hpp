#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "tests/support/loopback.hpp"

namespace onceward::test {

/// A network between a client and a PostgreSQL server that a test can break. Thread-safe.
/// It reads the traffic, so the client must not encrypt it.
class Proxy {
 public:
  explicit Proxy(Port server);

  [[nodiscard]] Port port() const { return listener_.port(); }

  enum class Lose : std::uint8_t {
    request,  ///< The server never sees the COMMIT, and rolls back.
    reply,    ///< The server commits, and the client never hears of it.
  };
  /// Closes one connection at the first COMMIT that follows `statement` on it.
  void cut_at_commit_after(std::string statement, Lose lose);
  [[nodiscard]] int cuts() const;

  /// The connections that are open now stay open and carry nothing more. New ones work.
  void silence();
  /// The same, also for those that are made until `end_blackout`.
  void begin_blackout();
  void end_blackout();
  /// Requests to cancel a statement that went into the silence. Each has a connection of its own.
  [[nodiscard]] int lost_cancels() const;

 private:
  struct Link {
    Socket client;
    Socket server;
    bool marked = false;
    bool cut_at_reply = false;
    bool silent = false;
  };

  struct Cut {
    std::string statement;
    Lose lose;
  };

  void run(const std::stop_token& stop);
  /// Each gives false when the link is to be closed.
  bool pass_request(Link& link);
  bool pass_reply(Link& link);

  Port server_;
  Socket listener_ = Socket::listen();
  mutable std::mutex mutex_;
  std::list<Link> links_;
  std::optional<Cut> cut_;
  int cuts_ = 0;
  int lost_cancels_ = 0;
  bool blackout_ = false;
  std::jthread thread_;
};

}  // namespace onceward::test
