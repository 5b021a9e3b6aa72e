#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <onceward/event.hpp>
#include <stop_token>
#include <thread>

#include "runtime/base/instruments.hpp"
#include "runtime/base/process_name.hpp"

namespace onceward::detail {

using SteadyTime = std::chrono::steady_clock::time_point;
using SteadyDuration = SteadyTime::duration;

/// The one source of time, randomness, waits and threads for a store and its relays, so that a test
/// can replace them all. Thread-safe.
class Env {
 public:
  Env() = default;
  Env(const Env&) = delete;
  Env& operator=(const Env&) = delete;
  virtual ~Env() = default;

  /// For deadlines and timers. It never goes back.
  [[nodiscard]] virtual SteadyTime now() const = 0;
  [[nodiscard]] virtual Timestamp wall_time() const = 0;

  [[nodiscard]] virtual std::uint64_t random_bits() const = 0;
  /// Greater than each id that it gave before.
  [[nodiscard]] virtual EventId new_event_id() const = 0;

  /// Releases `lock` until `ready()`, and gives false if `deadline` passes or `stop` fires first.
  /// Whoever changes what `ready` reads must notify `changed`. `SteadyTime::max()` never passes.
  virtual bool wait(std::condition_variable_any& changed, std::unique_lock<std::mutex>& lock,
                    SteadyTime deadline, const std::stop_token& stop,
                    const std::function<bool()>& ready) const = 0;
  /// False if `stop` cut it short.
  bool sleep(SteadyDuration time, const std::stop_token& stop = {}) const;

  /// Throws `std::system_error` if there is no thread to be had.
  [[nodiscard]] virtual std::jthread start_thread(
      std::function<void(std::stop_token)> body) const = 0;

  [[nodiscard]] virtual ProcessName this_process() const { return {}; }
  /// False if it runs, or this process cannot tell.
  [[nodiscard]] virtual bool has_ended(const ProcessName& /*process*/) const { return false; }

  /// The wall time, unless a `testing::ManualClock` holds the store's time.
  [[nodiscard]] Timestamp store_time() const;
  /// Runs the action that a test has put at the failpoint, if any.
  void reach(Failpoint point) const { instruments_.reach(point); }
  [[nodiscard]] Instruments& instruments() const { return instruments_; }

 private:
  mutable Instruments instruments_;
};

using SharedEnv = std::shared_ptr<const Env>;

/// The operating system's clocks, entropy and threads, with instruments of its own.
SharedEnv make_system_env();

}  // namespace onceward::detail
