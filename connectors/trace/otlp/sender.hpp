#pragma once

#include <future>
#include <random>
#include <stop_token>

#include "connectors/trace/otlp/collector.hpp"
#include "connectors/trace/otlp/queue.hpp"

namespace onceward::trace {

/// The thread that takes batches from the queue, and posts each until the collector has it.
class SpanSender {
 public:
  SpanSender(const ExporterOptions& options, std::shared_ptr<SpanQueue> queue);
  SpanSender(const SpanSender&) = delete;
  SpanSender& operator=(const SpanSender&) = delete;
  /// Closes the queue, and gives the thread `flush_timeout` to empty it.
  ~SpanSender();

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  /// Gives how many of the spans were lost.
  std::size_t send(std::span<const Record> batch);
  /// Tells of new failures and drops, at most once a minute unless it `is_last`.
  void report(bool is_last);

  std::shared_ptr<SpanQueue> queue_;
  Collector collector_;
  std::string resource_;
  Duration retry_for_;
  Duration flush_timeout_;
  Log log_;
  std::minstd_rand jitter_{std::random_device{}()};

  std::string error_;  ///< The last one that is not reported yet.
  std::size_t reported_drops_ = 0;
  Clock::time_point next_report_{};

  std::stop_source flushing_;
  std::stop_source given_up_;
  std::future<void> thread_;
};

}  // namespace onceward::trace
