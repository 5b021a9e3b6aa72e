#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

/// Answers the step that the timekeeper has asked for, and gives the time until its next.
SteadyDuration rest_after(Rig& timekeeper, const Fired& fired) {
  timekeeper.take_task<FireTimers>();
  timekeeper.give(fired);
  return timekeeper.ring();
}

TEST_CASE("the timekeeper sleeps until the first timer is due, but for at most a poll") {
  Rig timekeeper{Role::timekeeper};
  CHECK(rest_after(timekeeper, {}) == 1s);
  CHECK(rest_after(timekeeper, {.next_due = 300ms}) == 300ms);
  CHECK(rest_after(timekeeper, {.next_due = 1h}) == 1s);
}

TEST_CASE("the timekeeper goes on at once after a full batch, and otherwise lets timers gather") {
  Rig timekeeper{Role::timekeeper};
  CHECK(rest_after(timekeeper, {.timers = 1000, .is_unfinished = true, .next_due = 0s}) == 0s);
  CHECK(rest_after(timekeeper, {.timers = 3, .next_due = 0s}) == 20ms);
  CHECK(rest_after(timekeeper, {.timers = 0, .next_due = 0s}) == 20ms);
}

TEST_CASE("the timekeeper rests longer after a slow look, but not after a slow firing") {
  Rig timekeeper{Role::timekeeper};
  timekeeper.env->time += 100ms;
  CHECK(rest_after(timekeeper, {.next_due = 1ms}) == 500ms);
  timekeeper.env->time += 100ms;
  CHECK(rest_after(timekeeper, {.next_due = 0s}) == 20ms);
}

TEST_CASE("a wake brings the timekeeper's next look forward, and an outage puts it back") {
  Rig timekeeper{Role::timekeeper};
  timekeeper.take_task<FireTimers>();
  timekeeper.give(Fired{});
  timekeeper.give(Wake{});
  CHECK(timekeeper.ring() == 20ms);
  timekeeper.take_task<FireTimers>();
  timekeeper.give(outage());
  CHECK(timekeeper.context.status.store_error() == "down");
  CHECK(timekeeper.ring() == 50ms);
  rest_after(timekeeper, {});
  CHECK_FALSE(timekeeper.context.status.store_error());
}

TEST_CASE("the timekeeper tries a refused timer again after ten polls") {
  Rig timekeeper{Role::timekeeper};
  const TimerCursor past_it{.after = {.name = "refused"}, .refused = 1};
  rest_after(timekeeper, {.cursor = past_it, .is_unfinished = true, .next_due = 0s});
  for (int poll = 0; poll < 10; ++poll) {
    CHECK(timekeeper.take_task<FireTimers>().cursor.after.name == "refused");
    timekeeper.give(Fired{past_it});
    timekeeper.ring();
  }
  CHECK(timekeeper.take_task<FireTimers>().cursor.after.name.empty());
}

}  // namespace
}  // namespace onceward::test
