#include <algorithm>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// Has the relay's `Patrol` make its rounds, and says goodbye for the relay when that stops.
class LookoutActor final : public ActorOf<LookoutActor> {
 public:
  LookoutActor(Context& context, Port& port) : ActorOf{context, port} {}

  // Most drains end before anyone could ask about them, and then write nothing.
  void on(Started /*started*/, SteadyTime now) {
    port_.set_timer(context_.mode == Mode::drain ? now + 1s : now);
  }

  void on(Alarm /*alarm*/, SteadyTime /*now*/) { port_.perform(MakeRound{}); }
  void on(TaskDone /*done*/, SteadyTime now) { rest(now); }
  // The claimer reports an outage.
  void on(const TaskFailed& /*failed*/, SteadyTime now) { rest(now); }

  void exit(SteadyTime /*now*/) override {
    if (context_.halt.stop_requested()) port_.launch(Leave{});
  }

 private:
  void rest(SteadyTime now) {
    const Tuning& tuning = context_.config->tuning();
    const Duration polls = tuning.polls_per_round * context_.config->poll_interval();
    port_.set_timer(now + std::clamp<Duration>(polls, 100ms, tuning.beat_interval));
  }
};

}  // namespace

std::unique_ptr<Actor> make_lookout(Context& context, Port& port) {
  return std::make_unique<LookoutActor>(context, port);
}

}  // namespace onceward::detail
