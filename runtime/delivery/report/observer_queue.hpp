#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/base/thread_pool.hpp"
#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/report/observation.hpp"

namespace onceward::detail {

/// Tells a relay's observer of attempts, on a thread of its own. With no observer it does nothing.
/// Thread-safe.
class ObserverQueue {
 public:
  /// More waits only for the rows that were claimed before it was reached.
  static constexpr std::size_t most_bytes = std::size_t{4} << 20U;

  ObserverQueue(std::shared_ptr<const RelayConfig> config, const SharedEnv& env);

  /// As `ThreadPool::reserve`.
  void reserve_thread();
  /// Never blocks.
  void push(std::vector<EndedAttempt> attempts);
  /// Before a claim: waits while the observer is far behind. If that takes a second, the queue
  /// drops attempts instead, until the observer has caught up.
  void await_room(const std::stop_token& stop);
  /// As `ThreadPool::flush`. After it, no call of the observer begins.
  void close(SteadyTime deadline);

  [[nodiscard]] std::size_t dropped() const { return outlet_->dropped; }

 private:
  /// What the thread uses, which may outlive the queue.
  struct Outlet {
    void tell(const std::vector<EndedAttempt>& attempts, Timestamp now);

    std::shared_ptr<const RelayConfig> config;
    std::atomic<std::size_t> waiting{0};
    std::atomic<std::size_t> dropped{0};
    std::atomic<bool> closed{false};
    bool threw = false;
  };

  SharedEnv env_;
  std::shared_ptr<Outlet> outlet_;
  ThreadPool thread_;
  std::atomic<bool> shedding_{false};
};

}  // namespace onceward::detail
