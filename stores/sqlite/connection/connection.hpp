#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "runtime/base/env.hpp"
#include "stores/sqlite/connection/baseline.hpp"
#include "stores/sqlite/connection/files.hpp"
#include "stores/sqlite/connection/statements.hpp"

namespace onceward::sqlite {

struct ConnectionSettings {
  std::string file;
  Duration busy_timeout{};
  std::function<void(SQLite::Database&)> on_connect;
  detail::SharedEnv env;
  std::shared_ptr<OpenWal> wal = std::make_shared<OpenWal>();
};

enum class Durability : std::uint8_t {
  synced,
  unsynced,  ///< A power cut may lose the commit, unless a synced one follows.
};

enum class Locking : std::uint8_t {
  at_once,
  /// That write waits for nobody. It throws `Contention` if another connection has the lock, or has
  /// committed since the transaction's first read.
  at_first_write,
};

/// A connection on which nothing commits but through `commit`, and whose settings each transaction
/// finds as `on_connect` left them. The file must exist.
class Connection {
 public:
  explicit Connection(const ConnectionSettings& settings);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  [[nodiscard]] Statements& sql() { return sql_; }

  /// Switches the file to WAL mode, if it is not in it.
  void use_wal();

  /// Has large sorts go to temporary files and not to memory, if there is a folder for those.
  void sort_in_files();

  /// `give_up` ends its wait for the write lock, unless `on_connect` has set a busy timeout.
  void begin(Durability durability, Locking locking, const std::stop_token& give_up);
  /// Throws unless the transaction that `begin` started is still open.
  void check_open() const;
  /// Throws `Unavailable` if the file or its WAL was moved, replaced or deleted.
  void check_in_place() const;
  /// Throws if a deferred foreign key is violated, and otherwise undoes the handler's settings.
  void end_handler();
  /// False once a setting could not be undone.
  [[nodiscard]] bool is_reusable() const { return reusable_; }
  void commit();
  /// False if a transaction or a setting is left that will not end.
  bool roll_back() noexcept;

  /// From any thread: stops the running statement, rolls back, and refuses all further writes.
  void condemn() noexcept;

 private:
  void set_hooks();
  bool wait_while_busy(int tries);
  void close_queries() const noexcept;
  void restore_settings();
  [[nodiscard]] const char* wal_path() const;
  void measure_wal();
  bool checkpoint_is_due();
  void checkpoint();

  ConnectionSettings settings_;
  bool impatient_ = false;
  std::stop_token give_up_;  ///< Of the latest `begin`.
  detail::SteadyTime busy_since_;
  std::optional<Durability> durability_ = Durability::synced;
  // As `on_connect` left them.
  int synchronous_ = 0;
  int own_busy_timeout_ms_ = 0;
  int checkpoint_pages_ = 0;  ///< 0 if the application sees to checkpoints.
  bool wal_is_full_ = false;
  /// Of the last checkpoint that `measure_wal` asked for.
  std::uintmax_t checkpointed_wal_bytes_ = 0;
  detail::SteadyTime next_idle_checkpoint_ = detail::SteadyTime::min();
  bool reusable_ = true;
  std::atomic<bool> committing_{false};
  std::atomic<bool> rolled_back_{false};
  std::atomic<bool> condemned_{false};
  SQLite::Database db_;
  Statements sql_{db_};
  Baseline baseline_{sql_};
  std::unique_ptr<Connection> checkpointer_;
};

}  // namespace onceward::sqlite
