#pragma once

#include <onceward/log.hpp>
#include <optional>
#include <stop_token>

#include "runtime/store/timer_backend.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// The most timers that one commit fires.
inline constexpr std::size_t timers_per_firing = 1000;

/// How far a relay has come with the timers. If the database refuses a firing, as a trigger of the
/// application's may, smaller ones find the timer that is to blame. That one is then passed over.
struct TimerCursor {
  TimerPlace after{};
  std::size_t timers = timers_per_firing;
  int refused = 0;                     ///< How many it has passed over.
  Timestamp until = Timestamp::max();  ///< It leaves the timers that are due later.
};

/// What one step has found.
struct Fired {
  TimerCursor cursor{};  ///< For the next step.
  std::size_t timers = 0;
  bool is_unfinished = false;  ///< The next step need not wait.
  /// How long until the first timer is due, or zero if it was. None if there are no timers.
  std::optional<Duration> next_due{};
  Timestamp looked_at{};  ///< By the database's clock.
};

/// Looks at the first timer, and if that is due, fires one batch and nudges the relays.
/// Throws the errors of the store that may pass by themselves.
Fired fire_some(StoreCore& core, const Log& log, TimerCursor cursor, const std::stop_token& stop);

/// Repeats that for the timers that were due when it began. Says whether any has fired.
bool fire_all(StoreCore& core, const Log& log, const std::stop_token& stop);

}  // namespace onceward::detail
