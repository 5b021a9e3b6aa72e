#include "runtime/delivery/policy.hpp"

#include <algorithm>
#include <cmath>
#include <onceward/options.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {
namespace {

using Action = Settlement::Action;

constexpr int expiries_before_trial = 2;

Duration bounded(Duration delay) { return std::clamp(delay, Duration::zero(), limits::duration); }

bool is_last_attempt(const ClaimedRow& row, const RetryPolicy& policy) {
  return row.event.attempt >= policy.max_attempts && policy.max_attempts != unlimited;
}

Settlement dead_letter(const ClaimedRow& row, const Outcome& outcome) {
  return {.ref = row.ref, .action = Action::dead, .error = storable(outcome.error)};
}

Settlement after_failure(const ClaimedRow& row, const Outcome& outcome, const RetryPolicy& policy,
                         Duration delay) {
  if (is_last_attempt(row, policy)) return dead_letter(row, outcome);
  return {
      .ref = row.ref, .action = Action::retry, .delay = delay, .error = storable(outcome.error)};
}

// Any row of a claim may have killed the process, so only a row on trial becomes a dead letter. Any
// other gets its last attempt again. A row is a suspect if its lease has expired twice in a row, or
// if it has so few attempts left that it should be cleared before it comes to a trial.
Settlement after_crash(const ClaimedRow& row, const Outcome& outcome, const RetryPolicy& policy) {
  if (is_on_trial(row, policy)) return dead_letter(row, outcome);
  const bool expired_twice = row.expiries > 0;
  const bool few_left = row.event.attempt >= policy.max_attempts - expiries_before_trial;
  return {.ref = row.ref,
          .action = Action::recover,
          .error = storable(outcome.error),
          .suspect = row.suspect || expired_twice || few_left,
          .refund = is_last_attempt(row, policy)};
}

// An outage leaves no mark on an event. But an event that is put off time after time is likely the
// cause itself. So its row begins to show the error, and in the end it loses an attempt.
Settlement after_put_off(const ClaimedRow& row, const Outcome& outcome, const RetryPolicy& policy,
                         Jitter jitter) {
  constexpr int shown_from = 10;
  constexpr int per_attempt = 60;
  if (row.put_offs >= per_attempt - 1) {
    return after_failure(row, outcome, policy, backoff(row.event.attempt, policy, jitter));
  }
  const int put_offs = row.put_offs + 1;
  return {.ref = row.ref,
          .action = Action::postpone,
          .delay = std::min<Duration>(policy.delay, std::chrono::seconds{1}),
          .error = put_offs < shown_from ? "" : storable(outcome.error),
          .suspect = row.suspect,
          .refund = true,
          .put_offs = put_offs};
}

}  // namespace

bool is_on_trial(const ClaimedRow& row, const RetryPolicy& policy) {
  return row.suspect && is_last_attempt(row, policy) &&
         row.expiries >= std::min(expiries_before_trial, policy.max_attempts);
}

Duration backoff(int attempts, const RetryPolicy& policy, Jitter jitter) {
  const double wanted =
      static_cast<double>(policy.delay.count()) * std::pow(attempts, 4) * (1 + jitter.value / 10);
  return Duration{std::llround(std::min(wanted, static_cast<double>(policy.max_delay.count())))};
}

std::optional<Settlement> settlement_for(const ClaimedRow& row, const Outcome& outcome,
                                         const RetryPolicy& policy, Jitter jitter) {
  using enum Outcome::Kind;
  switch (outcome.kind) {
    case returned:
      return Settlement{.ref = row.ref, .action = Action::processed};
    case committed:
    case taken_over:
    case left_leased:
      break;
    case failed:
      return after_failure(row, outcome, policy, backoff(row.event.attempt, policy, jitter));
    case retry_after:
      return after_failure(row, outcome, policy, bounded(outcome.delay));
    case permanent:
      return dead_letter(row, outcome);
    case snoozed:
      return Settlement{.ref = row.ref,
                        .action = Action::postpone,
                        .delay = bounded(outcome.delay),
                        .refund = true};
    case pauses:
      return Settlement{.ref = row.ref,
                        .action = Action::postpone,
                        .error = storable(outcome.error),
                        .refund = true};
    case put_off:
      return after_put_off(row, outcome, policy, jitter);
    case not_started:
    case in_hung_batch:
      return Settlement{.ref = row.ref,
                        .action = Action::release,
                        .suspect = row.suspect || outcome.kind == in_hung_batch,
                        .refund = true,
                        .put_offs = row.put_offs};
    case lease_expired:
      return after_crash(row, outcome, policy);
  }
  return std::nullopt;
}

}  // namespace onceward::detail
