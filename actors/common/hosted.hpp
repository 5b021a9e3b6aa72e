#pragma once

#include <cassert>
#include <deque>
#include <optional>

#include "actors/common/actor.hpp"

namespace onceward::detail {

/// One actor in a host, and the part of its `Port` that is the same in every host.
class Hosted : public Port {
 public:
  void perform(Task task) final {
    assert(!task_);
    task_ = std::move(task);
  }

  /// Gives the actor `message`, or keeps it while a task of the actor is being performed.
  void deliver(Message message) {
    if (performing_) {
      kept_.push_back(std::move(message));
    } else {
      receive(std::move(message));
    }
  }

  /// Gives the actor the result of its task, and then the messages that were kept.
  void resume(Message result) {
    assert(performing_);
    performing_ = false;
    receive(std::move(result));
    while (!performing_ && !kept_.empty()) {
      Message next = std::move(kept_.front());
      kept_.pop_front();
      receive(std::move(next));
    }
  }

 protected:
  explicit Hosted(SharedContext context) : context_{std::move(context)} {}

  /// Makes the actor, which may use its port at once. So this comes last in a constructor.
  void create(Spawn spawn) { actor_ = make_actor(spawn, *context_, *this); }

  [[nodiscard]] Context& context() const { return *context_; }
  /// Has the task performed, and `resume` called with its result.
  virtual void start(Task task) = 0;

  /// Lets the actor exit, and destroys it.
  void finish() { std::exchange(actor_, nullptr)->exit(context_->env->now()); }

 private:
  void receive(Message message) {
    actor_->receive(std::move(message), context_->env->now());
    performing_ = task_.has_value();
    if (task_) start(*std::exchange(task_, std::nullopt));
  }

  SharedContext context_;
  std::unique_ptr<Actor> actor_;
  std::optional<Task> task_;
  bool performing_ = false;
  std::deque<Message> kept_;
};

}  // namespace onceward::detail
