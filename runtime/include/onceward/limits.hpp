#pragma once

#include <cstdint>
#include <map>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace onceward {

/// No stretch of time as long as `window` has more than `events` starts. A batch counts as its
/// events, and a retry counts again.
struct Rate {
  Rate(std::int64_t most_events, Duration length) noexcept : events{most_events}, window{length} {}
  /// As `parse_rate`.
  Rate(const char* text);  // NOLINT(google-explicit-constructor): options take `.rate = "5/1s"`.

  std::int64_t events;
  Duration window;

  bool operator==(const Rate&) const = default;
};

/// Reads a count and a duration: `5/1s`, `3000/1m`. Throws `InvalidInput` for anything else.
Rate parse_rate(std::string_view text);

/// The inverse of `parse_rate`.
std::string format_rate(const Rate& rate);

/// Counts over all processes together. What is unset does not limit.
struct Limit {
  std::optional<int> max_running{};  ///< Handlers at once.
  std::optional<Rate> rate{};

  bool operator==(const Limit&) const = default;
};

/// The limits of one subscriber. Events with no group count as one group.
struct Limits {
  Limit all{};         ///< For all of its events together.
  Limit each_group{};  ///< For each of its groups.
  /// What is set here takes the place of `each_group` for one group.
  std::map<std::string, Limit> groups{};

  bool operator==(const Limits&) const = default;
};

struct LimitsInForce {
  Limits configured{};  ///< By the workers' options: of each setting, the strictest.
  Limits overrides{};   ///< By `Operations::limit`.
  Limits in_force{};    ///< Each override, and else what is configured.
};

}  // namespace onceward
