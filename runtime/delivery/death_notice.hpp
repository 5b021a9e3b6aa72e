#pragma once

#include <string_view>
#include <vector>

#include "runtime/store/claim.hpp"

namespace onceward::detail {

/// The events that tell that `row` has died of `error`: one under `id` for whoever subscribes to
/// dead letters, and one for the subscriber's `on_dead`. `subscriber` is empty if the row has none.
/// The death of such an event has no notice.
std::vector<DeathNotice> notices_of(const ClaimedRow& row, std::string_view subscriber,
                                    const std::string& error, const EventId& id);

}  // namespace onceward::detail
