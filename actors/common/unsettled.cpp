#include "actors/common/unsettled.hpp"

#include <algorithm>
#include <cassert>
#include <functional>

#include "runtime/delivery/death_notice.hpp"
#include "runtime/delivery/report/attempt_log.hpp"

namespace onceward::detail {

Unsettled::Unsettled(Context& context, Port& port, std::optional<std::size_t> subscriber)
    : context_{&context}, port_{&port}, subscriber_{subscriber} {}

void Unsettled::add(Concluded concluded) {
  const RelayConfig& config = *context_->config;
  const Subscriber* subscriber = subscriber_ ? &config.subscribers()[*subscriber_] : nullptr;
  const Settings& settings = subscriber != nullptr ? subscriber->settings : config.defaults();
  auto& [row, outcome] = concluded;
  // Random bits cost a system call, so they are drawn only for a backoff.
  const bool backs_off = outcome.kind == Outcome::Kind::failed;
  const Jitter jitter = backs_off ? Jitter::from(context_->env->random_bits()) : Jitter{};
  std::optional<Settlement> settlement = settlement_for(row, outcome, settings.retry, jitter);
  note_feedback(concluded, settlement);
  const std::string_view name = subscriber != nullptr ? subscriber->name : std::string_view{};
  if (settlement && settlement->action == Settlement::Action::dead) {
    settlement->notices = notices_of(row, name, settlement->error, context_->env->new_event_id());
  }
  if (!context_->reporter.needs_payload(outcome)) std::string{}.swap(row.event.payload);

  EndedAttempt attempt{name, std::move(row), std::move(outcome), std::move(settlement)};
  if (!attempt.settlement) {
    note_stored(attempt);
    complete_.push_back(std::move(attempt));
    return;
  }
  bytes_ += attempt.row.bytes();
  if (attempt.row.suspect) suspects_.insert(next_);
  entries_.emplace_hint(entries_.end(), next_, std::move(attempt));
  next_ = Ticket{static_cast<std::uint64_t>(next_) + 1};
}

void Unsettled::note_feedback(const Concluded& concluded, std::optional<Settlement>& settlement) {
  if (!subscriber_) return;
  const RelayConfig& config = *context_->config;
  std::optional<Feedback> feedback = feedback_of(config, *subscriber_, concluded);
  if (!feedback) return;
  const auto breaker = breaker_of(config.subscribers()[*subscriber_]);
  if ((breaker && streak_.may_open(*breaker, concluded.outcome)) || concluded.outcome.halts()) {
    halts_.insert(next_);
  }
  // A committed effect has nothing to settle, but its feedback goes the same way.
  if (!settlement) settlement = {.ref = concluded.row.ref};
  feedback_.emplace(next_, std::move(*feedback));
}

std::vector<RowRef> Unsettled::returned(const std::optional<std::string>& key) const {
  std::vector<RowRef> rows;
  if (!key) return rows;
  for (const auto& [ticket, attempt] : entries_) {
    if (attempt.outcome.succeeded() && attempt.row.event.key == key)
      rows.push_back(attempt.row.ref);
  }
  return rows;
}

std::optional<Fence> Unsettled::unsent_fence() const {
  const auto first = entries_.lower_bound(first_unsent_);
  return first == entries_.end() ? std::nullopt : std::optional{first->second.row.ref.fence};
}

// All that one claim brought goes to one settler, which can store it in one statement. Keyed rows
// always go to the same one, which keeps their order.
void Unsettled::send() {
  if (!complete_.empty()) context_->reporter.report(std::exchange(complete_, {}));
  const std::optional<Fence> fence = unsent_fence();
  if (!fence || settlers_.empty()) return;
  Settle settle{{port_->self()}};
  settle.settlements.reserve(std::min(unsent(), entries_.size()));
  bool has_key = false;
  for (auto entry = entries_.lower_bound(first_unsent_); entry != entries_.end(); ++entry) {
    const auto& [ticket, attempt] = *entry;
    Ticketed& sent = settle.settlements.emplace_back(ticket, attempt.settlement.value());
    if (const auto& key = attempt.row.event.key) sent.key = std::hash<std::string>{}(*key);
    if (const auto own = feedback_.find(ticket); own != feedback_.end())
      sent.feedback = own->second;
    has_key = has_key || sent.key;
  }
  first_unsent_ = next_;
  const std::size_t place = has_key ? subscriber_.value_or(0) : static_cast<std::size_t>(*fence);
  port_->send(settlers_[place % settlers_.size()], std::move(settle));
}

void Unsettled::meet(std::vector<SettlerAddress> settlers) {
  settlers_ = std::move(settlers);
  first_unsent_ = {};
  send();
}

void Unsettled::note(const Settled& settled) {
  // A list of them all would take as much memory again.
  constexpr std::size_t reported_at_once = 64;
  std::vector<EndedAttempt> stored;
  stored.reserve(std::min(settled.tickets.size(), reported_at_once));
  for (const Ticket ticket : settled.tickets) {
    unblocked_ |= suspects_.erase(ticket) > 0;
    halts_.erase(ticket);
    if (settled.fate == Settled::Fate::refused) {
      lighten_from(ticket);
      continue;
    }
    const auto entry = entries_.extract(ticket);
    if (!entry) continue;
    EndedAttempt& attempt = entry.mapped();
    if (const auto feedback = feedback_.extract(ticket))
      feedback.mapped().amend(attempt.settlement.value());
    bytes_ -= attempt.row.bytes();
    note_stored(attempt);
    if (settled.fate == Settled::Fate::stored) stored.push_back(std::move(attempt));
    if (stored.size() == reported_at_once) context_->reporter.report(std::exchange(stored, {}));
  }
  assert(!entries_.empty() || (bytes_ == 0 && suspects_.empty()));
  context_->reporter.report(std::move(stored));
}

void Unsettled::lighten_from(Ticket refused) {
  const auto first = entries_.find(refused);
  if (first == entries_.end()) return;
  const std::optional<std::string>& key = first->second.row.event.key;
  for (auto entry = first, end = key ? entries_.end() : std::next(first); entry != end; ++entry) {
    EndedAttempt& attempt = entry->second;
    if (attempt.row.event.key != key || attempt.row.bytes() == 0) continue;
    bytes_ -= attempt.row.bytes();
    // The log can take the event's values out of the error only while it has them.
    attempt.outcome.error = redacted_error(attempt.outcome.error, attempt.row.event);
    std::string{}.swap(attempt.row.event.payload);
    std::string{}.swap(attempt.row.headers_json);
    attempt.row.event.headers.clear();
  }
}

void Unsettled::note_stored(const EndedAttempt& attempt) {
  unblocked_ |= attempt.row.event.key || attempt.row.suspect || attempt.row.gated ||
                !attempt.outcome.succeeded();
}

}  // namespace onceward::detail
