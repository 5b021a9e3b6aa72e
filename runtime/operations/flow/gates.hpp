#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/backend.hpp"
#include "runtime/store/flow/flow_backend.hpp"

namespace onceward::detail {

/// One subscriber's gates, as they were read.
struct SubscriberGates {
  Gate all{};
  Gate each_group{};
  std::map<std::string, Gate> groups{};

  [[nodiscard]] LimitsInForce limits() const;
  /// The groups that a `RetryAfter` holds beyond `time`, by name.
  [[nodiscard]] std::vector<std::string> groups_held_after(Timestamp time) const;
  /// Whether any limit is in force for a group.
  [[nodiscard]] bool limits_groups() const;
};

/// The gates of all subscribers or of one, from a single read.
class Gates {
 public:
  Gates() = default;
  explicit Gates(FlowBackend& backend, std::optional<std::string_view> subscriber = {});

  /// Empty gates for a subscriber that has none.
  [[nodiscard]] const SubscriberGates& of(std::string_view subscriber) const;
  [[nodiscard]] bool has(std::string_view subscriber) const { return all_.contains(subscriber); }

 private:
  std::map<std::string, SubscriberGates, std::less<>> all_;
};

/// As `change_gate`. If that makes a new limit on handlers, those that run already count against
/// it.
void change_limits(Backend& backend, std::string_view subscriber, const Scope& scope,
                   const std::function<void(Gate&)>& change);

/// Takes what is set in `over`, and the rest from `under`.
Limit overlaid(const Limit& under, const Limit& over);

/// Ends the subscriber's holds and those of its groups, and closes its breaker.
void release_gates(FlowBackend& backend, std::string_view subscriber);

}  // namespace onceward::detail
