#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/operations.hpp>
#include <onceward/options.hpp>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"
#include "runtime/operations/causes.hpp"
#include "runtime/operations/flow/gates.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/operations/subscribers/subscribing.hpp"
#include "runtime/operations/waiting/rules.hpp"

namespace onceward {
namespace {

using namespace detail;
using Change = OperationsBackend::Change;
using Rows = Selection::Rows;
using Wanted = std::function<bool(const Row&)>;
using Apply = std::function<std::int64_t(std::span<const EventId>)>;

/// Applies a change to the wanted rows, oldest first, and gives `done` plus those that it changed.
std::int64_t in_batches(OperationsBackend& backend, const Selection& selection,
                        const Wanted& wanted, const Apply& apply, const Progress& progress,
                        std::int64_t done = 0) {
  std::vector<EventId> batch;
  const auto flush = [&] {
    if (batch.empty() || progress.stop.stop_requested()) return;
    done += apply(batch);
    batch.clear();
    if (progress.report) progress.report(done);
  };
  walk(backend, selection, all_rows, [&](const StoredRow& stored) {
    if (wanted(stored.row)) batch.push_back(stored.place.id);
    if (batch.size() == rows_per_batch) flush();
    return !progress.stop.stop_requested();
  });
  flush();
  return done;
}

std::int64_t for_selected(const AnyStore& store, const Filter& filter, Rows rows,
                          const Apply& apply, const Progress& progress, const Wanted& only = {}) {
  if (filter.cause && rows != Rows::failed) {
    throw InvalidInput{"only dead letters have a cause; requeue or discard those"};
  }
  OperationsBackend& backend = operations_of(store);
  const Selection selection = select(backend, filter, rows);
  require_events(backend, filter.ids);
  const auto wanted = [&](const Row& row) {
    return (!filter.cause || cause_id(row) == *filter.cause) && (!only || only(row));
  };
  return in_batches(backend, selection, wanted, apply, progress);
}

std::int64_t change(AnyStore& store, Change kind, Rows rows, const Filter& filter,
                    const Progress& progress, const Wanted& only = {}) {
  OperationsBackend& backend = operations_of(store);
  const auto apply = [&](std::span<const EventId> batch) {
    const std::int64_t changed = backend.change(kind, batch, backend.now());
    store.nudge();
    return changed;
  };
  return for_selected(store, filter, rows, apply, progress, only);
}

/// Passes no row that is yet to be routed to another subscriber too.
Wanted only_for(std::vector<Census::Subscription> subscriptions, std::string subscriber) {
  return [staffing = Staffing{std::move(subscriptions)},
          name = std::move(subscriber)](const Row& row) {
    return row.subscriber || std::ranges::all_of(staffing.targets(row.tag),
                                                 [&](const auto& other) { return other == name; });
  };
}

Wanted sparing_others(const AnyStore& store, const Filter& filter) {
  if (!filter.subscriber) return {};
  return only_for(operations_of(store).subscriptions(), *filter.subscriber);
}

/// Those of a subscriber's tags that are left when `ended` are not. Throws `NotFound`.
std::vector<std::string> tags_left(const std::string& subscriber, std::vector<std::string> own,
                                   const std::vector<std::string>& ended) {
  for (const std::string& tag : ended) {
    if (std::ranges::count(own, tag) > 0) continue;
    throw NotFound{fmt::format("{} has no subscription {}; give one as it was recorded: {}",
                               excerpt(subscriber), excerpt(tag), tags_named(own))};
  }
  std::erase_if(own, [&](const std::string& tag) { return std::ranges::count(ended, tag) > 0; });
  return own;
}

void refuse_if_backlog(const std::string& name, const Census::Tally& rows) {
  if (rows.pending + rows.running + rows.failed == 0) return;
  throw InvalidInput{fmt::format(
      "{} has a backlog of {} pending, {} running and {} failed; let it finish, or unsubscribe "
      "with --discard",
      excerpt(name), rows.pending, rows.running, rows.failed)};
}

/// With no `tags`, all of them.
std::int64_t end_subscriptions(const AnyStore& store, const std::string& name,
                               const std::vector<std::string>& tags, OnBacklog on_backlog,
                               const Progress& progress) {
  OperationsBackend& backend = operations_of(store);
  const Selection backlog = select(backend, {.subscriber = name}, Rows::unfinished);
  const Census census = backend.census(Census::Scope::unfinished);
  const SubscriberCensus own = by_subscriber(census)[name];
  const auto left = tags.empty() ? tags : tags_left(name, own.subscriptions, tags);
  const auto any_matches = [](const std::vector<std::string>& patterns, std::string_view tag) {
    return std::ranges::any_of(patterns, [&](const auto& each) { return matches(each, tag); });
  };
  const auto is_ended = [&](std::string_view tag) {
    return left.empty() || (any_matches(tags, tag) && !any_matches(left, tag));
  };
  const auto forget = [&] {
    if (!left.empty()) return backend.forget_tags(name, tags);
    backend.forget(name);
    backend_of(store).flow().forget(name);
  };
  if (on_backlog == OnBacklog::refuse) {
    Census::Tally ended;
    for (const auto& [tag, rows] : own.by_tag) ended.add(is_ended(tag) ? rows : Census::Tally{});
    refuse_if_backlog(name, ended);
    forget();
    return 0;
  }

  const Wanted only_its_own = only_for(census.subscriptions, name);
  const auto wanted = [&](const Row& row) { return is_ended(row.tag) && only_its_own(row); };
  const auto drop = [&](std::span<const EventId> rows) { return backend.drop(name, rows); };
  std::int64_t dropped = 0;
  // The second round is for the rows that were routed to it during the first.
  for (int round = 0; round < 2; ++round) {
    dropped = in_batches(backend, backlog, wanted, drop, progress, dropped);
    if (progress.stop.stop_requested()) break;
    forget();
  }
  store.nudge();
  return dropped;
}

void set_paused(AnyStore& store, std::string_view subscriber, bool paused) {
  check_name("subscriber name", subscriber);
  OperationsBackend& backend = operations_of(store);
  if (!backend.set_paused(subscriber, paused, {})) refuse_unknown_subscriber(backend, subscriber);
  if (!paused) release_gates(backend_of(store).flow(), subscriber);
  store.nudge();
}

}  // namespace

std::int64_t Operations::count_dead_letters(const Filter& filter) const {
  return for_selected(store_, filter, Rows::failed,
                      [](std::span<const EventId> rows) { return std::ssize(rows); }, {});
}

std::int64_t Operations::requeue(const Filter& filter, const Progress& progress) {
  return change(store_, Change::requeue, Rows::failed, filter, progress);
}

std::int64_t Operations::discard(const Filter& filter, const Progress& progress) {
  return change(store_, Change::discard, Rows::failed, filter, progress);
}

std::int64_t Operations::retry(const Filter& filter, const Progress& progress) {
  return change(store_, Change::make_due, Rows::backing_off, filter, progress);
}

std::int64_t Operations::hasten(const Filter& filter, const Progress& progress) {
  return change(store_, Change::make_due, Rows::delayed, filter, progress,
                sparing_others(store_, filter));
}

std::int64_t Operations::withdraw(const Filter& filter, const Progress& progress) {
  return change(store_, Change::withdraw, Rows::pending, filter, progress,
                sparing_others(store_, filter));
}

void Operations::subscribe(std::string_view subscriber, const std::vector<std::string>& tags) {
  validate_subscriber(subscriber);
  if (tags.empty()) throw InvalidInput{"a subscription needs a tag, or a prefix and *"};
  for (const std::string& tag : tags) validate_tag_pattern(tag);
  detail::subscribe(*Access::core(store_),
                    std::array{SubscriberRequest{std::string{subscriber}, tags, Start::now}});
  store_.nudge();
}

std::int64_t Operations::unsubscribe(std::string_view subscriber, OnBacklog on_backlog,
                                     const Progress& progress) {
  return end_subscriptions(store_, std::string{subscriber}, {}, on_backlog, progress);
}

std::int64_t Operations::unsubscribe(std::string_view subscriber,
                                     const std::vector<std::string>& tags, OnBacklog on_backlog,
                                     const Progress& progress) {
  if (tags.empty()) throw InvalidInput{"name the subscriptions to end, or give no list to end all"};
  return end_subscriptions(store_, std::string{subscriber}, tags, on_backlog, progress);
}

void Operations::pause(std::string_view subscriber) { set_paused(store_, subscriber, true); }

void Operations::resume(std::string_view subscriber) { set_paused(store_, subscriber, false); }

}  // namespace onceward
