#include "connectors/trace/otlp/queue.hpp"

#include <algorithm>

namespace onceward::trace {
namespace {

/// Keeps a request well under the 4 MiB that some collectors take.
constexpr std::size_t request_bytes = std::size_t{1024} * 1024;

std::size_t bytes_of(const std::vector<Attribute>& attributes) {
  std::size_t bytes = attributes.capacity() * sizeof(Attribute);
  for (const auto& [name, value] : attributes) {
    const auto* text = std::get_if<std::string>(&value);
    bytes += name.size() + (text != nullptr ? text->size() : 0);
  }
  return bytes;
}

std::size_t bytes_of(const Record& record) {
  const SpanStart& start = record.start;
  std::size_t bytes = sizeof(Record) + start.name.size() + record.context.state.size() +
                      bytes_of(start.attributes) + bytes_of(record.end.attributes) +
                      start.links.capacity() * sizeof(Context);
  if (start.parent) bytes += start.parent->state.size();
  if (record.end.error) bytes += record.end.error->size();
  for (const Context& link : start.links) bytes += link.state.size();
  return bytes;
}

}  // namespace

SpanQueue::SpanQueue(const ExporterOptions& options)
    : max_spans_{options.max_queue_spans},
      max_bytes_{options.max_queue_bytes},
      batch_spans_{std::min(options.max_batch_spans, max_spans_)},
      batch_bytes_{std::min(request_bytes, max_bytes_ / 2 + 1)},
      batch_delay_{options.batch_delay} {}

void SpanQueue::push(Record record) {
  const std::size_t bytes = bytes_of(record);
  const std::scoped_lock lock{mutex_};
  if (is_closed_ || records_.size() >= max_spans_ || bytes_ + bytes > max_bytes_) {
    ++dropped_;
    return;
  }
  const bool had_batch = has_batch();
  records_.push_back(std::move(record));
  bytes_ += bytes;
  if (records_.size() == 1 || had_batch != has_batch()) changed_.notify_one();
}

std::vector<Record> SpanQueue::take_batch() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return is_closed_ || !records_.empty(); });
  changed_.wait_for(lock, batch_delay_, [&] { return is_closed_ || has_batch(); });
  std::vector<Record> batch;
  batch.reserve(std::min(records_.size(), batch_spans_));
  const std::size_t bytes_before = bytes_;
  while (!records_.empty() && batch.size() < batch_spans_ && bytes_before - bytes_ < batch_bytes_) {
    bytes_ -= bytes_of(records_.front());
    batch.push_back(std::move(records_.front()));
    records_.pop_front();
  }
  return batch;
}

void SpanQueue::close() {
  const std::scoped_lock lock{mutex_};
  is_closed_ = true;
  changed_.notify_one();
}

void SpanQueue::note_lost(std::size_t spans) {
  const std::scoped_lock lock{mutex_};
  dropped_ += spans;
}

std::size_t SpanQueue::dropped() const {
  const std::scoped_lock lock{mutex_};
  return dropped_;
}

bool SpanQueue::has_batch() const {
  return records_.size() >= batch_spans_ || bytes_ >= batch_bytes_;
}

}  // namespace onceward::trace
