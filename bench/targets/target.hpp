#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "bench/ledger.hpp"
#include "bench/report.hpp"
#include "bench/settings.hpp"
#include "bench/targets/sql.hpp"
#include "bench/targets/subscribers.hpp"

namespace onceward::bench {

/// The database under test: all that differs between the stores. One thread uses it.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  /// Opens the store on first use. Call `reset` before that, here or in the parent process.
  virtual AnyStore& store() = 0;
  virtual void transact(const std::function<void(AnyTransaction&, Sql&)>& work) = 0;
  /// In a transaction that does nothing else. Once the store is open, any thread may call it.
  virtual void append(std::span<const NewEvent> events) = 0;
  virtual std::unique_ptr<Subscribers> subscribers(RelayOptions options) = 0;

  /// A connection that Onceward knows nothing of.
  virtual Sql& sql() = 0;

  virtual bool has_outbox() = 0;

  /// Creates the bench's tables anew, and deletes every event, timer and subscription.
  virtual void reset() = 0;

  /// Adds rows that are routed and not due: a third processed by `present`, a third due for it
  /// tomorrow, and a third waiting for `absent`. Then vacuums.
  virtual void add_crowd(std::int64_t rows, const std::string& present,
                         const std::string& absent) = 0;

  virtual void analyze_and_checkpoint() = 0;

  /// Holds a snapshot open until the result is destroyed.
  virtual std::unique_ptr<Sql> pin_snapshot() = 0;

  /// Whether a row that is due within the hour awaits a subscriber other than `absent`.
  /// It reads only the indexes of pending rows.
  virtual bool unsettled(const std::string& absent) = 0;

  /// Claims and settles every row for `subscriber` with plain SQL. Calls `delivered` with each
  /// payload, on any thread. Gives the time that it took.
  virtual Clock::duration drain_by_hand(const std::string& subscriber,
                                        const std::function<void(std::string_view)>& delivered) = 0;

  /// Ends the leases of some running rows that have no key, as a step of the database's clock
  /// would. Their workers are not told, so only the fence stops them. Gives how many.
  virtual std::int64_t expire_leases() = 0;

  /// Cuts the connections of this process's children, if the store has any. Gives how many.
  virtual std::int64_t cut_connections() = 0;

  /// The sizes of the outbox on disk.
  virtual Figures sizes() = 0;
};

/// The part of a target that differs only in its types.
template <class Driver, class DriverSql>
class TargetOn : public Target {
 public:
  Store<Driver>& store() final {
    if (!store_) store_.emplace(open());
    return *store_;
  }

  void transact(const std::function<void(AnyTransaction&, Sql&)>& work) final {
    store().transact([&](Transaction<Driver>& tx) {
      DriverSql sql{tx.db()};
      work(tx, sql);
    });
  }

  void append(std::span<const NewEvent> events) final {
    store().transact([&](Transaction<Driver>& tx) { tx.append_all(events); });
  }

  std::unique_ptr<Subscribers> subscribers(RelayOptions options) final {
    return std::make_unique<SubscribersOn<Driver, DriverSql>>(store(), std::move(options));
  }

 private:
  virtual Store<Driver> open() = 0;

  std::optional<Store<Driver>> store_;
};

/// Neither connects until it must.
std::unique_ptr<Target> sqlite_target(const Settings& settings);
std::unique_ptr<Target> postgres_target(const Settings& settings);

}  // namespace onceward::bench
