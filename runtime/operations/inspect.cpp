#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <onceward/operations.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/causes.hpp"
#include "runtime/operations/flow/obstacles.hpp"
#include "runtime/operations/selection.hpp"

namespace onceward {
namespace {

using namespace detail;
using Rows = Selection::Rows;

constexpr std::size_t most_deliveries_shown = 1000;

Backlog::Size size_of(const Census::Tally& tally, Timestamp now) {
  return {tally.pending, tally.retrying, tally.running, tally.failed,
          age(tally.waiting_since, now)};
}

SubscriberState state_of(Backend& backend, const std::string& name, const SubscriberGates& gates,
                         const SubscriberCensus& own, const Census& census) {
  const Census::Tally& rows = own.all;
  const Timestamp now = census.at;
  if (own.paused) return SubscriberState::paused;
  if (gates.all.hold_at(now)) return SubscriberState::held;
  if (waits_for_limits(backend, name, gates, own, census)) return SubscriberState::limited;
  if (rows.running == 0 && age(rows.due_since, now) > too_long) return SubscriberState::stalled;
  if (rows.retrying > 0) return SubscriberState::failing;
  const bool any_due = rows.due_since && *rows.due_since <= now;
  return rows.running > 0 || any_due ? SubscriberState::working : SubscriberState::idle;
}

Rows rows_in(std::optional<RowState> state) {
  constexpr std::array kinds{Rows::pending, Rows::running, Rows::processed, Rows::failed};
  return state ? kinds.at(static_cast<std::size_t>(*state)) : Rows::any;
}

std::string cursor_at(const Place& place) {
  return fmt::format("{}_{}", place.sequence, place.id.str());
}

std::optional<Place> place_at(std::string_view cursor) {
  if (cursor.empty()) return std::nullopt;
  const auto [sequence, tail] = split_cursor(cursor);
  const auto id = EventId::parse(tail);
  if (!id) refuse_cursor(cursor);
  return Place{sequence, *id};
}

// Anyone may have written the column, so whatever is not a failure is left out.
std::vector<History::Failure> parse_failures(const std::string& column) {
  std::vector<History::Failure> failures;
  const auto entries = nlohmann::json::parse(column, nullptr, false);
  if (!entries.is_array()) return failures;
  for (const auto& entry : entries) {
    try {
      failures.push_back({Timestamp{Duration{entry.at("at").get<std::int64_t>()}},
                          entry.at("attempt").get<std::int64_t>(),
                          entry.at("error").get<std::string>()});
    } catch (const nlohmann::json::exception&) {
      // Ignored: plain SQL may have written anything here, and the other failures still count.
    }
  }
  return failures;
}

}  // namespace

Backlog Operations::backlog() const {
  const Census census = operations_of(store_).census(Census::Scope::unfinished);
  Census::Tally all;
  for (const Census::Group& group : census.groups) all.add(group.tally);
  Backlog backlog{census.at, size_of(all, census.at)};
  const Gates all_gates{backend_of(store_).flow()};
  for (const auto& [name, own] : by_subscriber(census)) {
    const SubscriberGates& gates = all_gates.of(name);
    const std::optional<Timestamp> held_until = gates.all.hold_at(census.at);
    backlog.subscribers.push_back(
        {.name = name,
         .tags = own.subscriptions,
         .state = state_of(backend_of(store_), name, gates, own, census),
         .size = size_of(own.all, census.at),
         .error = own.all.retrying > 0 ? std::optional{own.all.error} : std::nullopt,
         .held_until = held_until,
         .all = gates.all.limit(),
         .each_group = gates.each_group.limit(),
         .breaker_open = gates.all.is_open,
         .hold_reason = held_until ? std::optional{gates.all.held_by.error} : std::nullopt,
         .held_groups = std::ssize(gates.groups_held_after(census.at)),
         .limited_groups = std::ssize(gates.limits().overrides.groups)});
  }
  return backlog;
}

Activity Operations::activity(Duration window, Duration step) const {
  if (step <= Duration::zero() || window < step || window > limits::duration ||
      window / step > static_cast<std::int64_t>(Activity::most_steps)) {
    throw InvalidInput{fmt::format("the window ({}) must hold from 1 to {} steps ({})",
                                   format_duration(window), Activity::most_steps,
                                   format_duration(step))};
  }
  OperationsBackend& backend = operations_of(store_);
  const std::int64_t steps = window / step;
  const Timestamp now = backend.now();
  Activity activity{now, now - now.time_since_epoch() % step - (steps - 1) * step, step};

  std::map<std::string, Activity::Subscriber> by_name;
  const auto series = [&](const std::string& name) -> Activity::Subscriber& {
    if (!by_name.contains(name)) {
      const std::vector<std::int64_t> zeros(steps);
      by_name[name] = {name, zeros, zeros};
    }
    return by_name[name];
  };
  for (const auto& subscription : backend.subscriptions()) series(subscription.subscriber);
  for (const Throughput& done : backend.throughput(activity.start, step)) {
    if (done.step < 0 || done.step >= steps) continue;
    series(done.subscriber).processed[done.step] += done.processed;
    series(done.subscriber).failures[done.step] += done.failures;
  }
  for (auto& [name, subscriber] : by_name) activity.subscribers.push_back(std::move(subscriber));
  return activity;
}

Page Operations::list(const Filter& filter, const PageRequest& page) const {
  check_page_limit(page.limit);
  if (filter.cause && page.state.value_or(RowState::failed) != RowState::failed) {
    throw InvalidInput{"only dead letters have a cause; leave out the state, or the cause"};
  }
  OperationsBackend& backend = operations_of(store_);
  const Window window{Window::Order::newest_first, place_at(page.cursor),
                      std::max(page.limit + 1, filter.cause ? rows_per_batch : 0),
                      limits::error_bytes};
  Page found;
  Place last;
  walk(backend, select(backend, filter, filter.cause ? Rows::failed : rows_in(page.state)), window,
       [&](StoredRow& stored) {
         if (filter.cause && cause_id(stored.row) != *filter.cause) return true;
         if (found.rows.size() == page.limit) {
           found.next = cursor_at(last);
           return false;
         }
         last = stored.place;
         found.rows.push_back(std::move(stored.row));
         return true;
       });
  return found;
}

History Operations::show(const EventId& id, std::size_t payload_bytes) const {
  OperationsBackend& backend = operations_of(store_);
  payload_bytes = std::min(payload_bytes, limits::payload_bytes);
  History history;
  const Window window{.rows = most_deliveries_shown, .error_characters = limits::error_bytes};
  for (StoredRow& stored : backend.rows({.ids = {id}}, window)) {
    const bool first = history.deliveries.empty();
    auto body = backend.body(stored.place.id, first ? payload_bytes : 0);
    if (!body) continue;
    if (first) {
      history.payload = std::move(body->payload);
      history.payload.resize(std::min(history.payload.size(), payload_bytes));
      history.payload_bytes = body->payload_bytes;
      history.headers = std::move(body->headers);
    }
    history.deliveries.push_back({std::move(stored.row), parse_failures(body->failures)});
  }
  if (history.deliveries.empty()) refuse_unknown_event(id);
  std::ranges::sort(history.deliveries, {}, [](const History::Delivery& delivery) {
    return std::pair{delivery.row.subscriber, delivery.row.finished_at.value_or(Timestamp::max())};
  });
  return history;
}

Status AnyStore::status() const {
  const Census census = operations_of(*this).census(Census::Scope::all);
  const Gates all_gates{backend_of(*this).flow()};
  Status status = summarize(census);
  for (SubscriberStatus& each : status.subscribers) {
    const SubscriberGates& gates = all_gates.of(each.name);
    each.held_until = gates.all.hold_at(census.at);
    each.all = gates.all.limit();
    each.each_group = gates.each_group.limit();
    each.breaker_open = gates.all.is_open;
    each.held_groups = std::ssize(gates.groups_held_after(census.at));
  }
  return status;
}

std::vector<Cause> Operations::causes(const Filter& filter) const {
  OperationsBackend& backend = operations_of(store_);
  CauseCounter counter;
  walk(backend, select(backend, filter, Rows::failed), all_rows, [&](const StoredRow& stored) {
    if (!filter.cause || cause_id(stored.row) == *filter.cause) counter.add(stored.row);
    return true;
  });
  return counter.causes();
}

}  // namespace onceward
