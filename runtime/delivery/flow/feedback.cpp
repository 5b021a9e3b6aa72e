#include "runtime/delivery/flow/feedback.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/store/flow/flow_backend.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {
namespace {

using PlacedFeedback = std::pair<std::size_t, Feedback>;

/// The feedback for one gate, and what came of it.
class GateChange {
 public:
  GateChange(const Subscriber& subscriber, const Scope& scope,
             std::span<const Settlement> settlements)
      : subscriber_{&subscriber}, scope_{scope}, settlements_{settlements} {}

  void add(const PlacedFeedback& feedback) { all_.push_back(&feedback); }

  bool store(Backend& backend, const Log& log) {
    const Gate after = change_gate(backend.flow(), subscriber_->name, scope_,
                                   [this](Gate& gate, Timestamp now) { apply(gate, now); });
    for (const auto& [feedback, delay] : spared_) feedback->hearing->spared_for = delay;
    if (after.is_open && !before_.is_open) {
      log.warning("the breaker is open, so events wait and one at a time is tried",
                  {{"subscriber", subscriber_->name}});
    } else if (before_.is_open && !after.is_open) {
      log.info("the breaker is closed again", {{"subscriber", subscriber_->name}});
    }
    return after.ramp != before_.ramp || after.held_until > before_.held_until;
  }

 private:
  void apply(Gate& gate, Timestamp now) {
    before_ = gate;
    spared_.clear();
    for (const auto* each : all_) {
      const auto& [place, feedback] = *each;
      const std::optional<Timestamp> held_until = gate.held_until;
      if (const auto breaker = breaker_at(gate, *subscriber_); breaker && scope_ == Scope::all()) {
        const auto delay = note_attempt(gate, *breaker, feedback.sign, feedback.event, now);
        if (delay) spared_.emplace_back(&feedback, std::max(*delay, asked_delay(feedback, place)));
      }
      if (feedback.hold && feedback.hold->first == scope_) {
        gate.held_until = std::max(gate.held_until.value_or(now), now + feedback.hold->second);
      }
      if (gate.held_until > held_until) gate.held_by = {settlements_[place].ref.id};
    }
  }

  [[nodiscard]] Duration asked_delay(const Feedback& feedback, std::size_t place) const {
    return feedback.names_delay ? settlements_[place].delay : Duration::zero();
  }

  const Subscriber* subscriber_;
  Scope scope_;
  std::span<const Settlement> settlements_;
  std::vector<const PlacedFeedback*> all_;
  Gate before_;
  std::vector<std::pair<const Feedback*, Duration>> spared_;
};

}  // namespace

std::optional<Feedback> feedback_of(const RelayConfig& config, std::size_t subscriber,
                                    const Concluded& concluded) {
  const auto& [row, outcome] = concluded;
  const bool has_breaker = config.subscribers()[subscriber].options.breaker_failures.has_value();
  const Sign sign = has_breaker || row.on_ramp ? sign_of(outcome) : Sign::none;
  if (sign == Sign::none && !outcome.halts()) return std::nullopt;
  Feedback feedback{.subscriber = subscriber,
                    .event = outcome.stands_for.value_or(row.event.id),
                    .sign = sign,
                    .names_delay = outcome.kind == Outcome::Kind::retry_after,
                    .pauses = outcome.kind == Outcome::Kind::pauses,
                    .is_committed = outcome.kind == Outcome::Kind::committed};
  if (outcome.hold != Hold::event) {
    const bool of_group = outcome.hold == Hold::group && config.tuning().has_limits;
    feedback.hold = {of_group ? Scope::of_group(row.event.group.value_or("")) : Scope::all(),
                     std::clamp(outcome.hold_for, Duration::zero(), limits::duration)};
  }
  return feedback;
}

void Feedback::amend(Settlement& settlement) const {
  const Duration delay = hearing->spared_for;
  if (delay < Duration::zero()) return;
  settlement = {.ref = settlement.ref,
                .action = Settlement::Action::postpone,
                .delay = delay,
                .error = std::move(settlement.error),
                .refund = true};
}

bool heed(Backend& backend, const RelayConfig& config, std::span<const PlacedFeedback> all,
          std::span<const Settlement> settlements) {
  std::map<std::pair<std::size_t, Scope>, GateChange> changes;
  for (const PlacedFeedback& each : all) {
    const auto& [place, feedback] = each;
    if (feedback.hearing->is_over) continue;
    const Subscriber& subscriber = config.subscribers()[feedback.subscriber];
    if (feedback.pauses) {
      backend.operations().set_paused(subscriber.name, true, settlements[place].ref.id);
    }
    std::set<Scope> scopes;
    if (feedback.sign != Sign::none) scopes.insert(Scope::all());
    if (feedback.hold) scopes.insert(feedback.hold->first);
    for (const Scope& scope : scopes) {
      changes.try_emplace({each.second.subscriber, scope}, subscriber, scope, settlements)
          .first->second.add(each);
    }
  }
  bool changes_flow = false;
  for (auto& [gate, change] : changes) changes_flow |= change.store(backend, config.log());
  for (const auto& [place, feedback] : all) feedback.hearing->is_over = true;
  return changes_flow;
}

}  // namespace onceward::detail
