#include <algorithm>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Starts the actors, introduces them to each other, and replaces one that crashes, with backoff.
class SupervisorActor final : public ActorOf<SupervisorActor> {
 public:
  SupervisorActor(Context& context, Port& port) : ActorOf{context, port} {
    const Tuning& tuning = context.config->tuning();
    const std::size_t subscribers = context.subscribers.size();
    children_.push_back({{Role::claimer}});
    for (std::size_t at = 0; at < tuning.settlers; ++at) children_.push_back({{Role::settler, at}});
    for (std::size_t at = 0; at < subscribers; ++at) children_.push_back({{Role::subscriber, at}});
    const auto renews = [](const Subscriber& each) { return each.settings.renews(); };
    if (std::ranges::any_of(context.config->subscribers(), renews)) {
      children_.push_back({{Role::renewer}});
    }
    const bool may_fall_behind = context.mode == Mode::continuous && subscribers > 0;
    if (may_fall_behind || !context.recorded ||
        std::ranges::any_of(context.subscribers, &Context::PerSubscriber::is_behind)) {
      children_.push_back({{Role::catch_up}});
    }
    children_.push_back({{Role::lookout}});
    if (context.mode == Mode::drain) return;
    children_.push_back({{Role::cleaner}});
    if (subscribers > 0) children_.push_back({{Role::timekeeper}});
    if (subscribers > 0 && tuning.watches) children_.push_back({{Role::watcher}});
  }

  void on(Started /*started*/, SteadyTime now) {
    for (Child& child : children_) start(child, now);
    end_crash_loop(now);
    introduce();
  }

  void on(Down down, SteadyTime now) {
    const auto child = std::ranges::find(children_, down.actor, &Child::actor);
    if (child == children_.end()) return;
    const bool was_steady = now - child->started_at > std::chrono::minutes{1};
    child->crashes = was_steady ? 1 : child->crashes + 1;
    child->state = Child::State::backing_off;
    child->restart_at = now + recovery_delay(child->crashes);
    port_.set_timer(child->restart_at);
    if (child->crashes >= crashes_of_a_loop) {
      context_.status.note_crash(Fault::crashes, child->spawn.role, child->crashes);
    }
  }

  void on(Alarm /*alarm*/, SteadyTime now) {
    if (restart_those_due_by(now, now)) introduce();
    end_crash_loop(now);
  }

  // Those that have crashed are needed at once, to settle and release what is held.
  void on(Stop stop, SteadyTime now) {
    stop_ = stop;
    port_.launch(AnnounceStop{});
    restart_those_due_by(SteadyTime::max(), now);
    introduce();
  }

  void exit(SteadyTime /*now*/) override {
    for (const Child& child : children_) port_.end(child.actor);
  }

 private:
  static constexpr int crashes_of_a_loop = 3;
  /// A child that has run for this long has left its loop.
  static constexpr std::chrono::seconds probation{5};

  struct Child {
    enum class State : std::uint8_t { not_started, running, backing_off };

    Spawn spawn;
    State state = State::not_started;
    ActorId actor{};
    SteadyTime started_at{};
    SteadyTime restart_at{};
    int crashes = 0;  ///< In a row, each soon after its start.
  };

  void start(Child& child, SteadyTime now) {
    child.actor = port_.spawn(child.spawn);
    child.state = Child::State::running;
    child.started_at = now;
    port_.monitor(child.actor);
    if (child.spawn.role == Role::timekeeper) context_.timekeeper = TimekeeperAddress{child.actor};
    if (child.spawn.role != Role::claimer) return;
    context_.claimer = ClaimerAddress{child.actor};
    // A `Wake` that its predecessor never handled would keep every later one from being sent.
    context_.waking = false;
  }

  // Says whether there were any.
  bool restart_those_due_by(SteadyTime due, SteadyTime now) {
    bool restarted = false;
    for (Child& child : children_) {
      if (child.state != Child::State::backing_off) continue;
      if (child.restart_at > due) {
        port_.set_timer(child.restart_at);
        continue;
      }
      context_.env->reach(Failpoint::before_restart);
      start(child, now);
      ++context_.restarts;
      restarted = true;
    }
    return restarted;
  }

  void end_crash_loop(SteadyTime now) {
    for (const Child& child : children_) {
      if (child.crashes < crashes_of_a_loop) continue;
      if (child.state == Child::State::backing_off) return;
      if (now < child.started_at + probation) return port_.set_timer(child.started_at + probation);
    }
    context_.status.recover(Fault::crashes);
  }

  void introduce() {
    Peers peers{.claimer = context_.claimer};
    for (const Child& child : children_) {
      if (child.spawn.role == Role::settler) peers.settlers.push_back({child.actor});
      if (child.spawn.role == Role::renewer) peers.renewer = {child.actor};
    }
    port_.send(peers.claimer, peers);
    if (stop_) port_.send(peers.claimer, *stop_);
    for (const Child& child : children_) {
      if (child.spawn.role != Role::subscriber) continue;
      const SubscriberAddress subscriber{child.actor};
      port_.send(subscriber, peers);
      if (stop_) port_.send(subscriber, *stop_);
    }
  }

  std::vector<Child> children_;
  std::optional<Stop> stop_;  ///< Passed on to each child that is started after it.
};

}  // namespace

std::unique_ptr<Actor> make_supervisor(Context& context, Port& port) {
  return std::make_unique<SupervisorActor>(context, port);
}

}  // namespace onceward::detail
