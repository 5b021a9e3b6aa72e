#include "connectors/trace/otlp/sender.hpp"

#include <algorithm>
#include <utility>

namespace onceward::trace {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_backoff = 250ms;
constexpr Duration longest_backoff = 8s;
constexpr Duration report_interval = 1min;

void pause_for(Duration length, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, length, [] { return false; });
}

}  // namespace

SpanSender::SpanSender(const ExporterOptions& options, std::shared_ptr<SpanQueue> queue)
    : queue_{std::move(queue)},
      collector_{options},
      resource_{resource_json(options)},
      retry_for_{options.retry_for},
      flush_timeout_{options.flush_timeout},
      log_{options.log_sink} {
  try {
    thread_ = std::async(std::launch::async, [this] { run(); });
  } catch (const std::system_error& error) {
    throw Error{"cannot start a thread to export spans: " + error.code().message() +
                "; raise the process's limit on threads"};
  }
}

SpanSender::~SpanSender() {
  flushing_.request_stop();
  queue_->close();
  thread_.wait_for(flush_timeout_);
  given_up_.request_stop();
  thread_.wait();
  report(true);
}

void SpanSender::run() {
  for (;;) {
    const std::vector<Record> batch = queue_->take_batch();
    if (batch.empty()) return;
    try {
      queue_->note_lost(given_up_.stop_requested() ? batch.size() : send(batch));
    } catch (const std::exception& error) {
      error_ = error.what();
      queue_->note_lost(batch.size());
    }
    if (!flushing_.stop_requested()) report(false);
  }
}

std::size_t SpanSender::send(std::span<const Record> batch) {
  using enum Collector::Reply::Kind;
  const std::string request = request_json(resource_, batch);
  const Clock::time_point last_try = Clock::now() + retry_for_;
  for (Duration backoff = first_backoff;; backoff = std::min(2 * backoff, longest_backoff)) {
    const bool is_flushing = flushing_.stop_requested();
    const Collector::Reply reply = collector_.post(request, given_up_.get_token());
    if (reply.kind == accepted) {
      // A failure that has passed, and has cost no span, is not worth a late line.
      if (queue_->dropped() == reported_drops_) error_.clear();
      if (reply.rejected_spans > 0) error_ = "the collector rejected spans; its log may say why";
      return std::min(reply.rejected_spans, batch.size());
    }
    error_ = reply.error;
    if (reply.kind == refused) break;
    // A process does not wait to exit for a collector that is down.
    if (is_flushing && reply.kind == unreachable) given_up_.request_stop();
    if (!flushing_.stop_requested()) report(false);

    const Duration jittered = backoff / 2 + Duration{jitter_() % (backoff.count() / 2)};
    const Duration delay = std::min(reply.retry_after.value_or(jittered), retry_for_);
    // A stop ends a backoff, but not a wait that the collector has asked for.
    pause_for(delay, (is_flushing || reply.retry_after ? given_up_ : flushing_).get_token());
    if (given_up_.stop_requested() || Clock::now() >= last_try) break;
  }
  return batch.size();
}

void SpanSender::report(bool is_last) {
  const std::size_t dropped = queue_->dropped();
  const bool has_dropped = dropped > reported_drops_;
  if (is_last ? !has_dropped : (!has_dropped && error_.empty()) || Clock::now() < next_report_)
    return;
  if (error_.empty()) error_ = "spans come faster than the collector takes them; sample fewer";
  log_.warning(has_dropped ? "spans were dropped" : "cannot export spans, and will try again",
               {{"dropped_in_all", dropped}, {"error", std::exchange(error_, {})}});
  reported_drops_ = dropped;
  next_report_ = Clock::now() + report_interval;
}

}  // namespace onceward::trace
