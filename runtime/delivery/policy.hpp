#pragma once

#include <optional>

#include "runtime/base/pauses.hpp"
#include "runtime/delivery/outcome.hpp"
#include "runtime/store/claim.hpp"

/// What an outcome means for a row: backoff, dead letters and suspects, as pure functions.
namespace onceward::detail {

struct RetryPolicy {
  int max_attempts = 0;
  Duration delay{};
  Duration max_delay{};
};

/// Whether a crash during this attempt makes the row a dead letter. It then runs with no other
/// suspect of any subscriber.
bool is_on_trial(const ClaimedRow& row, const RetryPolicy& policy);

/// `delay` × attempts⁴ ± 10%, and at most `max_delay`.
Duration backoff(int attempts, const RetryPolicy& policy, Jitter jitter);

/// What to store for an outcome, if anything.
std::optional<Settlement> settlement_for(const ClaimedRow& row, const Outcome& outcome,
                                         const RetryPolicy& policy, Jitter jitter);

}  // namespace onceward::detail
