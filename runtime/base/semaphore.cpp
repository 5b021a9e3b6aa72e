#include "runtime/base/semaphore.hpp"

namespace onceward::detail {

Semaphore::Permit Semaphore::enter(const Env& env, Duration timeout, const std::stop_token& abort,
                                   Turn turn) {
  std::unique_lock lock{mutex_};
  bool admitted = free_ > 0 && line_.empty();
  if (!admitted) {
    const auto place = line_.emplace(turn == Turn::first ? line_.begin() : line_.end());
    admitted = env.wait(*place, lock, env.now() + timeout, abort,
                        [&] { return free_ > 0 && place == line_.begin(); });
    line_.erase(place);
  }
  admitted = admitted && !abort.stop_requested();
  if (admitted) --free_;
  call_next();
  return Permit{admitted ? this : nullptr};
}

void Semaphore::Leave::operator()(Semaphore* semaphore) const noexcept {
  const std::scoped_lock lock{semaphore->mutex_};
  ++semaphore->free_;
  semaphore->call_next();
}

bool Semaphore::has_waiters() {
  const std::scoped_lock lock{mutex_};
  return !line_.empty();
}

void Semaphore::call_next() {
  if (free_ > 0 && !line_.empty()) line_.front().notify_one();
}

}  // namespace onceward::detail
