#include "runtime/delivery/holding/leases.hpp"

#include <algorithm>
#include <set>

namespace onceward::detail {

std::vector<Renewal> Leases::take_due(SteadyTime now) {
  const SteadyDuration sixth = SteadyDuration{length_} / 6;
  const auto ends_within = [&](SteadyDuration time) {
    return
        [=](const auto& each) { return now < each.second.ends && each.second.ends <= now + time; };
  };
  if (now < next_ask_ || std::ranges::none_of(held_, ends_within(4 * sixth))) return {};
  next_ask_ = now + sixth;
  std::vector<Renewal> due;
  for (const auto& each : held_) {
    if (ends_within(5 * sixth)(each)) due.push_back({each.second.row, length_});
  }
  return due;
}

void Leases::note(std::span<const Renewal> asked, const Unrenewed& unrenewed, SteadyTime began) {
  const auto set = [&](const RowRef& row, SteadyTime ends) {
    if (const auto found = held_.find(row.lease()); found != held_.end()) found->second.ends = ends;
  };
  std::set<std::pair<EventId, Fence>> locked;
  for (const RowRef& row : unrenewed.locked) locked.insert(row.lease());
  for (const Renewal& each : asked) {
    if (!locked.contains(each.ref.lease())) set(each.ref, began + each.length);
  }
  for (const RowRef& row : unrenewed.lost) set(row, SteadyTime::min());
}

bool Leases::has_lapsed(const RowRef& row, SteadyTime now) const {
  const auto found = held_.find(row.lease());
  return found != held_.end() && found->second.ends <= now;
}

}  // namespace onceward::detail
