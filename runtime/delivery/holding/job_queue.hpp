#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// A subscriber's jobs that have no runner yet, in the order in which they are to start.
class JobQueue {
 public:
  [[nodiscard]] bool empty() const { return jobs_.empty(); }
  [[nodiscard]] std::size_t size() const { return jobs_.size(); }
  [[nodiscard]] const Job& front() const { return jobs_.front(); }
  [[nodiscard]] bool any_of(const auto& test) const { return std::ranges::any_of(jobs_, test); }

  /// The groups of all its jobs then alternate, so that none waits for another's earlier claim. The
  /// jobs of batch handlers stay as they are, since a batch is of one group.
  void push_back(std::vector<Job> jobs);
  void push_front(std::vector<Job> jobs);
  void push_back(Job job) { jobs_.push_back(std::move(job)); }
  void push_front(Job job) { jobs_.push_front(std::move(job)); }

  /// The first jobs, for one of `free_runners`: `most` of them, or an even share if that is fewer
  /// and the handler takes no batches. A suspect goes alone, and the jobs of a key go together.
  /// Either all of them are asynchronous, or none is.
  std::vector<Job> take_assignment(std::size_t most, std::size_t free_runners);

  /// The first jobs that came with one claim.
  std::vector<Job> take_gated_batch();

  /// The jobs that are stale, as `Job::is_stale` says.
  std::vector<Job> take_stale(SteadyDuration queued_before, SteadyTime now);

 private:
  std::deque<Job> jobs_;
};

}  // namespace onceward::detail
