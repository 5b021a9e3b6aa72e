#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// When the leases of a subscriber's jobs end, if it renews them. Each time is taken from before
/// the store was asked, so that a lease is never thought longer than it is.
class Leases {
 public:
  explicit Leases(Duration length) : length_{length} {}

  void hold(const RowRef& row, SteadyTime ends) { held_[row.lease()] = {row, ends}; }
  void forget(const RowRef& row) { held_.erase(row.lease()); }

  /// The leases to renew now. One that has used a third of its length is among them, again and
  /// again until it is renewed, and so is each that would soon follow.
  std::vector<Renewal> take_due(SteadyTime now);
  /// The store was asked at `began`.
  void note(std::span<const Renewal> asked, const Unrenewed& unrenewed, SteadyTime began);

  /// Whether another worker may have the row by now. False for one that it does not hold.
  [[nodiscard]] bool has_lapsed(const RowRef& row, SteadyTime now) const;

 private:
  struct Lease {
    RowRef row{};
    SteadyTime ends{};
  };

  Duration length_;
  std::map<std::pair<EventId, Fence>, Lease> held_;
  SteadyTime next_ask_{};
};

}  // namespace onceward::detail
