#include "runtime/delivery/flow/breaker.hpp"

#include <algorithm>

namespace onceward::detail {
namespace {

void note_success(Gate& gate, const BreakerPolicy& policy, Timestamp now) {
  // While it is held, this is a call from before it opened, and no probe.
  if (gate.is_open && gate.held_until > now) return;
  gate.failed.clear();
  gate.is_open = false;
  if (gate.held_until <= now) {
    gate.held_until.reset();
    gate.held_by = {};
  }
  // One more for each success doubles the calls with each round of answers.
  if (gate.ramp && ++*gate.ramp >= policy.ramp_end) gate.end_ramp();
}

}  // namespace

std::optional<BreakerPolicy> breaker_of(const Subscriber& subscriber) {
  const SubscriberOptions& options = subscriber.options;
  if (!options.breaker_failures) return std::nullopt;
  return BreakerPolicy{
      static_cast<std::size_t>(*options.breaker_failures),
      options.breaker_wait.value_or(std::chrono::seconds{30}),
      std::max<std::int64_t>(64, 4 * static_cast<std::int64_t>(subscriber.settings.concurrency))};
}

std::optional<BreakerPolicy> breaker_at(const Gate& gate, const Subscriber& subscriber) {
  const std::optional<BreakerPolicy> own = breaker_of(subscriber);
  return own || !gate.ramp ? own : gate.opened_by;
}

Sign sign_of(const Outcome& outcome) {
  using enum Outcome::Kind;
  if (outcome.succeeded()) return Sign::works;
  if (outcome.hold == Hold::group) return Sign::holds_group;
  if (outcome.kind == failed || outcome.kind == retry_after) return Sign::fails;
  const bool ran =
      outcome.kind == permanent || outcome.kind == snoozed || outcome.kind == in_hung_batch;
  return ran ? Sign::unclear : Sign::none;
}

std::optional<Duration> note_attempt(Gate& gate, const BreakerPolicy& policy, Sign sign,
                                     const EventId& event, Timestamp now) {
  if (sign == Sign::works) note_success(gate, policy, now);
  if (sign == Sign::works || sign == Sign::none) return std::nullopt;
  const bool is_probe = gate.is_open && gate.held_until <= now;
  if (sign == Sign::fails && !gate.is_open) {
    if (std::ranges::count(gate.failed, event) == 0) gate.failed.push_back(event);
    if (gate.failed.size() < policy.failures) return std::nullopt;
    gate.failed.clear();
    gate.is_open = true;
    gate.ramp = 1;
    gate.opened_by = policy;
    gate.held_until = std::max(gate.held_until.value_or(now), now + policy.wait);
  }
  if (is_probe) gate.held_until = now + policy.wait;
  if (sign == Sign::unclear || !gate.is_open) return std::nullopt;
  // A failed probe sits out the next one, or one bad event could keep the breaker open.
  return is_probe ? policy.wait * 3 / 2 : Duration::zero();
}

bool FailureStreak::may_open(const BreakerPolicy& policy, const Outcome& outcome) {
  const Sign sign = sign_of(outcome);
  if (sign == Sign::works) length_ = 0;
  // Other processes count too, so a part of the failures is enough.
  const std::size_t enough =
      std::min(policy.failures, std::max<std::size_t>(policy.failures / 4, 2));
  return sign == Sign::fails && ++length_ >= enough;
}

}  // namespace onceward::detail
