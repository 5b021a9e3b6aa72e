#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "stores/sqlite/claim/leasing.hpp"

namespace onceward::sqlite {

inline constexpr std::string_view new_lane;

/// A place in a lane.
struct Cursor {
  std::int64_t available_at = std::numeric_limits<std::int64_t>::min();
  std::int64_t rowid = 0;

  auto operator<=>(const Cursor&) const = default;
};

/// Reads free rows of a lane, oldest first. One of each kind may be open at a time.
class LaneScan {
 public:
  LaneScan(Leasing& leasing, std::string_view lane, const Share& share, Cursor after = {});

  struct AnyGroup {};
  /// Reads the due rows that have a group, and are no suspects.
  LaneScan(Leasing& leasing, std::string_view lane, AnyGroup /*kind*/, Cursor after);

  /// Moves to the next row, if there is one.
  bool next();

  [[nodiscard]] Candidate row() const { return Candidate{query_}; }
  [[nodiscard]] Cursor place() const {
    return {row().available_at().time_since_epoch().count(), row().rowid()};
  }

 private:
  const Leasing* leasing_;
  Query query_;
};

/// What a lane has behind a cursor that is free and due, and no suspect.
struct Oldest {
  std::optional<Cursor> place{};  ///< Just before the first such row.
  bool has_groups = false;
};
Oldest oldest_of(Leasing& leasing, std::string_view lane, Cursor after);

/// Routes at least `rows` of the new rows without a key that are behind `cursor`, and moves that
/// on. Says how many of them no subscription matches.
std::size_t route_new(Leasing& leasing, std::size_t rows, const Oldest& oldest, Cursor& cursor);

}  // namespace onceward::sqlite
