#include "runtime/operations/subscribers/history.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/uuid.hpp"
#include "runtime/event/names.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::detail {
namespace {

// Finding an event's rows takes a scan, so many are planned at once.
constexpr std::size_t rows_per_plan = 100'000;
constexpr std::int64_t bytes_per_batch = std::int64_t{8} * 1024 * 1024;

using Events = std::vector<Replayable>;

/// Passes the events to copy to `visit`, a plan at a time, until it returns false. It also gets the
/// registry's version from before the plan. The events that it leaves in the list are planned
/// again.
void each_plan(OperationsBackend& backend, const HistoryRequest& request, Replayed& skipped,
               const std::function<bool(Events&, Registry::Version)>& visit) {
  // An event for `on_dead` is for one subscriber alone, and so part of nobody's history.
  Recipient recipient = request.recipient;
  std::erase_if(recipient.tags, [](const auto& tag) { return tag.starts_with(on_dead_prefix); });
  std::set<EventId> done;  // Of the plans that were made again.
  for (std::optional<Place> after;;) {
    const Registry::Version version = backend.registry().version;
    Replayables plan = backend.replayables(request.selection, recipient, after, rows_per_plan);
    // Read after the plan, so that it covers whatever cleanup had deleted by then.
    const CleanupMarks marks = backend.cleanup_marks(request.recipient);
    skipped.gone_until = marks.events_cleaned;
    std::vector<EventId> planned;
    std::erase_if(plan.events, [&](const Replayable& event) {
      if (done.contains(event.event)) return true;
      planned.push_back(event.event);
      const Skip reason = request.skip(event, marks);
      if (reason != nullptr) ++(skipped.*reason);
      return reason != nullptr;
    });
    if (!visit(plan.events, version) || (plan.events.empty() && !plan.next)) return;
    if (plan.events.empty()) {
      after = plan.next;
    } else {
      done.insert(planned.begin(), planned.end());
      for (const Replayable& left : plan.events) done.erase(left.event);
    }
  }
}

// Deals each key's positions out again, so that they rise in the order of `events`. They may not:
// if an event's only remaining row is an earlier replay's copy, that has a later position than the
// event had.
void sort_positions(Events& events) {
  std::map<std::string_view, std::vector<std::int64_t*>> lines;
  for (Replayable& event : events) {
    if (event.key && event.position) lines[*event.key].push_back(&*event.position);
  }
  for (const auto& [key, line] : lines) {
    std::vector<std::int64_t> positions;
    for (const std::int64_t* position : line) positions.push_back(*position);
    std::ranges::sort(positions);
    for (std::size_t at = 0; at < line.size(); ++at) *line[at] = positions[at];
  }
}

// Replays that run at once give a copy the same id, so that only one of them makes it.
EventId id_of_copy(const Replayable& event, const Recipient& recipient) {
  return uuid_v8(event.event, fmt::format("replay {} {} {}", event.own_rows,
                                          event.last_processed_at.time_since_epoch().count(),
                                          recipient.first_name));
}

std::vector<Copy> first_batch(std::span<const Replayable> events, const HistoryRequest& request) {
  std::vector<Copy> batch;
  for (std::int64_t bytes = 0;
       !events.empty() && batch.size() < rows_per_batch && bytes < bytes_per_batch;
       events = events.subspan(1)) {
    const Replayable& event = events.front();
    batch.push_back({id_of_copy(event, request.recipient), event.source, event.position,
                     event.created_at <= request.had_until});
    bytes += event.bytes;
  }
  return batch;
}

}  // namespace

std::optional<Replayable> first_in_history(OperationsBackend& backend,
                                           const HistoryRequest& request) {
  std::optional<Replayable> first;
  Replayed skipped;
  each_plan(backend, request, skipped, [&](Events& events, Registry::Version) {
    if (!events.empty()) first = events.front();
    return !first;
  });
  return first;
}

Replayed copy_history(StoreCore& core, const HistoryRequest& request, const Progress& progress) {
  OperationsBackend& backend = core.backend().operations();
  Replayed result;
  each_plan(backend, request, result, [&](Events& events, Registry::Version version) {
    sort_positions(events);
    std::span<const Replayable> rest{events};
    while (!rest.empty() && !progress.stop.stop_requested()) {
      const std::vector<Copy> batch = first_batch(rest, request);
      std::int64_t copied = 0;
      retry_contention(core.env(), [&](bool& began) {
        began = true;
        copied = backend.copy(request.recipient.name, batch, request.catch_up_due, version);
      });
      // A rebuild may have begun, to which a replay leaves the events that it is to deliver.
      if (copied == 0 && !request.catch_up_due && backend.registry().version != version) break;
      rest = rest.subspan(batch.size());
      core.nudge();
      result.replayed += copied;
      // A copy is missing if another process made it first, or if cleanup deleted its source.
      result.unfinished += std::ssize(batch) - copied;
      if (progress.report) progress.report(result.replayed);
    }
    events.erase(events.begin(), events.end() - std::ssize(rest));
    return !progress.stop.stop_requested();
  });
  return result;
}

}  // namespace onceward::detail
