#include "runtime/delivery/execution/epilogue.hpp"

#include <array>
#include <utility>

#include "runtime/delivery/report/attempt_log.hpp"

namespace onceward::detail {
namespace {

void call_listener(const Epilogue::Listener& listener, const AttemptEnd& end) noexcept {
  try {
    listener(end);
  } catch (...) {
    // Ignored: the outcome is decided, and this thread may be the relay's.
  }
}

}  // namespace

void Epilogue::add(Listener listener) {
  std::unique_lock lock{mutex_};
  if (!outcome_) return listeners_.push_back(std::move(listener));
  const AttemptEnd end{*outcome_, error_};
  lock.unlock();
  call_listener(listener, end);
}

void Epilogue::tell(AttemptEnd::Outcome outcome, std::string error) noexcept {
  std::unique_lock lock{mutex_};
  if (outcome_) return;
  outcome_ = outcome;
  error_ = std::move(error);
  std::vector<Listener> listeners = std::exchange(listeners_, {});
  lock.unlock();
  for (; !listeners.empty(); listeners.pop_back())
    call_listener(listeners.back(), {outcome, error_});
}

AttemptEnd::Outcome end_of(const Outcome& outcome) {
  using enum AttemptEnd::Outcome;
  if (outcome.succeeded()) return succeeded;
  if (outcome.passed_deadline) return timed_out;
  if (outcome.kind == Outcome::Kind::permanent) return failed_for_good;
  if (outcome.kind == Outcome::Kind::snoozed) return snoozed;
  const bool has_failed =
      outcome.kind == Outcome::Kind::failed || outcome.kind == Outcome::Kind::retry_after;
  return has_failed ? failed : put_off;
}

Tidings::Tidings(std::span<const Job* const> jobs, const Outcome& outcome)
    : outcome_{end_of(outcome)} {
  for (const Job* job : jobs) {
    // The jobs of a batch share one.
    if (job->epilogue && (epilogues_.empty() || epilogues_.back() != job->epilogue)) {
      epilogues_.push_back(job->epilogue);
    }
  }
  if (epilogues_.empty() || outcome.error.empty()) return;
  std::vector<const Event*> events;
  events.reserve(jobs.size());
  for (const Job* job : jobs) events.push_back(&job->row.event);
  error_ = redacted_error(outcome.error, events);
}

void Tidings::tell() const {
  for (const auto& epilogue : epilogues_) epilogue->tell(outcome_, error_);
}

void tell_end(std::span<const Job* const> jobs, const Outcome& outcome) {
  Tidings{jobs, outcome}.tell();
}

void tell_end(const Job& job, const Outcome& outcome) {
  if (job.epilogue) tell_end(std::array{&job}, outcome);
}

}  // namespace onceward::detail
