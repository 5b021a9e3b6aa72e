#pragma once

#include <cstdint>
#include <map>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::detail {

/// What a store counts, in one snapshot, for a `Status`, a `Backlog` or a `Diagnosis`.
struct Census {
  enum class Scope : std::uint8_t { unfinished, all };

  struct Tally {
    std::int64_t pending = 0;
    std::int64_t retrying = 0;  ///< Those of the pending rows that have failed an attempt.
    std::int64_t running = 0;
    std::int64_t processed = 0;
    std::int64_t failed = 0;
    /// When a pending row first failed, or else when it is due: the earliest of those.
    std::optional<Timestamp> waiting_since{};
    /// The earliest due time of the rows that run or could run: those with none ahead in a key.
    std::optional<Timestamp> due_since{};
    std::optional<Timestamp> retrying_since{};
    std::optional<Timestamp> failed_since{};
    std::string error{};  ///< The start of some retrying row's.

    void add(const Tally& more);
  };
  /// Rows of one subscriber and tag, perhaps not all of them. Processed rows come with no tag.
  struct Group {
    std::optional<std::string> subscriber;  ///< None if they are not routed yet.
    std::string tag;
    Tally tally;
  };
  struct Subscription {
    std::string subscriber;
    std::string tag;
    bool paused = false;
    /// The error, if a handler made the pause. It is empty once the row that had it is gone.
    std::optional<std::string> pause_reason{};
    bool dropped = false;  ///< The worker that last started the subscriber does not handle it.
    bool rebuilding = false;
  };

  Timestamp at{};
  std::vector<Group> groups{};
  std::vector<Subscription> subscriptions{};
};

/// A subscriber's part of a census, with the pending rows that are yet to be routed to it.
struct SubscriberCensus {
  bool paused = false;
  std::vector<std::string> subscriptions{};
  Census::Tally all{};
  std::map<std::string, Census::Tally> by_tag{};
};

/// By name, for each subscriber that has a subscription or a row.
std::map<std::string, SubscriberCensus> by_subscriber(const Census& census);

/// Zero if `since` is unset or not yet past. A plain INSERT may have given it any value.
Duration age(std::optional<Timestamp> since, Timestamp now);

/// No working system leaves a due row, a failure or a transaction as it is for longer than this.
inline constexpr Duration too_long = std::chrono::minutes{1};

Status summarize(const Census& census);

}  // namespace onceward::detail
