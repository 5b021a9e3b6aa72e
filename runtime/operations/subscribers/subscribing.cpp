#include "runtime/operations/subscribers/subscribing.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/operations/subscribers/catch_up.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::detail {
namespace {

using History = RegistryChange::History;

/// Each further try means that another process has changed the registry meanwhile.
constexpr int most_tries = 100;

bool has_had_events(OperationsBackend& backend, const Recipient& recipient) {
  const Selection processed{.rows = Selection::Rows::processed, .subscriber = recipient.name};
  return backend.cleanup_marks(recipient).rows_cleaned ||
         !backend.rows(processed, {.rows = 1}).empty();
}

/// The former name that this start renames, if there is one that was not renamed before.
std::optional<std::string> name_to_take_over(OperationsBackend& backend, const Registry& registry,
                                             const SubscriberRequest& request) {
  const std::string name = excerpt(request.name);
  const Registry::Rename* const own = registry.rename_from(request.name);
  if (own != nullptr && own->name != request.formerly) {
    throw InvalidInput{fmt::format(
        "the subscriber {} was renamed to {}; use that name, or to rename it back, give it "
        "formerly = {}",
        name, excerpt(own->name), excerpt(own->name))};
  }
  if (!request.formerly) return std::nullopt;
  const std::string former = excerpt(*request.formerly);
  if (const Registry::Rename* const done = registry.rename_from(*request.formerly)) {
    if (done->name == request.name) return std::nullopt;
    throw InvalidInput{fmt::format(
        "the subscriber {} cannot be formerly {}, which was renamed to {}; give that name instead",
        name, former, excerpt(done->name))};
  }
  const bool is_recorded = registry.subscribers.contains(request.name);
  if (is_recorded && !registry.subscribers.contains(*request.formerly)) return std::nullopt;
  if (own == nullptr && has_had_events(backend, registry.recipient(request.name))) {
    throw InvalidInput{
        fmt::format("the subscriber {0} cannot be formerly {1}, as it has had events of its own, "
                    "which it could "
                    "get again; remove `formerly`, and retire {1} with `onceward unsubscribe`",
                    name, former)};
  }
  if (!is_recorded) return request.formerly;
  throw InvalidInput{
      fmt::format("the subscriber {0} cannot be formerly {1}, as both are recorded; it has had no "
                  "event yet, so "
                  "first drop {0} with `onceward unsubscribe NAME --discard`",
                  name, former)};
}

RegistryChange change_for(OperationsBackend& backend, const Registry& registry,
                          const SubscriberRequest& request) {
  const std::optional<std::string> former = name_to_take_over(backend, registry, request);
  RegistryChange change{registry.recipient(former.value_or(request.name)), former};
  Recipient& recipient = change.recipient;
  if (former) recipient.names.push_back(recipient.name = request.name);
  for (const std::string& tag : request.tags) {
    if (std::ranges::count(recipient.tags, tag) + std::ranges::count(change.new_tags, tag) == 0)
      change.new_tags.push_back(tag);
  }
  const auto known = registry.subscribers.find(request.name);
  change.has_start =
      request.has_start.value_or(known != registry.subscribers.end() && known->second.has_start);
  const bool keeps_kind = !request.can_rebuild && known != registry.subscribers.end();
  change.can_rebuild = keeps_kind ? known->second.can_rebuild : request.can_rebuild;
  // A worker lists all the tags that it handles. An operator only adds some.
  const bool is_operator = !request.has_start && known != registry.subscribers.end();
  change.dropped = is_operator ? known->second.dropped : recipient.tags;
  std::erase_if(change.dropped, [&](const std::string& recorded) {
    return std::ranges::any_of(request.tags,
                               [&](const auto& tag) { return matches(tag, recorded); });
  });
  return change;
}

bool is_news(const Registry& registry, const RegistryChange& change) {
  if (change.former || !change.new_tags.empty()) return true;
  const Registry::Subscriber& known = registry.subscribers.at(change.recipient.name);
  return change.has_start != known.has_start || change.dropped != known.dropped ||
         change.can_rebuild != known.can_rebuild;
}

bool shares_events(const Registry& registry, const std::vector<std::string>& tags) {
  for (const auto& [name, other] : registry.subscribers) {
    for (const std::string& taken : other.tags) {
      if (std::ranges::any_of(tags, [&](const auto& tag) { return overlap(tag, taken); }))
        return true;
    }
  }
  return false;
}

std::string refusal(const RegistryChange& change, const Replayable& missed) {
  const bool is_new = change.recipient.tags.empty();
  return fmt::format(
      "the subscriber {} {}, and retained events with the tag {} were routed without it. Give it "
      "start = \"beginning\" to deliver those first, or start = \"now\" to go without them{}",
      excerpt(change.recipient.name), is_new ? "is new" : "has a new tag", excerpt(missed.tag),
      is_new ? ", or formerly = \"NAME\" if it is a recorded subscriber under a new name" : "");
}

// Refuses a `formerly` that names no known subscriber, if the subscriber has missed events. Without
// missed events the name is harmless, as when the same file is used on a new database.
void check_former_name(OperationsBackend& backend, const Registry& registry,
                       const RegistryChange& change) {
  const std::optional<std::string>& former = change.former;
  if (!former || registry.subscribers.contains(*former) ||
      has_had_events(backend, registry.recipient(*former)) || !first_missed(backend, change)) {
    return;
  }
  throw InvalidInput{fmt::format("the subscriber {} cannot be formerly {}, as {}",
                                 excerpt(change.recipient.name), excerpt(*former),
                                 describe_unknown_subscriber(backend, *former))};
}

/// Cleanup has deleted the rows and receipts up to this time. So of an older event with one of the
/// new tags, it is not known whether the subscriber had it.
std::optional<Timestamp> forgotten_until(OperationsBackend& backend, const Recipient& recipient) {
  const CleanupMarks marks = backend.cleanup_marks(recipient);
  const std::optional<Timestamp> cleaned = std::max(marks.rows_cleaned, marks.receipts_cleaned);
  // A subscriber that has other tags can have had the new ones only before it last unsubscribed.
  return recipient.tags.empty() ? cleaned : std::min(cleaned, marks.unsubscribed_at);
}

void refuse_if_any_missed(OperationsBackend& backend,
                          std::span<const RegistryChange* const> changes) {
  if (!may_have_missed(backend, changes)) return;
  std::vector<std::string> refusals;
  for (const RegistryChange* change : changes) {
    if (const auto missed = first_missed(backend, *change)) {
      refusals.push_back(refusal(*change, *missed));
    }
  }
  if (!refusals.empty()) throw InvalidInput{fmt::format("{}", fmt::join(refusals, "; and "))};
}

std::vector<RegistryChange> plan(OperationsBackend& backend, const Registry& registry,
                                 std::span<const SubscriberRequest> subscribers) {
  std::vector<RegistryChange> changes(subscribers.size());
  std::vector<const RegistryChange*> without_start;
  for (std::size_t at = 0; at < subscribers.size(); ++at) {
    const SubscriberRequest& request = subscribers[at];
    RegistryChange& change = changes[at] = change_for(backend, registry, request);
    if (request.subscribed_since && !change.new_tags.empty()) {
      change.history = History::all;
      change.forgotten_until = std::max(forgotten_until(backend, change.recipient),
                                        std::optional{*request.subscribed_since - Duration{1}});
      continue;
    }
    check_former_name(backend, registry, change);
    if (change.new_tags.empty() || request.start == Start::now) continue;
    change.forgotten_until = forgotten_until(backend, change.recipient);
    if (request.start == Start::beginning) {
      change.history = History::all;
    } else {
      without_start.push_back(&change);
      if (shares_events(registry, change.new_tags)) change.history = History::gap;
    }
  }
  refuse_if_any_missed(backend, without_start);
  return changes;
}

/// Gives what it stored, or nothing if it must be planned again.
std::optional<std::vector<RegistryChange>> record(StoreCore& core, const Registry& registry,
                                                  std::span<const SubscriberRequest> subscribers) {
  OperationsBackend& backend = core.backend().operations();
  std::vector<RegistryChange> changes = plan(backend, registry, subscribers);
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const RegistryChange& change = changes[at];
    // Rows are moved from one former name at a time.
    if (const auto* rename = change.former ? registry.move_to(*change.former) : nullptr) {
      finish_rename(backend, *rename, {});
      return std::nullopt;
    }
    const std::string_view slice = slice_of(change.recipient.first_name);
    if (subscribers[at].keeps_receipts && !core.knows_slice(slice)) {
      transact(core, [&](TransactionCore& transaction) { transaction.ensure_slice(slice); });
    }
  }
  std::erase_if(changes, [&](const RegistryChange& each) { return !is_news(registry, each); });
  if (!changes.empty()) backend.record(registry.version, changes);
  return changes;
}

}  // namespace

Registry subscribe(StoreCore& core, std::span<const SubscriberRequest> subscribers) {
  OperationsBackend& backend = core.backend().operations();
  for (int tries = 0; tries < most_tries; ++tries) {
    const Registry registry = backend.registry();
    std::optional<std::vector<RegistryChange>> stored;
    try {
      stored = record(core, registry, subscribers);
    } catch (const Error&) {
      // A refusal too may rest on a registry that another process has changed meanwhile.
      if (backend.registry().version == registry.version) throw;
    }
    if (!stored) continue;
    core.env().reach(Failpoint::after_subscribe);
    for (const RegistryChange& change : *stored) {
      if (change.history == History::gap) catch_up(core, change.recipient.name, {});
    }
    return stored->empty() ? registry : backend.registry();
  }
  throw Contention{"other processes keep changing the subscribers; try again"};
}

}  // namespace onceward::detail
