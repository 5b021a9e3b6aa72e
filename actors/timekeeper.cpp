#include <algorithm>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// Fires the timers that are due, and sleeps until the next one is. Every process has one, and they
/// need no lease.
class TimekeeperActor final : public ActorOf<TimekeeperActor> {
 public:
  TimekeeperActor(Context& context, Port& port) : ActorOf{context, port} {}

  void on(Started /*started*/, SteadyTime now) { look(now); }
  void on(Alarm /*alarm*/, SteadyTime now) { look(now); }

  // Most wakes are for new events, whose claim is not to wait for this look.
  void on(Wake /*wake*/, SteadyTime now) { port_.set_timer(std::max(now + 10ms, rested_at_)); }

  void on(Fired fired, SteadyTime now) {
    failures_ = 0;
    context_.status.store_worked({StoreUse::fire});
    if (fired.cursor.refused > cursor_.refused) {
      rewind_at_ = now + std::min<Duration>(10 * poll(), 1min);
    }
    cursor_ = std::move(fired.cursor);
    rested_at_ = now + tuning().timer_gap;
    if (const bool only_looked = fired.next_due != 0s; only_looked) {
      // While an old transaction keeps fired timers from being vacuumed, even a look is slow.
      rested_at_ = std::max(rested_at_, now + std::min<SteadyDuration>(5 * (now - began_), 1s));
    }
    const Duration wait = std::min(poll(), fired.next_due.value_or(poll()));
    port_.set_timer(fired.is_unfinished ? now : std::max(now + wait, rested_at_));
  }

  void on(const TaskFailed& failed, SteadyTime now) {
    if (context_.halt.stop_requested()) return;
    context_.status.store_failed({StoreUse::fire}, failed, ++failures_);
    rested_at_ = now + tuning().timer_gap;
    port_.set_timer(std::max(now + recovery_delay(failures_), rested_at_));
  }

 private:
  [[nodiscard]] const Tuning& tuning() const { return context_.config->tuning(); }
  [[nodiscard]] Duration poll() const { return context_.config->poll_interval(); }

  void look(SteadyTime now) {
    if (context_.stopping.stop_requested()) return;
    // The relay may yet be refused, and must then have changed nothing.
    if (!context_.recorded) return port_.set_timer(now + 100ms);
    context_.waking_timekeeper = false;
    if (cursor_.refused > 0 && now >= rewind_at_) cursor_ = {};
    began_ = now;
    port_.perform(FireTimers{cursor_});
  }

  TimerCursor cursor_;
  int failures_ = 0;
  SteadyTime began_{};  ///< The last step.
  SteadyTime rested_at_ = SteadyTime::min();
  /// When the timers that were passed over are tried again.
  SteadyTime rewind_at_ = SteadyTime::min();
};

}  // namespace

std::unique_ptr<Actor> make_timekeeper(Context& context, Port& port) {
  return std::make_unique<TimekeeperActor>(context, port);
}

}  // namespace onceward::detail
