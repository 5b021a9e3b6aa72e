#include "runtime/delivery/holding/followers.hpp"

#include <algorithm>
#include <iterator>

namespace onceward::detail {

std::vector<Job> Followers::hold_back(std::vector<Job> jobs) {
  if (std::ranges::none_of(jobs, &Job::is_async)) return jobs;
  std::vector<Job> ready;
  std::vector<Job>* part = &ready;
  for (Job& job : jobs) {
    if (part->empty() || !same_key(part->back(), job)) {
      part = &ready;
    } else if (part->back().is_async() || job.is_async()) {
      part = &behind_[part->back().row.ref.lease()];
    }
    if (part != &ready) ++size_;
    part->push_back(std::move(job));
  }
  return ready;
}

std::vector<Job> Followers::take_next(const RowRef& row) {
  const auto entry = behind_.extract(row.lease());
  if (!entry) return {};
  size_ -= entry.mapped().size();
  return std::move(entry.mapped());
}

std::vector<Job> Followers::take_all_behind(RowRef row) {
  std::vector<Job> all;
  for (std::vector<Job> next; !(next = take_next(row)).empty(); row = all.back().row.ref) {
    std::ranges::move(next, std::back_inserter(all));
  }
  return all;
}

std::vector<Job> Followers::take_stale(SteadyDuration queued_before, SteadyTime now) {
  std::vector<Job> stale;
  for (auto entry = behind_.begin(); entry != behind_.end();) {
    if (entry->second.front().is_stale(queued_before, now)) {
      std::ranges::move(entry->second, std::back_inserter(stale));
      entry = behind_.erase(entry);
    } else {
      ++entry;
    }
  }
  size_ -= stale.size();
  return stale;
}

}  // namespace onceward::detail
