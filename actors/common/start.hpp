#pragma once

#include "actors/common/context.hpp"
#include "runtime/store/upkeep_backend.hpp"
#include "runtime/transaction/store_core.hpp"

/// What a relay does to the database before it claims.
namespace onceward::detail {

/// Checks the database, rebuilds what has drifted, and records the subscribers.
/// Throws `UnfitDatabase`, and as `subscribe` does.
void prepare_to_claim(StoreCore& core, Context& context);

/// Records the subscriptions in the store, and notes in `context` which subscribers are behind.
/// Called again, it restores those that were deleted. Throws as `subscribe` does.
void record_subscribers(StoreCore& core, Context& context);

/// Says whether anything had drifted.
bool rebuild_and_log(StoreCore& core, const Context& context, Depth depth);

}  // namespace onceward::detail
