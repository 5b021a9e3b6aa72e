#include <algorithm>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Brings the subscribers that are behind up to date, one after another, while the others get their
/// events. If that fails for some, it goes round again. It stays for those that the patrol finds.
class CatchUpActor final : public ActorOf<CatchUpActor> {
 public:
  CatchUpActor(Context& context, Port& port) : ActorOf{context, port} {}

  void on(Started /*started*/, SteadyTime now) { go_on_from(0, now); }
  void on(Alarm /*alarm*/, SteadyTime now) { go_on_from(0, now); }

  void on(const CaughtUp& result, SteadyTime now) {
    if (!result.copied) return;
    lag_ == Lag::at_start ? log(*result.copied) : log_after_loss(*result.copied);
    // The patrol may have marked it anew meanwhile.
    context_.subscribers[current_].lag.compare_exchange_strong(lag_, Lag::none);
    port_.send(context_.claimer.load(), Wake{});
    go_on_from(current_ + 1, now);
  }

  void on(const TaskFailed& failed, SteadyTime now) {
    context_.status.store_failed({StoreUse::catch_up}, failed, ++failures_);
    go_on_from(current_ + 1, now);
  }

 private:
  void go_on_from(std::size_t first, SteadyTime now) {
    // Until the claimer has recorded the subscriptions, it is not known who is behind.
    const bool known = context_.recorded;
    for (current_ = first; known && current_ < context_.subscribers.size(); ++current_) {
      lag_ = context_.subscribers[current_].lag;
      if (lag_ == Lag::none || lag_ == Lag::lost) continue;
      if (lag_ == Lag::at_start) context_.config->log().info("catching up", {subscriber_field()});
      port_.perform(CatchUp{current_});
      return;
    }
    if (!known || std::ranges::any_of(context_.subscribers, &Context::PerSubscriber::is_behind)) {
      return port_.set_timer(now + recovery_delay(failures_ + 1));
    }
    failures_ = 0;
    context_.status.store_worked({StoreUse::catch_up});
    if (context_.mode == Mode::continuous) port_.set_timer(now + std::chrono::seconds{1});
  }

  [[nodiscard]] LogField subscriber_field() const {
    return {"subscriber", context_.config->subscribers()[current_].name};
  }

  void log(const Replayed& copied) const {
    const Log& log = context_.config->log();
    log.info("caught up",
             {subscriber_field(), {"events", copied.replayed}, {"discarded", copied.discarded}});
    if (!copied.gone_until) return;
    log.warning("history is gone, as cleanup has deleted it",
                {subscriber_field(),
                 {"until", LogField::Word{format_time(*copied.gone_until)}},
                 {"too_old", copied.too_old + copied.misdated}});
  }

  void log_after_loss(const Replayed& copied) const {
    const std::int64_t left_out = copied.too_old + copied.misdated;
    if (left_out == 0) return;
    context_.config->log().warning(
        "it lacks events from before this worker's start; `onceward replay --missing` delivers "
        "those",
        {subscriber_field(), {"events", left_out}});
  }

  std::size_t current_ = 0;
  Lag lag_ = Lag::none;  ///< Of the current one, when its catch-up began.
  int failures_ = 0;
};

}  // namespace

std::unique_ptr<Actor> make_catch_up(Context& context, Port& port) {
  return std::make_unique<CatchUpActor>(context, port);
}

}  // namespace onceward::detail
