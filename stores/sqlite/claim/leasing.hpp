#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/store/census.hpp"
#include "stores/sqlite/claim/candidate.hpp"
#include "stores/sqlite/claim/gates.hpp"
#include "stores/sqlite/claim/row_writes.hpp"

namespace onceward::sqlite {

/// A claim in the making: what it has room for, and the rows that it routes and leases.
/// No query sees those changes before `store`.
class Leasing {
 public:
  /// The index of a `Demand`.
  using DemandIndex = std::size_t;

  Leasing(Statements& statements, const detail::ClaimRequest& asked, const detail::Env& env);

  Statements& sql;
  const detail::ClaimRequest& request;
  const Timestamp now;
  detail::Claim claim;

  /// How many more rows the demand can take, of the suspects or of the others.
  [[nodiscard]] std::size_t room(DemandIndex demand, bool suspects = false) const;
  /// Whether the demand has the bytes for the row. If not, the claim says what it needs.
  bool fits(DemandIndex demand, const detail::ClaimedRow& row);
  [[nodiscard]] bool handles(DemandIndex demand, std::string_view tag) const;
  /// The demand that can take a subscriber's row with this tag now, if any.
  [[nodiscard]] std::optional<DemandIndex> taker(std::string_view subscriber,
                                                 std::string_view tag) const;
  /// From now on the demand takes no new row where it lies.
  void close(DemandIndex demand) { room_[demand].is_closed = true; }
  void cut_room(DemandIndex demand, std::size_t rows) {
    room_[demand].rows = std::min(room_[demand].rows, rows);
  }
  /// None unless the demand had room at first, and its subscriber has a gate.
  [[nodiscard]] std::optional<Gates>& gates(DemandIndex demand) { return room_[demand].gates; }
  /// False for a suspect whose group's gate is shut. Other rows come to their groups' turns.
  bool may_pass(DemandIndex demand, const Candidate& row);
  [[nodiscard]] bool is_free(const Candidate& row) const { return row.is_free(now, request.skip); }

  /// The subscribers of a tag, by name. The first gets the appended row, and the others copies.
  const std::vector<std::string>& targets(const std::string& tag);

  /// With no demand, the row is one that no subscription matches.
  void lease(detail::ClaimedRow row, std::optional<DemandIndex> demand);
  void lease_copy(detail::ClaimedRow row, DemandIndex demand);

  /// Puts the row, or a copy of it, in a subscriber's lane, or with none in the unmatched one.
  void queue(std::int64_t rowid, std::optional<std::string_view> subscriber,
             std::optional<std::int64_t> position = {});
  void queue_copy(std::int64_t rowid, const std::string& subscriber,
                  std::optional<std::int64_t> position = {});

  void store() { writes_.store(sql, claim.rows); }

 private:
  /// What a demand can still take.
  struct Room {
    std::size_t rows = 0;
    std::size_t bytes = 0;
    bool suspect = false;
    bool is_closed = false;
    std::optional<Gates> gates{};
  };

  [[nodiscard]] std::optional<DemandIndex> demand_of(std::string_view subscriber) const;
  void take_write_lock();
  void add(detail::ClaimedRow row, std::optional<DemandIndex> demand);

  RowWrites writes_;
  bool has_write_lock_ = false;
  std::unordered_map<std::string_view, DemandIndex> demands_;
  std::vector<Room> room_;
  std::vector<detail::Census::Subscription> subscriptions_;
  std::map<std::string, std::vector<std::string>> targets_;
};

/// Gives new keyed rows their subscribers and positions, in append order, whether due or not.
void route_keyed(Leasing& leasing);

/// Among a lane's first ready keys, deletes those that have no rows left, and gives the others the
/// group of their first row. A shut gate keeps `take_keys` from doing so.
void tidy_keys(Leasing& leasing, std::string_view lane);

/// Among a lane's first keys that are marked as suspects', unmarks those that no longer start with
/// one. Their rows would otherwise wait until the demand may take a suspect.
void acquit_keys(Leasing& leasing, std::string_view lane);

/// A requeue, a replay or a rebuild makes keys that are ready at 0, and have no group. This gives
/// the first of them the group of their first row, and makes them ready at -1, so that it meets
/// each once.
void group_woken_keys(Leasing& leasing, std::string_view lane);

/// Which of a lane's rows to take.
struct Share {
  Timestamp until{};  ///< Those that were due by then.
  bool suspects = false;
  std::string group{};  ///< Empty for the rows that have none, and for suspects.
  std::size_t rows = std::numeric_limits<std::size_t>::max();
  /// Spread them over this many keys, in place of the demand's.
  std::optional<std::size_t> keys{};
};

/// Leases runs of the first rows of the demand's keys. Says how many rows.
std::size_t take_keys(Leasing& leasing, Leasing::DemandIndex demand, const Share& share);

}  // namespace onceward::sqlite
