#pragma once

#include <set>
#include <string_view>

#include "runtime/store/upkeep_backend.hpp"

namespace onceward::detail {

/// What has drifted, and what that does.
std::string_view describe(Drift drift);

/// Rebuilds what has drifted, and says what that was.
std::set<Drift> rebuild_what_drifted(UpkeepBackend& upkeep, Depth depth);

}  // namespace onceward::detail
