#include "stores/postgres/connection/append_tracker.hpp"

#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// A tracker that has seen a quiet server, whose last row is 7 and whose next transaction is 100.
struct Tracking {
  Tracking() {
    for (int look = 0; look < 2; ++look) {
      CHECK(wakes({.ended_below = 100, .last_seq = 7, .next_transaction = 100}));
      now += 1s;
    }
  }

  bool wakes(const postgres::Sighting& sighting, bool was_announced = false) {
    return tracker.note(sighting, was_announced, now);
  }
  Duration pause() { return tracker.take_pause(now); }

  postgres::AppendTracker tracker;
  detail::SteadyTime now{};
};

TEST_CASE("other writes to the server are no news of an append") {
  Tracking tracking;
  CHECK_FALSE(tracking.wakes(
      {.ended_below = 105, .running = {101}, .last_seq = 7, .next_transaction = 108}));
  CHECK_FALSE(tracking.wakes({.ended_below = 120, .last_seq = 7, .next_transaction = 120}));
  CHECK(tracking.pause() == 40ms);
}

TEST_CASE("each transaction that may have appended is news once, when it ends") {
  Tracking tracking;
  const auto wakes = [&](std::int64_t ended_below, std::vector<std::int64_t> running) {
    return tracking.wakes({ended_below, std::move(running), 8, std::max(ended_below, 103L)});
  };
  CHECK(wakes(102, {100}));
  CHECK_FALSE(wakes(110, {100, 102, 107}));
  CHECK_FALSE(wakes(111, {100, 102}));
  CHECK(wakes(111, {100}));
  CHECK_FALSE(wakes(120, {100}));
  CHECK(wakes(120, {}));
  CHECK_FALSE(wakes(130, {}));
}

TEST_CASE("an append whose transaction had no id yet is found by one more check") {
  Tracking tracking;
  CHECK(tracking.wakes({.ended_below = 101, .last_seq = 8, .next_transaction = 101}));
  CHECK_FALSE(tracking.tracker.must_check(tracking.now));
  tracking.now += 50ms;
  CHECK(tracking.tracker.must_check(tracking.now));
  CHECK(tracking.wakes({.ended_below = 101, .last_seq = 8, .next_transaction = 102}));
  tracking.now += 1h;
  CHECK_FALSE(tracking.tracker.must_check(tracking.now));
  CHECK(tracking.wakes({.ended_below = 102, .last_seq = 8, .next_transaction = 102}));
}

TEST_CASE("looks are frequent after an append, unless it was announced or is one of many") {
  Tracking tracking;
  const auto pause_after = [&](std::int64_t last_seq, bool was_announced) {
    CHECK(tracking.wakes({100, {}, last_seq, 100}, was_announced));
    return tracking.pause();
  };
  CHECK(pause_after(8, true) == 40ms);
  CHECK(pause_after(1008, false) == 40ms);
  CHECK(pause_after(1009, false) == 2ms);
  tracking.now += 320ms;
  CHECK(tracking.pause() == 10ms);
  tracking.now += 1h;
  CHECK(tracking.pause() == 40ms);
}

}  // namespace
}  // namespace onceward::test
