#include "tests/sim/machine/machine.hpp"

#include <system_error>

#include "runtime/base/uuid.hpp"

namespace onceward::sim {
namespace {

class SimulatedEnv final : public detail::Env {
 public:
  SimulatedEnv(Machine& machine, Process& process) : machine_{&machine}, process_{&process} {}

  [[nodiscard]] SteadyTime now() const override { return machine_->scheduler.now(); }
  [[nodiscard]] Timestamp wall_time() const override { return machine_->wall_time(); }
  [[nodiscard]] std::uint64_t random_bits() const override { return machine_->random.bits(); }
  [[nodiscard]] EventId new_event_id() const override {
    return ids_.next(wall_time(), random_bits());
  }

  bool wait(std::condition_variable_any& /*changed*/, std::unique_lock<std::mutex>& lock,
            SteadyTime deadline, const std::stop_token& stop,
            const std::function<bool()>& ready) const override {
    if (ready()) return true;
    lock.unlock();
    machine_->scheduler.wait(deadline, [&] { return stop.stop_requested() || ready(); });
    lock.lock();
    return ready();
  }

  [[nodiscard]] std::jthread start_thread(
      std::function<void(std::stop_token)> body) const override {
    if (process_->threads >= process_->thread_limit) {
      ++process_->disturbances;
      throw std::system_error{std::make_error_code(std::errc::resource_unavailable_try_again)};
    }
    return machine_->scheduler.start(*process_, std::move(body));
  }

 private:
  Machine* machine_;
  Process* process_;
  mutable detail::IdSequence ids_;
};

}  // namespace

Machine::Machine(std::uint64_t seed, const MachineSettings& settings, bool whole_trace)
    : random{seed},
      scheduler{random, settings.preemption},
      trace{scheduler, whole_trace},
      disk{scheduler, random, settings.sync_time} {
  take_over_sqlite(*this);
}

Timestamp Machine::wall_time() const {
  constexpr Timestamp start{std::chrono::sys_days{std::chrono::year{2030} / 1 / 1}};
  return start + std::chrono::floor<Duration>(scheduler.now().time_since_epoch()) + clock_error;
}

detail::SharedEnv Machine::env_for(Process& process) {
  return std::make_shared<const SimulatedEnv>(*this, process);
}

void Machine::kill(Process& process) {
  disk.forget(process);
  scheduler.kill(process);
}

}  // namespace onceward::sim
