#include <spdlog/fmt/fmt.h>

#include <onceward/operations.hpp>

#include "runtime/operations/selection.hpp"
#include "runtime/uuid.hpp"

namespace onceward {
namespace {

using namespace detail;

// Finding an event's rows takes a scan, so many are planned at once.
constexpr std::size_t rows_per_plan = 100'000;
constexpr std::int64_t bytes_per_batch = std::int64_t{8} * 1024 * 1024;

/// The count that an event is skipped under, or null if it is to be replayed.
std::int64_t Replayed::* reason_to_skip(const Replayable& event, ReplayScope scope,
                                        const Memory& memory, Timestamp now) {
  const bool only_missing = scope == ReplayScope::missing;
  if (event.unfinished) return &Replayed::unfinished;
  if (event.has_receipt || (only_missing && event.own_rows > 0)) return &Replayed::delivered;
  // A receipt is no older than its event. The retention may have been shorter than it is now.
  if (event.created_at < now - memory.receipts_kept || event.created_at >= end_of_dates ||
      event.created_at <= memory.receipts_cleaned ||
      (only_missing && event.created_at <= memory.rows_cleaned)) {
    return &Replayed::too_old;
  }
  return nullptr;
}

// Two replays that run at once give a copy the same id, so that only one of them makes it.
EventId id_of_copy(const Replayable& event, std::string_view subscriber) {
  return uuid_v8(event.event,
                 fmt::format("replay {} {} {}", event.own_rows,
                             event.last_processed_at.time_since_epoch().count(), subscriber));
}

}  // namespace

Replayed Operations::replay(const Filter& filter, ReplayScope scope, const Progress& progress) {
  if (!filter.subscriber) throw InvalidInput{"a replay needs a subscriber to deliver to"};
  if (filter.cause) throw InvalidInput{"only dead letters have a cause; requeue those"};
  const std::string& subscriber = *filter.subscriber;
  OperationsBackend& backend = operations_of(store_);
  const Selection selection = select(backend, filter, Selection::Rows::any);
  require_subscription(backend, subscriber);
  require_events(backend, filter.ids);

  Replayed result;
  std::vector<Copy> batch;
  std::int64_t batch_bytes = 0;
  const auto flush = [&] {
    if (batch.empty() || progress.stop.stop_requested()) return;
    const std::int64_t copied = backend.copy(subscriber, batch);
    store_.nudge();
    result.replayed += copied;
    // Another replay was first, or else cleanup was.
    result.unfinished += std::ssize(batch) - copied;
    batch.clear();
    batch_bytes = 0;
    if (progress.report) progress.report(result.replayed);
  };
  std::optional<Place> after;
  do {
    const Replayables plan = backend.replayables(selection, after, rows_per_plan);
    // Read after the plan, so that it covers whatever cleanup had deleted by then.
    const Memory memory = backend.memory(subscriber);
    const Timestamp now = backend.now();
    for (const Replayable& event : plan.events) {
      if (progress.stop.stop_requested()) return result;
      if (const auto reason = reason_to_skip(event, scope, memory, now)) {
        ++(result.*reason);
        continue;
      }
      batch.push_back({id_of_copy(event, subscriber), event.source});
      batch_bytes += event.payload_bytes;
      if (batch.size() == rows_per_batch || batch_bytes >= bytes_per_batch) flush();
    }
    flush();
    after = plan.next;
  } while (after);
  return result;
}

}  // namespace onceward
