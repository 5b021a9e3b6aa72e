#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <onceward/time.hpp>
#include <stop_token>

#include "runtime/base/env.hpp"

namespace onceward::detail {

/// Lets a number of threads in at a time, in the order in which they came. Thread-safe.
class Semaphore {
  struct Leave {
    void operator()(Semaphore* semaphore) const noexcept;
  };

 public:
  /// Resetting or destroying it, on any thread, lets the next one in.
  using Permit = std::unique_ptr<Semaphore, Leave>;

  explicit Semaphore(std::size_t places) : free_{places} {}

  /// Where in the line a thread waits.
  enum class Turn : std::uint8_t { last, first };

  /// Null if `timeout` passes or `abort` fires first.
  Permit enter(const Env& env, Duration timeout, const std::stop_token& abort = {},
               Turn turn = Turn::last);

  [[nodiscard]] bool has_waiters();

 private:
  void call_next();

  std::mutex mutex_;
  std::size_t free_;
  std::list<std::condition_variable_any> line_;
};

}  // namespace onceward::detail
