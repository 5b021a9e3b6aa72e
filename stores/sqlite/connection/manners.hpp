#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "runtime/base/env.hpp"

namespace onceward::sqlite {

/// Tells when a busy relay must leave the write lock to other programs for a moment. SQLite has no
/// queue for that lock: a waiting program only tries again, at last every 100 ms, and would seldom
/// hit the gap between two of the relay's transactions. Thread-safe.
class Manners {
 public:
  /// It covers that interval, and the time to finish the events that are in hand.
  static constexpr Duration pause = std::chrono::milliseconds{150};

  /// A transaction of the relay's has had the lock for that time.
  void note_held(detail::SteadyTime from, detail::SteadyTime to);
  /// As `PRAGMA data_version` gives it, which changes when another program commits.
  void note_data_version(std::int64_t version, detail::SteadyTime now);

  /// Whether the relay is to pause now. It then counts as having done so.
  bool take_pause(detail::SteadyTime now);

 private:
  void start_over(detail::SteadyTime now);
  [[nodiscard]] bool was_mostly_held(detail::SteadyTime now) const;

  std::mutex mutex_;
  detail::SteadyTime since_{};
  detail::SteadyDuration held_{};  ///< Since then.
  std::optional<std::int64_t> data_version_;
  bool has_rival_ = false;
};

}  // namespace onceward::sqlite
