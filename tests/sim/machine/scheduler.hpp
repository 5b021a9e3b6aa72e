#pragma once

#include <semaphore.h>

#include <deque>
#include <functional>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "runtime/base/env.hpp"
#include "tests/sim/machine/random.hpp"

namespace onceward::sim {

using detail::SteadyDuration;
using detail::SteadyTime;

/// A simulated process, from its start to its death.
struct Process {
  std::string name;
  bool alive = true;
  SteadyTime frozen_until{};
  std::size_t threads = 0;
  std::size_t thread_limit = std::numeric_limits<std::size_t>::max();
  /// How often it was frozen, or denied a thread. No bound on time holds across that.
  int disturbances = 0;

  /// Springs when its threads have passed this many more points.
  std::function<void()> trap{};
  int points_to_trap = 0;

  /// Whether `disturbances` is still at `before`, and it may start a thread.
  [[nodiscard]] bool is_undisturbed_since(int before) const {
    return disturbances == before && threads < thread_limit;
  }
};

/// Runs real threads one at a time, in a seeded order and in virtual time. A thread runs until it
/// waits, or passes a `point`. Time moves when all wait.
class Scheduler {
 public:
  struct Thread;

  /// The calling thread becomes that of a first process.
  Scheduler(Random& random, double preemption);

  [[nodiscard]] SteadyTime now() const { return now_; }
  /// A hash of every choice so far.
  [[nodiscard]] std::uint64_t choices() const { return choices_; }
  [[nodiscard]] std::uint64_t steps() const { return steps_; }

  Process& new_process(std::string name);
  [[nodiscard]] Process& process() const;
  std::jthread start(Process& process, std::function<void(std::stop_token)> body);
  /// Its threads never run again. If the caller is one of them, this does not return.
  void kill(Process& process);
  void freeze(Process& process, SteadyDuration time);

  /// False if `deadline` came first. `ready` is called on any thread, and must change nothing.
  bool wait(SteadyTime deadline, const std::function<bool()>& ready);
  void sleep(SteadyDuration time);
  /// A place where the thread may be preempted, and where its process's trap may spring.
  void point();

  [[nodiscard]] Thread* thread() const { return current_; }
  /// Runs a waiting thread of the caller's process at once.
  void hand_to(Thread* next);

 private:
  Thread* choose();
  void run(Thread* next);

  Random* random_;
  double preemption_;
  SteadyTime now_ = SteadyTime{} + std::chrono::hours{1};
  std::uint64_t choices_ = 0;
  std::uint64_t steps_ = 0;
  std::deque<Process> processes_;
  std::vector<Thread*> threads_;  ///< Of living processes.
  std::vector<Thread*> runnable_;
  Thread* current_;
};

struct Scheduler::Thread {
  explicit Thread(Process& owner) : process{&owner} { sem_init(&turn, 0, 0); }

  Process* process;
  sem_t turn{};
  SteadyTime deadline{};
  const std::function<bool()>* ready = nullptr;
};

}  // namespace onceward::sim
