#include "runtime/base/instruments.hpp"

namespace onceward::detail {

std::optional<Timestamp> Instruments::manual_time() const {
  const Timestamp time = time_;
  return time == Timestamp::min() ? std::nullopt : std::optional{time};
}

void Instruments::set_manual_time(std::optional<Timestamp> time) {
  time_ = time.value_or(Timestamp::min());
}

void Instruments::arm(Failpoint point, std::function<void()> action) {
  const std::scoped_lock lock{mutex_};
  actions_.erase(point);
  if (action) actions_[point] = std::make_shared<const std::function<void()>>(std::move(action));
  armed_ = !actions_.empty();
}

void Instruments::disarm_all() {
  const std::scoped_lock lock{mutex_};
  actions_.clear();
  armed_ = false;
}

void Instruments::plan_mishap(const std::string& subscriber, Mishap mishap, int times) {
  const std::scoped_lock lock{mutex_};
  mishaps_[subscriber] = {mishap, times};
  has_mishaps_ = true;
}

void Instruments::clear_mishaps() {
  const std::scoped_lock lock{mutex_};
  mishaps_.clear();
  has_mishaps_ = false;
}

std::optional<Mishap> Instruments::take_planned(std::string_view subscriber) {
  const std::scoped_lock lock{mutex_};
  const auto found = mishaps_.find(subscriber);
  if (found == mishaps_.end() || found->second.second <= 0) return std::nullopt;
  --found->second.second;
  return found->second.first;
}

void Instruments::run(Failpoint point) const {
  std::unique_lock lock{mutex_};
  const auto found = actions_.find(point);
  if (found == actions_.end()) return;
  const auto action = found->second;
  lock.unlock();
  (*action)();
}

}  // namespace onceward::detail
