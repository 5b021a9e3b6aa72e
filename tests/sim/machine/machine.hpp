#pragma once

#include "tests/sim/machine/disk.hpp"
#include "tests/sim/machine/trace.hpp"

namespace onceward::sim {

struct MachineSettings {
  /// How likely a thread is to be preempted at a point.
  double preemption = 0;
  /// The longest that a sync takes.
  SteadyDuration sync_time{};
};

/// One simulated computer. It takes over SQLite's files, time, randomness and mutexes, so a program
/// can have only one, and must not have used SQLite before.
struct Machine {
  Machine(std::uint64_t seed, const MachineSettings& settings, bool whole_trace);

  [[nodiscard]] Timestamp wall_time() const;
  /// What the code of that process is given in place of the operating system.
  detail::SharedEnv env_for(Process& process);
  /// As `Scheduler::kill`, and closes its files.
  void kill(Process& process);

  Random random;
  Scheduler scheduler;
  Trace trace;
  Disk disk;
  /// How far the wall clock has jumped.
  Duration clock_error{};
};

// sqlite_hooks.cpp
void take_over_sqlite(Machine& simulated);

}  // namespace onceward::sim
