#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <onceward/inbox.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace onceward::inbox {

/// Tells the operator what senders are answered, as a sender that is refused may tell nobody.
/// Thread-safe.
class AnswerLog {
 public:
  using Clock = std::chrono::steady_clock;

  /// Between two warnings of one source and status.
  static constexpr std::chrono::minutes pace{1};

  AnswerLog(Log log, Observer observer) : log_{std::move(log)}, observer_{std::move(observer)} {}

  /// `source` is empty for `/events`.
  void note(std::string_view source, const http::Response& answer,
            Clock::time_point now = Clock::now());

  /// For a request to a source that does not exist. Anyone can make those up, so all share one
  /// pace.
  void note_unknown(std::string_view name, Clock::time_point now = Clock::now());

 private:
  struct Refusals {
    std::int64_t unreported = 0;
    Clock::time_point next_warning_at = Clock::time_point::min();
  };

  /// Gives how many refusals a warning is to tell of now, or 0 if none is due.
  std::int64_t count(std::string_view source, int status, Clock::time_point now);

  Log log_;
  Observer observer_;
  std::mutex mutex_;
  std::map<std::pair<std::string, int>, Refusals> refusals_;
};

}  // namespace onceward::inbox
