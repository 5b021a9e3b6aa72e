#pragma once

#include <cstddef>
#include <cstdint>

#include "bench/run.hpp"

// The lives of the processes that `timer-chaos` starts.
//
// Its clients take numbered steps, two for each timer. An even one sets the next timer. An odd one
// replaces or cancels a timer that was set a moment ago, and so may be firing. A setting's payload
// has the number of its step.

namespace onceward::bench {

/// Client `c` takes the steps with `n % timer_clients == c`. The last one uses plain SQL.
inline constexpr int timer_clients = 3;
inline constexpr std::int64_t steps_per_timer = 2;

/// What a run logs as effects, in the transactions that it is about.
enum class TimerRecord : std::uint8_t {
  fired,        ///< The steps of some events.
  fired_early,  ///< Those of them that were appended before their time.
  set,          ///< The timer, the step, and the row's `created_at`.
  cancelled,    ///< The timer, if that was in time.
};

void fire_timers_in_chaos(const Run& run);
void set_timers_in_chaos(const Run& run, int slot);

}  // namespace onceward::bench
