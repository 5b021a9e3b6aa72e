#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/machine/scheduler.hpp"

namespace onceward::sim {

/// What happened in one run, in lines that a person can follow.
class Trace {
 public:
  Trace(const Scheduler& scheduler, bool whole)
      : scheduler_{&scheduler}, began_{scheduler.now()}, whole_{whole} {}

  template <class... Values>
  void note(fmt::format_string<Values...> format, Values&&... values) {
    add(fmt::format(format, std::forward<Values>(values)...), false);
  }

  /// A line that every excerpt shows.
  void headline(std::string_view text) { add(text, true); }
  void fault(std::string_view what);

  /// Prints why the run has failed, and the trace, and ends the program. The excerpt has the lines
  /// with any of `words`, such as the name of an event.
  [[noreturn]] void fail(std::string_view why, const std::vector<std::string>& words = {}) const;
  void print(const std::vector<std::string>& words = {}) const;

  [[nodiscard]] std::uint64_t hash() const { return hash_ ^ scheduler_->choices(); }
  [[nodiscard]] std::uint64_t faults() const { return faults_; }

 private:
  struct Line {
    std::string text;
    bool headline = false;
  };

  void add(std::string_view text, bool headline);

  const Scheduler* scheduler_;
  SteadyTime began_;
  bool whole_;
  std::vector<Line> lines_;
  std::uint64_t hash_ = 0;
  std::uint64_t faults_ = 0;
};

/// FNV-1a, continued from `hash`.
std::uint64_t hash_text(std::uint64_t hash, std::string_view text);

}  // namespace onceward::sim
