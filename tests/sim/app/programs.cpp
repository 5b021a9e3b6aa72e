// Stands in for the service manager.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {

using namespace std::chrono_literals;

void keep_programs_running(World& world) {
  const auto needs_start = [](const Program& program) {
    return program.start_at == SteadyTime::max() && !program.is_running();
  };
  for (;;) {
    SteadyTime next = SteadyTime::max();
    for (Program& program : world.programs) {
      if (needs_start(program))
        program.start_at = world.scheduler.now() + world.random.up_to(500ms);
      if (program.start_at > world.scheduler.now()) {
        next = std::min(next, program.start_at);
        continue;
      }
      program.start_at = SteadyTime::max();
      Process& process = world.scheduler.new_process(program.name);
      program.lives.push_back({&process});
      world.scheduler
          .start(process,
                 [&](const auto&) {
                   world.trace.headline("starts");
                   program.main(world, program);
                   world.kill(process);
                 })
          .detach();
    }
    world.scheduler.wait(next, [&] { return std::ranges::any_of(world.programs, needs_start); });
  }
}

}  // namespace onceward::sim
