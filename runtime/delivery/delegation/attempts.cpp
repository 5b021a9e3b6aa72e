// The attempts of a handler that runs in another program.

#include <algorithm>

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

bool may_share(Execution& execution, const Job& first) {
  return execution.subscriber.settings.shared_commit && first.handler->kind != HandlerKind::calls &&
         execution.assignment.peek(*first.handler);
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
  const std::size_t sharing = may_share(execution, *first) ? most_sharing(execution) : 1;
  std::size_t most = first->handler->delegate->most_steps();
  if (sharing > 1) most = std::min(most, sharing);
  while (jobs.size() < most) {
    Job* const another = execution.feed.next(first->handler);
    if (another == nullptr) break;
    jobs.push_back(another);
  }

  const bool is_shared = sharing > 1 && jobs.size() > 1;
  std::vector<Jobs> again;
  for (DelegatedRun::Result& result :
       DelegatedRun{execution, std::move(jobs), Session::Finish::processed, is_shared}.perform()) {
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
