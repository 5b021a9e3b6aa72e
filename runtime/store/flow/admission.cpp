#include "runtime/store/flow/admission.hpp"

#include <algorithm>

namespace onceward::detail {

void Usage::add_leases(std::int64_t more_handlers, std::int64_t events, Timestamp first_ends) {
  handlers += more_handlers;
  leased += events;
  first_lease_ends = std::min(first_ends, first_lease_ends.value_or(first_ends));
}

Admission admit(const Barrier& barrier, const Usage& usage, const Taker& taker, Timestamp now) {
  using enum Admission::Obstacle;
  if (barrier.held_until > now) return {0, held, barrier.held_until};
  Admission admission;
  if (barrier.ramp) {
    admission.events = std::min(*barrier.ramp - usage.leased, taker.places);
    if (admission.events <= 0) return {0, held, usage.first_lease_ends};
  }
  if (const auto& pace = barrier.pace) {
    admission.events = std::min(admission.events, pace->events - usage.started);
    if (admission.events <= 0)
      return {0, rate, usage.first_started_by.value_or(now) + pace->window};
  }
  if (const auto most = barrier.max_running) {
    // At least one, or a group with a limit of 1 would starve while others keep the worker full.
    const std::int64_t half = std::max<std::int64_t>(*most / 2, 1);
    const std::int64_t handlers =
        std::min(*most - usage.handlers, std::max(taker.places, half - usage.handlers));
    if (handlers <= 0) return {0, max_running, usage.first_lease_ends};
    if (!taker.takes_batch) admission.events = std::min(admission.events, handlers);
  }
  return admission;
}

Barrier barrier_of_group(Barrier own, const Barrier& each_group) {
  if (!own.max_running) own.max_running = each_group.max_running;
  if (!own.pace) own.pace = each_group.pace;
  return own;
}

std::pair<Timestamp, Timestamp> counted_starts(const Pace& pace, Timestamp now) {
  return {now - pace.window, now + 2 * most_slack};
}

}  // namespace onceward::detail
