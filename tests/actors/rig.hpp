#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "actors/common/actor.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {

using namespace std::chrono_literals;
using namespace detail;

/// Its time stands still until a test moves it, and an actor that waits or starts a thread fails.
class StillEnv final : public Env {
 public:
  SteadyTime time = SteadyTime{} + 1h;

  [[nodiscard]] SteadyTime now() const override { return time; }
  [[nodiscard]] Timestamp wall_time() const override { return {}; }
  /// The middle of the range, which is no jitter.
  [[nodiscard]] std::uint64_t random_bits() const override { return std::uint64_t{1} << 63U; }
  [[nodiscard]] EventId new_event_id() const override { return {}; }

  bool wait(std::condition_variable_any& /*changed*/, std::unique_lock<std::mutex>& /*lock*/,
            SteadyTime /*deadline*/, const std::stop_token& /*stop*/,
            const std::function<bool()>& /*ready*/) const override {
    throw std::logic_error{"an actor waited"};
  }

  [[nodiscard]] std::jthread start_thread(
      std::function<void(std::stop_token)> /*body*/) const override {
    throw std::logic_error{"an actor started a thread"};
  }
};

struct RigOptions {
  RelayOptions relay{};
  Tuning tuning{};
  Mode mode = Mode::continuous;
  std::vector<std::string> subscribers{"a"};
};

/// One actor with no store and no thread. A test gives it messages, and reads what it asked for.
class Rig final : public Port {
 public:
  static constexpr ActorId own_id{1};

  explicit Rig(Role role, RigOptions options = {})
      : context{config_of(options), env, options.mode} {
    context.recorded = true;
    actor_ = make_actor({role}, context, *this);
    give(Started{});
  }

  /// Gives the message, and then each `Step` that the actor sends itself, until it has a task.
  void give(Message message) {
    actor_->receive(std::move(message), env->time);
    while (!task_ && steps_ > 0) {
      --steps_;
      actor_->receive(Step{}, env->time);
    }
  }

  /// Gives the message alone, as if more were in the mailbox.
  void give_before_step(Message message) { actor_->receive(std::move(message), env->time); }

  /// Moves the time to the timer, rings it, and says how far that was.
  Duration ring() {
    REQUIRE(timer.has_value());
    const SteadyTime before = std::exchange(env->time, std::max(env->time, *timer));
    timer.reset();
    give(Alarm{});
    return std::chrono::floor<Duration>(env->time - before);
  }

  void exit() { actor_->exit(env->time); }

  [[nodiscard]] bool has_task() const { return task_.has_value(); }

  template <class Expected>
  [[nodiscard]] Expected task() const {
    REQUIRE(has_task());
    return std::get<Expected>(*task_);
  }

  template <class Expected>
  Expected take_task() {
    auto taken = task<Expected>();
    task_.reset();
    return taken;
  }

  template <class Sent>
  struct Letter {
    ActorId to;
    Sent message;
  };

  /// The messages of that type that were sent since the last call.
  template <class Sent>
  std::vector<Letter<Sent>> take() {
    std::vector<Letter<Sent>> taken;
    std::erase_if(sent_, [&](const Letter<Message>& letter) {
      const auto* message = std::get_if<Sent>(&letter.message);
      if (message != nullptr) taken.push_back({letter.to, *message});
      return message != nullptr;
    });
    return taken;
  }

  template <class Sent>
  Sent take_one() {
    const std::vector<Letter<Sent>> taken = take<Sent>();
    REQUIRE(taken.size() == 1);
    return taken.front().message;
  }

  /// The actors of that role that it has spawned, oldest first.
  [[nodiscard]] std::vector<ActorId> spawned(Role role) const {
    std::vector<ActorId> ids;
    for (std::size_t at = 0; at < spawned_.size(); ++at) {
      if (spawned_[at] == role) ids.push_back(ActorId{first_child + at});
    }
    return ids;
  }

  [[nodiscard]] std::vector<std::string> log() const {
    context.config->log().flush();
    return log_.entries();
  }

 private:
  Journal<std::string> log_;

 public:
  std::shared_ptr<StillEnv> env = std::make_shared<StillEnv>();
  Context context;
  std::optional<SteadyTime> timer;
  std::vector<ActorId> monitored;
  std::vector<ActorId> ended;
  std::vector<Task> launched;

 private:
  static constexpr std::uint64_t first_child = 100;

  std::shared_ptr<const RelayConfig> config_of(RigOptions& options) {
    options.relay.log_sink = [log = log_](const LogRecord& record) { log.add(to_text(record)); };
    auto config = std::make_shared<RelayConfig>(options.relay, options.tuning);
    for (const std::string& name : options.subscribers) config->add(name, {}, {.tags = {"t"}});
    return config;
  }

  [[nodiscard]] ActorId self() const override { return own_id; }
  [[nodiscard]] std::function<void()> bell() const override {
    return [] {};
  }
  void set_timer(SteadyTime when) override { timer = std::min(when, timer.value_or(when)); }
  void perform(Task task) override { task_ = std::move(task); }
  void launch(Task task) override { launched.push_back(std::move(task)); }
  void monitor(ActorId actor) override { monitored.push_back(actor); }
  void end(ActorId actor) override { ended.push_back(actor); }

  ActorId spawn(Spawn child) override {
    spawned_.push_back(child.role);
    return spawned(child.role).back();
  }

  void post(ActorId to, Message message) override {
    if (to == own_id) {
      ++steps_;
    } else {
      sent_.push_back({to, std::move(message)});
    }
  }

  std::unique_ptr<Actor> actor_;
  std::vector<Letter<Message>> sent_;
  std::vector<Role> spawned_;
  std::optional<Task> task_;
  int steps_ = 0;
};

/// A row of the tag `t` for that subscriber. Its hint tells it from others.
inline ClaimedRow claimed_row(std::int64_t hint, std::optional<std::size_t> subscriber = 0) {
  return {.ref = {.hint = hint}, .event = {.tag = "t", .payload = "{}"}, .demand = subscriber};
}

inline TaskFailed outage() {
  return {.error = std::make_exception_ptr(Unavailable{"down"}), .what = "down", .outage = true};
}

inline const Peers peers{{ActorId{2}}, {{ActorId{3}}}};

/// The answer that a settler gives when it has stored all of `settle`.
inline Settled stored(const Settle& settle) {
  Settled settled;
  for (const Ticketed& each : settle.settlements) settled.tickets.push_back(each.ticket);
  return settled;
}

}  // namespace onceward::test
