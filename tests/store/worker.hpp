#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "runtime/store/backend.hpp"
#include "tests/support/outbox.hpp"

namespace onceward::test {

using Action = detail::Settlement::Action;
using ClaimedRows = std::vector<detail::ClaimedRow>;

/// Claims and settles `Ping` events for one subscriber by hand, in place of a relay.
class Worker {
 public:
  static constexpr Duration lease = std::chrono::seconds{90};

  /// Records the subscription.
  Worker(const AnyStore& store, std::string subscriber);

  /// Claims under a new fence each time, until a claim gives rows or finds nothing to move.
  ClaimedRows claim();

  /// A snooze and a release refund the attempt.
  void settle(const detail::ClaimedRow& row, Action action, Duration delay = {}) const;
  void settle(const ClaimedRows& rows, Action action) const;

  [[nodiscard]] detail::Backend& backend() const { return *backend_; }
  detail::Demand& demand() { return request.demands.front(); }

  /// Asks for 100 rows, and one of each key, until a test changes it.
  detail::ClaimRequest request;
  detail::Claim last;  ///< Without its rows.

 private:
  detail::Backend* backend_;
};

Numbers numbers_of(const ClaimedRows& rows);

}  // namespace onceward::test
