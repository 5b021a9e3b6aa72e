// The attempts of `calls` and `calls_async` handlers, and what `Call::commit` does.

#include <algorithm>

#include "runtime/delivery/execution/commit_rule.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/delivery/execution/flight.hpp"
#include "runtime/delivery/execution/handler_call.hpp"
#include "runtime/delivery/execution/invocation.hpp"

namespace onceward::detail {
namespace {

/// For one call of a handler.
class JobCommitter final : public CallCommitter {
 public:
  JobCommitter(Execution& execution, const Jobs& jobs, Session::Finish how)
      : execution_{&execution}, jobs_{&jobs}, how_{how} {}

  Verdict commit_call(const Delivery& delivery, const Work& work) override {
    rule_.check(delivery);
    Job* const job = *std::ranges::find(*jobs_, &delivery.event(),
                                        [](const Job* called) { return &called->row.event; });
    const AttemptState state{job->epilogue.get(), &execution_->assignment};
    Verdict verdict{};
    const Work with_receipt = [&](TransactionCore& transaction) {
      rule_.note(transaction, delivery);
      verdict = once(transaction, execution_->subscriber.name, job->row.event.id.str(), [&] {
        invoke_commit(execution_->config, delivery, transaction, work, state);
      });
      transaction.session().end_handler();
      execution_->feed.settle_in(transaction, {&job, 1}, how_);
      if (how_ != Session::Finish::processed) return;
      transaction.after_commit(
          [&assignment = execution_->assignment, job] { assignment.note_committed(*job); });
    };
    transact(execution_->core, with_receipt, Purpose::effect);
    return verdict;
  }

 private:
  Execution* execution_;
  const Jobs* jobs_;
  Session::Finish how_;
  CommitRule rule_;
};

/// For the transactions that a call begins on its thread. None commits once an event is erased.
SessionOptions session_of_call(Execution& execution, std::span<Job* const> jobs) {
  SessionOptions session = execution.session;
  session.too_late.reset();
  session.note_wait = [&execution](bool waiting) {
    execution.assignment.note_wait(waiting, execution.core.env().now());
  };
  session.guard = [&execution, jobs](Session& open) {
    const auto is_committed = [&](const Job* job) {
      return execution.assignment.is_committed(*job);
    };
    // A row that is gone after its call has committed may then have been cleaned up, and not
    // erased.
    const bool is_kept_briefly =
        std::ranges::any_of(jobs, is_committed) &&
        execution.core.backend().retention().processed <= execution.subscriber.settings.timeout;
    std::vector<EventId> rows;
    for (const Job* job : jobs) {
      if (!is_kept_briefly || !is_committed(job)) rows.push_back(job->row.ref.id);
    }
    if (rows.empty()) return;
    open.end_handler();
    open.require_rows(rows);
  };
  return session;
}

}  // namespace

Attempted attempt_call(Execution& execution, const Jobs& jobs) {
  Attempted attempted;
  HandlerCaller caller{execution};
  attempted.outcome = caller.outcome_of([&] {
    const SessionOptions session = session_of_call(execution, jobs);
    const ThreadScope scope{execution.core, session};
    for (const Session::Finish how : passes_of(execution)) {
      JobCommitter committer{execution, jobs, how};
      caller.call(jobs, {.committer = &committer});
    }
    return Outcome{Outcome::Kind::returned};
  });
  // Payloads are decoded before the handler's own code runs, so it has called nothing.
  attempted.repeatable = caller.met_undecodable();
  return attempted;
}

std::optional<Outcome> start_call(Execution& execution, Job* job) {
  const auto flight = std::make_shared<Flight>(execution.core.backend().shared_env(),
                                               execution.subscriber.settings.timeout);
  // Until the job is handed over, the subscriber can reach it only through the assignment.
  const std::stop_callback if_abandoned{execution.assignment.stop_token(), [&] { flight->stop(); }};
  HandlerCaller caller{execution};
  Outcome outcome = caller.outcome_of([&] {
    const SessionOptions session = session_of_call(execution, {&job, 1});
    const ThreadScope scope{execution.core, session};
    caller.call({&job, 1}, {.flight = flight});
    return Outcome{Outcome::Kind::returned};
  });
  const bool goes_on = outcome.succeeded() || flight->was_answered();
  if (goes_on && execution.assignment.hand_over(*job, flight)) return std::nullopt;
  flight->stop();
  if (goes_on) tell_end(*job, {Outcome::Kind::not_started});
  return outcome;
}

}  // namespace onceward::detail
