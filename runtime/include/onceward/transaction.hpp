#pragma once

#include <functional>
#include <memory>
#include <onceward/event.hpp>
#include <onceward/idempotency.hpp>
#include <onceward/typed.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace onceward {

namespace detail {
using Work = std::function<void(TransactionCore&)>;
class Joining;
}  // namespace detail

/// The rest of what a middleware wraps. Call it once, and on the same thread. What it throws fails
/// the attempt or the append even if you catch it, though you may throw another error in its place.
using Next = std::function<void()>;

/// The part of a transaction that is the same on every store.
/// It is valid only during the call that it was passed to, and only on that thread. A copy that
/// outlives the transaction throws `InvalidInput`.
class AnyTransaction {
 public:
  explicit AnyTransaction(detail::TransactionCore& transaction) noexcept;

  /// Appends an event, which is delivered if and only if this transaction commits.
  /// Throws `InvalidInput` or `Conflict`, having appended nothing.
  EventId append(const NewEvent& event);

  template <detail::MeantAsEvent E>
  EventId append(const E& event, AppendOptions options = {}) {
    return append(encode(event, std::move(options)));
  }

  /// Appends all of the events, in order and in few statements, or none.
  std::vector<Appended> append_all(std::span<const NewEvent> events);

  /// Cancels a timer, if and only if this transaction commits. False if there is none of that name,
  /// as when it has fired. Once this has given true, the timer waits for the transaction to end.
  bool cancel(std::string_view timer);

  /// Runs `signal` after the commit, and never after a rollback. A crash loses it, and what it
  /// throws is dropped, so it suits a cache or a metric. For anything else, append an event.
  void after_commit(std::function<void()> signal);

 protected:
  [[nodiscard]] void* native() const;
  void run(const detail::Work& work) const;

 private:
  friend detail::Access;

  [[nodiscard]] detail::TransactionCore& open_core() const;

  detail::TransactionCore* transaction_;
  std::weak_ptr<const void> open_;
};

template <class Driver>
class Transaction;

namespace detail {

/// Calls `work` with a typed transaction on the core that `run` provides, and returns its result.
template <class Driver, class Run, class Fn>
auto run_typed(const Run& run, Fn& work) {
  using Value = std::decay_t<std::invoke_result_t<Fn&, Transaction<Driver>&>>;
  if constexpr (std::is_void_v<Value>) {
    run([&](TransactionCore& transaction) {
      Transaction<Driver> tx{transaction};
      work(tx);
    });
  } else {
    std::optional<Value> value;
    run([&](TransactionCore& transaction) {
      Transaction<Driver> tx{transaction};
      value.emplace(work(tx));
    });
    return std::move(value).value();
  }
}

}  // namespace detail

/// A transaction that Onceward began and will end. Never commit it or roll it back yourself.
template <class Driver>
class Transaction : public AnyTransaction, public IdempotencyTools<Transaction<Driver>> {
 public:
  explicit Transaction(detail::TransactionCore& transaction) noexcept
      : AnyTransaction{transaction} {}

  /// `SQLite::Database&`, `pqxx::work&` or `d1::Batch&`, for your own statements. The settings that
  /// they make end with the handler, or outside one with the transaction.
  [[nodiscard]] typename Driver::Database& db() const {
    return *static_cast<typename Driver::Database*>(native());
  }

  /// Runs `work(tx)` under a savepoint: if it throws, its writes and appends are undone.
  template <class Fn>
  auto transact(Fn work) const {
    return detail::run_typed<Driver>([this](const detail::Work& erased) { run(erased); }, work);
  }
};

namespace detail {

/// For a transaction of another type than those that Onceward begins.
template <class Driver>
struct OwnDriver {
  using Database = typename Driver::OwnTransaction;
};

TransactionCore& transaction_of(Joining& joining);
void note_committed(Joining& joining);

}  // namespace detail

/// The application's own transaction, as `Store::join` gives it. It must not outlive that.
template <class Driver>
class Joined : public Transaction<Driver> {
 public:
  explicit Joined(std::shared_ptr<detail::Joining> joining) noexcept
      : Transaction<Driver>{detail::transaction_of(*joining)}, joining_{std::move(joining)} {}

  /// Call it after your commit, which Onceward cannot see. It runs the `after_commit` signals, and
  /// wakes the relays. Without it they find the events a moment later.
  void committed() const { detail::note_committed(*joining_); }

 private:
  std::shared_ptr<detail::Joining> joining_;
};

}  // namespace onceward
