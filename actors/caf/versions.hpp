#pragma once

// What differs between CAF 0.17 and 1.1. Each has:
//
// - `SchedulerBase`, which gives each actor that has become ready to `schedule`;
// - `ActorSystem<Scheduler>`, which can throw `std::system_error` if `system_starts_thread`;
// - `ActorBase`, whose `receive` gets what `post` sends, and a `Down` for each `watch`.

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>

#include "actors/caf/letterbox.hpp"

namespace onceward::detail {

struct Envelope {
  Message message;
};

class MailActor : public caf::event_based_actor {
 public:
  explicit MailActor(caf::actor_config& config) : event_based_actor{config} {}

  virtual void receive(Envelope envelope) = 0;
  virtual void receive(TaskResult result) = 0;
};

}  // namespace onceward::detail

#if CAF_MAJOR_VERSION == 0 && CAF_MINOR_VERSION == 17

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/execution_unit.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(onceward::detail::Envelope)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(onceward::detail::TaskResult)

namespace onceward::detail {

inline constexpr bool system_starts_thread = false;

class SchedulerBase : public caf::scheduler::abstract_coordinator, public caf::execution_unit {
 public:
  explicit SchedulerBase(caf::actor_system& system)
      : abstract_coordinator{system}, execution_unit{&system} {}

  virtual void schedule(caf::resumable* actor) = 0;

  void enqueue(caf::resumable* actor) override { schedule(actor); }
  void exec_later(caf::resumable* actor) override { schedule(actor); }
  caf::actor_clock& clock() noexcept override { return unused_clock_; }

 private:
  caf::detail::simple_actor_clock unused_clock_;
};

template <class Scheduler>
class ActorSystem {
 public:
  caf::actor_system* operator->() { return &system_; }

 private:
  struct Config : caf::actor_system_config {
    Config() {
      module_factories.emplace_back(
          [](caf::actor_system& system) { return new Scheduler{system}; });
    }
  };

  Config config_;
  caf::actor_system system_{config_};
};

class ActorBase : public MailActor {
 public:
  using MailActor::MailActor;

  template <class Mail>
  static void post(const caf::actor& to, Mail mail) {
    caf::anon_send(to, std::move(mail));
  }

  void watch(const caf::actor& other) { monitor(other); }

 protected:
  caf::behavior make_behavior() override {
    set_down_handler(
        [this](const caf::down_msg& down) { receive(Envelope{Down{ActorId{down.source.id()}}}); });
    return {[this](Envelope& envelope) { receive(std::move(envelope)); },
            [this](TaskResult& result) { receive(std::move(result)); }};
  }
};

}  // namespace onceward::detail

#elif CAF_MAJOR_VERSION == 1 && CAF_MINOR_VERSION == 1

#include <caf/action.hpp>
#include <caf/anon_mail.hpp>
#include <caf/detail/actor_system_access.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/scheduler.hpp>

namespace onceward::detail {

/// It only waits to join detached actors, of which we have none, but it cannot be turned off.
inline constexpr bool system_starts_thread = true;

class SchedulerBase : public caf::scheduler {
 public:
  explicit SchedulerBase(caf::actor_system& /*system*/) {}

  void delay(caf::resumable* actor) override { schedule(actor); }
};

/// CAF's own clock and printer would each start a thread.
template <class Scheduler>
class ActorSystem {
 public:
  caf::actor_system* operator->() { return &system_; }

 private:
  struct Config : caf::actor_system_config {
    Config() {
      static std::once_flag once;
      std::call_once(once, caf::core::init_global_meta_objects);
    }
  };

  struct UnusedClock final : caf::actor_clock {
    caf::disposable schedule(time_point /*when*/, caf::action /*what*/) override { return {}; }
  };

  static void set_up(caf::actor_system& system, caf::actor_system_config& /*config*/,
                     void* /*data*/) {
    caf::detail::actor_system_access parts{system};
    parts.clock(std::make_unique<UnusedClock>());
    parts.scheduler(std::make_unique<Scheduler>(system));
    const caf::actor unused_printer = system.spawn<caf::hidden + caf::lazy_init>([] {});
    parts.printer(caf::actor_cast<caf::strong_actor_ptr>(unused_printer));
  }

  Config config_;
  caf::actor_system system_{config_, set_up, nullptr};
};

class ActorBase : public MailActor {
 public:
  using MailActor::MailActor;

  // A message of our own type would need a number in the process's one table of types, which the
  // application may have taken. An actor runs an action when it finds that in its mailbox.
  template <class Mail>
  static void post(const caf::actor& to, Mail mail) {
    auto deliver = [actor = caf::actor_cast<MailActor*>(to), mail = std::move(mail)]() mutable {
      actor->receive(std::move(mail));
    };
    caf::anon_mail(caf::make_single_shot_action(std::move(deliver))).send(to);
  }

  void watch(const caf::actor& other) {
    monitor(other, [this, down = Down{ActorId{other.id()}}](const caf::error& /*reason*/) {
      receive(Envelope{down});
    });
  }

 protected:
  // An actor with no behaviour would end.
  caf::behavior make_behavior() override {
    return {[](caf::ok_atom) {}};
  }
};

}  // namespace onceward::detail

#else
#error "Onceward needs CAF 0.17 or 1.1"
#endif
