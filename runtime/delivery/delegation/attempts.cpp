// The attempts of a handler that runs in another program.

#include "runtime/base/pauses.hpp"
#include "runtime/delivery/delegation/delegated_run.hpp"

namespace onceward::detail {
namespace {

Attempted attempt_pass(Execution& execution, const Jobs& jobs, Session::Finish how) {
  const Env& env = execution.core.env();
  for (int tries = 1;; ++tries) {
    DelegatedRun::Result result = DelegatedRun{execution, jobs, how}.perform().at(0);
    if (!result.deserves_repeat) return result.attempted;
    const std::optional<Duration> pause = contention_pause(tries, Jitter::from(env.random_bits()));
    if (!pause) return result.attempted;
    env.sleep(*pause);
  }
}

}  // namespace

Attempted attempt_delegated(Execution& execution, const Jobs& jobs) {
  Attempted attempted;
  for (const Session::Finish how : passes_of(execution)) {
    attempted = attempt_pass(execution, jobs, how);
    if (!attempted.outcome.succeeded()) break;
  }
  return attempted;
}

std::vector<Jobs> attempt_in_turn(Execution& execution, Job* first) {
  if (passes_of(execution).size() > 1) return {{first}};
  Jobs jobs{first};
  while (jobs.size() < first->handler->delegate->most_steps()) {
    Job* const another = execution.feed.next(first->handler);
    if (another == nullptr) break;
    jobs.push_back(another);
  }

  std::vector<Jobs> again;
  for (DelegatedRun::Result& result :
       DelegatedRun{execution, std::move(jobs), Session::Finish::processed}.perform()) {
    const Outcome& outcome = result.attempted.outcome;
    const bool is_own_failure =
        !outcome.succeeded() && outcome.kind != Outcome::Kind::lease_expired;
    // Its script refuses to commit it behind an earlier failure of its key.
    if (is_own_failure && execution.feed.is_behind_failure(*result.jobs.front())) {
      execution.feed.conclude(*result.jobs.front(), {Outcome::Kind::not_started});
    } else if (result.deserves_repeat) {
      again.push_back(std::move(result.jobs));
    } else {
      conclude_attempt(execution, result.jobs, std::move(result.attempted));
    }
  }
  return again;
}

}  // namespace onceward::detail
