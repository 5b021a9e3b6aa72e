#include "runtime/delivery/delegation/delegated_run.hpp"

#include <algorithm>
#include <utility>

#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

/// It is less than an assignment takes to be overdue, when the subscriber takes back what is left.
constexpr Duration longest_run = std::chrono::milliseconds{80};

}  // namespace

DelegatedRun::DelegatedRun(Execution& execution, Jobs jobs, Session::Finish how, bool is_shared)
    : execution_{&execution},
      jobs_{std::move(jobs)},
      how_{how},
      handler_{jobs_.front()->handler},
      store_{execution.core.backend().delegation()},
      is_effect_{handler_->kind != HandlerKind::calls},
      is_shared_{is_shared},
      end_{handler_->batch ? 1 : jobs_.size()} {}

std::vector<DelegatedRun::Result> DelegatedRun::perform() {
  std::unique_ptr<Mission> mission;
  try {
    if (is_effect_) connection_ = store_->reserve_connection(execution_->session);
    const SteadyTime now = execution_->core.env().now();
    for (const Job* job : jobs_) {
      if (const auto late = job->lateness(now)) return all_left_get(*late);
    }
    const Order whole = order();
    if (!execution_->assignment.enter(jobs_, execution_->core.env().now(), Entry::awaited)) {
      return all_left_get({Outcome::Kind::not_started});
    }
    mission = handler_->delegate->send(whole);
  } catch (const Error& error) {
    execution_->assignment.leave(execution_->core.env().now());
    std::vector<Result> results = all_left_get(outcome_of_exception());
    // The others are not to fail with an event that cannot be read.
    const bool is_one_at_fault = dynamic_cast<const Undecodable*>(&error) != nullptr;
    for (Result& result : results) result.deserves_repeat = is_one_at_fault && results.size() > 1;
    return results;
  }
  return follow(*mission);
}

std::span<Job* const> DelegatedRun::jobs_of(std::size_t from, std::size_t to) const {
  const std::size_t each = handler_->batch ? jobs_.size() : 1;
  return std::span{jobs_}.subspan(from * each, (to - from) * each);
}

Order DelegatedRun::order() {
  const Env& env = execution_->core.env();
  const Duration timeout = execution_->subscriber.settings.timeout;
  const Duration within = is_shared_ ? execution_->config.tuning().shared_commit_time : longest_run;
  Order order{.within = std::min(within, timeout / 4),
              .timeout = timeout,
              .shared = is_shared_,
              .cancelled = execution_->assignment.abort_token(),
              .stopping = execution_->stopping};
  order.steps.reserve(end_);
  for (std::size_t at = 0; at < end_; ++at) {
    const std::span<Job* const> jobs = jobs_of(at, at + 1);
    Order::Step& step = order.steps.emplace_back();
    step.deliveries.reserve(jobs.size());
    for (const Job* job : jobs) {
      step.deliveries.emplace_back(Curfew{}, job->row.event, execution_->subscriber.name,
                                   execution_->first_name);
    }
    const CauseScope cause{step.deliveries, execution_->config.options().inherit_headers};
    step.heritage = CauseScope::heritage();
    if (is_effect_) step.script = script_for(jobs, at > 0 ? jobs_[at - 1] : nullptr);
  }

  const SteadyTime now = env.now();
  SteadyTime start_by = now + timeout;
  for (const Job* job : jobs_) start_by = std::min({start_by, job->start_by, job->admitted_until});
  order.start_by = env.store_time() + std::chrono::floor<Duration>(start_by - now);
  return order;
}

EffectScript DelegatedRun::script_for(std::span<Job* const> jobs, const Job* before) {
  StoreCore& core = execution_->core;
  execution_->feed.settle_returned(core.backend());
  EffectTerms terms{.how = how_,
                    .drops_appends = jobs.front()->row.had_before,
                    .timeout = execution_->subscriber.settings.timeout,
                    .may_prepare = handler_->delegate->prepares(),
                    .is_shared = is_shared_,
                    .is_first = before == nullptr};
  if (before != nullptr && same_key(*before, *jobs.front())) terms.follows = before->row.ref.id;
  for (const Job* job : jobs) terms.rows.push_back(job->row.ref);
  if (handler_->kind != HandlerKind::sets) {
    const std::string_view slice = slice_of(execution_->first_name);
    if (!core.knows_slice(slice)) {
      transact(core, [&](TransactionCore& transaction) { transaction.ensure_slice(slice); });
    }
    terms.consumer = {execution_->first_name, slice};
    for (const Job* job : jobs) terms.receipt_keys.push_back(job->row.event.id.str());
  }
  return store_->script_for(terms);
}

