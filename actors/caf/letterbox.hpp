#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <variant>
#include <vector>

#include "actors/common/messages.hpp"

namespace onceward::detail {

/// A task has returned a message, or has thrown.
struct TaskResult {
  ActorId actor{};
  Message message{};
  std::exception_ptr crash{};
};

/// As `Port::bell`.
struct Ring {
  ActorId actor{};
};

using Letter = std::variant<TaskResult, Ring, News, Stop>;

/// The only way from other threads to the one that runs the actors. Thread-safe.
class Letterbox {
 public:
  /// Never blocks.
  void post(Letter letter) {
    std::unique_lock lock{mutex_};
    if (closed_) return;
    letters_.push_back(std::move(letter));
    lock.unlock();
    filled_.notify_one();
  }

  /// Waits for letters, until `deadline` at most.
  std::vector<Letter> take(const Env& env, SteadyTime deadline) {
    std::unique_lock lock{mutex_};
    env.wait(filled_, lock, deadline, {}, [this] { return !letters_.empty(); });
    return std::exchange(letters_, {});
  }

  /// From now on letters are dropped.
  void close() {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
    letters_.clear();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::vector<Letter> letters_;
  bool closed_ = false;
};

}  // namespace onceward::detail
