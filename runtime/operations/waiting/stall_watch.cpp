#include "runtime/operations/waiting/stall_watch.hpp"

#include <algorithm>

namespace onceward::detail {

StallWatch::Result StallWatch::judge(const Look& look, const WentWithout& went_without) {
  // Claims route the oldest new rows first, whoever those are for. A row that is newer than the
  // place that they have got to only waits for its turn.
  Timestamp routing_at = Timestamp::max();
  std::vector<EventId> unrouted;
  for (const LongestWait& wait : look.waits) {
    if (wait.subscriber) continue;
    unrouted.push_back(wait.event);
    if (std::ranges::count(unrouted_, wait.event) == 0) {
      routing_at = std::min(routing_at, wait.due_at);
    }
  }
  unrouted_ = std::move(unrouted);

  Result result;
  const std::map<Sighted, FirstSeen> before = std::exchange(sightings_, {});
  for (const LongestWait& wait : look.waits) {
    for (const std::string& subscriber :
         wait.subscriber ? std::vector{*wait.subscriber} : look.staffing.targets(wait.tag)) {
      if (look.staffing.cover(subscriber, wait.tag) != Cover::taken) continue;
      const Sighted sighted{subscriber, wait.event, wait.attempts, wait.due_at};
      const auto earlier = before.find(sighted);
      if (earlier == before.end() || routing_at <= wait.due_at) {
        sightings_[sighted] = {look.at, look.ended};
        continue;
      }
      const FirstSeen& first = sightings_[sighted] = earlier->second;
      if (!went_without(subscriber, first.steady)) continue;
      result.suspicious = true;
      if (look.at - first.at < stall_time) continue;
      result.stalls[subscriber].push_back({wait.tag, wait.event, wait.due_at, wait.overdue});
    }
  }
  return result;
}

}  // namespace onceward::detail
