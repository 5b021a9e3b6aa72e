#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/limits.hpp>
#include <onceward/transaction.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace onceward {

namespace detail {
class StoreCore;
}

/// Rows by state. An event has one row until it is routed, and then one for each subscriber.
struct Counts {
  std::int64_t pending = 0;
  std::int64_t running = 0;  ///< Under a live lease.
  std::int64_t processed = 0;
  std::int64_t failed = 0;  ///< Dead letters.
  /// How long the oldest pending row has waited. A deliberate delay does not count.
  Duration oldest_pending{};
};

struct SubscriberStatus {
  std::string name;
  bool paused = false;
  Counts counts{};
  /// Set while a breaker or a `RetryAfter` holds it: when it next tries an event.
  std::optional<Timestamp> held_until{};
  Limit all{};  ///< These two are in force.
  Limit each_group{};
  bool breaker_open = false;
  std::int64_t held_groups = 0;  ///< Those that a `RetryAfter` holds.
};

struct Status {
  Counts counts{};
  /// By name. A pending row that is not routed yet counts for each subscriber that it will go to.
  std::vector<SubscriberStatus> subscribers{};
};

/// How long the cleaner keeps things. It never deletes a pending row or a dead letter.
struct Retention {
  Duration processed = std::chrono::days{7};
  /// Also operation ids, events' own ids, stored responses and the records of discards.
  Duration receipts = std::chrono::days{30};
  /// Events with these tags are never cleaned. Each is an exact tag, or a prefix and `*`.
  std::vector<std::string> keep{};

  bool operator==(const Retention&) const = default;
};

/// What one retention pass deleted.
struct Cleaned {
  std::int64_t events = 0;
  std::int64_t receipts = 0;    ///< With the records of discards.
  std::int64_t operations = 0;  ///< Operation ids, events' own ids and stored responses.
};

/// What opening a store does about its tables.
enum class Migrate : std::uint8_t {
  automatically,  ///< Creates or upgrades them, and creates receipts tables when they are needed.
  never,          ///< Runs no DDL and creates no file. Refuses a database that is not up to date.
};

/// The part of a store that is the same on every database. Copies share the connections, which
/// close with the last copy or relay. Thread-safe. Do not use a store across `fork`.
/// A call that the database fails throws `StoreError`, or one of its kinds.
class AnyStore {
 public:
  explicit AnyStore(std::shared_ptr<detail::StoreCore> core) noexcept : core_{std::move(core)} {}

  /// Wakes the relays, here and in other processes. Call it after you commit a transaction of your
  /// own. Without it they find the events a moment later, or on D1 at their next poll. Never blocks
  /// on the database.
  void nudge() const;

  /// As `AnyTransaction::cancel`, in a transaction of its own or the one that this thread has open.
  bool cancel(
      std::string_view timer) const;  // NOLINT(modernize-use-nodiscard): many need no answer.

  /// Reads every row. `Operations::backlog` is the cheaper call to poll.
  [[nodiscard]] Status status() const;

  /// Makes one retention pass, in small transactions. If the database refuses to delete some rows,
  /// it deletes the others, and then throws a `StoreError` that counts both.
  Cleaned cleanup();

  [[nodiscard]] Retention retention() const;

  /// Stores the retention for every process, but none shorter than the program of a live worker has
  /// set. Throws `InvalidInput` unless all receipts would outlive processed rows.
  /// An empty `keep` leaves the stored one as it is.
  void set_retention(const Retention& retention);
  /// Empties `keep`, but for the tags that a live worker asks for.
  void stop_keeping();

  /// Creates and registers `<slice>_receipts` ahead of its first use. With `receipts`, the slice
  /// keeps them for that long and not for the store's retention.
  void add_slice(std::string_view slice, std::optional<Duration> receipts = {});

  /// Wraps each later append of this store and its copies in `middleware(events, next)`, which may
  /// change the events before it calls `next()`. The first that you add is the outermost.
  void around(std::function<void(std::span<NewEvent> events, const Next& next)> middleware) const;

 protected:
  void run(const detail::Work& work) const;
  EventId append_on(void* native, const NewEvent& event) const;
  [[nodiscard]] std::shared_ptr<detail::Joining> join_on(void* own, void* database) const;

 private:
  friend detail::Access;

  std::shared_ptr<detail::StoreCore> core_;
};

/// An outbox in one database. `sqlite::open`, `postgres::open` and `d1::open` make one.
template <class Driver>
class Store : public AnyStore, public IdempotencyTools<Store<Driver>> {
 public:
  explicit Store(std::shared_ptr<detail::StoreCore> core) noexcept : AnyStore{std::move(core)} {}

  /// Runs `work(tx)` in one transaction, commits it, and returns what `work` returned.
  /// `work` runs again on contention, so it must have no effect outside the database.
  /// Inside another transaction of this store, a handler's included, it joins that one.
  /// Throws `CommitUnknown` if the connection is lost during COMMIT.
  template <class Fn>
  auto transact(Fn work) const {
    return detail::run_typed<Driver>([this](const detail::Work& erased) { run(erased); }, work);
  }

  /// Appends in a transaction of your own, on a `SQLite::Database`, a `pqxx` transaction or a
  /// `d1::Batch`. Throws `InvalidInput` if none is open there.
  EventId append(typename Driver::OwnTransaction& transaction, const NewEvent& event) const {
    return append_on(&transaction, event);
  }

  template <detail::MeantAsEvent E>
  EventId append(typename Driver::OwnTransaction& transaction, const E& event,
                 AppendOptions options = {}) const {
    return append_on(&transaction, encode(event, std::move(options)));
  }

  /// Gives every tool of `transact` inside a transaction of your own, which you commit or roll
  /// back. Nothing is retried, and the driver's errors pass unchanged, so that your own retries
  /// work. Throws `InvalidInput` if no transaction is open there.
  template <class Own>
  [[nodiscard]] auto join(Own& transaction) const {
    using Base = typename Driver::OwnTransaction;
    using Database = typename Driver::Database;
    static_assert(std::is_convertible_v<Own*, Base*>,
                  "join takes your pqxx transaction, or the SQLite::Database that has one open, or "
                  "your d1::Batch");
    if constexpr (std::is_convertible_v<Own*, Database*>) {
      Database* const database = &transaction;
      return Joined<Driver>{join_on(static_cast<Base*>(database), database)};
    } else if constexpr (std::is_convertible_v<Own*, Base*>) {
      Base* const own = &transaction;
      return Joined<detail::OwnDriver<Driver>>{join_on(own, own)};
    }
  }
};

}  // namespace onceward
