#include "runtime/delivery/timers/firing.hpp"

#include <algorithm>
#include <onceward/redact.hpp>

namespace onceward::detail {
namespace {

constexpr std::size_t payload_bytes_per_firing = std::size_t{8} << 20U;

TimerCursor after_refusal(const TimerCursor& cursor, const Timer& first, const StoreError& error,
                          const Log& log) {
  if (cursor.timers > 1) return {cursor.after, cursor.timers / 2};
  log.error("the database refuses a timer's event, so the timer waits; mend that, or cancel it",
            {{"timer", first.name}, {"error", redacted(error.what())}});
  return {TimerPlace::of(first), 1};
}

}  // namespace

Fired fire_some(StoreCore& core, const Log& log, TimerCursor cursor, const std::stop_token& stop) {
  TimerBackend& backend = core.backend().timers();
  const TimerPage page = backend.list(cursor.after, 1, TimerReader::relay);
  if (page.timers.empty()) return {std::move(cursor)};
  const Timer& first = page.timers.front();
  if (first.due_at > page.at) {
    return {.cursor = std::move(cursor),
            .next_due = std::min(first.due_at, page.at + limits::duration) - page.at};
  }

  core.env().reach(Failpoint::before_firing);
  std::size_t fired = 0;
  try {
    fired = backend.fire({cursor.after, page.at, cursor.timers, payload_bytes_per_firing, stop});
  } catch (const StoreError& error) {
    if (is_transient(error) || stop.stop_requested()) throw;
    return {after_refusal(cursor, first, error, log), 0, true, Duration::zero()};
  }
  core.env().reach(Failpoint::after_firing);
  if (fired > 0) core.nudge();
  const bool was_full = fired == cursor.timers;
  cursor.timers = std::min(2 * cursor.timers, timers_per_firing);
  return {std::move(cursor), fired, was_full, Duration::zero()};
}

void fire_all(StoreCore& core, const Log& log, const std::stop_token& stop) {
  Fired last{.is_unfinished = true};
  while ((last.is_unfinished || last.timers > 0) && !stop.stop_requested()) {
    last = fire_some(core, log, std::move(last.cursor), stop);
  }
}

}  // namespace onceward::detail
