#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime/delivery/config/subscriber.hpp"
#include "runtime/store/tuning.hpp"

/// How many rows a subscriber claims, and how many it assigns to a runner, as pure functions.
namespace onceward::detail {

namespace bounds {
inline constexpr std::size_t first_claim_rows = 10;
inline constexpr std::size_t claim_rows = most_batch_events;
inline constexpr std::size_t claim_bytes = std::size_t{8} << 20U;
/// A subscriber asks for no more while it holds this much, or has this many rows to settle.
inline constexpr std::size_t held_bytes = 2 * claim_bytes;
inline constexpr std::size_t unsettled_rows = 2 * claim_rows;
/// The runners of one subscriber that start asynchronous calls, and those that commit results.
inline constexpr std::size_t starters = 10;
inline constexpr std::size_t committers = 8;
/// A subscriber claims nothing while the `Pending`s that are kept past their deadlines weigh this
/// much. Each weighs as much as its row, and no less than the second.
inline constexpr std::size_t overdue_bytes = std::size_t{64} << 20U;
inline constexpr std::size_t least_pending_bytes = 4096;
}  // namespace bounds

/// What a subscriber has learnt from how long its assignments took.
struct Sizing {
  enum class Claims : std::uint8_t {
    first,             ///< No assignment has ended yet, so claims are small.
    for_free_runners,  ///< Rows that were claimed ahead would wait too long.
    ahead,             ///< One claim is worked on while the next is made.
  };

  std::size_t assignment_events = 1;
  Claims claims = Claims::first;
  /// How long a batch may take, if that is more than `Capacity::assignment_time`.
  std::chrono::nanoseconds batch_time{};

  struct Batch {
    std::size_t events = 0;
    std::chrono::nanoseconds elapsed{};
  };
  /// The last batch, if it took too long.
  std::optional<Batch> too_slow{};
};

/// The limits that a subscriber's settings and its store put on its `Sizing`.
struct Capacity {
  /// Its handlers at once. An unfinished asynchronous call counts as one, though it has no runner.
  std::size_t runners = 1;
  /// How many of those may be handlers that keep their thread.
  std::size_t blocking_runners = 1;
  std::size_t committers = 1;
  /// How many of its runners may be stuck before it stops claiming.
  std::size_t stuck_limit = 0;
  std::size_t most_assignment_events = bounds::claim_rows;
  /// How long one runner should take over one assignment.
  Duration assignment_time = std::chrono::milliseconds{20};
  /// A row that has waited this long behind handlers is released, for any worker to take.
  Duration patience = std::chrono::seconds{1};
  /// The deadline, if all of the subscriber's handlers take batches.
  std::optional<Duration> batch_timeout{};
  Sizing first{};
  /// Its handlers' own time says all about an assignment's size.
  bool sized_by_handlers = false;
  bool claims_ahead = true;
  bool always_gathers_settlements = false;
};

Capacity capacity_of(const Subscriber& subscriber, const Tuning& tuning);

/// How long one runner should take over its next assignment.
std::chrono::nanoseconds assignment_time(const Sizing& sizing, const Capacity& capacity);

/// The sizing after a runner took `elapsed` over `events`. Assignments grow fourfold at most.
Sizing next_sizing(Sizing sizing, std::size_t events, std::chrono::nanoseconds elapsed,
                   const Capacity& capacity);

/// The sizing of claims while asynchronous calls take about `call_time`.
Sizing sizing_for_calls(std::chrono::nanoseconds call_time, const Capacity& capacity);

/// What a subscriber holds.
struct Load {
  std::size_t free_runners = 0;
  std::size_t queued = 0;
  std::size_t running = 0;  ///< Rows with runners that are making progress.
  std::size_t bytes = 0;
  std::size_t unsettled = 0;
};

/// How many more rows would each start within the time of one assignment.
std::size_t prompt_rows(const Sizing& sizing, const Load& load);

/// How many rows to ask for.
std::size_t claim_size(const Sizing& sizing, const Load& load, const Capacity& capacity);

/// Whether an assignment's settlements should wait for those of the others of its claim.
/// They end soon, and one commit for all is much cheaper than one for each.
bool gathers_settlements(const Sizing& sizing, const Capacity& capacity);

/// `Capacity::stuck_limit`, if that many of a subscriber's handlers may have a thread.
std::size_t stuck_limit(std::size_t concurrency);

}  // namespace onceward::detail
