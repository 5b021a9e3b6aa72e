#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>

#include "runtime/base/env.hpp"

namespace onceward::detail {

/// Runs work on threads that it starts as it needs them, and ends when they have long been idle.
/// Work that finds no thread waits for one, in order. Thread-safe.
class ThreadPool {
 public:
  /// It must not throw. It may outlive the pool, so it owns all that it uses.
  using Work = std::function<void()>;

  /// With `slow`, a thread that has been on one job for that long does not count among
  /// `most_threads`. The owner must then call `grow` while `is_held_back`.
  explicit ThreadPool(SharedEnv env,
                      std::size_t most_threads = std::numeric_limits<std::size_t>::max(),
                      std::optional<Duration> slow = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  /// As `abandon`.
  ~ThreadPool();

  /// Keeps one thread, idle or not, until `release`. Throws `std::system_error` if there is none.
  void reserve();
  /// Returns when the idle threads have ended.
  void release();
  /// Releases, and leaves the busy threads to end by themselves. Drops the work that waits, and
  /// gives its weight.
  std::size_t abandon();

  /// Never blocks. `weight` is in any unit that the caller wants to bound. False if work now
  /// waits as no thread could be started.
  bool submit(Work work, std::size_t weight = 1);
  /// The weight of the work that waits or runs.
  [[nodiscard]] std::size_t unfinished() const;

  /// Whether any work waits for a thread.
  [[nodiscard]] bool is_held_back() const;

  /// Tries again to start threads. If work still lacks one, says since when.
  std::optional<SteadyTime> grow();

  /// Waits until `enough` accepts the unfinished weight. False if `deadline` or `stop` came first.
  bool await(SteadyTime deadline, const std::stop_token& stop,
             const std::function<bool(std::size_t)>& enough) const;
  /// Waits for all work, but gives up at `deadline`, or when none has finished for a second.
  void flush(SteadyTime deadline) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace onceward::detail
