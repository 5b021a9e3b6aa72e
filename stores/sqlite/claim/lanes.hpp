#pragma once

#include "stores/sqlite/claim/lane_scan.hpp"

/// The ways to fill a demand from its subscriber's own lane and keys.
namespace onceward::sqlite {

/// Whether a suspect may be due in the lane, or among its keys.
bool has_suspect(Leasing& leasing, std::string_view lane);

/// Takes a suspect, and the rows without a group that were due by `until`. It moves `cursor` on.
void take_routed(Leasing& leasing, Leasing::DemandIndex demand, Timestamp until, Cursor& cursor);

/// Takes a suspect, and the rows of each group in turn, as far as the gates allow.
void take_in_turns(Leasing& leasing, Leasing::DemandIndex demand, Cursor after);

}  // namespace onceward::sqlite
