#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "runtime/gate.hpp"
#include "stores/sqlite/statements.hpp"

namespace onceward::sqlite {

struct ConnectionSettings {
  std::string file;
  bool create = false;
  Duration busy_timeout{};
  std::function<void(SQLite::Database&)> on_connect;
};

enum class Durability : std::uint8_t {
  synced,
  unsynced,  ///< A power cut may lose the commit, unless a synced one follows.
};

/// A connection on which nothing commits but through `commit`.
class Connection {
 public:
  explicit Connection(const ConnectionSettings& settings);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  [[nodiscard]] Statements& sql() { return sql_; }

  /// Switches the file to WAL mode, if it is not in it.
  void use_wal();

  void begin(Durability durability);
  /// Throws unless the transaction that `begin` started is still open.
  void check_open() const;
  void commit();
  /// False if a transaction is left that will not end.
  bool roll_back() noexcept;

  /// From any thread: stops the running statement, rolls back, and refuses all further writes.
  void condemn() noexcept;

 private:
  bool wait_while_busy(int tries);
  void check_in_place() const;

  Duration busy_timeout_;
  std::chrono::steady_clock::time_point busy_since_;
  Durability durability_ = Durability::synced;
  std::atomic<bool> committing_{false};
  std::atomic<bool> rolled_back_{false};
  std::atomic<bool> condemned_{false};
  SQLite::Database db_;
  Statements sql_{db_};
};

/// The store's one writing connection. Threads get it in the order in which they asked.
/// More would only queue on SQLite's lock, unfairly, and could meet its WAL-reset race.
class Writer {
 public:
  explicit Writer(ConnectionSettings settings) : settings_{std::move(settings)} {}

 private:
  friend class WriteTransaction;

  ConnectionSettings settings_;
  detail::Gate gate_{1};
  std::shared_ptr<Connection> connection_;
};

/// A turn at the writer, inside BEGIN IMMEDIATE. It rolls back unless committed.
class WriteTransaction {
 public:
  /// If `abort` fires, the connection is condemned, and the writer goes on with a new one.
  explicit WriteTransaction(Writer& writer, Durability durability = Durability::synced,
                            const std::stop_token& abort = {});
  WriteTransaction(const WriteTransaction&) = delete;
  WriteTransaction& operator=(const WriteTransaction&) = delete;
  ~WriteTransaction();

  /// Throws if the transaction has ended.
  [[nodiscard]] Statements& sql() const;
  [[nodiscard]] SQLite::Database& db() const { return connection_->sql().db(); }
  void commit();

 private:
  void end() noexcept;
  void pass_on(bool keep_connection) noexcept;

  Writer* writer_;
  std::stop_token abort_;
  detail::Gate::Pass turn_;
  std::shared_ptr<Connection> connection_;
  std::optional<std::stop_callback<std::function<void()>>> on_abort_;
};

}  // namespace onceward::sqlite
