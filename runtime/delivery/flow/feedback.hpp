#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/flow/breaker.hpp"
#include "runtime/delivery/job.hpp"
#include "runtime/store/backend.hpp"

namespace onceward::detail {

/// What an attempt tells its subscriber's gates. That is stored before its settlement, which would
/// otherwise let the next claim through first.
struct Feedback {
  std::size_t subscriber = 0;  ///< Its place in the config.
  EventId event{};
  Sign sign = Sign::none;    ///< For the breaker.
  bool names_delay = false;  ///< Its event waits that long, even if the attempt does not count.
  bool pauses = false;
  /// What a `RetryAfter` holds, and for how long.
  std::optional<std::pair<Scope, Duration>> hold{};
  bool is_committed = false;  ///< The settlement was committed with the effect.
};

/// None if the attempt changes no gate.
std::optional<Feedback> feedback_of(const RelayConfig& config, std::size_t subscriber,
                                    const Concluded& concluded);

struct Heeded {
  /// By their places, the settlements of failures that do not count, as a breaker is open.
  std::vector<std::size_t> spared{};
  bool changes_flow = false;  ///< A hold or a ramp has changed.
};

/// Stores the feedback, each with the place of its settlement, and changes those that it spares.
/// Safe to repeat.
Heeded heed(Backend& backend, const RelayConfig& config,
            std::span<const std::pair<std::size_t, Feedback>> all,
            std::span<Settlement> settlements);

}  // namespace onceward::detail
