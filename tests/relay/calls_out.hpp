#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "tests/support/outbox.hpp"

namespace onceward::test {

using any::Pending;

/// A `calls_async` handler that keeps each `Pending` for the test to end. Copies share them.
class CallsOut {
 public:
  void operator()(const Ping& ping, Pending pending) const {
    const std::scoped_lock lock{state_->mutex};
    state_->calls.emplace(ping.n, std::move(pending));
    started.add(ping.n);
  }

  /// Waits for a call with that number, and gives the oldest.
  [[nodiscard]] Pending take(int n) const {
    static_cast<void>(eventually([&] {
      const std::scoped_lock lock{state_->mutex};
      return state_->calls.contains(n);
    }));
    const std::scoped_lock lock{state_->mutex};
    if (!state_->calls.contains(n)) throw std::runtime_error{"no call of " + std::to_string(n)};
    return std::move(state_->calls.extract(state_->calls.lower_bound(n)).mapped());
  }

  Journal<int> started;

 private:
  struct State {
    std::mutex mutex;
    std::multimap<int, Pending> calls;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// For `commit`: inserts `n` into `effects`.
inline auto effect(const Outbox& box, int n) {
  return [add = box.add_effect, n](Transaction& tx) { add({n}, tx); };
}

}  // namespace onceward::test
