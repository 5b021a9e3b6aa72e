#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "runtime/operations/waiting/rules.hpp"
#include "runtime/store/upkeep_backend.hpp"

namespace onceward::detail {

/// How a subscriber has fared lately.
struct Appetite {
  /// When the last claim began that looked at all its rows, and got it none.
  SteadyTime found_nothing_at = SteadyTime::min();
  /// Since when it has held no row. The last of times while it holds one.
  SteadyTime idle_since = SteadyTime::max();
  /// When the last claim began in which a gate kept rows from it.
  SteadyTime kept_back_at = SteadyTime::min();

  /// Whether it has had room after that time and got nothing: from a claim, or as no claim was made
  /// though a poll was long due. A stall's time counts from when a gate last kept rows back.
  [[nodiscard]] bool went_without(SteadyTime after, SteadyTime now, Duration poll_interval) const {
    if (now < kept_back_at + stall_time) return false;
    after = std::max(after, kept_back_at);
    return found_nothing_at > after || (idle_since < after && now - after > 2 * poll_interval);
  }
};

/// Finds the due events that a worker neither takes nor can explain, from one look after another at
/// the longest waits. It needs to know no cause.
///
/// Such an event stays the oldest of its kind, while its subscriber has room and gets nothing.
class StallWatch {
 public:
  struct Look {
    std::span<const LongestWait> waits;
    /// Its only worker is this one, with the subscribers that it claims for.
    Staffing staffing;
    Timestamp at;
    SteadyTime ended;
  };

  struct Result {
    /// Some event has been passed over, though perhaps not for `stall_time` yet.
    bool suspicious = false;
    std::map<std::string, std::vector<Stall>> stalls{};  ///< By subscriber.
  };

  /// Whether the subscriber has had room after that time, and got nothing.
  using WentWithout = std::function<bool(const std::string& subscriber, SteadyTime after)>;

  Result judge(const Look& look, const WentWithout& went_without);

 private:
  /// A subscriber, and a row's event, attempts and due time.
  using Sighted = std::tuple<std::string, EventId, std::int64_t, Timestamp>;

  struct FirstSeen {
    Timestamp at;
    SteadyTime steady;
  };

  std::map<Sighted, FirstSeen> sightings_;
  std::vector<EventId> unrouted_;  ///< At the last look.
};

}  // namespace onceward::detail
