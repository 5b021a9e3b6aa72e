#include "runtime/delivery/sizing.hpp"

#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using namespace detail;

constexpr Capacity capacity{.runners = 10, .assignment_time = 20ms};

TEST_CASE("claims start at ten rows, and grow to their bound while handlers are quick") {
  Sizing sizing;
  std::size_t size = claim_size(sizing, {.free_runners = 10}, capacity);
  CHECK(size == 10);
  for (int round = 0; round < 10; ++round) {
    sizing =
        next_sizing(sizing, sizing.assignment_events, 1us * sizing.assignment_events, capacity);
    const std::size_t next = claim_size(sizing, {.free_runners = 10}, capacity);
    CHECK(next >= size);
    CHECK(next <= 4 * size);
    size = next;
  }
  CHECK(size == bounds::claim_rows);
}

TEST_CASE("claims shrink to the free runners when handlers are slow") {
  const Sizing sizing =
      next_sizing({.assignment_events = 500, .claims = Sizing::Claims::ahead}, 1, 2s, capacity);
  CHECK(claim_size(sizing, {.free_runners = 3, .running = 7}, capacity) == 3);
  CHECK(claim_size(sizing, {.free_runners = 3, .queued = 5}, capacity) == 0);
  CHECK(claim_size(sizing, {.running = 10}, capacity) == 0);
}

TEST_CASE("an assignment never passes its bound, even after no time at all") {
  const Capacity small{.runners = 1, .most_assignment_events = 7, .assignment_time = 1s};
  CHECK(next_sizing({.assignment_events = 7}, 7, 0ns, small).assignment_events == 7);
}

/// The sizes of twenty batches, each of which takes `fixed` and `each` for every event.
std::vector<std::size_t> batch_sizes(Duration fixed, Duration each, std::size_t first = 10) {
  const Capacity batches{.assignment_time = 1s, .batch_timeout = 30s};
  Sizing sizing{.assignment_events = first};
  std::vector<std::size_t> sizes;
  while (sizes.size() < 20) {
    const std::size_t events = sizes.emplace_back(sizing.assignment_events);
    const Duration elapsed = fixed + static_cast<int>(events) * each;
    CHECK(elapsed < 30s);
    sizing = next_sizing(sizing, events, elapsed, batches);
  }
  return sizes;
}

TEST_CASE("batches that take as long whatever their size grow to their bound") {
  const std::size_t first = GENERATE(1, 10);
  CHECK(batch_sizes(1200ms, 0ms, first).back() == bounds::claim_rows);
  CHECK(batch_sizes(10s, 0ms, first).back() == bounds::claim_rows);
  CHECK(batch_sizes(20s, 0ms).back() > 100);
}

TEST_CASE("batches shrink where that makes them quicker") {
  CHECK(batch_sizes(0ms, 10ms, 1000).back() == 100);
  CHECK(batch_sizes(0ms, 500ms).back() == 2);
  CHECK(batch_sizes(0ms, 2s).back() <= 2);
}

TEST_CASE("a subscriber that holds too many rows or bytes claims nothing") {
  const Sizing sizing{.assignment_events = 100, .claims = Sizing::Claims::ahead};
  CHECK(claim_size(sizing, {.free_runners = 10, .bytes = bounds::held_bytes}, capacity) == 0);
  CHECK(claim_size(sizing, {.free_runners = 10, .unsettled = bounds::unsettled_rows}, capacity) ==
        0);
  CHECK(claim_size(sizing, {.queued = 2 * bounds::claim_rows}, capacity) == 0);
}

}  // namespace
}  // namespace onceward::test
