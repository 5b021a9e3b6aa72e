#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "runtime/store/flow/gate.hpp"

/// How many events may start now. SQLite's claim and `why` go by these functions, and PostgreSQL's
/// claim by `outbox_admit`, which a test holds to them.
namespace onceward::detail {

/// What one scope has in use.
struct Usage {
  std::int64_t handlers = 0;  ///< Those that hold a lease. A batch is one.
  std::int64_t leased = 0;    ///< Their events.
  std::optional<Timestamp> first_lease_ends{};
  std::int64_t started = 0;  ///< The events that count against its rate.
  std::optional<Timestamp> first_started_by{};

  void add_leases(std::int64_t more_handlers, std::int64_t events, Timestamp first_ends);
};

/// What the worker that asks could do with more events.
struct Taker {
  /// How many more handlers it can start at once. Events beyond those would wait, and keep their
  /// share from other workers. So it gets them only while half of a limit is unused.
  std::int64_t places = std::numeric_limits<std::int64_t>::max();
  bool takes_batch = false;  ///< All that it gets goes to one handler.
};

struct Admission {
  enum class Obstacle : std::uint8_t { none, held, rate, max_running };

  std::int64_t events = std::numeric_limits<std::int32_t>::max();
  /// If there are none: the first thing in the way, and when that ends by itself at the latest.
  Obstacle obstacle = Obstacle::none;
  std::optional<Timestamp> until{};
};

Admission admit(const Barrier& barrier, const Usage& usage, const Taker& taker, Timestamp now);

/// A group's barrier: its own, with the limits that it lacks taken from that for each group.
Barrier barrier_of_group(Barrier own, const Barrier& each_group);

/// The notes that count at `now` lie after the first time, and not after the second. Any later one
/// was made by a clock that has since been set back.
std::pair<Timestamp, Timestamp> counted_starts(const Pace& pace, Timestamp now);

/// The most `more_slack` that a claim may ask for.
inline constexpr Duration most_slack = std::chrono::seconds{30};

}  // namespace onceward::detail
