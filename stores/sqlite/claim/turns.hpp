#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "stores/sqlite/claim/lane_scan.hpp"

namespace onceward::sqlite {

/// Takes a lane's rows, group by group.
struct TurnTaker {
  std::string_view lane;
  Cursor after;
  /// How many more rows it can take.
  std::function<std::size_t()> room;
  /// Leases or routes the rows of a share, and says how many. `groups` share the room.
  std::function<std::size_t(const Share& share, std::size_t groups)> take;
  /// How many rows a group may give, if that is limited.
  std::function<std::size_t(const std::string& group)> allowed{};
  bool stops_after_one_group = false;
};

/// Gives the groups turns by name, starting behind `turn`, until there is no room or they have no
/// more. It moves `turn` on.
void take_turns(Leasing& leasing, const TurnTaker& taker, std::string& turn);

struct ReadyKeys {
  bool without_group = false;
  bool with_group = false;
};
/// Which keys of a lane are ready, other than suspects'. Their first rows may be leased.
ReadyKeys ready_keys(Leasing& leasing, std::string_view lane);

}  // namespace onceward::sqlite
