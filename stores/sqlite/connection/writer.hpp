#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "runtime/base/semaphore.hpp"
#include "stores/sqlite/connection/connection.hpp"
#include "stores/sqlite/connection/manners.hpp"

namespace onceward::sqlite {

/// The store's one writing connection. Threads get it in the order in which they asked.
/// More would only queue on SQLite's lock, unfairly.
class Writer {
 public:
  explicit Writer(ConnectionSettings settings) : settings_{std::move(settings)} {}

  [[nodiscard]] Manners& manners() { return manners_; }

 private:
  friend class WriteTransaction;

  ConnectionSettings settings_;
  detail::Semaphore semaphore_{1};
  std::shared_ptr<Connection> connection_;
  Manners manners_;
};

/// What a stop does to a transaction, besides ending its waits and forbidding its commit.
enum class OnStop : std::uint8_t {
  condemn,  ///< The connection is condemned, and the writer goes on with a new one.
  run_on,   ///< Its statements go on. That suits Onceward's own, which are short.
};

struct WriteOptions {
  Durability durability = Durability::synced;
  Locking locking = Locking::at_once;
  std::stop_token abort{};
  OnStop on_stop = OnStop::condemn;
  detail::Semaphore::Turn turn = detail::Semaphore::Turn::last;
  bool is_relays = false;  ///< A claim, a settle or an effect, which `Manners` counts.
};

/// A turn at the writer, inside a transaction. It rolls back unless committed.
class WriteTransaction {
 public:
  explicit WriteTransaction(Writer& writer, const WriteOptions& options = {});
  WriteTransaction(const WriteTransaction&) = delete;
  WriteTransaction& operator=(const WriteTransaction&) = delete;
  ~WriteTransaction();

  /// Throws if the transaction has ended.
  [[nodiscard]] Statements& sql() const;
  [[nodiscard]] SQLite::Database& db() const { return connection_->sql().db(); }
  void end_handler() { connection_->end_handler(); }
  [[nodiscard]] bool is_reusable() const { return connection_->is_reusable(); }
  void commit();

 private:
  void end() noexcept;
  void pass_on(bool keep_connection) noexcept;

  Writer* writer_;
  std::stop_token abort_;
  detail::Semaphore::Permit turn_;
  std::shared_ptr<Connection> connection_;
  std::optional<detail::SteadyTime> relays_since_;
  std::optional<std::stop_callback<std::function<void()>>> on_abort_;
};

}  // namespace onceward::sqlite
