#include "runtime/delivery/report/reporter.hpp"

#include "runtime/delivery/report/attempt_log.hpp"

namespace onceward::detail {

void Reporter::report(std::vector<EndedAttempt> attempts) {
  for (const EndedAttempt& attempt : attempts) {
    count(attempt);
    if (!attempt.outcome.succeeded()) log(attempt);
  }
  observer_.push(std::move(attempts));
}

// The log needs it to take its values out of an error.
bool Reporter::needs_payload(const Outcome& outcome) const {
  return outcome.kind != Outcome::Kind::not_started &&
         (config_->options().observer || !outcome.succeeded());
}

void Reporter::count(const EndedAttempt& attempt) {
  if (attempt.outcome.succeeded()) {
    ++processed_;
  } else if (attempt.settles_as(Settlement::Action::retry)) {
    ++retried_;
  } else if (attempt.settles_as(Settlement::Action::dead)) {
    ++failed_;
  } else if (attempt.settles_as(Settlement::Action::postpone)) {
    ++snoozed_;
  }
}

void Reporter::log(const EndedAttempt& attempt) {
  // One outage puts off every event in hand, and a line for each would be a flood.
  if (attempt.outcome.kind == Outcome::Kind::put_off && env_->now() >= next_put_off_line_.load()) {
    next_put_off_line_ = env_->now() + std::chrono::seconds{10};
    log_put_off(config_->log(), attempt);
  }
  log_failure(config_->log(), attempt);
}

}  // namespace onceward::detail
