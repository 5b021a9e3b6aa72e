#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/store/claim.hpp"
#include "stores/sqlite/claim/row_run.hpp"
#include "stores/sqlite/connection/statements.hpp"

namespace onceward::sqlite {

/// The lane of rows that no subscription matches.
inline constexpr std::string_view unmatched_lane = "*";

/// Collects a claim's writes, to make them a run of rows at a time.
class RowWrites {
 public:
  using Position = std::optional<std::int64_t>;

  RowWrites(const detail::ClaimRequest& request, Timestamp now, const detail::Env& env)
      : request_{request}, now_{now}, env_{env} {}

  /// With no demand, the row is one that no subscription matches.
  void lease(std::int64_t rowid, const detail::Demand* demand, int attempt);
  /// To a subscriber's lane, or with none to the unmatched one.
  void move(std::int64_t rowid, std::optional<std::string_view> subscriber, Position position);
  void copy(std::int64_t rowid, const std::string& subscriber, Position position);
  /// The copy is leased, and is to be the claim's row number `claimed`.
  void lease_copy(std::int64_t rowid, const detail::Demand& demand, std::size_t claimed);

  /// Makes the writes so far, and gives the leased copies among `claimed` their ids and rowids.
  void store(Statements& sql, std::vector<detail::ClaimedRow>& claimed);

 private:
  /// Rows whose positions, if they have any, are consecutive too.
  struct PlacedRun {
    RowRun rows;
    Position first_position;

    bool extend(std::int64_t rowid, Position position);
  };

  struct Lease {
    std::int64_t rowid;
    const detail::Demand* demand;
    int attempt;
  };

  struct Move {
    PlacedRun run;
    std::optional<std::string> subscriber;
  };

  struct Copy {
    PlacedRun run;
    const detail::Demand* demand;
    std::vector<std::size_t> claimed{};
  };

  Copy& add_copy(std::int64_t rowid, const std::string& subscriber, Position position,
                 const detail::Demand* demand);
  void store_leases(Statements& sql, std::vector<Lease> leases) const;
  void store(Statements& sql, const std::string& subscriber, const Copy& copy,
             std::vector<detail::ClaimedRow>& claimed) const;

  const detail::ClaimRequest& request_;
  Timestamp now_;
  const detail::Env& env_;
  std::vector<Lease> leases_;
  std::vector<Move> moves_;
  std::map<std::string, std::vector<Copy>> copies_;
};

}  // namespace onceward::sqlite
