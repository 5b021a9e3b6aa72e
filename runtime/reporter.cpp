#include "runtime/reporter.hpp"

#include <spdlog/logger.h>

#include "runtime/text.hpp"

namespace onceward::detail {
namespace {

using Action = Settlement::Action;

std::string describe(const SubscriberSpec* subscriber, const Event& event) {
  return fmt::format("event={} tag={} subscriber={} attempt={}", event.id.str(), excerpt(event.tag),
                     subscriber != nullptr ? excerpt(subscriber->name) : "none", event.attempt);
}

}  // namespace

void Reporter::report(const SubscriberSpec* subscriber, const ClaimedRow& row,
                      const Outcome& outcome, std::vector<Settlement>& settlements) {
  const Settings& settings = subscriber != nullptr ? subscriber->settings : roster_->defaults();
  const Jitter jitter = outcome.kind == Outcome::Kind::failed ? Jitter::random() : Jitter{};
  std::optional<Settlement> settlement = settlement_for(row, outcome, settings.retry, jitter);
  if (outcome.succeeded()) ++processed_;
  if (outcome.kind == Outcome::Kind::obstructed) log_obstruction(*subscriber, outcome);
  if (!settlement) return;

  constexpr std::size_t logged_error_bytes = 500;
  if (settlement->action == Action::dead) {
    ++failed_;
    roster_->log().warn("dead letter: {} error={}", describe(subscriber, row.event),
                        excerpt(outcome.error, logged_error_bytes));
  } else if (settlement->action == Action::retry) {
    ++retried_;
    roster_->log().warn("attempt failed: {} retry_in={} error={}", describe(subscriber, row.event),
                        format_duration(settlement->delay),
                        excerpt(outcome.error, logged_error_bytes));
  } else if (settlement->action == Action::snooze) {
    ++snoozed_;
  }
  settlements.push_back(std::move(*settlement));
}

Triage Reporter::triage(std::vector<ClaimedRow> rows, SteadyTime claimed_at) {
  Triage sorted;
  sorted.jobs.resize(roster_->subscribers().size());
  std::size_t expired = 0;
  for (ClaimedRow& row : rows) {
    const SubscriberSpec* subscriber = row.want ? &roster_->subscribers()[*row.want] : nullptr;
    if (subscriber == nullptr) {
      const std::string error =
          fmt::format("no subscription matches the tag {}; start a worker that subscribes to it",
                      excerpt(row.event.tag));
      report(nullptr, row, {Outcome::Kind::failed, error}, sorted.settlements);
    } else if (row.expired) {
      ++expired;
      report(subscriber, row,
             {Outcome::Kind::lease_expired, "the lease expired: its worker crashed or froze"},
             sorted.settlements);
    } else if (const Handler* handler = subscriber->handler_for(row.event.tag)) {
      std::vector<Job>& jobs = sorted.jobs[*row.want];
      if (jobs.empty()) jobs.reserve(rows.size() / sorted.jobs.size());
      jobs.push_back({std::move(row), handler, claimed_at});
    } else {
      throw Error{"the store claimed a tag that was not asked for: " + excerpt(row.event.tag)};
    }
  }
  if (expired > 0) roster_->log().warn("reclaimed {} events whose leases had expired", expired);
  return sorted;
}

// One outage obstructs every event in hand, and a line for each would be a flood.
void Reporter::log_obstruction(const SubscriberSpec& subscriber, const Outcome& outcome) {
  const SteadyTime now = SteadyClock::now();
  if (now < quiet_until_.load()) return;
  quiet_until_ = now + std::chrono::seconds{10};
  roster_->log().warn("events are put off, with no attempt used: subscriber={} error={}",
                      excerpt(subscriber.name), excerpt(outcome.error, limits::error_bytes));
}

}  // namespace onceward::detail
