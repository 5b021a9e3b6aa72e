#include "actors/common/patrol.hpp"

#include <algorithm>
#include <onceward/redact.hpp>

#include "actors/common/start.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {
namespace {

/// Whether it has a tag that the registry lacks, though nobody has unsubscribed or renamed it.
bool has_lost_tags(const Subscriber& subscriber, const Registry& registry, StoreCore& core) {
  const Recipient known = registry.recipient(subscriber.name);
  const auto is_known = [&](const auto& tag) { return std::ranges::count(known.tags, tag) > 0; };
  return !std::ranges::all_of(subscriber.tags(), is_known) &&
         registry.rename_from(subscriber.name) == nullptr &&
         !std::ranges::all_of(tags_not_ended(core, subscriber), is_known);
}

bool lacks_history(const Subscriber& subscriber, const Registry& registry) {
  const std::vector<std::string> tags = subscriber.tags();
  return registry.rebuild_of(subscriber.name) != Registry::Rebuild::none ||
         std::ranges::any_of(registry.catch_ups, [&](const Registry::CatchUp& each) {
           return each.subscriber == subscriber.name && std::ranges::count(tags, each.tag) > 0;
         });
}

}  // namespace

void Patrol::make_round(StoreCore& core) {
  // The round of a lookout that has crashed may not have ended yet.
  if (under_way_.exchange(true)) return;
  const std::shared_ptr<void> ends{nullptr, [this](void*) { under_way_ = false; }};
  const auto beat = [&] {
    update_record();
    context_->presence->keep_up(core.backend(), now_, context_->halt.get_token());
  };

  // A relay that only cleans has nothing to say, and may lack the right to.
  if (context_->subscribers.empty() && !context_->presence->record().retention) return;
  now_ = core.backend().operations().now();
  attempt(beat);
  if (!context_->recorded) return;
  attempt([&] { keep_limits(core); });
  if (context_->mode == Mode::drain) return;
  attempt([&] { keep_retention(core); });
  if (context_->subscribers.empty()) return;
  attempt([&] { inspect(core); });
  attempt([&] { keep_subscribed(core); });
  attempt([&] { look_for_stalls(core); });
  attempt(beat);
}

void Patrol::attempt(const std::function<void()>& step) {
  if (context_->halt.stop_requested()) return;
  try {
    step();
  } catch (const StoreError& error) {
    if (is_contention(error) || context_->halt.stop_requested()) return;
    if (is_transient(error)) throw;
    has_doubts_ = true;
    if (!defects_.empty() || std::exchange(last_refusal_, error.what()) == error.what()) return;
    context_->config->log().warning("cannot look after the database, and will keep trying",
                                    {{"error", redacted(error.what())}});
  }
}

void Patrol::inspect(StoreCore& core) {
  const Duration interval = context_->config->tuning().beat_interval;
  // The start made the first inspection.
  const Timestamp last = inspected_at_.value_or(context_->recorded_at);
  const bool is_fresh = last <= now_ && now_ < last + interval;
  if (is_fresh && !std::exchange(has_doubts_, false) && defects_.empty() &&
      !context_->status.store_error())
    return;

  const std::vector<Defect> before = std::exchange(defects_, core.backend().upkeep().defects());
  inspected_at_ = now_;
  if (defects_.empty()) return context_->status.recover(Fault::database);
  context_->status.suffer(Fault::database, "the database lacks something that Onceward needs");
  for (const Defect& defect : defects_) {
    if (std::ranges::count(before, defect.problem, &Defect::problem) > 0) continue;
    context_->config->log().error(defect.problem + ' ' + defect.cure);
  }
}

void Patrol::keep_subscribed(StoreCore& core) {
  if (rebuild_and_log(core, *context_, Depth::few_rows)) context_->presence->doubt();
  const Registry registry = core.backend().operations().registry();
  const std::vector<Subscriber>& subscribers = context_->config->subscribers();
  std::vector<const Subscriber*> lost;
  for (std::size_t at = 0; at < subscribers.size(); ++at) {
    std::atomic<Lag>& lag = context_->subscribers[at].lag;
    if (has_lost_tags(subscribers[at], registry, core)) {
      lost.push_back(&subscribers[at]);
      lag = Lag::lost;
    } else if (lag == Lag::none && lacks_history(subscribers[at], registry)) {
      // Another process has recorded it again or is rebuilding it, and may not live to finish.
      lag = Lag::lost;
    }
  }
  const auto is_lost = [](const Context::PerSubscriber& each) { return each.lag == Lag::lost; };
  if (std::ranges::none_of(context_->subscribers, is_lost)) return;

  core.forget_slices();
  if (!lost.empty()) record_lost(core, lost);
  for (Context::PerSubscriber& each : context_->subscribers) {
    if (is_lost(each)) each.lag = Lag::after_loss;
  }
  subscription_error_.clear();
  context_->presence->doubt();
}

