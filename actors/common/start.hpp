#pragma once

#include <span>

#include "actors/common/context.hpp"
#include "runtime/store/registry.hpp"
#include "runtime/store/upkeep_backend.hpp"
#include "runtime/transaction/store_core.hpp"

/// What a relay does to the database before it claims.
namespace onceward::detail {

/// Checks the database, rebuilds what has drifted, and records the subscribers.
/// It notes in `context` which of them are behind.
/// Throws `UnfitDatabase`, and as `subscribe` does.
void prepare_to_claim(StoreCore& core, Context& context);

/// As `subscribe`, for some of the relay's subscribers. After the start, it restores subscriptions
/// that someone has deleted, which then need `catch_up`.
Registry record_subscribers(StoreCore& core, Context& context,
                            std::span<const Subscriber* const> subscribers);

/// Those of its tags that no operator has unsubscribed. Only a start brings the others back.
std::vector<std::string> tags_not_ended(StoreCore& core, const Subscriber& subscriber);

/// Says whether anything had drifted.
bool rebuild_and_log(StoreCore& core, const Context& context, Depth depth);

}  // namespace onceward::detail
