#pragma once

#include <onceward/options.hpp>
#include <span>

#include "runtime/store/registry.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// A subscriber as a relay or an operator gives it.
struct SubscriberRequest {
  std::string name;
  std::vector<std::string> tags;
  std::optional<Start> start{};
  std::optional<std::string> formerly{};
  /// Whether `start` is among its own options. An operator does not know.
  std::optional<bool> has_start{};
  /// As in `Registry`. An operator does not know that either.
  std::optional<bool> can_rebuild{};
  bool keeps_receipts = false;
  /// Set if it has been subscribed since then, and someone has deleted the record. It gets the
  /// events since then that were routed without it, whatever its `start` says.
  std::optional<Timestamp> subscribed_since{};
};

/// Records the subscribers, all or none, makes the receipts tables that they need, and gives the
/// registry as it then is. Those that are behind in it need `catch_up` before their first claim.
/// Throws `InvalidInput`, having changed nothing, if one has missed events and has no `start`, or
/// if its names do not fit those that are recorded.
Registry subscribe(StoreCore& core, std::span<const SubscriberRequest> subscribers);

}  // namespace onceward::detail
