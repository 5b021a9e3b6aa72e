#pragma once

#include "actors/caf/crew.hpp"

namespace onceward::detail {

/// Runs a relay's actors in a CAF actor system, all on this thread, until the letter `End`. Their
/// tasks go to `crew`, so this thread never waits for a handler, the store or the log.
void host_on_caf(const SharedContext& context, Letterbox& letterbox, Crew& crew);

}  // namespace onceward::detail
