#pragma once

#include <set>
#include <span>
#include <vector>

#include "runtime/delivery/delegation/judgement.hpp"
#include "runtime/delivery/execution/attempt.hpp"

namespace onceward::detail {

/// Sends jobs to their handler in another program as one order, and waits on this thread. The
/// assignment knows meanwhile which of them may be running, so the subscriber enforces the deadline
/// as it does for any handler. What the program says of an effect is checked against the row.
class DelegatedRun {
 public:
  /// The jobs are one step if their handler takes batches, and else a step each.
  DelegatedRun(Execution& execution, Jobs jobs, Session::Finish how, bool is_shared = false);

  struct Result {
    Jobs jobs;
    Attempted attempted;
    /// It left no effect, and another attempt, alone and at once, may do better.
    bool deserves_repeat = false;
  };

  /// Gives the result of each step, in order, but for those that it has concluded on the way, and
  /// those that it has put back into the assignment.
  std::vector<Result> perform();

 private:
  using Fates = std::vector<RowFate>;

  [[nodiscard]] std::span<Job* const> jobs_of(std::size_t from, std::size_t to) const;
  [[nodiscard]] Order order();
  EffectScript script_for(std::span<Job* const> jobs, const Job* before);
  std::vector<Result> follow(Mission& mission);

  void note(const reports::Started& started);
  void reach(std::size_t step, bool is_last);
  void answer(Mission& mission, const reports::WantsScript& wish);
  std::vector<Result> results_of(const reports::Ended& ended);

  /// Ends the time of the steps from the current one up to `step`.
  void charge_up_to(std::size_t step, SteadyTime now);
  void put_back_from(std::size_t step);
  /// The results of the steps that have none yet, up to `step`. The last may have a `failure`.
  std::vector<Result> results_up_to(std::size_t step, const reports::Failure* failure);
  Fates look_at_rows(std::span<Job* const> jobs);
  [[nodiscard]] Result result_of(std::span<Job* const> jobs, std::span<const RowFate> fates,
                                 const reports::Failure* failure, bool run_failed) const;
  std::vector<Result> all_left_get(const Outcome& outcome);

  Execution* execution_;
  Jobs jobs_;
  Session::Finish how_;
  const Handler* handler_;
  DelegationBackend* store_;
  bool is_effect_;
  bool is_shared_;

  // Of the steps, in this order:
  std::size_t first_open_ = 0;              ///< Those before it have their results.
  std::size_t current_ = 0;                 ///< The last that is known to have started.
  std::size_t end_;                         ///< Those from it on were put back.
  std::optional<SteadyTime> since_;         ///< When the current one started.
  std::shared_ptr<const void> connection_;  ///< The right to one, while the program needs it.

  // Of the current step of a `calls` handler:
  SteadyDuration waited_{};         ///< For its commits to begin, once it has ended.
  std::optional<Outcome> refusal_;  ///< If it was refused a script.

  std::set<const Job*> committers_;  ///< The calls that have asked for a script.
};

}  // namespace onceward::detail
