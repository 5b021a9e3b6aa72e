// Forms attempts of an assignment's jobs, and halves a batch that fails.

#include "runtime/delivery/execution/execution.hpp"

#include <algorithm>
#include <utility>

#include "runtime/delivery/execution/attempt.hpp"
#include "runtime/delivery/execution/batches.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/delivery/report/attempt_log.hpp"

namespace onceward::detail {
namespace {

bool may_be_fault_of_some(const Outcome& outcome) {
  return !outcome.succeeded() && outcome.kind != Outcome::Kind::not_started &&
         outcome.kind != Outcome::Kind::left_leased &&
         outcome.kind != Outcome::Kind::in_hung_batch && !outcome.halts();
}

Attempted attempt(Execution& execution, const Jobs& jobs) {
  const Handler& handler = *jobs.front()->handler;
  if (handler.delegate) return attempt_delegated(execution, jobs);
  return handler.kind == HandlerKind::calls ? attempt_call(execution, jobs)
                                            : attempt_effect(execution, jobs);
}

// Attempts jobs of one handler. If that fails and left no effect, it attempts each half.
void deliver(Execution& execution, Jobs jobs) {
  std::erase_if(jobs, [&](const Job* job) { return execution.feed.conclude_if_blocked(*job); });
  if (jobs.empty()) return;
  Attempted attempted = attempt(execution, jobs);
  if (jobs.size() > 1 && attempted.repeatable && may_be_fault_of_some(attempted.outcome) &&
      !execution.feed.met_outage()) {
    tell_end(jobs, attempted.outcome);
    const auto middle = jobs.begin() + std::ssize(jobs) / 2;
    deliver(execution, {jobs.begin(), middle});
    deliver(execution, {middle, jobs.end()});
  } else {
    conclude_attempt(execution, jobs, std::move(attempted));
  }
}

// A call that has committed for all of its events has succeeded, whatever it did next.
void tell_end_of_attempt(const Execution& execution, const Jobs& jobs, const Outcome& outcome) {
  const auto is_committed = [&](const Job* job) { return execution.assignment.is_committed(*job); };
  tell_end(jobs,
           std::ranges::all_of(jobs, is_committed) ? Outcome{Outcome::Kind::committed} : outcome);
}

std::vector<Jobs> batches_from(Execution& execution, Job* first) {
  Jobs jobs{first};
  while (jobs.size() < execution.subscriber.settings.max_batch) {
    Job* another = execution.feed.next(first->handler);
    if (another == nullptr) break;
    jobs.push_back(another);
  }
  if (first->handler->is_sql && jobs.size() > 1 && most_sharing(execution) == 1)
    return singly(jobs);
  return batches_of(jobs, execution.config.options().inherit_headers);
}

}  // namespace

void conclude_attempt(Execution& execution, const Jobs& jobs, Attempted attempted) {
  Outcome& outcome = attempted.outcome;
  // It is not known which of the rows was taken over. Releasing them all is safe, as that row's
  // stale fence makes its release change nothing.
  if (outcome.kind == Outcome::Kind::taken_over && jobs.size() > 1) {
    outcome = {Outcome::Kind::not_started};
  }
  if (jobs.size() > 1) outcome.stands_for = jobs.front()->row.event.id;
  if (!execution.config.middleware().empty()) tell_end_of_attempt(execution, jobs, outcome);
  bool all_committed = true;
  for (const Job* job : jobs) {
    const bool committed = execution.assignment.is_committed(*job);
    all_committed = all_committed && committed;
    execution.feed.conclude(*job, committed ? Outcome{Outcome::Kind::committed} : outcome);
  }
  if (all_committed && !outcome.error.empty()) {
    log_failure_after_commit(execution.config.log(), execution.subscriber.name, jobs.front()->row,
                             outcome.error);
  }
}

void execute(StoreCore& core, const RelayConfig& config, const Subscriber& subscriber,
             Assignment& assignment, FailureStreak& streak, Deadlines deadlines,
             std::stop_token stopping) {
  Execution execution{.core = core,
                      .config = config,
                      .subscriber = subscriber,
                      .first_name = core.first_name(subscriber.name),
                      .assignment = assignment,
                      .feed = JobFeed{assignment, subscriber, streak},
                      .session = {.abort = assignment.abort_token(), .subscriber = subscriber.name},
                      .stopping = std::move(stopping)};
  if (deadlines == Deadlines::enforced) execution.session.timeout = subscriber.settings.timeout;

  while (Job* job = execution.feed.next()) {
    if (job != std::exchange(execution.chained, nullptr)) execution.chain = {};
    if (deadlines == Deadlines::enforced) execution.session.too_late = job->start_by;
    const Handler& handler = *job->handler;
    if (job->is_async()) {
      if (const auto outcome = start_call(execution, job)) execution.feed.conclude(*job, *outcome);
    } else if (handler.batch) {
      for (Jobs& batch : batches_from(execution, job)) {
        deliver(execution, std::move(batch));
      }
    } else if (handler.delegate) {
      for (Jobs& left : attempt_in_turn(execution, job)) deliver(execution, std::move(left));
    } else if (subscriber.settings.shared_commit && handler.kind != HandlerKind::calls) {
      for (Jobs& left : attempt_shared_commit(execution, job)) deliver(execution, std::move(left));
    } else {
      deliver(execution, {job});
    }
  }
}

}  // namespace onceward::detail
