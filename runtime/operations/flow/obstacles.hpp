#pragma once

#include <onceward/operations.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/operations/flow/gates.hpp"
#include "runtime/operations/waiting/rules.hpp"

/// What a subscriber's gates keep back, for `why`, the backlog and `doctor`.
namespace onceward::detail {

/// Why the subscriber's gates would not let a due event of that group through now, if they would
/// not.
std::optional<Explanation> obstacle_to(FlowBackend& backend, const std::string& subscriber,
                                       const std::optional<std::string>& group, Timestamp now);

/// Whether its limits or its groups' holds explain why rows have been due for long. They do not if
/// those rows lack a worker that is well.
bool waits_for_limits(Backend& backend, const std::string& subscriber, const SubscriberGates& gates,
                      const SubscriberCensus& rows, const Census& census);

/// As in `the group "acme"`, or `the subscriber`.
std::string describe(const Scope& scope);

/// A sentence or two on a gate that is held at `now`, with the error that led to that. It holds
/// `whom`.
std::string describe_hold(const Gate& gate, std::string_view whom, Timestamp now);

}  // namespace onceward::detail