// It waits for the end even after the deadline, and so counts as stuck while the handler is.
std::vector<DelegatedRun::Result> DelegatedRun::follow(Mission& mission) {
  for (;;) {
    const reports::Report report = mission.next_report();
    if (const auto* started = std::get_if<reports::Started>(&report)) {
      note(*started);
    } else if (const auto* wish = std::get_if<reports::WantsScript>(&report)) {
      answer(mission, *wish);
    } else if (const auto* ended = std::get_if<reports::Ended>(&report)) {
      return results_of(*ended);
    } else {
      execution_->assignment.note_wait(false, execution_->core.env().now());
      execution_->assignment.leave(execution_->core.env().now());
      if (!since_) return all_left_get({Outcome::Kind::not_started});
      return all_left_get(
          {Outcome::Kind::lease_expired, "its program ended while the handler ran"});
    }
  }
}

void DelegatedRun::note(const reports::Started& started) {
  // A call says so once more when the transaction of its commit has begun.
  if (!started.is_last) execution_->assignment.note_wait(false, execution_->core.env().now());
  reach(started.step, started.is_last);
}

void DelegatedRun::reach(std::size_t step, bool is_last) {
  const SteadyTime now = execution_->core.env().now();
  if (!since_ || step > current_) {
    charge_up_to(step, now);
    since_ = now;
    refusal_.reset();
  } else if (!is_last) {
    return;
  }
  execution_->assignment.enter(jobs_of(current_, is_last ? current_ + 1 : end_), *since_,
                               handler_->batch ? Entry::one_call : Entry::one_of_them);
  if (is_last) put_back_from(current_ + 1);
  if (is_shared_) return;
  for (Result& result : results_up_to(current_, nullptr)) {
    conclude_attempt(*execution_, result.jobs, std::move(result.attempted));
  }
}

void DelegatedRun::answer(Mission& mission, const reports::WantsScript& wish) {
  reach(wish.step, false);
  const std::span<Job* const> job = jobs_of(wish.step, wish.step + 1).subspan(wish.event, 1);
  try {
    if (store_ == nullptr) throw InvalidInput{"on D1, another program's call cannot commit"};
    execution_->assignment.note_wait(true, execution_->core.env().now());
    SessionOptions session = execution_->session;
    session.too_late.reset();
    if (!connection_) connection_ = store_->reserve_connection(session);
    mission.grant(script_for(job, nullptr));
    committers_.insert(job.front());
  } catch (const Error& error) {
    execution_->assignment.note_wait(false, execution_->core.env().now());
    refusal_ = outcome_of_exception();
    mission.refuse(error.what());
  }
}

std::vector<DelegatedRun::Result> DelegatedRun::results_of(const reports::Ended& ended) {
  const SteadyTime now = execution_->core.env().now();
  const std::size_t ran = ended.step + (ended.failure ? 1 : 0);
  waited_ = execution_->assignment.waited(now);
  charge_up_to(ran, std::max(since_.value_or(now), now - ended.commit_time));
  connection_.reset();
  if (ran == 0) {
    const auto late = jobs_.front()->lateness(now + Duration{1});
    return all_left_get(late.value_or(Outcome{Outcome::Kind::not_started}));
  }
  put_back_from(ran);
  return results_up_to(ran, ended.failure ? &*ended.failure : nullptr);
}

void DelegatedRun::charge_up_to(std::size_t step, SteadyTime now) {
  if (!is_effect_) connection_.reset();
  execution_->assignment.note_wait(false, now);
  execution_->assignment.enter(jobs_of(current_, step), since_.value_or(now), Entry::one_of_them);
  execution_->assignment.leave(now);
  current_ = step;
}

void DelegatedRun::put_back_from(std::size_t step) {
  execution_->feed.put_back(jobs_of(step, end_));
  end_ = step;
}

