#include "stores/postgres/connection/append_tracker.hpp"

#include <algorithm>
#include <utility>

namespace onceward::postgres {
namespace {

constexpr Duration shortest_pause{2};
/// A pause is at least this share of the time since the last append.
constexpr int quiet_per_pause = 32;
/// Above this rate the claimer finds rows without being woken, and wakes would only shrink its
/// claims.
constexpr std::int64_t busy_rows_per_ms = 2;
/// A row gets its number a moment before its transaction gets an id, so a look can fall between the
/// two. This long after the last move of the sequence, that counts as having moved once more.
constexpr Duration check_after{50};

std::int64_t unfinished_below(std::int64_t transaction, const Sighting& sighting) {
  const auto is_below = [&](std::int64_t each) { return each < transaction; };
  return std::ranges::count_if(sighting.running, is_below) +
         std::max<std::int64_t>(transaction - sighting.ended_below, 0);
}

}  // namespace

bool AppendTracker::note(const Sighting& sighting, bool was_announced, detail::SteadyTime now) {
  const std::optional<std::int64_t> before = std::exchange(last_seq_, sighting.last_seq);
  const bool moved = before != sighting.last_seq;
  const bool awaits_anew = moved || must_check(now);
  if (awaits_anew) {
    awaited_below_ = sighting.next_transaction;
    check_at_ = moved ? now + check_after : detail::SteadyTime::max();
  }
  if (moved && before) {
    new_rows_ = sighting.last_seq - *before;
    if (!was_announced) active_at_ = now;
  }
  const std::int64_t were_awaited =
      std::exchange(awaited_, unfinished_below(awaited_below_, sighting));
  return awaits_anew || awaited_ < were_awaited;
}

Duration AppendTracker::take_pause(detail::SteadyTime now) {
  const Duration for_load{std::exchange(new_rows_, 0) / busy_rows_per_ms};
  if (!active_at_) return longest_pause;
  const Duration for_quiet = std::chrono::floor<Duration>(now - *active_at_) / quiet_per_pause;
  return std::clamp(std::max(for_load, for_quiet), shortest_pause, longest_pause);
}

}  // namespace onceward::postgres
