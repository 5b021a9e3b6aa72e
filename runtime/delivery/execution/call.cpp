// The attempt of a `calls` handler, and what `Call::commit` does in it.

#include <algorithm>

#include "runtime/delivery/execution/commit_rule.hpp"
#include "runtime/delivery/execution/handler_call.hpp"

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
    Verdict verdict{};
    const Work with_receipt = [&](TransactionCore& transaction) {
      rule_.note(transaction, delivery);
      verdict = once(transaction, execution_->subscriber.name, job->row.event.id.str(),
                     [&] { work(transaction); });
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

}  // namespace

Attempted attempt_call(Execution& execution, const Jobs& jobs) {
  Attempted attempted;
  HandlerCaller caller{execution};
  attempted.outcome = caller.outcome_of([&] {
    SessionOptions session = execution.session;
    session.too_late.reset();
    session.note_wait = [&](bool waiting) {
      execution.assignment.note_wait(waiting, execution.core.env().now());
    };
    const ThreadScope scope{execution.core, session};
    for (const Session::Finish how : passes_of(execution)) {
      JobCommitter committer{execution, jobs, how};
      caller.call(jobs, nullptr, &committer);
    }
    return Outcome{Outcome::Kind::returned};
  });
  // Payloads are decoded before the handler's own code runs, so it has called nothing.
  attempted.repeatable = caller.met_undecodable();
  return attempted;
}

}  // namespace onceward::detail
