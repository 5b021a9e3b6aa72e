#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "bench/workloads/program.hpp"

namespace onceward::bench {

/// The `onceward work` processes on one side of a broker, and what is done to them.
class Side {
 public:
  /// Returns when they are at work. `file` is the text of their file.
  Side(const Settings& settings, const std::string& file);

  /// Starts to watch which of them is the busiest. That one is the next victim.
  void watch();

  /// Kills the victim, and starts another in its place.
  void kill();

  /// Returns when the victim runs again.
  void freeze(Duration length);

  /// Throws if one has ended by itself.
  void check();

  void stop();

  /// The end of each one's log.
  [[nodiscard]] std::string logs() const;

  /// Of those that have ended. A victim is asked just before its end, and so may miss a few.
  [[nodiscard]] std::int64_t dropped_repeats() const { return dropped_repeats_; }
  [[nodiscard]] double peak_mb() const { return peak_mb_; }

 private:
  struct Member {
    std::optional<Program> program;
    std::chrono::nanoseconds cpu_time{};  ///< At the last `watch`.
  };

  Member& victim();
  /// What the dashboard is told of its publisher or source.
  nlohmann::json status_of(Member& member) const;
  void take_figures(Member& member);

  const Settings& settings_;
  std::string token_ = make_secret();
  std::string file_;
  std::deque<Member> members_;
  std::int64_t dropped_repeats_ = 0;
  double peak_mb_ = 0;
};

}  // namespace onceward::bench
