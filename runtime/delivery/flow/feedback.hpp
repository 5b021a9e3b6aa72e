#pragma once

#include <atomic>
#include <memory>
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

  /// What came of it. All copies share this, so that a settlement which is tried again, by any
  /// settler, does not lengthen a hold or count twice.
  struct Hearing {
    std::atomic<bool> is_over{false};
    /// Not negative if the failure does not count, as a breaker is open: how long its event waits.
    std::atomic<Duration> spared_for{Duration{-1}};
  };
  std::shared_ptr<Hearing> hearing = std::make_shared<Hearing>();

  /// Makes the attempt's settlement what it is to be after the hearing.
  void amend(Settlement& settlement) const;
};

/// None if the attempt changes no gate.
std::optional<Feedback> feedback_of(const RelayConfig& config, std::size_t subscriber,
                                    const Concluded& concluded);

/// Stores the feedback that has not been heard yet, each with the place of its settlement. Says
/// whether a hold or a ramp has changed.
bool heed(Backend& backend, const RelayConfig& config,
          std::span<const std::pair<std::size_t, Feedback>> all,
          std::span<const Settlement> settlements);

}  // namespace onceward::detail
