#include "runtime/operations/subscribers/catch_up.hpp"

#include <algorithm>

#include "runtime/event/names.hpp"
#include "runtime/operations/subscribers/rebuilding.hpp"

namespace onceward::detail {
namespace {

constexpr std::size_t rows_per_move = 5000;

/// The events of `new_tags` that were routed without the subscriber. An event that also matches one
/// of its older tags is left out, as that tag's own start decided about it.
HistoryRequest missed_events(Recipient recipient, std::vector<std::string> new_tags,
                             std::optional<Timestamp> forgotten_until) {
  std::vector<std::string> older_tags = std::exchange(recipient.tags, std::move(new_tags));
  std::erase_if(older_tags,
                [&](const auto& tag) { return std::ranges::count(recipient.tags, tag); });
  const auto skip = [older_tags, forgotten_until](const Replayable& event,
                                                  const CleanupMarks&) -> Skip {
    const auto matches_it = [&](const std::string& tag) { return matches(tag, event.tag); };
    if (event.own_rows > 0 || event.has_receipt || std::ranges::any_of(older_tags, matches_it)) {
      return &Replayed::delivered;
    }
    if (event.discarded) return &Replayed::discarded;
    if (forgotten_until && is_misdated(event.created_at)) return &Replayed::misdated;
    return event.created_at <= forgotten_until ? &Replayed::too_old : nullptr;
  };
  return {{.rows = Selection::Rows::routed}, std::move(recipient), skip};
}

}  // namespace

bool may_have_missed(OperationsBackend& backend, std::span<const RegistryChange* const> changes) {
  if (changes.empty()) return false;
  Recipient all = changes.front()->recipient;
  all.tags.clear();
  for (const RegistryChange* change : changes) {
    all.tags.insert(all.tags.end(), change->new_tags.begin(), change->new_tags.end());
  }
  return !backend.replayables({.rows = Selection::Rows::routed}, all, {}, 1).events.empty();
}

std::optional<Replayable> first_missed(OperationsBackend& backend, const RegistryChange& change) {
  return first_in_history(backend,
                          missed_events(change.recipient, change.new_tags, change.forgotten_until));
}

bool finish_rename(OperationsBackend& backend, const Registry::Rename& rename,
                   const std::stop_token& stop) {
  backend.await_claims();
  while (backend.move_lines(rename, rows_per_move) > 0) {
    if (stop.stop_requested()) return false;
  }
  std::optional<EventId> after;
  while ((after = backend.move_rows(rename, after, rows_per_move))) {
    if (stop.stop_requested()) return false;
  }
  backend.end_rename(rename);
  return true;
}

std::optional<Replayed> catch_up(StoreCore& core, const std::string& subscriber,
                                 const std::stop_token& stop) {
  OperationsBackend& backend = core.backend().operations();
  const Registry registry = backend.registry();
  const Registry::Rename* const rename = registry.move_to(subscriber);
  if (rename != nullptr && !finish_rename(backend, *rename, stop)) return std::nullopt;
  if (registry.rebuild_of(subscriber) != Registry::Rebuild::none) {
    if (!finish_rebuild(core, subscriber, {.stop = stop})) return std::nullopt;
    return catch_up(core, subscriber, stop);
  }

  std::vector<std::string> tags;
  std::optional<Timestamp> forgotten_until;
  Timestamp due = Timestamp::max();
  for (const Registry::CatchUp& each : registry.catch_ups) {
    if (each.subscriber != subscriber) continue;
    tags.push_back(each.tag);
    forgotten_until = std::max(forgotten_until, each.forgotten_until);
    due = std::min(due, each.due);
  }
  if (tags.empty() || !registry.subscribers.contains(subscriber)) return Replayed{};

  HistoryRequest request = missed_events(registry.recipient(subscriber), tags, forgotten_until);
  request.catch_up_due = due;
  backend.await_claims();
  const Replayed copied = copy_history(core, request, {.stop = stop});
  if (stop.stop_requested()) return std::nullopt;
  // A copy is not made if cleanup has just deleted its source row. The event may have another row,
  // so look again.
  if (copied.unfinished == 0) {
    backend.end_catch_up(subscriber, tags, registry.version);
    // If its subscription was lost and recorded again meanwhile, it may have missed more.
    const Registry after = backend.registry();
    if (after.version == registry.version || !after.is_behind(subscriber)) return copied;
  }
  std::optional<Replayed> rest = catch_up(core, subscriber, stop);
  if (rest) rest->replayed += copied.replayed;
  return rest;
}

}  // namespace onceward::detail
