// Quick `sets` and `adds` handlers in one transaction, each under a savepoint of its own.

#include "runtime/delivery/execution/batches.hpp"
#include "runtime/delivery/execution/effect.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/store/delegation_backend.hpp"

namespace onceward::detail {
namespace {

class SharedCommit {
 public:
  SharedCommit(Execution& execution, Job* first)
      : execution_{&execution}, caller_{execution}, next_{first} {}

  std::vector<Jobs> attempt() {
    const Outcome outcome = caller_.outcome_of([&] { return commit(); });
    if (outcome.succeeded()) {
      for (const Job* job : applied_) execution_->feed.conclude(*job, outcome);
      if (next_ == nullptr) return {};
      return {{next_}};
    }
    if (next_ != nullptr) applied_.push_back(next_);
    tell_end(applied_, outcome);
    // Any job's statement may have failed the commit, and halving finds which in few requests.
    if (execution_->config.tuning().fails_at_commit) return {applied_};
    return singly(applied_);
  }

 private:
  Outcome commit() {
    try {
      in_effect_transaction(*execution_, applied_, Session::Finish::processed,
                            [&](TransactionCore& transaction) { fill(transaction); });
    } catch (const TakenOver& lost) {
      std::erase_if(applied_, [&](const Job* job) {
        const bool gone = lost.includes(job->row.ref.id);
        if (gone) execution_->feed.conclude(*job, {Outcome::Kind::taken_over});
        return gone;
      });
      throw;
    }
    return {Outcome::Kind::committed};
  }

  void fill(TransactionCore& transaction) {
    const Env& env = execution_->core.env();
    const Handler* handler = next_->handler;
    const SteadyTime until = env.now() + execution_->config.tuning().shared_commit_time;
    while (next_ != nullptr && apply_next(transaction)) {
      if (env.now() < until && transaction.session().prepare_next_handler()) {
        next_ = execution_->feed.next(handler);
      }
    }
    execution_->feed.settle_in(transaction, applied_, Session::Finish::processed);
  }

  /// Gives false if the job must wait for the commit of those before it.
  bool apply_next(TransactionCore& transaction) {
    const Outcome outcome = caller_.outcome_of([&]() -> Outcome {
      try {
        transaction.nested([&](TransactionCore&) {
          apply_effect(*execution_, caller_, transaction, {&next_, 1});
        });
      } catch (...) {
        transaction.session().rethrow();
      }
      return {Outcome::Kind::committed};
    });
    // The job stays in `next_`, and so gets a transaction of its own, which retries contention.
    if (outcome.kind == Outcome::Kind::put_off) {
      if (applied_.empty() || transaction.broken()) throw AttemptEnded{outcome};
      tell_end(*next_, outcome);
      transaction.session().end_handler();
      return false;
    }
    if (outcome.succeeded()) {
      applied_.push_back(next_);
      execution_->feed.note_success();
    } else {
      execution_->feed.conclude(*next_, outcome);
    }
    next_ = nullptr;
    if (transaction.broken()) throw AttemptEnded{outcome};
    if (!outcome.succeeded()) transaction.session().end_handler();
    return true;
  }

  Execution* execution_;
  HandlerCaller caller_;
  Jobs applied_;  ///< Their writes are in the transaction.
  Job* next_;     ///< Taken from the feed, and neither applied nor concluded.
};

}  // namespace

std::size_t most_sharing(const Execution& execution) {
  try {
    return execution.core.backend().delegation()->most_shared_scripts();
  } catch (const StoreError&) {
    return 1;
  }
}

std::vector<Jobs> attempt_shared_commit(Execution& execution, Job* first) {
  return SharedCommit{execution, first}.attempt();
}

}  // namespace onceward::detail
