#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/delivery/execution/assignment.hpp"
#include "runtime/delivery/flow/breaker.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::detail {

using Jobs = std::vector<Job*>;

/// Gives a runner the jobs of its assignment that may start, and takes their outcomes. It keeps
/// each ordering key's order: once a job has not succeeded, the later ones of its key do not start.
class JobFeed {
 public:
  /// `streak` is shared by the subscriber's runners.
  JobFeed(Assignment& assignment, const Subscriber& subscriber, FailureStreak& streak)
      : assignment_{&assignment}, breaker_{breaker_of(subscriber)}, streak_{&streak} {}

  /// The next job that is fit for a handler, or null. With `handler`, only if it is that one's.
  Job* next(const Handler* handler = nullptr);

  /// Gives up the last jobs that `next` gave, which have not started.
  void put_back(std::span<Job* const> jobs);

  /// Whether an earlier job of its key has not succeeded.
  [[nodiscard]] bool is_behind_failure(const Job& job) const;
  /// Concludes a job that is behind a failure of its key, or that follows an outage or a halt.
  bool conclude_if_blocked(const Job& job);
  void conclude(const Job& job, const Outcome& outcome);
  /// A handler has returned, though its job is concluded only with the commit that it shares.
  void note_success() {
    if (breaker_) streak_->may_open(*breaker_, {});
  }

  /// From now on every job gets `outcome`, as each would only wait for the database as long again.
  void note_outage(Outcome outcome) { outage_ = std::move(outcome); }
  [[nodiscard]] bool met_outage() const { return outage_.has_value(); }

  /// Settles `jobs` in the transaction, which then cannot commit if one was taken over.
  void settle_in(TransactionCore& transaction, std::span<Job* const> jobs, Session::Finish how);
  /// For a transaction in another program: stores now what `settle_in` would settle beside its
  /// jobs.
  void settle_returned(Backend& backend);

 private:
  Assignment* assignment_;
  std::optional<BreakerPolicy> breaker_;
  FailureStreak* streak_;
  bool is_halted_ = false;
  /// For each ordering key, the first job that did not succeed.
  std::map<std::string_view, const Job*> first_failures_;
  /// Keyed calls that have returned. A settler stores those, at some later time.
  std::vector<RowRef> returned_keyed_;
  std::optional<Outcome> outage_;
};

}  // namespace onceward::detail
