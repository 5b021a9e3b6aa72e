#include "runtime/delivery/execution/effect.hpp"

#include <algorithm>

#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

// Where statements fail only at the commit, an outage does too. But jobs that meet one time after
// time may be its cause, and are then treated as a batch that failed.
bool is_outage_at_commit(const Execution& execution, const Jobs& jobs, const StoreError& error) {
  constexpr int put_offs_before_doubt = 3;
  return execution.config.tuning().fails_at_commit && is_transient(error) &&
         !is_contention(error) && std::ranges::all_of(jobs, [](const Job* job) {
           return job->row.put_offs < put_offs_before_doubt;
         });
}

Jobs without_receipts(const Execution& execution, TransactionCore& transaction,
                      std::span<Job* const> jobs) {
  std::vector<std::string> keys;
  keys.reserve(jobs.size());
  for (const Job* job : jobs) {
    keys.push_back(job->row.event.id.str());
    if (job->row.lacks_receipt && !execution.config.options().deliver_twice) {
      transaction.session().presume_no_receipt(execution.first_name, job->row.event.id);
    }
  }
  const std::vector<bool> fresh = transaction.add_receipts(execution.subscriber.name, keys);
  transaction.guard_handler(execution.subscriber.name, std::move(keys));
  Jobs unseen;
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    if (fresh[at]) unseen.push_back(jobs[at]);
  }
  return unseen;
}

// Has the commit begin the transaction of the next job, if that has the same handler. The user's
// signals and middleware run between the two, and might need the connection that it would keep.
void chain_next(Execution& execution, const TransactionCore& transaction, const Handler& handler) {
  if (handler.batch || execution.subscriber.settings.shared_commit || transaction.signals() > 1 ||
      !execution.config.middleware().empty() || passes_of(execution).size() > 1) {
    return;
  }
  const auto next = execution.assignment.peek(handler);
  if (!next) return;
  execution.chained = next->job;
  execution.chain.goes_on = true;
  if (handler.kind != HandlerKind::adds) return;
  execution.chain.next_receipt = {{execution.first_name, slice_of(execution.first_name)},
                                  next->event.str()};
}

}  // namespace

void in_effect_transaction(Execution& execution, const Jobs& jobs, Session::Finish how,
                           const Work& work) {
  const Env& env = execution.core.env();
  Assignment& assignment = execution.assignment;
  // This signal runs before the handlers' own. Those run under a deadline, which must find the jobs
  // concluded, or it would count a committed effect as a failure.
  const auto conclude = [&] {
    for (const Job* job : jobs) {
      if (how == Session::Finish::processed) assignment.conclude(*job, {Outcome::Kind::committed});
    }
    assignment.enter(jobs, env.now());
  };
  bool began = false;
  try {
    run_transaction(
        execution.core, Purpose::effect, execution.session,
        [&](TransactionCore& transaction) {
          began = true;
          transaction.after_commit(std::cref(conclude));
          work(transaction);
        },
        execution.chain);
    assignment.leave(env.now());
  } catch (const StoreError& error) {
    // The cause may be a receipt that was written after the claim saw none.
    for (Job* job : jobs) job->row.lacks_receipt &= !is_contention(error);
    if (began && !is_outage_at_commit(execution, jobs, error)) throw;
    const Outcome outage{Outcome::Kind::put_off, error.what()};
    execution.feed.note_outage(outage);
    throw AttemptEnded{outage};
  }
}

void apply_effect(const Execution& execution, HandlerCaller& caller, TransactionCore& transaction,
                  std::span<Job* const> jobs) {
  if (jobs.front()->handler->kind == HandlerKind::sets) {
    caller.call(jobs, {.transaction = &transaction});
  } else if (const Jobs unseen = without_receipts(execution, transaction, jobs); !unseen.empty()) {
    caller.call(unseen, {.transaction = &transaction});
  }
}

Attempted attempt_effect(Execution& execution, const Jobs& jobs) {
  HandlerCaller caller{execution};
  const std::size_t jobs_per_call = jobs.front()->handler->batch ? jobs.size() : 1;
  const auto commit_pass = [&](Session::Finish how, bool& began) {
    in_effect_transaction(execution, jobs, how, [&](TransactionCore& transaction) {
      began = true;
      for (std::size_t at = 0; at < jobs.size(); at += jobs_per_call) {
        apply_effect(execution, caller, transaction, std::span{jobs}.subspan(at, jobs_per_call));
      }
      execution.feed.settle_in(transaction, jobs, how);
      chain_next(execution, transaction, *jobs.front()->handler);
    });
  };
  const Outcome outcome = caller.outcome_of([&] {
    for (const Session::Finish how : passes_of(execution)) {
      retry_contention(execution.core.env(), [&](bool& began) { commit_pass(how, began); });
    }
    return Outcome{Outcome::Kind::committed};
  });
  return {.outcome = outcome, .repeatable = true};
}

}  // namespace onceward::detail
