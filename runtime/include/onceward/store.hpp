#pragma once

#include <cstdint>
#include <memory>
#include <onceward/transaction.hpp>
#include <optional>
#include <string>
#include <string_view>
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
  /// own; without it they find the events at their next poll. Never blocks on the database.
  void nudge() const;

  /// Reads every row. `Operations::backlog` is the cheaper call to poll.
  [[nodiscard]] Status status() const;

  /// Makes one retention pass, in small transactions. If the database refuses to delete some rows,
  /// it deletes the others, and then throws a `StoreError` that counts both.
  Cleaned cleanup();

  [[nodiscard]] Retention retention() const;

  /// Stores the retention for every process, but none shorter than the program of a live worker has
  /// set. Throws `InvalidInput` unless all receipts would outlive processed rows.
  void set_retention(Retention retention);

  /// Creates and registers `<slice>_receipts` ahead of its first use. With `receipts`, the slice
  /// keeps them for that long and not for the store's retention.
  void add_slice(std::string_view slice, std::optional<Duration> receipts = {});

 protected:
  void run(const detail::Work& work) const;
  EventId append_on(void* native, const NewEvent& event) const;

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
};

}  // namespace onceward
