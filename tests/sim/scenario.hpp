#pragma once

#include <cstdint>

#include "tests/sim/breaks.hpp"

namespace onceward::sim {

struct Tally {
  std::uint64_t events = 0;
  /// Those of the machine and the relay's surroundings.
  std::uint64_t faults = 0;
  std::uint64_t handler_faults = 0;
  std::uint64_t trace = 0;
};

/// Runs one seed. If a check fails, it prints the trace and ends the program. Either way it leaves
/// threads behind and SQLite taken over, so call it in a process of its own.
Tally run_seed(std::uint64_t seed, Break broken, bool whole_trace);

}  // namespace onceward::sim
