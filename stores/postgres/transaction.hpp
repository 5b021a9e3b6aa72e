#pragma once

#include <functional>
#include <string>

#include "runtime/backend.hpp"
#include "stores/postgres/pool.hpp"

namespace onceward::postgres {

using Calls = std::function<pqxx::result(pqxx::transaction_base&)>;

/// A transaction on a connection of the pool, in few round trips: BEGIN travels with the first
/// statement, and COMMIT with the last. It rolls back unless committed. Calls throw `StoreError`.
class LazyTransaction {
 public:
  LazyTransaction(Pool& pool, const detail::SessionOptions& options);
  LazyTransaction(const LazyTransaction&) = delete;
  LazyTransaction& operator=(const LazyTransaction&) = delete;
  ~LazyTransaction();

  [[nodiscard]] Lease& lease() { return lease_; }
  /// Whether nothing has been sent yet.
  [[nodiscard]] bool untouched() const { return state_ == State::untouched; }

  pqxx::result execute(const std::string& sql);
  pqxx::result run(const Calls& calls);
  /// For the user's statements.
  pqxx::work& work();

  /// Runs `last`, which must fail unless the transaction is sound, and commits.
  void commit_after(const std::string& last);
  /// Runs one statement as the whole of a transaction that is `untouched`.
  void commit_alone(const Calls& statement);

 private:
  enum class State : std::uint8_t { untouched, beginning, begun, committed };

  pqxx::result send(const Calls& calls);
  void send_commit(const Calls& calls);
  std::string with_begin(const std::string& sql);

  std::stop_token abort_;
  Lease lease_;
  std::string begin_;
  State state_ = State::untouched;
};

}  // namespace onceward::postgres
