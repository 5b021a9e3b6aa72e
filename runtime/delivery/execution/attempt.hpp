#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/execution/job_feed.hpp"
#include "runtime/transaction/transaction_core.hpp"

/// The ways to attempt jobs. All jobs of an attempt have the same handler.
namespace onceward::detail {

/// What the attempts of one assignment share.
struct Execution {
  StoreCore& core;
  const RelayConfig& config;
  const Subscriber& subscriber;
  std::string first_name;  ///< As `StoreCore::first_name` gives it.
  Assignment& assignment;
  JobFeed feed;
  /// Its `timeout` is also the handlers' deadline. They have none if it is unset.
  SessionOptions session;
  std::stop_token stopping;
  /// A transaction that it has begun is for the job `chained` alone.
  Chain chain{};
  const Job* chained = nullptr;
};

/// How each call of the handler ends in one attempt. With `deliver_twice` there are two, and the
/// first leaves the rows leased.
inline std::span<const Session::Finish> passes_of(const Execution& execution) {
  static constexpr std::array both{Session::Finish::still_leased, Session::Finish::processed};
  return std::span{both}.last(execution.config.options().deliver_twice ? 2 : 1);
}

struct Attempted {
  Outcome outcome;
  /// A failure left no effect, so the jobs may be attempted again apart.
  bool repeatable = false;
};

/// Gives each of the attempt's jobs its outcome.
void conclude_attempt(Execution& execution, const Jobs& jobs, Attempted attempted);

/// Runs a `calls` handler, outside any transaction.
Attempted attempt_call(Execution& execution, const Jobs& jobs);

/// Starts the call of a `calls_async` handler, and hands the job over. Gives the outcome if the
/// attempt has ended instead.
std::optional<Outcome> start_call(Execution& execution, Job* job);

/// Runs a `sets` or `adds` handler, in one transaction with its receipts and the settle.
Attempted attempt_effect(Execution& execution, const Jobs& jobs);

/// Runs `first` and as many of the next jobs as are quick in one transaction, each under a
/// savepoint, and concludes them. If that transaction fails, it gives the jobs that are to be
/// attempted again, grouped by attempt.
std::vector<Jobs> attempt_shared_commit(Execution& execution, Job* first);

/// Has another program call its handler, of whatever kind.
Attempted attempt_delegated(Execution& execution, const Jobs& jobs);

/// Has it call the handler for `first` and for as many of the next jobs as are quick, and concludes
/// them. Gives the jobs that are to be attempted again, grouped by attempt.
std::vector<Jobs> attempt_in_turn(Execution& execution, Job* first);

/// How many handlers the database lets share a commit just now. Asks it, and gives 1 if that fails.
std::size_t most_sharing(const Execution& execution);

}  // namespace onceward::detail
