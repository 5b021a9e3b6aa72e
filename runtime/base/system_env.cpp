// The only file of the engine that reads a real clock, draws entropy or starts a thread.

#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "runtime/base/env.hpp"
#include "runtime/base/uuid.hpp"

namespace onceward {
namespace {

Timestamp system_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

// From the kernel each time, so that a forked child never repeats its parent.
std::uint64_t entropy() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) {
    throw std::system_error{errno, std::generic_category(), "cannot get random bytes"};
  }
  return bits;
}

// Containers on one machine have pids of their own, and after a boot a pid names another process.
std::string pid_space() {
  std::string boot;
  std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot;
  std::error_code error;
  const std::string space = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  return boot.empty() || error ? "" : boot + ' ' + space;
}

class SystemEnv final : public detail::Env {
 public:
  [[nodiscard]] detail::SteadyTime now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] Timestamp wall_time() const override { return system_time(); }
  [[nodiscard]] std::uint64_t random_bits() const override { return entropy(); }
  [[nodiscard]] EventId new_event_id() const override { return EventId::generate(); }

  bool wait(std::condition_variable_any& changed, std::unique_lock<std::mutex>& lock,
            detail::SteadyTime deadline, const std::stop_token& stop,
            const std::function<bool()>& ready) const override {
    // Some standard libraries convert a deadline to the system's clock, where the last one
    // overflows.
    if (deadline == detail::SteadyTime::max()) return changed.wait(lock, stop, std::cref(ready));
    return changed.wait_until(lock, stop, deadline, std::cref(ready));
  }

  [[nodiscard]] std::jthread start_thread(
      std::function<void(std::stop_token)> body) const override {
    try {
      return std::jthread{std::move(body)};
    } catch (const std::system_error& error) {
      throw std::system_error{error.code(),
                              "cannot start a thread; raise the process's limit on threads, such "
                              "as systemd's TasksMax"};
    }
  }

  [[nodiscard]] detail::ProcessName this_process() const override {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    return {program_invocation_short_name, host.data(), getpid(), pid_space()};
  }

  [[nodiscard]] bool has_ended(const detail::ProcessName& process) const override {
    return !process.pid_space.empty() && process.pid_space == pid_space() &&
           kill(static_cast<pid_t>(process.pid), 0) != 0 && errno == ESRCH;
  }
};

}  // namespace

detail::SharedEnv detail::make_system_env() { return std::make_shared<const SystemEnv>(); }

EventId EventId::generate() {
  static detail::IdSequence ids;
  return ids.next(system_time(), entropy());
}

}  // namespace onceward
