#pragma once

#include <cstdint>
#include <onceward/event.hpp>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "runtime/store/schema/defects.hpp"

namespace onceward::detail {

/// A row of `outbox_workers`.
struct Heartbeat {
  EventId worker{};
  Timestamp alive_until{};
  std::string about{};  ///< A `WorkerRecord`, as JSON.
};

/// State that follows from the rows, and that someone has lost or put out of step with them.
enum class Drift : std::uint8_t {
  counters,  ///< The rows that the first migration inserts, and the router's position.
  sequence,  ///< PostgreSQL's count of appends.
  rows,      ///< Unfinished rows lie where no claim looks.
  keys,      ///< Keys that have unfinished rows are missing, or asleep for no reason.
};

/// How much a search for drift may read.
enum class Depth : std::uint8_t {
  few_rows,
  keyed_rows,  ///< The routed rows whose order is at stake, and of the others each lane's last.
  routed_rows,
  all_rows,
};

/// The oldest of a subscriber's rows with one tag that are due, free, and first in their keys.
struct LongestWait {
  std::optional<std::string> subscriber{};  ///< None if they are not routed yet.
  std::string tag{};
  EventId event{};
  std::int64_t attempts = 0;
  Timestamp due_at{};
  std::int64_t overdue = 0;  ///< How many such rows have been due for long.
};

/// A lock that someone keeps, and that stops all deliveries.
struct Lockout {
  enum class Stops : std::uint8_t { deliveries, reads };

  std::string problem{};
  std::string cure{};
  Stops stops = Stops::deliveries;
};

/// A lock that is kept for this long is a `Lockout`.
inline constexpr Duration lockout_time = std::chrono::seconds{3};

/// The side of a store that looks after the store itself. Thread-safe. Calls throw `StoreError` or
/// its kinds.
class UpkeepBackend {
 public:
  UpkeepBackend() = default;
  UpkeepBackend(const UpkeepBackend&) = delete;
  UpkeepBackend& operator=(const UpkeepBackend&) = delete;
  virtual ~UpkeepBackend() = default;

  /// Those that had not lapsed by `now`.
  virtual std::vector<Heartbeat> heartbeats(Timestamp now) = 0;
  /// Also deletes those that had lapsed by `now`. `stop` may end its wait for a lock.
  virtual void beat(const Heartbeat& heartbeat, Timestamp now, const std::stop_token& stop) = 0;
  virtual void leave(const EventId& worker) = 0;

  /// What a worker needs of the database and does not find. It reads no event.
  virtual std::vector<Defect> defects() = 0;
  /// A lock that stops at least that. It may take `lockout_time` to find out.
  virtual std::optional<Lockout> lockout(Lockout::Stops what) = 0;
  /// Creates the parts anew, all or none.
  virtual void restore(std::span<const Part> parts) = 0;

  /// It only reads, and finds nothing however busy a sound database is.
  virtual std::set<Drift> drift(Depth depth) = 0;
  /// Safe beside running workers, and safe to repeat.
  virtual void rebuild(Drift drift) = 0;

  /// It goes by the rows alone, and not by the state that claims rely on.
  virtual std::vector<LongestWait> longest_waits(Timestamp now, Duration overdue_after) = 0;
};

}  // namespace onceward::detail
