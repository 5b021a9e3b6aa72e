#pragma once

#include <stop_token>

#include "actors/caf/crew.hpp"

namespace onceward::detail {

/// Runs a relay's actors in a CAF actor system, all on this thread, until a `Stop` has
/// left them quiet, or `settle_time` after its grace period. Their tasks go to `crew`, so this
/// thread never waits for a handler, the store or the log. It fires `begun` first, or else
/// returns at once because CAF cannot start a thread.
void host_on_caf(const SharedContext& context, const std::shared_ptr<Letterbox>& letterbox,
                 Crew& crew, Duration settle_time, std::stop_source& begun);

/// Whether this version of CAF needs a thread of its own.
bool host_can_lack_thread();

}  // namespace onceward::detail
