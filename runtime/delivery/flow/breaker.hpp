#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "runtime/delivery/config/subscriber.hpp"
#include "runtime/delivery/outcome.hpp"
#include "runtime/store/flow/gate.hpp"

/// The breaker's rules. Its state is in the subscriber's gate, where claims heed only a hold and a
/// ramp: while it is open, it holds the subscriber between probes and lets one event be leased.
namespace onceward::detail {

/// None if the subscriber has no breaker.
std::optional<BreakerPolicy> breaker_of(const Subscriber& subscriber);
/// Its own, or else that of another worker, while that breaker is open or closing.
std::optional<BreakerPolicy> breaker_at(const Gate& gate, const Subscriber& subscriber);

/// What an attempt says about whatever its handler depends on.
enum class Sign : std::uint8_t {
  none,  ///< The handler did not run, or the database is to blame.
  works,
  fails,
  holds_group,  ///< It has failed for its group alone, so it cannot open the breaker.
  unclear,      ///< The handler ran, and said that the cause lies with the event.
};

Sign sign_of(const Outcome& outcome);

/// Takes in one attempt. If that failed and the breaker is open, it does not count, and this gives
/// how long its event is to wait.
std::optional<Duration> note_attempt(Gate& gate, const BreakerPolicy& policy, Sign sign,
                                     const EventId& event, Timestamp now);

/// Counts failures in a row in one process, which stops starting what it has claimed as soon as the
/// breaker may be opening. Thread-safe.
class FailureStreak {
 public:
  /// Takes in an outcome, and says whether it is such a failure.
  bool may_open(const BreakerPolicy& policy, const Outcome& outcome);

 private:
  std::atomic<std::size_t> length_{0};
};

}  // namespace onceward::detail
