#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/store/backend.hpp"
#include "stores/postgres/connection/pooled_connection.hpp"
#include "stores/postgres/session/sharing.hpp"

namespace onceward::postgres {

using Calls = std::function<pqxx::result(pqxx::transaction_base&)>;

/// A transaction on a connection of the pool, in few round trips: BEGIN travels with the first
/// statement, and COMMIT with the last. It rolls back unless committed. Calls throw `StoreError`.
///
/// The statements that undo the user's settings travel with the next of Onceward's own, and always
/// before COMMIT or with ROLLBACK, so that a pooler never hands them on.
class LazyTransaction {
 public:
  /// It ends with the transaction, so a later statement can tell whether a handler has ended that.
  static inline const LocalSettings::value_type mark{"onceward.effect", "on"};

  LazyTransaction(Pool& pool, const detail::SessionOptions& options);
  LazyTransaction(const LazyTransaction&) = delete;
  LazyTransaction& operator=(const LazyTransaction&) = delete;
  ~LazyTransaction();

  [[nodiscard]] PooledConnection& pooled() { return pooled_; }
  /// Whether nothing has been sent yet.
  [[nodiscard]] bool untouched() const { return state_ == State::untouched; }

  /// Whether a handler has the connection, and so may have changed its role.
  [[nodiscard]] bool is_in_handler() const { return in_handler_; }
  /// Whether a statement has failed, as libpq knows without asking the server.
  [[nodiscard]] bool has_failed() const;
  /// Whether it is open, and no statement has failed.
  [[nodiscard]] bool is_sound() const;
  /// Onceward's own, which last until a handler's are undone.
  [[nodiscard]] const LocalSettings& settings() const { return settings_; }

  /// These two run under the connection's own role, whichever a handler has taken.
  pqxx::result execute(const std::string& sql);
  pqxx::result run(const Calls& calls);
  /// For a statement that needs no rights.
  pqxx::result control(const std::string& sql);
  /// Has that go with the next statement, which fails in its place. The transaction has begun.
  void defer(std::string_view sql);
  /// For the user's statements.
  pqxx::work& work();

  /// As the methods of `Session`. From the second handler on, a wait for a lock soon fails.
  void end_handler();
  bool prepare_next_handler();

  Constraints constraints();

  /// No further handler follows, so that limit ends.
  void end_sharing();

  /// Runs `last`, which must fail unless the transaction is sound, and commits.
  void commit_after(const std::string& last);
  /// The same, and then begins another transaction with `first`. If that throws, the commit may
  /// have succeeded.
  pqxx::result commit_and_begin(const std::string& last, const std::string& first);
  /// Ends whatever transaction is open.
  void roll_back();
  /// Runs one statement as the whole of a transaction that is `untouched`.
  void commit_alone(const Calls& statement);

 private:
  enum class State : std::uint8_t { untouched, beginning, begun, ended };

  void begin_sharing();
  void flush();
  pqxx::result send(const Calls& calls);
  pqxx::result send_commit(const Calls& calls);
  std::string with_waiting(const std::string& sql);

  std::stop_token abort_;
  PooledConnection pooled_;
  LocalSettings settings_;
  std::string own_settings_;  ///< Undoing a handler's settings undoes these, so they are resent.
  bool prepared_check_ = false;
  std::string separator_;  ///< Undoes a handler's settings while handlers share the transaction.
  std::string waiting_;    ///< Goes before the next statement.
  State state_ = State::untouched;
  bool lent_ = false;        ///< The user has had the connection.
  bool in_handler_ = false;  ///< A handler still has it.
  bool undoing_ = false;     ///< `waiting_` undoes the user's settings.
  std::optional<Constraints> constraints_;
};

}  // namespace onceward::postgres
