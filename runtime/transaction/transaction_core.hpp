#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// What stands behind a `Transaction`: a session, and what is to happen once it has committed.
class TransactionCore {
 public:
  /// With `joined`, the transaction is the application's own, and that is its `Driver::Database`.
  TransactionCore(StoreCore& core, Session& session, void* joined = nullptr)
      : core_{&core}, session_{&session}, joined_{joined} {}

  [[nodiscard]] Session& session() const { return *session_; }
  [[nodiscard]] void* native() const { return joined_ != nullptr ? joined_ : session_->native(); }
  /// Expires when the transaction ends.
  [[nodiscard]] std::weak_ptr<const void> open() const { return open_; }

  /// Runs `work` under a savepoint. If that cannot be undone, the transaction can no longer commit.
  void nested(const Work& work);

  /// With the headers that they inherit, and through the store's middleware.
  std::vector<Appended> append(std::span<const NewEvent> events);

  /// As `StoreCore::first_name`. A consumer's records are kept under it.
  [[nodiscard]] std::string first_name(std::string_view consumer) const {
    return core_->first_name(consumer);
  }

  void ensure_slice(std::string_view slice);
  /// Says which of the distinct `keys` had no receipt. The caller goes on to apply their effects.
  std::vector<bool> add_receipts(std::string_view consumer, std::span<const std::string> keys);

  /// Notes the receipts that guard the `adds` handler which is about to run.
  void guard_handler(std::string_view subscriber, std::vector<std::string> keys);
  [[nodiscard]] bool guards_handler(std::string_view consumer, std::string_view key) const;

  void after_commit(std::function<void()> signal) { signals_.push_back(std::move(signal)); }
  [[nodiscard]] std::size_t signals() const { return signals_.size(); }

  /// Whether something that failed could not be undone, so that only a rollback is left.
  [[nodiscard]] bool broken() const { return broken_; }

  /// Nudges the relays and runs the signals.
  void committed();

 private:
  std::vector<Appended> append_as_given(std::span<const NewEvent> events);
  std::vector<Appended> append_deduplicated(std::span<const NewEvent> events);

  StoreCore* core_;
  Session* session_;
  void* joined_;
  std::shared_ptr<const void> open_ = std::make_shared<char>();
  std::vector<std::function<void()>> signals_;
  std::string_view guarded_subscriber_;
  std::vector<std::string> guarded_keys_;
  News news_;
  bool broken_ = false;
};

enum class Purpose : std::uint8_t { application, effect };

/// Links a thread's transactions, so that one's commit may begin the next.
struct Chain {
  /// The last transaction has begun this one. Destroying it rolls that back.
  std::unique_ptr<Session> begun{};
  /// `work` sets these, if another transaction with the same options is to follow at once.
  bool goes_on = false;
  std::optional<Receipt> next_receipt{};
};

/// Runs `work` in a new transaction and commits it, once.
void run_transaction(StoreCore& core, Purpose purpose, const SessionOptions& options,
                     const Work& work);
void run_transaction(StoreCore& core, Purpose purpose, const SessionOptions& options,
                     const Work& work, Chain& chain);

/// Joins the transaction that this thread has open on `core`, if any. Otherwise as
/// `run_transaction`, but again if `work` or the commit meets contention.
void transact(StoreCore& core, const Work& work, Purpose purpose = Purpose::application);

/// Calls `attempt(began)` until it throws no `Contention`, a few times at most. `attempt` sets
/// `began` once it has its transaction: a wait for that is long already, and is not repeated.
void retry_contention(const Env& env, const std::function<void(bool& began)>& attempt);

/// While it lives, the transactions that this thread begins on `core` have these options.
/// That keeps a `calls` handler from committing after its deadline.
class ThreadScope {
 public:
  ThreadScope(const StoreCore& core, const SessionOptions& options,
              TransactionCore* transaction = nullptr);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

  /// Whether this thread has a transaction open on `core`.
  static bool has_transaction(const StoreCore& core);

 private:
  friend void transact(StoreCore& core, const Work& work, Purpose purpose);

  static const ThreadScope* innermost_on(const StoreCore& core);

  const StoreCore* core_;
  const SessionOptions* options_;
  TransactionCore* transaction_;
  const ThreadScope* outer_;
};

}  // namespace onceward::detail
