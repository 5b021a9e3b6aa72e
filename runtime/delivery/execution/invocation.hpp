#pragma once

#include "runtime/delivery/config/relay_config.hpp"

namespace onceward::detail {

class Assignment;
class Epilogue;

/// What middleware can change of an attempt. The events of its deliveries must not be `const`.
struct AttemptState {
  Epilogue* epilogue = nullptr;      ///< Set if the relay has middleware.
  Assignment* assignment = nullptr;  ///< Set if a subscriber may read the events meanwhile.
};

/// Calls `body`, which is a handler or a commit's effect, through the relay's middleware. What it
/// appends inherits headers from the invocation's events.
void invoke_wrapped(const RelayConfig& config, const Invocation& invocation, const Next& body);

/// The same for the effect that a `calls` handler commits.
void invoke_commit(const RelayConfig& config, const Delivery& delivery,
                   TransactionCore& transaction, const Work& effect, const AttemptState& state);

}  // namespace onceward::detail
