#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "stores/postgres/connection/pool.hpp"
#include "stores/postgres/connection/pqxx/errors.hpp"

namespace onceward::postgres {

/// One thread's use of a connection.
class PooledConnection {
 public:
  /// If the session is aborted, the running statement is cancelled and the connection is cut and
  /// replaced.
  /// Throws `Contention` if no connection comes free, and `Unavailable` if none can be made.
  PooledConnection(Pool& pool, Pool::Use use, const detail::SessionOptions& session = {});
  PooledConnection(const PooledConnection&) = delete;
  PooledConnection& operator=(const PooledConnection&) = delete;
  ~PooledConnection();

  /// For making a libpqxx transaction on it. Call it inside `run`.
  [[nodiscard]] pqxx::connection& connection() const;

  /// A `pqxx::work` whose transaction has been ended, so that the caller can send BEGIN and COMMIT
  /// along with other statements. libpqxx would give each a round trip. Call it inside `run`.
  [[nodiscard]] pqxx::work& statements() const;

  /// Prepares `sql` unless the connection has it. Gives false behind a pooler, which would lose it,
  /// and once the user's code has deallocated any prepared statement.
  [[nodiscard]] bool prepare(const std::string& name,
                             const std::function<std::string()>& sql) const;
  /// The same under a name of its own choice. Gives that, or nothing.
  [[nodiscard]] std::string prepare_text(const std::string& sql) const;
  [[nodiscard]] bool has_prepared(const std::string& name) const;

  /// libpq's, for as long as `statements` is the connection's transaction.
  [[nodiscard]] pg_conn* handle() const { return connection_->handle(); }
  /// Whether a handler may go on to its next transaction with it, as nobody waits for one.
  [[nodiscard]] bool may_be_kept() const;

  [[nodiscard]] const Baseline& baseline() const;
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] bool is_behind_pooler() const;
  [[nodiscard]] Duration wait_timeout() const { return pool_->wait_timeout(); }
  /// As in `Connection`.
  [[nodiscard]] std::string hidden_error() const;

  /// The settings that start a transaction. With a `timeout`, they put that in place
  /// of the server's own limits.
  [[nodiscard]] LocalSettings local_settings(std::optional<Duration> timeout = {}) const;

  /// Runs Onceward's own calls: their wait is bounded, and their errors are `StoreError`s.
  template <class Calls>
  auto run(const Calls& calls) {
    try {
      const Watched watched{*this};
      return calls();
    } catch (...) {
      rethrow(Author::onceward);
    }
  }

  /// Runs `sql` as one transaction, in one round trip, and gives the last statement's result.
  pqxx::result execute(const std::string& sql);

  /// Inside a catch block. As `translate`, and gives up connections that have become useless.
  [[noreturn]] void rethrow(Author author);

  /// Closes the connection at the end, and does not put it back.
  void retire();
  /// The same, and no further statement reaches the server.
  void cut() { connection_->cut(); }

 private:
  /// While it lives, the pool cuts the connection if a reply takes longer than `wait_timeout`.
  class Watched {
   public:
    explicit Watched(const PooledConnection& pooled);
    Watched(const Watched&) = delete;
    Watched& operator=(const Watched&) = delete;
    ~Watched();

   private:
    Connection* connection_;
  };

  Pool* pool_;
  std::optional<HandlerShares::Share> share_;
  detail::Semaphore::Permit permit_;
  std::shared_ptr<Connection> connection_;
  std::optional<std::stop_callback<std::function<void()>>> on_abort_;
};

}  // namespace onceward::postgres
