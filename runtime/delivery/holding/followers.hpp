#pragma once

#include <map>
#include <utility>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// The jobs that wait for an earlier one of their key. A runner keeps a key's order by taking its
/// jobs in turn, but an asynchronous call outlives its turn. So such a job has none of its key
/// beside it.
class Followers {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Keeps those of a claim's jobs that must wait, and gives the others.
  std::vector<Job> hold_back(std::vector<Job> jobs);

  /// Those that may start once `row` has succeeded.
  std::vector<Job> take_next(const RowRef& row);
  /// All that come after `row`, in order.
  std::vector<Job> take_all_behind(RowRef row);
  /// As `JobQueue::take_stale`. The jobs of one claim go stale together.
  std::vector<Job> take_stale(SteadyDuration queued_before, SteadyTime now);

 private:
  std::map<std::pair<EventId, Fence>, std::vector<Job>> behind_;  ///< None is empty.
  std::size_t size_ = 0;
};

}  // namespace onceward::detail
