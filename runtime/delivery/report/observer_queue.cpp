#include "runtime/delivery/report/observer_queue.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace onceward::detail {

ObserverQueue::ObserverQueue(std::shared_ptr<const RelayConfig> config, const SharedEnv& env)
    : env_{env}, outlet_{std::make_shared<Outlet>()}, thread_{env, 1} {
  outlet_->config = std::move(config);
}

void ObserverQueue::reserve_thread() {
  if (outlet_->config->options().observer) thread_.reserve();
}

void ObserverQueue::push(std::vector<EndedAttempt> attempts) {
  // In small parts, so that a slow observer is seen to make progress.
  constexpr std::ptrdiff_t attempts_per_part = 64;
  if (!outlet_->config->options().observer) return;
  const Timestamp now = env_->store_time();
  std::erase_if(attempts, std::not_fn(is_observed));
  if (thread_.unfinished() == 0) shedding_ = false;
  if (shedding_) {
    outlet_->dropped += attempts.size();
    return;
  }
  outlet_->waiting += attempts.size();
  const auto end = std::make_move_iterator(attempts.end());
  for (auto first = std::make_move_iterator(attempts.begin()); first != end;) {
    const auto last = first + std::min(attempts_per_part, end - first);
    std::vector<EndedAttempt> part{std::exchange(first, last), last};
    std::size_t bytes = 0;
    for (const EndedAttempt& each : part) bytes += sizeof each + each.row.bytes();
    thread_.submit([outlet = outlet_, part = std::move(part), now] { outlet->tell(part, now); },
                   bytes);
  }
}

void ObserverQueue::await_room(const std::stop_token& stop) {
  const auto has_room = [](std::size_t bytes) { return bytes <= most_bytes; };
  if (shedding_ || thread_.await(env_->now() + std::chrono::seconds{1}, stop, has_room) ||
      stop.stop_requested()) {
    return;
  }
  shedding_ = true;
  outlet_->config->log().warning(
      "the observer is too slow, and misses attempts until it catches up");
}

void ObserverQueue::close(SteadyTime deadline) {
  thread_.flush(deadline);
  outlet_->closed = true;
  thread_.abandon();
  outlet_->dropped += outlet_->waiting;
}

void ObserverQueue::Outlet::tell(const std::vector<EndedAttempt>& attempts, Timestamp now) {
  for (const EndedAttempt& attempt : attempts) {
    if (closed) return;
    --waiting;
    try {
      config->options().observer(observation_of(attempt, now));
    } catch (...) {
      if (!std::exchange(threw, true)) {
        config->log().error("the observer threw; this is logged only once");
      }
    }
  }
}

}  // namespace onceward::detail