void Patrol::record_lost(StoreCore& core, std::span<const Subscriber* const> lost) {
  if (subscription_error_.empty()) {
    context_->config->log().warning(
        "someone has deleted the subscriptions, so they are recorded again");
  }
  subscription_error_ = "someone has deleted its subscriptions, and it is recording them again";
  try {
    record_subscribers(core, *context_, lost);
  } catch (const InvalidInput& refusal) {
    throw StoreError{refusal.what()};
  }
}

// Another program may have shortened it just before this one's record was there to be seen.
void Patrol::keep_retention(StoreCore& core) const {
  const std::optional<Retention> asked = context_->presence->record().retention;
  if (!asked) return;
  const Retention stored = core.backend().retention();
  if (longer_of(stored, *asked) == stored) return;
  core.backend().change_retention([&](RetentionSettings& settings) {
    settings.retention =
        longer_of(settings.retention, context_->presence->record().retention.value());
  });
}

void Patrol::keep_limits(StoreCore& core) const {
  const WorkerRecord self = context_->presence->record();
  if (!self.duties.empty()) context_->limit_keeper.keep(core.backend(), self.duties, now_);
}

void Patrol::look_for_stalls(StoreCore& core) {
  const std::vector<Subscriber>& subscribers = context_->config->subscribers();
  const auto shared = [&](const std::string& name) -> const Context::PerSubscriber& {
    const auto found = std::ranges::find(subscribers, name, &Subscriber::name);
    return context_->subscribers[found - subscribers.begin()];
  };
  const auto went_without = [&](const std::string& name, SteadyTime after) {
    const Appetite appetite{shared(name).found_nothing_at, shared(name).idle_since,
                            shared(name).kept_back_at};
    return appetite.went_without(after, core.env().now(), context_->config->poll_interval());
  };
  if (!looked_at_) looked_at_ = core.env().now();
  const auto was_starved = [&](const Subscriber& each) {
    return went_without(each.name, *looked_at_);
  };
  // A relay that has all the work that it can take pays nothing for this.
  const bool is_busy = std::ranges::none_of(subscribers, was_starved) && stalls_.empty();
  if (is_busy || now_ < next_look_) return;

  const SteadyTime began = core.env().now();
  const std::vector<LongestWait> waits = core.backend().upkeep().longest_waits(now_, stall_time);
  looked_at_ = core.env().now();
  // While it cannot claim, or is catching up, a wait has its explanation.
  WorkerRecord self = context_->presence->record();
  std::erase_if(self.duties, [&](const WorkerRecord::Duty& duty) {
    return shared(duty.subscriber).is_behind() || duty.stuck ||
           context_->status.is_failing(StoreUse::claim);
  });
  Staffing staffing{.workers = {std::move(self)}};
  if (!waits.empty()) staffing.subscriptions = core.backend().operations().subscriptions();
  StallWatch::Result result =
      watch_.judge({waits, std::move(staffing), now_, *looked_at_}, went_without);
  note_stalls(std::move(result.stalls));
  if (result.suspicious) {
    has_doubts_ = true;
    rebuild_and_log(core, *context_, Depth::routed_rows);
  }
  next_look_ = now_ + std::chrono::floor<Duration>(context_->config->tuning().rest_per_look *
                                                   (core.env().now() - began));
}

void Patrol::note_stalls(std::map<std::string, std::vector<Stall>> stalls) {
  const Log& log = context_->config->log();
  auto before = std::exchange(stalls_, std::move(stalls));
  if (stalls_.empty() && !before.empty()) log.info("no event is stalled any longer");
  for (const auto& [subscriber, own] : stalls_) {
    for (const Stall& stall : own) {
      if (std::ranges::count(before[subscriber], stall.tag, &Stall::tag) > 0) continue;
      log.warning("due events are stalled, though there is room for them; run `onceward doctor`",
                  {{"subscriber", subscriber},
                   {"tag", stall.tag},
                   {"event", LogField::Word{stall.event.str()}},
                   {"events", stall.events}});
    }
  }
}

void Patrol::update_record() {
  const std::optional<std::string> error = context_->status.store_error();
  const std::string passing = error ? *error : context_->status.fault().value_or("");
  // Most errors pass by themselves, and a finding for each would teach people to ignore findings.
  troubled_since_ = passing.empty() ? std::nullopt : std::optional{troubled_since_.value_or(now_)};
  std::string trouble = age(troubled_since_, now_) >= stall_time ? passing : "";
  if (!subscription_error_.empty()) trouble = subscription_error_;
  if (!defects_.empty()) trouble = defects_.front().problem + ' ' + defects_.front().cure;

  context_->presence->change([&](WorkerRecord& record) {
    record.trouble = std::move(trouble);
    for (std::size_t at = 0; at < record.duties.size(); ++at) {
      WorkerRecord::Duty& duty = record.duties[at];
      const auto own = stalls_.find(duty.subscriber);
      duty.stalls = own == stalls_.end() ? std::vector<Stall>{} : own->second;
      duty.stuck = context_->stalled(at);
    }
  });
}

}  // namespace onceward::detail
