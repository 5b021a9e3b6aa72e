#include "runtime/delivery/timers/firing.hpp"

#include <algorithm>
#include <onceward/redact.hpp>

namespace onceward::detail {
namespace {

constexpr std::size_t payload_bytes_per_firing = std::size_t{8} << 20U;

TimerCursor after_refusal(TimerCursor cursor, const Timer& first, const StoreError& error,
                          const Log& log) {
  constexpr int most_logged = 10;
  if (cursor.timers > 1) {
    cursor.timers /= 2;
    return cursor;
  }
  cursor.after = TimerPlace::of(first);
  if (++cursor.refused <= most_logged) {
    log.error("the database refuses a timer's event, so the timer waits; mend that, or cancel it",
              {{"timer", first.name}, {"error", redacted(error.what())}});
  }
  return cursor;
}

}  // namespace

Fired fire_some(StoreCore& core, const Log& log, TimerCursor cursor, const std::stop_token& stop) {
  TimerBackend& backend = core.backend().timers();
  const TimerPage page = backend.list(cursor.after, 1, TimerReader::relay);
  Fired step{.cursor = cursor, .looked_at = page.at};
  if (page.timers.empty()) return step;
  const Timer& first = page.timers.front();
  step.next_due = std::clamp(first.due_at, page.at, page.at + limits::duration) - page.at;
  const Timestamp due_by = std::min(page.at, cursor.until);
  if (first.due_at > due_by) return step;

  core.env().reach(Failpoint::before_firing);
  try {
    step.timers =
        backend.fire({cursor.after, due_by, cursor.timers, payload_bytes_per_firing, stop});
  } catch (const StoreError& error) {
    if (is_transient(error) || stop.stop_requested()) throw;
    step.cursor = after_refusal(std::move(cursor), first, error, log);
    step.is_unfinished = true;
    return step;
  }
  if (step.timers > 0) core.nudge();
  core.env().reach(Failpoint::after_firing);
  step.is_unfinished = step.timers == cursor.timers;
  step.cursor.timers = std::min(2 * cursor.timers, timers_per_firing);
  return step;
}

bool fire_all(StoreCore& core, const Log& log, const std::stop_token& stop) {
  bool any_fired = false;
  for (TimerCursor cursor; !stop.stop_requested();) {
    Fired step = fire_some(core, log, std::move(cursor), stop);
    if (!step.is_unfinished && step.timers == 0) break;
    any_fired |= step.timers > 0;
    cursor = std::move(step.cursor);
    cursor.until = std::min(cursor.until, step.looked_at);
  }
  return any_fired;
}

}  // namespace onceward::detail
