#pragma once

#include <cstddef>
#include <cstdint>
#include <onceward/operations.hpp>
#include <optional>
#include <stop_token>
#include <string>

namespace onceward::detail {

/// Orders timers. The default lies before them all.
struct TimerPlace {
  Timestamp due_at = Timestamp::min();
  std::string name{};

  static TimerPlace of(const Timer& timer) { return {timer.due_at, timer.name}; }
};

/// Which timers one commit is to fire: the first ones after a place.
struct Firing {
  TimerPlace after{};
  Timestamp due_by{};  ///< A time that the database's clock has shown.
  std::size_t timers = 0;
  /// It takes no further timer once their payloads pass this.
  std::size_t payload_bytes = 0;
  std::stop_token stop{};  ///< May end its wait for a lock.
};

/// Who reads the timers, and so whose connections that uses.
enum class TimerReader : std::uint8_t { relay, application };

/// The side of a store that reads and fires timers. A `Session` sets and cancels them. Thread-safe.
/// Calls throw `StoreError` or its kinds.
class TimerBackend {
 public:
  TimerBackend() = default;
  TimerBackend(const TimerBackend&) = delete;
  TimerBackend& operator=(const TimerBackend&) = delete;
  virtual ~TimerBackend() = default;

  /// One read, which holds up no writer. It leaves `next` empty.
  virtual TimerPage list(const TimerPlace& after, std::size_t timers, TimerReader reader) = 0;

  /// Deletes the timers and appends their events, in order and in one durable commit. It passes
  /// over those that an open transaction has locked. Says how many it fired.
  ///
  /// An event gets the id that its timer was set with, or a new one if there is none or it is
  /// taken.
  virtual std::size_t fire(const Firing& firing) = 0;

  /// Deletes up to that many of the selected timers, and says how many.
  virtual std::int64_t erase(const Erasure& erasure, std::size_t timers) = 0;
};

}  // namespace onceward::detail
