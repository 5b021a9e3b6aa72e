#include "actors/common/runners.hpp"

#include <algorithm>
#include <cassert>

namespace onceward::detail {
namespace {

/// An assignment is overdue when it has taken this much longer than it was sized for.
constexpr Duration overdue_margin = std::chrono::milliseconds{80};

Outcome outcome_at_deadline(const Assignment::Running& call, Duration timeout,
                            SteadyDuration waited) {
  if (call.entry == Entry::awaited) {
    return {Outcome::Kind::put_off, "the handler did not start within " + format_duration(timeout) +
                                        ", as its program was busy or waited for the database"};
  }
  Outcome outcome = timed_out(timeout, call.kind, call.jobs, waited);
  if (call.entry == Entry::one_of_them && call.jobs > 1)
    outcome.kind = Outcome::Kind::in_hung_batch;
  return outcome;
}

}  // namespace

Errand errand_of(const Job& job) {
  if (job.effect) return Errand::commit;
  return job.is_async() ? Errand::start : Errand::handle;
}

Runners::Runners(Context& context, Port& port, std::size_t subscriber)
    : context_{&context},
      port_{&port},
      index_{subscriber},
      capacity_{context.subscribers[subscriber].capacity},
      sizings_{capacity_.first, capacity_.first, capacity_.first} {}

std::size_t Runners::free_for(Errand errand) const {
  // A starter that got less than it could take is soon back, and then takes all that has gathered.
  const auto is_soon_back = [this](const Slot& slot) {
    return slot.state == Slot::State::busy && slot.errand == Errand::start &&
           slot.open < sizings_.at(static_cast<std::size_t>(Errand::start)).assignment_events;
  };
  if (errand == Errand::start && std::ranges::any_of(slots_, is_soon_back)) return 0;
  const std::array most{capacity_.blocking_runners, bounds::starters, capacity_.committers};
  return most.at(static_cast<std::size_t>(errand)) -
         std::ranges::count_if(
             slots_, [&](const Slot& slot) { return slot.in_use() && slot.errand == errand; });
}

std::size_t Runners::occupied() const {
  std::size_t places = 0;
  for (const Slot& slot : slots_) {
    if (slot.in_use())
      places += slot.errand == Errand::handle ? 1 : std::max<std::size_t>(slot.open, 1);
  }
  return places;
}

std::size_t Runners::progressing() const {
  std::size_t jobs = 0;
  for (const Slot& slot : slots_) jobs += slot.state == Slot::State::busy ? slot.open : 0;
  return jobs;
}

bool Runners::any_in_handler() const {
  return std::ranges::any_of(
      slots_, [](const Slot& slot) { return slot.in_use() && slot.assignment->running(); });
}

bool Runners::any_works_on(std::optional<Fence> claim) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return slot.state == Slot::State::busy && slot.fence == claim;
  });
}

bool Runners::any_has(Fence claim) const {
  return std::ranges::any_of(
      slots_, [&](const Slot& slot) { return slot.in_use() && slot.fence == claim; });
}

void Runners::assign(std::vector<Job> jobs, SteadyTime now) {
  auto slot = std::ranges::find(slots_, Slot::State::free, &Slot::state);
  if (slot == slots_.end()) slot = slots_.emplace(slots_.end());
  if (!slot->runner) {
    slot->runner = {port_->spawn({Role::runner})};
    port_->monitor(slot->runner.id);
  }
  slot->errand = errand_of(jobs.front());
  slot->open = jobs.size();
  slot->fence = jobs.front().row.ref.fence;
  slot->since = now;
  slot->start_by = jobs.front().start_by;
  slot->assignment =
      std::make_shared<Assignment>(std::move(jobs), context_->subscribers[index_].stuck);
  slot->state = Slot::State::busy;
  port_->send(slot->runner,
              Assign{{port_->self()}, index_, slot->assignment, slot->errand == Errand::start});
}

void Runners::note(const Done& done, SteadyTime now) {
  const auto slot = std::ranges::find(slots_, done.assignment, &Slot::assignment);
  if (slot == slots_.end()) return;
  collect(*slot);
  assert(slot->open == 0);
  resize(*slot, slot->attempted, now);
  *slot = {.runner = slot->runner};
}

void Runners::note(Down down, SteadyTime now) {
  for (Slot& slot : slots_) {
    if (slot.runner.id != down.actor) continue;
    ++context_->restarts;
    if (slot.in_use()) abandon(slot, {Outcome::Kind::failed, "the handler's actor crashed"}, now);
    slot = {};
  }
}

