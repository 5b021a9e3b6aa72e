#pragma once

#include <cstdint>
#include <limits>
#include <onceward/limits.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/app/plan.hpp"

namespace onceward::sim {

/// Orders what happens, also within one instant of virtual time.
using Tick = std::uint64_t;
inline constexpr Tick never = std::numeric_limits<Tick>::max();

/// The name of a group, which is empty for the events that have none. Unset for all of a
/// subscriber's events.
using GroupOrAll = std::optional<std::string>;

/// One call of `Operations::limit`, or of `clear_limits` if it has no `limit`.
struct LimitChange {
  const SubscriberPlan* subscriber = nullptr;
  std::optional<Limit> limit{};
  std::optional<std::string> group{};
  bool for_each_group = false;  ///< Only with a `limit` and no `group`.

  /// Makes the change in these overrides.
  void apply_to(Limits& overrides) const;
  [[nodiscard]] std::string describe() const;
};

/// The limits that the application has asked for on one subscriber, over time. During a change,
/// both the old and the new ones may be in force.
class LimitHistory {
 public:
  explicit LimitHistory(const SubscriberOptions& options);

  void begin_change(const LimitChange& change);
  void end_change(Tick now);

  /// The highest that may have been in force since then.
  [[nodiscard]] std::optional<int> max_running(const GroupOrAll& scope, Tick since) const;

  struct Spell {
    Rate rate;
    std::size_t number = 0;  ///< It differs for each stretch of time in which a rate stands.
  };
  /// None unless one rate has been in force all the time since then.
  [[nodiscard]] std::optional<Spell> rate(const GroupOrAll& scope, Tick since) const;

 private:
  struct Version {
    Limits overrides{};
    Tick until = never;
  };

  [[nodiscard]] Limit in_force(const Version& version, const GroupOrAll& scope) const;

  Limits configured_;
  std::vector<Version> versions_{1};
};

}  // namespace onceward::sim
