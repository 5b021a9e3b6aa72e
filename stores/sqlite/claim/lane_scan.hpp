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
};

/// Reads the free rows of a lane that were due by `until`, oldest first. One may be open at a time.
class LaneScan {
 public:
  LaneScan(Leasing& leasing, std::string_view lane, Timestamp until, Cursor after = {},
           bool suspects = false);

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

/// Routes the new rows without a key that are behind `cursor`, and moves that on. Says how many of
/// them no subscription matches.
std::size_t route_new(Leasing& leasing, Cursor& cursor);

}  // namespace onceward::sqlite