void Runners::inspect(const Leases& leases, std::optional<SteadyTime> grace_ends, SteadyTime now) {
  for (Slot& slot : slots_) {
    if (slot.in_use() && !abandon_if_due(slot, leases, grace_ends, now)) {
      hurry(slot, grace_ends.has_value(), now);
    }
  }
}

// The call behind a commit has been made, and would be made again if the commit were given up.
void Runners::curtail() {
  for (const Slot& slot : slots_) {
    if (slot.in_use() && slot.errand != Errand::commit) slot.assignment->curtail();
  }
}

void Runners::dismiss(SteadyTime now) {
  for (Slot& slot : slots_) {
    if (slot.in_use()) abandon(slot, {Outcome::Kind::not_started}, now);
    if (slot.runner) port_->end(slot.runner.id);
  }
}

bool Runners::abandon_if_due(Slot& slot, const Leases& leases, std::optional<SteadyTime> grace_ends,
                             SteadyTime now) {
  const std::optional<Assignment::Running> call = slot.assignment->running();
  const Duration timeout = context_->config->subscribers()[index_].settings.timeout;
  Sizing& own = sizing(slot.errand);
  if (call && now - call->since > timeout &&
      abandon(slot, outcome_at_deadline(*call, timeout, slot.assignment->waited(now)), now,
              call->since)) {
    own = next_sizing(own, call->jobs, now - call->since, capacity_);
    return true;
  }
  const auto has_lapsed = [&](const RowRef& row) { return leases.has_lapsed(row, now); };
  if (call && slot.assignment->runs_any(has_lapsed) &&
      abandon(slot, lost_lease(), now, call->since)) {
    return true;
  }
  if (!grace_ends || now < *grace_ends) return false;
  if (call) ++context_->abandoned;
  return abandon(slot, {Outcome::Kind::not_started}, now);
}

void Runners::hurry(Slot& slot, bool stopping, SteadyTime now) {
  const SteadyDuration late_by =
      slot.assignment->handler_time(now) - assignment_time(sizing(slot.errand), capacity_);
  const bool too_late = now >= slot.start_by;
  const bool newly_overdue =
      slot.state == Slot::State::busy && (late_by > overdue_margin || too_late);
  if (newly_overdue) {
    slot.state = Slot::State::overdue;
    slot.open -= returns_.unreached.emplace_back(slot.assignment->take_back()).size();
  }
  if ((stopping && slot.errand != Errand::commit) || late_by > capacity_.patience || too_late) {
    slot.assignment->curtail();
  }
  if (stopping || slot.state == Slot::State::overdue || slot.errand == Errand::start) collect(slot);
  // A batch is sized by the whole of its time.
  if (newly_overdue && !capacity_.batch_timeout) {
    const std::optional<Assignment::Running> call = slot.assignment->running();
    resize(slot, slot.attempted + (call ? call->jobs : 1), now);
  }
}

void Runners::resize(const Slot& slot, std::size_t events, SteadyTime now) {
  const SteadyDuration elapsed = capacity_.sized_by_handlers || slot.errand == Errand::start
                                     ? slot.assignment->handler_time(now)
                                     : now - slot.since;
  sizing(slot.errand) = next_sizing(sizing(slot.errand), events, elapsed, capacity_);
}

// Leaves the runner behind, as `Assignment::abandon` describes, and frees its slot.
bool Runners::abandon(Slot& slot, const Outcome& outcome, SteadyTime now,
                      std::optional<SteadyTime> only_since) {
  if (!slot.assignment->abandon(outcome, now, only_since)) return false;
  collect(slot);
  port_->launch(Interrupt{Interrupt::Whom::store, slot.assignment});
  port_->launch(Interrupt{Interrupt::Whom::handler, slot.assignment});
  port_->end(slot.runner.id);
  slot = {};
  return true;
}

void Runners::collect(Slot& slot) {
  for (Concluded& concluded : slot.assignment->collect()) {
    assert(slot.open > 0);
    --slot.open;
    if (concluded.outcome.kind != Outcome::Kind::not_started) ++slot.attempted;
    returns_.concluded.push_back(std::move(concluded));
  }
  for (Job& job : slot.assignment->collect_started()) {
    --slot.open;
    ++slot.attempted;
    returns_.started.push_back(std::move(job));
  }
}

}  // namespace onceward::detail
