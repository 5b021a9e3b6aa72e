#pragma once

#include <condition_variable>
#include <mutex>
#include <onceward/testing.hpp>
#include <utility>

#include "runtime/base/env.hpp"

namespace onceward::detail {

/// How a test's thread waits for asynchronous calls. Thread-safe.
class Doorbell {
 public:
  void ring() {
    const std::scoped_lock lock{mutex_};
    rung_ = true;
    changed_.notify_one();
  }

  /// Keeps calling `poll` until it has been rung since the last wait. False if `deadline` came
  /// first.
  bool wait(const Env& env, SteadyTime deadline, const testing::Poll& poll) {
    do {
      if (poll) poll();
      const SteadyTime next_poll = poll ? env.now() + std::chrono::milliseconds{1} : deadline;
      std::unique_lock lock{mutex_};
      env.wait(changed_, lock, std::min(deadline, next_poll), {}, [this] { return rung_; });
      if (std::exchange(rung_, false)) return true;
    } while (env.now() < deadline);
    return false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool rung_ = false;
};

}  // namespace onceward::detail
