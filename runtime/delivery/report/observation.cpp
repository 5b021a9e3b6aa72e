#include "runtime/delivery/report/observation.hpp"

#include <algorithm>
#include <array>

namespace onceward::detail {
namespace {

std::optional<Observation::Outcome> observed_as(const EndedAttempt& attempt) {
  using enum Observation::Outcome;
  if (attempt.outcome.succeeded()) return processed;
  if (attempt.outcome.kind == Outcome::Kind::snoozed ||
      attempt.outcome.kind == Outcome::Kind::pauses)
    return snoozed;
  if (attempt.outcome.kind == Outcome::Kind::in_hung_batch) return put_off;
  if (attempt.settles_as(Settlement::Action::retry)) return retried;
  if (attempt.settles_as(Settlement::Action::dead)) return dead;
  if (attempt.settles_as(Settlement::Action::postpone)) return put_off;
  if (attempt.settles_as(Settlement::Action::recover)) return expired;
  return std::nullopt;
}

}  // namespace

bool is_observed(const EndedAttempt& attempt) { return observed_as(attempt).has_value(); }

Observation observation_of(const EndedAttempt& attempt, Timestamp now) {
  const Event& event = attempt.row.event;
  // `created_at` comes from the database's clock or from a plain INSERT, so it may be any number.
  const Duration lag = now - std::clamp(event.created_at, now - limits::duration, now);
  return Observation{.event = event,
                     .subscriber = attempt.subscriber,
                     .outcome = observed_as(attempt).value(),
                     .error = attempt.outcome.error,
                     .handler_time = attempt.outcome.handler_time,
                     .lag = lag};
}

}  // namespace onceward::detail

std::string_view onceward::to_string(Observation::Outcome outcome) {
  constexpr std::array names{"processed", "retried", "dead", "snoozed", "put_off", "expired"};
  return names.at(static_cast<std::size_t>(outcome));
}
