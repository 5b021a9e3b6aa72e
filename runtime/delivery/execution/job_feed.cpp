#include "runtime/delivery/execution/job_feed.hpp"

#include <algorithm>
#include <iterator>

#include "runtime/delivery/execution/epilogue.hpp"

namespace onceward::detail {

Job* JobFeed::next(const Handler* handler) {
  while (Job* job = assignment_->take(handler)) {
    if (conclude_if_blocked(*job)) continue;
    try {
      if (!job->effect) job->row.read();
      std::ranges::copy(job->returned_ahead, std::back_inserter(returned_keyed_));
      return job;
    } catch (const InvalidInput& error) {
      conclude(*job, {Outcome::Kind::permanent, error.what()});
    }
  }
  return nullptr;
}

void JobFeed::put_back(std::span<Job* const> jobs) {
  if (jobs.empty()) return;
  const Job* const back = assignment_->put_back(*jobs.front());
  for (const Job* job : jobs) {
    if (job < back) conclude(*job, {Outcome::Kind::not_started});
  }
}

bool JobFeed::is_behind_failure(const Job& job) const {
  const auto& key = job.row.event.key;
  const auto failure = key ? first_failures_.find(*key) : first_failures_.end();
  // The jobs lie in one array, so their addresses give their order.
  return failure != first_failures_.end() && failure->second < &job;
}

bool JobFeed::conclude_if_blocked(const Job& job) {
  if (is_halted_ || is_behind_failure(job)) {
    conclude(job, {Outcome::Kind::not_started});
    return true;
  }
  if (outage_) conclude(job, *outage_);
  return outage_.has_value();
}

void JobFeed::conclude(const Job& job, const Outcome& outcome) {
  if (const auto& key = job.row.event.key; key && !outcome.succeeded()) {
    const Job*& first = first_failures_.try_emplace(*key, &job).first->second;
    first = std::min(first, &job);
  } else if (key && outcome.kind == Outcome::Kind::returned) {
    returned_keyed_.push_back(job.row.ref);
  }
  tell_end(job, outcome);
  assignment_->conclude(job, outcome);
  if (outcome.halts() || (breaker_ && streak_->may_open(*breaker_, outcome))) {
    is_halted_ = true;
    assignment_->curtail();
  }
}

void JobFeed::settle_in(TransactionCore& transaction, std::span<Job* const> jobs,
                        Session::Finish how) {
  std::vector<RowRef> rows;
  rows.reserve(jobs.size());
  for (const Job* job : jobs) rows.push_back(job->row.ref);
  transaction.session().must_finish(rows, how);
  if (returned_keyed_.empty() || how != Session::Finish::processed) return;
  // If the earlier calls of a key were still unsettled at a crash, they would run again after
  // these.
  transaction.session().finish(returned_keyed_, how);
  transaction.after_commit([this] { returned_keyed_.clear(); });
}

void JobFeed::settle_returned(Backend& backend) {
  if (returned_keyed_.empty()) return;
  std::vector<Settlement> settlements;
  settlements.reserve(returned_keyed_.size());
  for (const RowRef& row : returned_keyed_) settlements.push_back({.ref = row});
  backend.settle(settlements);
  returned_keyed_.clear();
}

}  // namespace onceward::detail
