// The faults of the machine and of the relay's surroundings. Handlers make their own.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

class Storm {
 public:
  explicit Storm(World& world)
      : world_{&world}, scheduler_{&world.scheduler}, random_{&world.random} {}

  void strike(Fault fault) {
    Program* const victim =
        pick(fault != Fault::crash && fault != Fault::freeze && fault != Fault::lost_reply);
    if (victim == nullptr) return;
    World& world = *world_;
    Program::Life& life = victim->life();
    Process& process = *life.process;
    const Duration time = random_->up_to(random_->one_of({100ms, 1000ms, 5000ms}));
    const auto announce = [&world, name = victim->name](std::string_view what) {
      world.trace.fault(fmt::format("{} {}", name, what));
    };
    const std::string lasting = " for " + format_duration(time);
    switch (fault) {
      case Fault::crash:
        return somewhere_in(process, [=, &world, &process] {
          announce("crashes");
          world.kill(process);
        });
      case Fault::freeze:
        return somewhere_in(process, [=, &world, &process] {
          announce("freezes" + lasting);
          world.scheduler.freeze(process, time);
        });
      case Fault::power_loss:
        return somewhere_in(process, [&world] { lose_power(world); });
      case Fault::clock_jump:
        return somewhere_in(process, [&world, jump = random_->chance(0.3) ? -time : 4 * time] {
          world.trace.fault(fmt::format("the clock jumps by {} ms", jump.count()));
          world.timers.note_clock();
          world.clock_error += jump;
          world.flow.note_clock_jump(jump);
        });
      case Fault::lost_reply:
        life.loses_next_reply = true;
        return;
      case Fault::full_disk:
      case Fault::io_error:
        return fail_disk(fault, time / 2);
      case Fault::no_threads:
        process.thread_limit =
            random_->chance(0.3) ? Process{}.thread_limit : random_->between(1, 12);
        return announce(fmt::format("may have {} threads", process.thread_limit));
      case Fault::blocked_log:
        life.log_blocked_until = scheduler_->now() + time;
        return announce("has its log blocked" + lasting);
      case Fault::blocked_observer:
        life.observer_blocked_until = scheduler_->now() + time;
        return announce("has its observer blocked" + lasting);
      case Fault::actor_crash:
        life.actor_crashes_left = random_->between(1, 4);
        return;
      case Fault::refused_settle:
        return refuse_settles(time);
      case Fault::restart:
        life.told_to_stop = true;
        return announce("is told to stop");
    }
  }

  // With no breaker, it would only make dead letters.
  void begin_outage() {
    const std::vector<SubscriberPlan>& all = world_->plan.subscribers;
    const SubscriberPlan& subscriber = all[random_->below(all.size())];
    if (!subscriber.options.breaker_failures) return;
    const Duration time = random_->up_to(2000ms);
    world_->trace.fault(
        fmt::format("what {} calls is down for {}", subscriber.name, format_duration(time)));
    world_->outages[subscriber.name] = scheduler_->now() + time;
  }

 private:
  Program* pick(bool only_workers) {
    std::vector<Program*> running;
    for (Program& each : world_->programs) {
      if (each.is_running() && (each.is_worker || !only_workers)) running.push_back(&each);
    }
    return running.empty() ? nullptr : running[random_->below(running.size())];
  }

  // Now, when its threads wait, or at one of the next points that they pass.
  void somewhere_in(Process& process, std::function<void()> fault) {
    if (random_->chance(0.2)) return fault();
    process.trap = std::move(fault);
    process.points_to_trap = random_->between(0, random_->one_of({5, 50, 500}));
  }

  static void lose_power(World& world) {
    world.trace.fault("the power fails");
    Process& own = world.scheduler.process();
    bool dies = false;
    for (Program& each : world.programs) {
      if (!each.is_running()) continue;
      if (each.life().process == &own) {
        dies = true;
      } else {
        world.kill(*each.life().process);
      }
    }
    world.flow.note_power_loss(world.disk.synced_at(std::string{database_file} + "-wal"));
    world.disk.lose_power();
    if (dies) world.kill(own);
  }

  void fail_disk(Fault fault, Duration time) {
    const double share = fault == Fault::full_disk ? 1 : random_->one_of({0.01, 0.2, 1.0});
    world_->trace.fault(fmt::format("the disk {} for {}",
                                    fault == Fault::full_disk ? "is full" : "fails",
                                    format_duration(time)));
    world_->disk.fails = [=, until = scheduler_->now() + time,
                          world = world_](Disk::Operation operation) {
      return world->scheduler.now() < until &&
             (fault == Fault::io_error || operation == Disk::Operation::grow) &&
             world->random.chance(share);
    };
  }

  void refuse_settles(Duration time) {
    const std::int64_t every = random_->one_of({1, 7, 100});
    world_->trace.fault(
        fmt::format("a trigger refuses 1 in {} settles for {}", every, format_duration(time)));
    world_->refuses = [every, until = scheduler_->now() + time, scheduler = scheduler_](
                          std::string_view, Number number) {
      return scheduler->now() < until && static_cast<std::int64_t>(number) % every == 0;
    };
  }

  World* world_;
  Scheduler* scheduler_;
  Random* random_;
};

}  // namespace

void sometimes_crash_soon(World& world) {
  if (!world.plan.has(Fault::crash) || !world.random.chance(0.4)) return;
  Process& process = world.scheduler.process();
  process.points_to_trap = world.random.between(0, world.random.one_of({30, 150}));
  process.trap = [&world, &process] {
    world.trace.fault(process.name + " crashes");
    world.kill(process);
  };
}

void blow_storm(World& world) {
  const Plan& plan = world.plan;
  const SteadyTime ends = world.scheduler.now() + plan.storm;
  const SteadyTime deploy = world.scheduler.now() + world.random.up_to(plan.storm);
  const Duration pause = world.random.one_of({200ms, 700ms, 2000ms});
  Storm storm{world};
  while (world.scheduler.now() < ends) {
    world.scheduler.sleep(world.random.up_to(pause));
    if (!plan.faults.empty()) storm.strike(plan.faults[world.random.below(plan.faults.size())]);
    if (plan.has_gates && world.random.chance(0.3)) storm.begin_outage();
    if (world.scheduler.now() < deploy || std::exchange(world.late_subscriber_is_deployed, true))
      continue;
    for (Program& each : world.programs) {
      if (plan.subscribers.back().late && each.is_running()) each.life().told_to_stop = true;
    }
  }
  end_faults(world);
}

void end_faults(World& world) {
  world.trace.headline("all faults end");
  world.storm = false;
  world.faulty = nullptr;
  world.refuses = nullptr;
  world.disk.fails = [](Disk::Operation) { return false; };
  for (Program& each : world.programs) {
    if (!each.is_running()) continue;
    Program::Life& life = each.life();
    life.process->trap = nullptr;
    life.process->thread_limit = Process{}.thread_limit;
    life.log_blocked_until = life.observer_blocked_until = {};
    life.loses_next_reply = false;
    life.actor_crashes_left = 0;
  }
}

}  // namespace onceward::sim
