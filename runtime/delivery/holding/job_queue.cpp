#include "runtime/delivery/holding/job_queue.hpp"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

namespace onceward::detail {
namespace {

// Asynchronous jobs of one key meet here only if a lease was lost, and each takes a place.
bool must_follow(const Job& first, const Job& next) {
  return same_key(first, next) && !next.is_async();
}

// Each group's first job goes before any group's second, and so on. A key's jobs stay together.
void alternate_groups(std::deque<Job>& jobs) {
  std::unordered_map<std::string_view, std::size_t> rounds;
  std::vector<std::pair<std::size_t, std::size_t>> order;  // Each job's round, and its place.
  order.reserve(jobs.size());
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    const std::optional<std::string>& group = jobs[at].row.event.group;
    const std::size_t round = rounds[group ? *group : std::string_view{}]++;
    order.emplace_back(at > 0 && same_key(jobs[at - 1], jobs[at]) ? order.back().first : round, at);
  }
  if (rounds.size() < 2) return;
  std::ranges::sort(order);
  std::deque<Job> alternating;
  for (const auto& [round, at] : order) alternating.push_back(std::move(jobs[at]));
  jobs = std::move(alternating);
}

}  // namespace

void JobQueue::push_back(std::vector<Job> jobs) {
  std::ranges::move(jobs, std::back_inserter(jobs_));
  const auto has_group = [](const Job& job) { return job.row.event.group.has_value(); };
  const auto is_of_batch = [](const Job& job) { return job.handler->batch; };
  if (std::ranges::any_of(jobs_, has_group) && std::ranges::none_of(jobs_, is_of_batch)) {
    alternate_groups(jobs_);
  }
}

void JobQueue::push_front(std::vector<Job> jobs) {
  jobs_.insert(jobs_.begin(), std::make_move_iterator(jobs.begin()),
               std::make_move_iterator(jobs.end()));
}

std::vector<Job> JobQueue::take_gated_batch() {
  const Fence claim = jobs_.front().row.ref.fence;
  const auto end =
      std::ranges::find_if(jobs_, [&](const Job& job) { return job.row.ref.fence != claim; });
  std::vector<Job> taken{std::make_move_iterator(jobs_.begin()), std::make_move_iterator(end)};
  jobs_.erase(jobs_.begin(), end);
  return taken;
}

std::vector<Job> JobQueue::take_assignment(std::size_t most, std::size_t free_runners) {
  const std::size_t even_share = (jobs_.size() + free_runners - 1) / free_runners;
  const std::size_t size = jobs_.front().handler->batch ? most : std::min(most, even_share);
  std::vector<Job> taken;
  taken.reserve(std::min(size, jobs_.size()));
  do {
    taken.push_back(std::move(jobs_.front()));
    jobs_.pop_front();
  } while (!jobs_.empty() && !taken.back().row.suspect && !jobs_.front().row.suspect &&
           taken.back().is_async() == jobs_.front().is_async() &&
           (taken.size() < size || must_follow(taken.back(), jobs_.front())));
  return taken;
}

std::vector<Job> JobQueue::take_stale(SteadyDuration queued_before, SteadyTime now) {
  const auto is_fresh = [&](const Job& job) { return !job.is_stale(queued_before, now); };
  if (std::ranges::all_of(jobs_, is_fresh)) return {};
  std::vector<Job> taken;
  for (Job& job : std::exchange(jobs_, {})) {
    if (is_fresh(job)) {
      jobs_.push_back(std::move(job));
    } else {
      taken.push_back(std::move(job));
    }
  }
  return taken;
}

}  // namespace onceward::detail
