#pragma once

#include <onceward/options.hpp>

#include "runtime/operations/flow/gates.hpp"
#include "runtime/store/registry.hpp"

namespace onceward::detail {

/// Stores the limits in a starting worker's options, for all workers of the subscriber. If they
/// have no breaker, it forgets the breaker's state. The subscriber takes over the overrides and
/// holds of its former names. It uses the database only where `gates`, read just before, need a
/// change.
void configure_gates(Backend& backend, const Gates& gates, const Recipient& subscriber,
                     const SubscriberOptions& options);

}  // namespace onceward::detail
