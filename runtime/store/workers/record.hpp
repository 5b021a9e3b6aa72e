#pragma once

#include <cstdint>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/process_name.hpp"

namespace onceward::detail {

class Backend;

/// Due events with one tag, which a worker has room for but does not get.
struct Stall {
  std::string tag{};
  EventId event{};  ///< The oldest of them.
  Timestamp due_at{};
  std::int64_t events = 0;

  bool operator==(const Stall&) const = default;
};

/// What a worker's options ask of a subscriber's gates.
struct FlowSettings {
  Limit all{};
  Limit each_group{};
  bool has_breaker = false;

  bool operator==(const FlowSettings&) const = default;
};

/// What a running relay says of itself in the database.
struct WorkerRecord {
  /// One of its subscribers.
  struct Duty {
    std::string subscriber{};
    std::vector<std::string> tags{};
    /// A hash of the subscriber's `identity`, or else of the program's name.
    std::string identity{};
    bool stuck = false;  ///< So many of its handlers hang that it claims nothing.
    std::vector<Stall> stalls{};
    FlowSettings flow{};

    [[nodiscard]] bool handles(std::string_view tag) const;
    bool operator==(const Duty&) const = default;
  };

  ProcessName process{};
  std::vector<Duty> duties{};
  std::optional<Retention> retention{};  ///< What its program has asked for.
  std::string trouble{};  ///< What has kept it from working for a while, if anything.

  /// Null unless it has the subscriber.
  [[nodiscard]] const Duty* duty_to(std::string_view subscriber) const;
  /// As in `"shop" (pid 41 on "web-1")`.
  [[nodiscard]] std::string title() const;
  [[nodiscard]] std::string json() const;
  bool operator==(const WorkerRecord&) const = default;
};

/// The workers whose heartbeats have not lapsed, but for those whose process is seen to have ended.
std::vector<WorkerRecord> live_workers(Backend& backend, Timestamp now,
                                       const std::vector<EventId>& left_out = {});

/// Keeps what either of them keeps.
Retention longer_of(Retention left, const Retention& right);

}  // namespace onceward::detail
