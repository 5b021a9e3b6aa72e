#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

// Copies of a Gate, a Counter or a Journal share their state, so a handler captures one by value
// and may outlive the test. All are thread-safe.

namespace onceward::test {

/// The bound on every wait. Only a failing test reaches it.
inline constexpr std::chrono::milliseconds patience = std::chrono::seconds{60};

/// Polls `condition` until it holds. Gives false if it has not within `bound`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds bound = patience);

/// Blocks until `stop` fires, or for `patience`.
void wait_for_stop(const std::stop_token& stop);

/// Runs `work(0)` to `work(threads - 1)` at the same moment, and rethrows the first exception.
void race(int threads, const std::function<void(int)>& work);

class Counter {
 public:
  Counter();

  /// Adds one, and gives the new count.
  int add() const;
  [[nodiscard]] int count() const;

  /// Waits until the count is at least `count`. Gives false if it is not within `patience`.
  [[nodiscard]] bool reaches(int count) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Holds threads back until the test opens it.
class Gate {
 public:
  /// Blocks until the gate is open, or for `patience`.
  void pass() const;
  void open() const { opened_.add(); }

  /// Waits until `pass` has been called that often. Gives false if it is not within `patience`.
  [[nodiscard]] bool reached(int times = 1) const { return arrivals_.reaches(times); }
  [[nodiscard]] int arrivals() const { return arrivals_.count(); }

 private:
  Counter arrivals_;
  Counter opened_;
};

/// What handlers saw, in the order that they noted it.
template <class T>
class Journal {
 public:
  void add(T entry) const {
    const std::scoped_lock lock{state_->mutex};
    state_->entries.push_back(std::move(entry));
    size_.add();
  }

  [[nodiscard]] std::vector<T> entries() const {
    const std::scoped_lock lock{state_->mutex};
    return state_->entries;
  }

  [[nodiscard]] int size() const { return size_.count(); }

  /// Waits until there are that many entries. Gives false if there are not within `patience`.
  [[nodiscard]] bool reaches(int size) const { return size_.reaches(size); }

 private:
  struct State {
    std::mutex mutex;
    std::vector<T> entries;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
  Counter size_;
};

}  // namespace onceward::test
