#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <onceward/event.hpp>
#include <stop_token>
#include <string_view>

#include "shutdown.hpp"

namespace onceward::cli {

/// The handler of all of a worker's `stdout` subscribers. Thread-safe.
class Printer {
 public:
  explicit Printer(Shutdown shutdown);

  /// Returns once the event's line is written whole. If stdout fails, this stops the worker and
  /// snoozes the event, which is not to blame.
  void deliver(const Event& event, const std::stop_token& stop);

  /// Throws `OutputFailed` if stdout has failed.
  void check() const;

 private:
  /// Gives false if the line was not written whole.
  bool write_in_turn(std::string_view line, const std::stop_token& stop);

  Shutdown shutdown_;
  mutable std::mutex mutex_;
  std::condition_variable_any turn_ended_;
  bool writing_ = false;
  std::exception_ptr failure_;
};

}  // namespace onceward::cli
