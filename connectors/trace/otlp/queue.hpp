#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "connectors/trace/otlp/record.hpp"

namespace onceward::trace {

/// The spans on their way to the exporter's thread, within the bounds of its options. Thread-safe.
class SpanQueue {
 public:
  explicit SpanQueue(const ExporterOptions& options);

  /// Drops the span if there is no room, or after `close`.
  void push(Record record);

  /// Waits for a full batch, for the end of the batch delay, or for `close`. Gives none only after
  /// `close`.
  std::vector<Record> take_batch();

  void close();

  /// Counts spans that were taken, and then lost.
  void note_lost(std::size_t spans);
  [[nodiscard]] std::size_t dropped() const;

 private:
  [[nodiscard]] bool has_batch() const;

  std::size_t max_spans_;
  std::size_t max_bytes_;
  std::size_t batch_spans_;
  std::size_t batch_bytes_;
  Duration batch_delay_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Record> records_;
  std::size_t bytes_ = 0;
  std::size_t dropped_ = 0;
  bool is_closed_ = false;
};

}  // namespace onceward::trace
