#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <onceward/time.hpp>
#include <stop_token>
#include <string_view>
#include <thread>

namespace onceward::broker {

using Clock = std::chrono::steady_clock;

/// A thread that may get stuck in a client library or in the database. So `body` must own all that
/// it uses, as it is left behind if it has not returned 3 s after it was told to stop.
class Background {
 public:
  /// Throws `Error` if there is no thread. `purpose` follows "a thread" in that error.
  Background(std::string_view purpose, const std::function<void(std::stop_token)>& body);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  void request_stop();

 private:
  std::stop_source stop_;
  std::once_flag stop_requested_;
  Clock::time_point leave_at_;
  std::future<void> ended_;
  std::thread thread_;
};

/// Waits for `time`, or until `stop` fires.
void rest(const std::stop_token& stop, Duration time);

/// The rest after `failures` tries in a row to reach a broker or the database.
Duration pause_after(int failures);

}  // namespace onceward::broker
