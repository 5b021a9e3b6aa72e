#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "runtime/base/env.hpp"
#include "stores/postgres/connection/baseline.hpp"
#include "stores/postgres/connection/pqxx/versions.hpp"

struct pg_conn;

namespace onceward::postgres {

/// One connection to the server, and what the pool keeps with it.
class Connection {
 public:
  /// Use `connect`, which explains a failure.
  explicit Connection(const std::string& connection_string);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Checks the server's encoding, runs `on_connect`, and takes the baseline.
  void set_up(const Hook& on_connect);

  /// From any thread. The server rolls back, and a call that is waiting for it fails.
  void cut();

  /// An idle connection has nothing to read, unless the server has closed it.
  [[nodiscard]] bool is_quiet() const;

  /// libpq's handle, once there are `statements`.
  [[nodiscard]] pg_conn* handle() const;

  /// libpq's message if the connection is lost. libpqxx keeps that out of its exceptions.
  [[nodiscard]] std::string hidden_error() const;

  pqxx::connection pq;
  std::optional<WorkTransaction> statements;  ///< See `PooledConnection::statements`.
  bool is_set_up = false;
  bool behind_pooler = true;  ///< Such as PgBouncer.
  /// For the start of each transaction. Behind a pooler, a session's settings would reach others.
  LocalSettings local_settings;
  bool has_transaction_timeout = false;  ///< The server knows that setting, as from version 17.
  Baseline baseline;
  std::set<std::string> prepared;
  std::map<std::string, std::string> names_of_texts;  ///< For `PooledConnection::prepare_text`.
  std::atomic<bool> retired{false};                   ///< It is not to be used again.
  /// If a reply has not come by then, the pool cuts the connection.
  std::atomic<detail::SteadyTime> reply_due{detail::SteadyTime::max()};

 private:
  void have_server_watch_client();

  // Our own descriptor: libpq closes its one when it likes, and the number may then be reused.
  int socket_;
};

/// Throws `InvalidInput` for a malformed URL, `LoginRefused` or `Unavailable`.
std::shared_ptr<Connection> connect(const std::string& url);

/// From any thread: asks the server to cancel the running statement, and waits up to a second.
void cancel_statement(const std::shared_ptr<Connection>& connection, const detail::Env& env);

}  // namespace onceward::postgres
