#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// A subscriber's jobs that have no runner yet, in the order in which they are to start.
class JobQueue {
 public:
  [[nodiscard]] bool empty() const { return jobs_.empty(); }
  [[nodiscard]] std::size_t size() const { return jobs_.size(); }

  void push_back(std::vector<Job> jobs);
  void push_front(std::vector<Job> jobs);

  /// The first jobs, for one of `free_runners`: `most` of them, or an even share if that is fewer
  /// and the handler takes no batches. A suspect goes alone, and the jobs of a key go together.
  std::vector<Job> take_assignment(std::size_t most, std::size_t free_runners);

  /// The jobs that were queued before `queued_before`, or that can no longer start at `now`.
  std::vector<Job> take_stale(SteadyDuration queued_before, SteadyTime now);

 private:
  std::deque<Job> jobs_;
};

}  // namespace onceward::detail
