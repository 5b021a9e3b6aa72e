#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "runtime/base/env.hpp"
#include "runtime/delivery/outcome.hpp"

namespace onceward::detail {

/// One call of an asynchronous handler, which its `Pending` and the relay share. It has one ending,
/// from whichever side comes first. Thread-safe.
class Flight {
 public:
  struct Ending {
    Outcome outcome{};
    Work effect{};  ///< What is still to be committed, if the call has succeeded.
  };

  /// Its `timeout` starts now.
  Flight(SharedEnv env, Duration timeout);
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() = default;

  // The handler's side. No call blocks.

  void end(Ending ending);
  /// The `Pending` is gone.
  void drop();

  // The relay's side.

  [[nodiscard]] SteadyTime deadline() const { return began_ + timeout_; }
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }
  /// Whether the handler has ended it in time, and not by dropping it.
  [[nodiscard]] bool was_answered() const;

  /// Calls `ended` once it has an ending, which may be at once. `ended` must not block.
  void watch(std::function<void()> ended);

  /// Gives the ending, with its `handler_time`, and ignores the handler from now on. If there is
  /// none, `overdue` has `weight` more until the handler ends or drops its `Pending`.
  std::optional<Ending> close(const std::shared_ptr<std::atomic<std::size_t>>& overdue = nullptr,
                              std::size_t weight = 0);

  /// Closes it, and fires the handler's token. May block, as the handler's callbacks run here.
  void stop();

  [[nodiscard]] SteadyDuration age() const { return env_->now() - began_; }

 private:
  void finish(Ending ending, bool is_answer);

  SharedEnv env_;
  Duration timeout_;
  SteadyTime began_;
  std::stop_source stop_;

  mutable std::mutex mutex_;
  bool open_ = true;
  bool answered_ = false;
  bool let_go_ = false;  ///< The handler has ended or dropped its `Pending`, in time or not.
  std::optional<Ending> ending_;
  std::function<void()> ended_;
  std::shared_ptr<std::atomic<std::size_t>> overdue_;
  std::size_t weight_ = 0;
};

}  // namespace onceward::detail
