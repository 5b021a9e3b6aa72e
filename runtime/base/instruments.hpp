#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <onceward/failpoint.hpp>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace onceward::detail {

/// Where the testing kit attaches to a store. Thread-safe.
class Instruments {
 public:
  /// The time to use in place of the database's, if there is one.
  [[nodiscard]] std::optional<Timestamp> manual_time() const;
  void set_manual_time(std::optional<Timestamp> time);

  /// Runs the failpoint's action, if it has one.
  void reach(Failpoint point) const {
    if (armed_) run(point);
  }
  /// An empty `action` clears the failpoint.
  void arm(Failpoint point, std::function<void()> action);
  void disarm_all();

  /// What is to befall the subscriber's next handler, if anything.
  std::optional<Mishap> take_mishap(std::string_view subscriber) {
    return has_mishaps_ ? take_planned(subscriber) : std::nullopt;
  }
  void plan_mishap(const std::string& subscriber, Mishap mishap, int times);
  void clear_mishaps();

 private:
  void run(Failpoint point) const;
  std::optional<Mishap> take_planned(std::string_view subscriber);

  std::atomic<Timestamp> time_{Timestamp::min()};
  std::atomic<bool> armed_{false};
  mutable std::mutex mutex_;
  std::map<Failpoint, std::shared_ptr<const std::function<void()>>> actions_;
  std::atomic<bool> has_mishaps_{false};
  /// By subscriber, with the times that are left.
  std::map<std::string, std::pair<Mishap, int>, std::less<>> mishaps_;
};

}  // namespace onceward::detail
