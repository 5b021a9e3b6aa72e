#include "tests/sim/app/flow/flow_ledger.hpp"

#include <algorithm>

namespace onceward::sim {

FlowLedger::FlowLedger(const Plan& plan, Machine& machine) : plan_{&plan}, machine_{&machine} {
  for (const SubscriberPlan& each : plan.subscribers) {
    accounts_.emplace(each.name, Account{LimitHistory{each.options}});
  }
}

FlowLedger::Moment FlowLedger::now() { return {++ticks_, machine_->wall_time(), skipped_}; }

void FlowLedger::note_claim(const Moment& began, const detail::ClaimRequest& request,
                            const detail::Claim& claim) {
  const Moment granted = now();
  for (const detail::ClaimedRow& row : claim.rows) {
    if (!row.demand) continue;
    const detail::Demand& demand = request.demands[*row.demand];
    const SubscriberPlan* subscriber = plan_->subscriber(demand.subscriber);
    if (subscriber == nullptr) continue;
    Account& account = accounts_.at(subscriber->name);
    const std::string group = row.event.group.value_or("");
    account.served_at[group] = granted.tick;
    if (!plan_->has_gates) continue;

    // It may have ended already, if its worker froze after the commit.
    Lease& lease = leases_[row.ref.lease()];
    lease = {.subscriber = subscriber,
             .number = number_of(row.event),
             .group = group,
             .asked = began,
             .granted = granted,
             .granted_at = machine_->scheduler.now(),
             .until = began.store_time + demand.lease,
             .has_ended = lease.has_ended};
    for (const GroupOrAll& scope : {GroupOrAll{}, GroupOrAll{group}}) {
      lease.terms.push_back({scope, account.limits.max_running(scope, began.tick),
                             account.limits.rate(scope, began.tick)});
    }
    if (!row.expired) to_run_[{&machine_->scheduler.process(), subscriber, lease.number}] = &lease;
    check_holds(lease);
    check_probe(lease);
  }
}

// A lease that has run out has given its share away, even if it is then renewed.
void FlowLedger::note_renewal(const Moment& began, const detail::Renewal& renewal) {
  const auto found = leases_.find(renewal.ref.lease());
  if (found == leases_.end() || !is_live(found->second)) return;
  found->second.until = began.store_time + renewal.length;
}

void FlowLedger::note_lease_ends(const EventId& row, detail::Fence fence) {
  leases_[{row, fence}].has_ended = true;
}

bool FlowLedger::is_live(const Lease& lease) const {
  return !lease.has_ended && machine_->wall_time() < lease.until &&
         lease.asked.tick > std::max(set_back_at_, power_lost_at_);
}

void FlowLedger::note_settlement(const detail::Settlement& settlement) {
  const auto found = leases_.find(settlement.ref.lease());
  if (found == leases_.end() || found->second.subscriber == nullptr) return;
  const Lease& lease = found->second;
  Account& account = accounts_.at(lease.subscriber->name);
  // Any retry is for a failure. A dead letter may also be for a crash or a permanent error.
  bool is_counted = settlement.action == detail::Settlement::Action::retry;
  Tick failed_after = lease.asked.tick;
  if (const auto known = failures_.find(settlement.error); known != failures_.end()) {
    Failure& failure = known->second;
    is_counted = !settlement.refund;
    failed_after = failure.thrown;
    if (failure.held_until && failure.stored == never && failure.number == lease.number) {
      failure.stored = now().tick;
      account.holds.push_back(&failure);
    }
  }
  if (is_counted && account.open_since < failed_after) {
    fail(lease, {}, "loses an attempt while its breaker is open");
  }
}

void FlowLedger::note_gate_write(std::string_view subscriber, bool is_open) {
  const auto found = accounts_.find(subscriber);
  if (found == accounts_.end() || is_open) return;
  found->second.closed_at = now().tick;
  found->second.open_since = never;
}

void FlowLedger::note_gate_written(const Moment& began, std::string_view subscriber, bool is_open) {
  const auto found = accounts_.find(subscriber);
  if (found == accounts_.end() || !is_open) return;
  Account& account = found->second;
  if (account.closed_at > began.tick || account.open_since != never) return;
  machine_->trace.note("has opened the breaker of {}", subscriber);
  account.open_since = now().tick;
  account.probe = nullptr;
}

// A hold that the clock has passed may be deleted, and is then gone when the clock is set back.
void FlowLedger::check_holds(const Lease& lease) {
  Account& account = accounts_.at(lease.subscriber->name);
  std::erase_if(account.holds, [&](const Failure* hold) {
    return hold->held_until <= lease.granted.store_time ||
           hold->thrown < std::max(account.resumed_at, set_back_at_);
  });
  for (const Failure* hold : account.holds) {
    if (hold->stored > lease.asked.tick || (hold->holds && hold->holds != lease.group)) continue;
    fail(lease, hold->holds, "has a row leased while it is held, for " + name_of(hold->number));
  }
}

void FlowLedger::check_probe(const Lease& lease) {
  Account& account = accounts_.at(lease.subscriber->name);
  if (account.open_since > lease.asked.tick) return;
  const Lease* last = std::exchange(account.probe, &lease);
  if (last == nullptr) return;
  if (last->granted.tick == lease.granted.tick || (is_live(*last) && is_live(lease))) {
    fail(lease, {}, "has two rows leased while its breaker is open", last);
  }
}

FlowLedger::Running FlowLedger::note_start(const SubscriberPlan& subscriber,
                                           std::span<const Delivery* const> deliveries) {
  const Process& process = machine_->scheduler.process();
  const SteadyTime deadline = deliveries.front()->deadline();
  const auto handler = running_.insert(running_.end(), {&subscriber, &process, deadline});
  if (!plan_->has_gates) return handler;
  // Nothing can stop a call whose process freezes after the relay's last look at the time.
  const SteadyTime last_look = deadline - subscriber.options.timeout.value();
  const SteadyTime start = process.frozen_until > last_look ? last_look : machine_->scheduler.now();
  for (const Delivery* each : deliveries) {
    Lease& lease = *to_run_.at({&process, &subscriber, number_of(each->event())});
    handler->leases.push_back(&lease);
    // One attempt may call its handler again: for half of a batch, or after contention.
    if (std::exchange(lease.has_started, true)) continue;
    for (const Lease::Terms& terms : lease.terms) check_rate(lease, terms, start);
  }
  check_running(subscriber);
  return handler;
}

// What the clock has skipped counts as time that has passed. A jump back allows no more starts.
void FlowLedger::check_rate(const Lease& lease, const Lease::Terms& terms, SteadyTime start) {
  if (!terms.rate || lease.asked.skipped != lease.granted.skipped) return;
  paced_at_ = start;
  const auto& [rate, spell] = *terms.rate;
  std::vector<Start>& starts = accounts_.at(lease.subscriber->name).starts[{terms.scope, spell}];
  const Start own{start + lease.asked.skipped, &lease};
  const auto place = starts.insert(std::ranges::upper_bound(starts, own.at, {}, &Start::at), own);
  const std::int64_t at = place - starts.begin();
  for (std::int64_t last = std::max(at, rate.events);
       last < std::min(std::ssize(starts), at + rate.events + 1); ++last) {
    const Start& first = starts[last - rate.events];
    if (starts[last].at - first.at >= rate.window) continue;
    fail(lease, terms.scope, "has more starts than its rate of " + format_rate(rate), first.lease);
  }
}

// A limit that is lowered stops no row that was leased before. So each handler is held to the limit
// of its own claim, together with those whose claims came no later.
void FlowLedger::check_running(const SubscriberPlan& subscriber) const {
  const Tick counted_since = accounts_.at(subscriber.name).counted_since;
  std::vector<const Lease*> leases;
  for (const Handler& each : running_) {
    if (each.subscriber != &subscriber || !each.process->alive) continue;
    const auto held = std::ranges::find_if(each.leases, [&](const Lease* lease) {
      return is_live(*lease) && lease->asked.tick > counted_since;
    });
    if (held == each.leases.end() || std::ranges::count(leases, *held) > 0) continue;
    // The rest of its claim takes the place of a batch that is given up, before that is settled.
    const auto is_successor = [&](const Handler& other) {
      return other.deadline > each.deadline &&
             other.leases.front()->granted.tick == (*held)->granted.tick;
    };
    const bool is_given_up =
        machine_->scheduler.now() > each.deadline && subscriber.takes_batches();
    if (!is_given_up || std::ranges::none_of(running_, is_successor)) leases.push_back(*held);
  }
  std::ranges::sort(
      leases, {}, [](const Lease* lease) { return std::pair{lease->granted.tick, lease->number}; });
  std::map<GroupOrAll, int> handlers;
  for (const Lease* lease : leases) {
    for (const auto& [scope, most, rate] : lease->terms) {
      const int running = ++handlers[scope];
      if (!most || running <= *most) continue;
      fail(*lease, scope, fmt::format("has more handlers than its max_running of {}", *most),
           leases.front());
    }
  }
}

std::string FlowLedger::note_failure(const Event& event, std::string_view mark, Hold hold,
                                     Duration hold_for) {
  std::string error = fmt::format("{}failure {} of the service", mark, failures_.size() + 1);
  Failure failure{number_of(event), now().tick};
  if (hold != Hold::event) failure.held_until = machine_->wall_time() + hold_for;
  if (hold == Hold::group) failure.holds = event.group.value_or("");
  failures_.emplace(error, std::move(failure));
  return error;
}

void FlowLedger::begin_change(const LimitChange& change) {
  accounts_.at(change.subscriber->name).limits.begin_change(change);
}

// It may have stored a first limit on handlers, and not yet have counted those that run.
void FlowLedger::note_change_failed(const LimitChange& change) {
  accounts_.at(change.subscriber->name).counted_since = now().tick;
}

void FlowLedger::end_change(const LimitChange& change) {
  accounts_.at(change.subscriber->name).limits.end_change(now().tick);
}

void FlowLedger::begin_resume(const SubscriberPlan& subscriber) {
  accounts_.at(subscriber.name).resumed_at = never;
}

void FlowLedger::end_resume() {
  for (auto& [name, account] : accounts_) {
    if (account.resumed_at == never) account.resumed_at = now().tick;
  }
}

void FlowLedger::note_clock_jump(Duration jump) {
  if (jump < Duration::zero()) set_back_at_ = now().tick;
  skipped_ += std::max(jump, Duration::zero());
}

void FlowLedger::note_power_loss(SteadyTime synced_at) {
  const Tick last_loss = std::exchange(power_lost_at_, now().tick);
  for (auto& [name, account] : accounts_) {
    for (auto& [spell, starts] : account.starts) {
      std::erase_if(starts, [&](const Start& start) {
        return start.lease->granted.tick > last_loss && start.lease->granted_at >= synced_at;
      });
    }
  }
}

Tick FlowLedger::served_at(std::string_view subscriber, const std::string& group) const {
  const std::map<std::string, Tick>& all = accounts_.find(subscriber)->second.served_at;
  return all.contains(group) ? all.at(group) : 0;
}

void FlowLedger::fail(const Lease& lease, const GroupOrAll& scope, std::string_view what,
                      const Lease* other) const {
  std::vector names{name_of(lease.number)};
  if (other != nullptr) names.push_back(name_of(other->number));
  const std::string whose = scope ? fmt::format("the group '{}' of ", *scope) : "";
  machine_->trace.fail(
      fmt::format("at {}, {}{} {}", names.front(), whose, lease.subscriber->name, what), names);
}

}  // namespace onceward::sim
