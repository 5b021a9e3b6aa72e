#pragma once

#include <atomic>
#include <memory>
#include <onceward/log.hpp>

#include "runtime/base/thread_pool.hpp"

namespace onceward::detail {

/// Passes records to a sink in order, on a thread of its own. Thread-safe.
class LogQueue {
 public:
  static constexpr std::size_t most_bytes = std::size_t{8} << 20U;

  LogQueue(LogSink sink, const SharedEnv& env);
  LogQueue(const LogQueue&) = delete;
  LogQueue& operator=(const LogQueue&) = delete;
  /// Flushes for a moment, and drops the rest.
  ~LogQueue();

  /// Never blocks. It drops the record if `most_bytes` are waiting.
  void push(LogRecord record);
  [[nodiscard]] std::size_t dropped() const { return outlet_->dropped; }

  [[nodiscard]] ThreadPool& thread() { return thread_; }

 private:
  /// What the thread uses, which may outlive the queue.
  struct Outlet {
    void write(const LogRecord& record);
    void pass_on(const LogRecord& record);

    LogSink sink;
    std::atomic<std::size_t> waiting{0};
    std::atomic<std::size_t> dropped{0};
    std::size_t confessed = 0;
  };

  SharedEnv env_;
  std::shared_ptr<Outlet> outlet_;
  ThreadPool thread_;
};

}  // namespace onceward::detail
