#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/store/backend.hpp"
#include "stores/d1/connection/database.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

/// The parts of the D1 store.
namespace onceward::d1 {

// schema.cpp
void migrate(Database& database, const sqlite_dialect::SqlUpkeep& upkeep, Migrate migrate);
void ensure_slice(Database& database, std::string_view slice, Migrate migrate);

// session.cpp
std::unique_ptr<detail::Session> begin_session(Database& database, Migrate migrate,
                                               const detail::SessionOptions& options);
std::unique_ptr<detail::Session> borrow_session(Database& database, Migrate migrate, Batch& batch);

// settle.cpp
void settle(Database& database, std::span<const detail::Settlement> settlements);
/// For a row that was not processed. `now` is asked of the database if it is needed and not set.
void add_end_of_lease(Batch& batch, Database& database, const detail::Settlement& settlement,
                      std::optional<Timestamp>& now);
std::vector<detail::RowRef> renew(Database& database, std::span<const detail::Renewal> renewals);
/// Marks those of the rows processed whose fence is not stale.
Statement process(const Database& database, std::span<const detail::RowRef> rows);
/// Those of the rows whose fence is stale.
std::vector<EventId> stale(Database& database, std::span<const detail::RowRef> rows,
                           const Sending& sending);
/// Fails its batch with the alarm `taken_over` if there are any.
Statement guard_fences(std::span<const detail::RowRef> rows);
inline constexpr std::string_view taken_over = "onceward: the lease was taken over";

// claim.cpp
/// Makes each claim as one batch. Thread-safe.
class Claims {
 public:
  explicit Claims(Database& database) : database_{&database} {}

  detail::Claim claim(const detail::ClaimRequest& request);

  /// The appended rows that are retained, in append order.
  std::vector<detail::ClaimedRow> appended();

 private:
  /// What D1's clock said, during a request that began at `asked`.
  struct Reading {
    Timestamp time;
    detail::SteadyTime asked;
    detail::SteadyTime answered;
  };

  /// The earliest and the latest that D1's clock can show.
  std::pair<Timestamp, Timestamp> present();

  Database* database_;
  std::mutex mutex_;
  std::optional<Reading> clock_;
  /// The fences of claims whose replies were lost.
  std::deque<detail::Fence> lost_;
};

}  // namespace onceward::d1
