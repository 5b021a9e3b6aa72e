#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/report/observation.hpp"
#include "runtime/delivery/report/observer_queue.hpp"

namespace onceward::detail {

/// Passes the end of each attempt to the totals, the observer and the log. It never blocks.
/// Thread-safe.
class Reporter {
 public:
  Reporter(const std::shared_ptr<const RelayConfig>& config, const SharedEnv& env)
      : config_{config.get()}, env_{env.get()}, observer_{config, env} {}

  /// Their outcomes must be stored.
  void report(std::vector<EndedAttempt> attempts);
  /// Whether `report` reads the payload of an attempt with this outcome.
  [[nodiscard]] bool needs_payload(const Outcome& outcome) const;

  [[nodiscard]] Drained totals() const { return {processed_, retried_, failed_, snoozed_}; }
  [[nodiscard]] ObserverQueue& observer() { return observer_; }
  [[nodiscard]] const ObserverQueue& observer() const { return observer_; }

 private:
  void count(const EndedAttempt& attempt);
  void log(const EndedAttempt& attempt);

  const RelayConfig* config_;
  const Env* env_;
  ObserverQueue observer_;
  std::atomic<std::size_t> processed_{0};
  std::atomic<std::size_t> retried_{0};
  std::atomic<std::size_t> failed_{0};
  std::atomic<std::size_t> snoozed_{0};
  std::atomic<SteadyTime> next_put_off_line_{};
};

}  // namespace onceward::detail
