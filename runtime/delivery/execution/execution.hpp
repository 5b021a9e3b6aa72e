#pragma once

#include <cstdint>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/execution/assignment.hpp"
#include "runtime/delivery/flow/breaker.hpp"

namespace onceward::detail {

class StoreCore;

enum class Deadlines : std::uint8_t {
  enforced,
  only_of_calls,  ///< Those that a handler has started, and that have not ended when it returns.
};

/// Runs an assignment's jobs on this thread, and gives each its outcome, or hands it over. Nothing
/// that a handler or the database throws escapes; anything else is a crash, and leaves the rest to
/// `abandon`.
void execute(StoreCore& core, const RelayConfig& config, const Subscriber& subscriber,
             Assignment& assignment, FailureStreak& streak, Deadlines deadlines,
             std::stop_token stopping);

}  // namespace onceward::detail