std::vector<DelegatedRun::Result> DelegatedRun::results_up_to(std::size_t step,
                                                              const reports::Failure* failure) {
  const std::size_t from = std::exchange(first_open_, step);
  std::vector<Result> results;
  results.reserve(step - from);
  try {
    const Fates fates = look_at_rows(jobs_of(from, step));
    for (std::size_t at = from; at < step; ++at) {
      const std::span<Job* const> jobs = jobs_of(at, at + 1);
      results.push_back(result_of(jobs, std::span{fates}.subspan(at - from, jobs.size()),
                                  at + 1 == step ? failure : nullptr, failure != nullptr));
    }
  } catch (const StoreError& error) {
    // That changes nothing in a row which is processed after all.
    const Outcome unknown{Outcome::Kind::put_off, error.what()};
    execution_->feed.note_outage(unknown);
    for (std::size_t at = from; at < step; ++at) {
      const std::span<Job* const> jobs = jobs_of(at, at + 1);
      results.push_back({{jobs.begin(), jobs.end()}, {unknown}});
    }
  }
  return results;
}

DelegatedRun::Fates DelegatedRun::look_at_rows(std::span<Job* const> jobs) {
  const auto may_have_committed = [&](const Job* job) {
    return is_effect_ || committers_.contains(job);
  };
  if (std::ranges::none_of(jobs, may_have_committed)) return Fates(jobs.size(), RowFate::leased);
  std::vector<RowRef> rows;
  for (const Job* job : jobs) rows.push_back(job->row.ref);
  const Fates fates = store_->fates_of(rows);
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    if (fates[at] == RowFate::processed) execution_->assignment.note_committed(*jobs[at]);
  }
  return fates;
}

DelegatedRun::Result DelegatedRun::result_of(std::span<Job* const> jobs,
                                             std::span<const RowFate> fates,
                                             const reports::Failure* failure,
                                             bool run_failed) const {
  using enum Outcome::Kind;
  Result result{{jobs.begin(), jobs.end()}, {{returned}, is_effect_}};
  Outcome& outcome = result.attempted.outcome;
  const auto count = [&](RowFate fate) { return std::ranges::count(fates, fate); };
  if (is_effect_ && count(RowFate::leased) < std::ssize(fates)) {
    outcome = {count(RowFate::taken_over) == 0 ? committed : taken_over};
  } else if (failure != nullptr) {
    // A call that commits nothing can only have met the errors of some other database.
    const bool used_store = is_effect_ || !committers_.empty();
    const Judgement judged = judge(*failure, used_store ? store_ : nullptr, handler_->kind,
                                   jobs.size(), execution_->subscriber.settings.timeout, waited_);
    outcome = refusal_ && judged.outcome.kind == failed ? *refusal_ : judged.outcome;
    if (!is_effect_) return result;
    if (judged.fault == SqlFault::outage) execution_->feed.note_outage(outcome);
    // Part of its effect may have been committed.
    if (judged.fault == SqlFault::ended_early) result.attempted.repeatable = false;
    // Any of the steps may be why a shared commit has failed. And where rows are locked one by one,
    // a later step soon gives up on a lock, which its handler may hide behind an error of its own.
    const bool was_impatient = jobs.front() != jobs_.front() && !failure->is_timeout &&
                               !execution_->config.tuning().has_one_write_lock;
    const bool may_be_innocent =
        judged.fault == SqlFault::other || judged.fault == SqlFault::swallowed;
    result.deserves_repeat =
        judged.fault == SqlFault::contention ||
        (is_shared_ && may_be_innocent && (failure->at_commit || was_impatient));
  } else if (is_effect_ && how_ == Session::Finish::processed) {
    outcome = {failed,
               "the handler's program has reported a commit, but the event is not settled; check "
               "that it runs the engine's statements, and in the engine's database"};
    result.deserves_repeat = is_shared_ && run_failed;
  }
  return result;
}

std::vector<DelegatedRun::Result> DelegatedRun::all_left_get(const Outcome& outcome) {
  std::vector<Result> results;
  for (; first_open_ < end_; ++first_open_) {
    const std::span<Job* const> jobs = jobs_of(first_open_, first_open_ + 1);
    results.push_back({{jobs.begin(), jobs.end()}, {outcome}});
  }
  return results;
}

}  // namespace onceward::detail
