#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "actors/common/tasks.hpp"

/// An actor is a state machine. A message and the time go in, and messages, timers and tasks come
/// out through its `Port`. It reads no clock, has no thread and cannot reach the store.
namespace onceward::detail {

struct Spawn {
  Role role = Role::supervisor;
  std::size_t index = 0;  ///< Among those of its role. A subscriber's is its place in the config.
};

/// What one actor can ask of its host. No call blocks.
class Port {
 public:
  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  [[nodiscard]] virtual ActorId self() const = 0;

  /// One sender's messages arrive in order. Those to an actor that has ended are dropped.
  template <class To, class Sent>
    requires To::template
  accepts<Sent> void send(To to, Sent message) {
    post(to.id, std::move(message));
  }
  /// Sends this actor a `Step`, behind what is in its mailbox.
  void step() { post(self(), Step{}); }
  /// A function that sends this actor `Landed`. Any thread may call it, at any time.
  [[nodiscard]] virtual std::function<void()> bell() const = 0;
  /// Has an `Alarm` sent at `when`, unless one is coming sooner.
  virtual void set_timer(SteadyTime when) = 0;
  /// Has the task performed once the present message is handled. Its result is the next message.
  virtual void perform(Task task) = 0;
  /// Has the task performed while the actor goes on. It hears nothing of it.
  virtual void launch(Task task) = 0;

  virtual ActorId spawn(Spawn child) = 0;
  /// Has a `Down` sent when `actor` ends, or at once if it has ended.
  virtual void monitor(ActorId actor) = 0;
  /// Ends `actor` when it has handled the messages that it was sent before. If it is waiting for a
  /// task, it ends without the result and without those messages.
  virtual void end(ActorId actor) = 0;

 protected:
  virtual void post(ActorId to, Message message) = 0;
};

class Actor {
 public:
  Actor() = default;
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  virtual ~Actor() = default;

  /// What it throws is a crash.
  virtual void receive(Message message, SteadyTime now) = 0;
  /// The last call, after a crash too.
  virtual void exit(SteadyTime /*now*/) {}
};

/// Passes each message to the `on(message, now)` that `Self` has for it.
template <class Self>
class ActorOf : public Actor {
 public:
  void receive(Message message, SteadyTime now) final {
    std::visit([&](auto& typed) { dispatch(typed, now, message.index()); }, message);
  }

 private:
  friend Self;

  ActorOf(Context& context, Port& port) : context_{context}, port_{port} {}

  template <class Typed>
  void dispatch(Typed& message, SteadyTime now, std::size_t index) {
    if constexpr (requires(Self& self) { self.on(std::move(message), now); }) {
      static_cast<Self&>(*this).on(std::move(message), now);
    } else if constexpr (!std::same_as<Typed, Started>) {
      throw Error{"an actor got a message that it does not take: number " + std::to_string(index)};
    }
  }

  Context& context_;
  Port& port_;
};

/// The context and the port must outlive the actor.
std::unique_ptr<Actor> make_actor(Spawn spawn, Context& context, Port& port);

/// Each is in the file of its name.
std::unique_ptr<Actor> make_supervisor(Context& context, Port& port);
std::unique_ptr<Actor> make_claimer(Context& context, Port& port);
std::unique_ptr<Actor> make_subscriber(Context& context, Port& port, std::size_t subscriber);
std::unique_ptr<Actor> make_runner(Context& context, Port& port);
std::unique_ptr<Actor> make_settler(Context& context, Port& port, std::size_t index);
std::unique_ptr<Actor> make_cleaner(Context& context, Port& port);
std::unique_ptr<Actor> make_watcher(Context& context, Port& port);
std::unique_ptr<Actor> make_lookout(Context& context, Port& port);
std::unique_ptr<Actor> make_renewer(Context& context, Port& port);
std::unique_ptr<Actor> make_catch_up(Context& context, Port& port);
std::unique_ptr<Actor> make_timekeeper(Context& context, Port& port);

}  // namespace onceward::detail
