#pragma once

#include "actors/caf/crew.hpp"

namespace onceward::detail {

/// Runs a relay's actors in a CAF actor system, all on this thread, until a `Stop` has
/// left them quiet, or `settle_time` after its grace period. Their tasks go to `crew`, so this
/// thread never waits for a handler, the store or the log.
void host_on_caf(const SharedContext& context, const std::shared_ptr<Letterbox>& letterbox,
                 Crew& crew, Duration settle_time);

}  // namespace onceward::detail
