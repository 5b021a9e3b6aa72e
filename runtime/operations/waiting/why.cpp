#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <map>
#include <onceward/operations.hpp>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/flow/obstacles.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/operations/waiting/rules.hpp"
#include "runtime/store/upkeep_backend.hpp"

namespace onceward {
namespace {

using namespace detail;
using Reason = Explanation::Reason;

constexpr Window rows_to_explain{.rows = 10'000, .error_characters = cause_characters};

Explanation without_subscription(const Row& row) {
  return {.reason = Reason::no_subscription,
          .text = fmt::format("No subscription matches its tag {}. It uses up its attempts "
                              "meanwhile, and ends as a dead letter.",
                              excerpt(row.tag)),
          .command = subscribe_command(row.tag)};
}

Explanation stalled(const Advice& advice) {
  return {.reason = Reason::stalled,
          .text = advice.problem + ' ' + advice.cure,
          .command = "onceward doctor"};
}

/// Explains the rows of one event.
class Inquiry {
 public:
  explicit Inquiry(Backend& backend)
      : flow_{&backend.flow()},
        upkeep_{&backend.upkeep()},
        operations_{&backend.operations()},
        now_{operations_->now()},
        staffing_{operations_->subscriptions(), live_workers(backend, now_)} {}

  /// The row that answers for each subscriber: one that is unfinished, if a replay has made one.
  [[nodiscard]] std::map<std::optional<std::string>, StoredRow> by_subscriber(
      const std::vector<StoredRow>& rows) const {
    std::map<std::optional<std::string>, StoredRow> chosen;
    const auto offer = [&](const std::optional<std::string>& subscriber, const StoredRow& stored) {
      StoredRow& kept = chosen.try_emplace(subscriber, stored).first->second;
      if (kept.row.state == RowState::processed) kept = stored;
    };
    for (const StoredRow& stored : rows) {
      const bool is_to_be_routed = !stored.row.subscriber && !stored.row.finished_at;
      const auto targets =
          is_to_be_routed ? staffing_.targets(stored.row.tag) : std::vector<std::string>{};
      for (const std::string& target : targets) offer(target, stored);
      if (targets.empty()) offer(stored.row.subscriber, stored);
    }
    return chosen;
  }

  Explanation explain(const StoredRow& stored, const std::optional<std::string>& subscriber) {
    std::optional<Explanation> found = by_own_state(stored, subscriber);
    if (!found) found = by_key(stored, subscriber.value());
    if (!found) found = by_workers(stored.row, subscriber.value());
    found->subscriber = subscriber;
    return std::move(*found);
  }

  /// For a subscriber that has no row of the event.
  [[nodiscard]] Explanation explain_absence(const Row& row, const std::string& subscriber) const {
    if (std::ranges::count(staffing_.subscriptions, subscriber,
                           &Census::Subscription::subscriber) == 0) {
      refuse_unknown_subscriber(*operations_, subscriber);
    }
    if (staffing_.patterns(subscriber, {row.tag}).empty()) {
      return {subscriber,
              Reason::no_subscription,
              {},
              {},
              fmt::format("None of its subscriptions matches the tag {}.", excerpt(row.tag))};
    }
    throw NotFound{fmt::format(
        "the event has no row for {}: it was routed before that subscription, or its row was "
        "discarded or cleaned up; `{}` delivers it",
        excerpt(subscriber), command_for("replay", row.id, subscriber))};
  }

 private:
  [[nodiscard]] std::optional<Explanation> by_own_state(
      const StoredRow& stored, const std::optional<std::string>& subscriber) const {
    const Row& row = stored.row;
    const std::string error = excerpt(row.last_error.value_or(""), cause_characters);
    if (row.state == RowState::processed) {
      return Explanation{.reason = Reason::processed,
                         .text = "It was delivered at " + format_time(*row.finished_at) + "."};
    }
    if (row.state == RowState::failed) {
      return Explanation{.reason = Reason::dead,
                         .text = fmt::format("It is a dead letter after {}. Its last error: {}",
                                             counted(row.attempts, "attempt"), error),
                         .command = command_for("requeue", row.id, subscriber)};
    }
    if (!subscriber) return without_subscription(row);
    if (row.state == RowState::running) {
      return Explanation{.reason = Reason::running,
                         .text =
                             "A worker has claimed it. If that worker has died, the event runs "
                             "again when its lease ends."};
    }
    if (row.available_at <= now_) return std::nullopt;
    const std::string wait = format_age(row.available_at - now_);
    if (stored.was_tried) {
      return Explanation{.reason = Reason::backing_off,
                         .until = row.available_at,
                         .text = fmt::format("Its next attempt is due in {}.{}", wait,
                                             row.last_error ? " Its last error: " + error : ""),
                         .command = command_for("retry", row.id, subscriber)};
    }
    const bool is_shared = !row.subscriber && staffing_.targets(row.tag).size() > 1;
    return Explanation{
        .reason = Reason::delayed,
        .until = row.available_at,
        .text = fmt::format(
            "It is delayed on purpose, and due in {}. Its append asked for that, or a handler did, "
            "as one does while a broker is down.{}",
            wait, is_shared ? " Until then it has one row for all of its subscribers." : ""),
        .command = command_for("hasten", row.id, is_shared ? std::nullopt : subscriber)};
  }

  std::optional<Explanation> by_key(const StoredRow& stored, const std::string& subscriber) {
    const std::optional<StoredRow> first =
        stored.row.key ? first_of_key(*stored.row.key, subscriber) : std::nullopt;
    if (!first || first->place.id == stored.place.id) return std::nullopt;
    std::optional<Explanation> ahead = by_own_state(*first, subscriber);
    if (!ahead) ahead = by_workers(first->row, subscriber);
    return Explanation{
        .reason = Reason::behind_key,
        .until = ahead->until,
        .blocked_by = first->row.id,
        .text = fmt::format("It waits for the event {}, which is first in its ordering key {}. Of "
                            "that one: {}",
                            first->row.id.str(), excerpt(*stored.row.key), ahead->text),
        .command = ahead->command};
  }

  std::optional<StoredRow> first_of_key(const std::string& key, const std::string& subscriber) {
    if (auto routed = operations_->first_in_line(subscriber, key)) return routed;
    if (!new_rows_) {
      new_rows_ = operations_->rows({.rows = Selection::Rows::new_keyed, .key = key},
                                    {.rows = rows_per_batch, .error_characters = cause_characters});
    }
    const auto first = std::ranges::find_if(*new_rows_, [&](const StoredRow& each) {
      return each.row.subscriber ? each.row.subscriber == subscriber
                                 : !staffing_.patterns(subscriber, {each.row.tag}).empty();
    });
    return first == new_rows_->end() ? std::nullopt : std::optional{*first};
  }

  Explanation by_workers(const Row& row, const std::string& subscriber) {
    const Cover cover = staffing_.cover(subscriber, row.tag);
    const bool is_overdue = age(row.available_at, now_) >= stall_time;
    // Under such a lock, a worker can neither claim nor say that it is alive.
    if (is_overdue && (cover == Cover::no_worker || cover == Cover::taken) && lockout()) {
      return stalled({lockout()->problem, lockout()->cure});
    }
    switch (cover) {
      case Cover::paused: {
        if (staffing_.is_rebuilding(subscriber)) {
          return {.reason = Reason::paused,
                  .text =
                      "The subscriber is being rebuilt. It goes on by itself once its history "
                      "is pending again."};
        }
        const std::optional<std::string> error = staffing_.pause_reason(subscriber);
        return {.reason = Reason::paused,
                .text = error ? "A handler has paused the subscriber: " + quoted_reason(*error)
                              : "The subscriber is paused.",
                .command = resume_command(subscriber)};
      }
      case Cover::no_handler:
        return {
            .reason = Reason::no_worker,
            .text = fmt::format(
                "The subscriber's workers do not handle the tag {}. Start one that does, or "
                "end the subscription, which discards the events that only it brings.",
                excerpt(row.tag)),
            .command = unsubscribe_command(subscriber, staffing_.patterns(subscriber, {row.tag}))};
      case Cover::no_worker: {
        const std::optional<Explanation> next = obstacle_to(*flow_, subscriber, row.group, now_);
        return {.reason = Reason::no_worker,
                .text =
                    "No live worker has this subscriber. Start one, or if one is running, see "
                    "its log and `onceward doctor`." +
                    (next ? " A worker would not take it yet either: " + next->text : ""),
                .command = "onceward work --config FILE"};
      }
      case Cover::taken:
        break;
    }
    const auto stall = is_overdue ? staffing_.stall_of(subscriber, row.tag, now_) : std::nullopt;
    // Hung handlers may be what fills a limit.
    const auto obstacle = obstacle_to(*flow_, subscriber, row.group, now_);
    if (stall && (!obstacle || obstacle->reason == Reason::max_running)) return stalled(*stall);
    if (obstacle) return *obstacle;
    return {.reason = Reason::queued, .text = "It is due, and a live worker will come to it."};
  }

  const std::optional<Lockout>& lockout() {
    if (!std::exchange(has_tried_lock_, true))
      lockout_ = upkeep_->lockout(Lockout::Stops::deliveries);
    return lockout_;
  }

  FlowBackend* flow_;
  UpkeepBackend* upkeep_;
  OperationsBackend* operations_;
  Timestamp now_;
  Staffing staffing_;
  std::optional<std::vector<StoredRow>> new_rows_;  ///< The first of the event's key.
  bool has_tried_lock_ = false;
  std::optional<Lockout> lockout_;
};

}  // namespace

std::string_view to_string(Explanation::Reason reason) {
  constexpr std::array names{
      "processed", "running",         "dead",    "delayed", "backing_off", "behind_key",  "paused",
      "no_worker", "no_subscription", "stalled", "queued",  "rate",        "max_running", "held"};
  return names.at(static_cast<std::size_t>(reason));
}

std::vector<Explanation> Operations::why(const EventId& id,
                                         const std::optional<std::string>& subscriber) const {
  if (subscriber) check_name("subscriber name", *subscriber);
  if (const auto lockout = backend_of(store_).upkeep().lockout(Lockout::Stops::reads)) {
    throw Contention{"the event cannot be read. " + lockout->problem + ' ' + lockout->cure};
  }
  // Only a search of the whole table finds an event's copies. One that is not routed has none.
  OperationsBackend& backend = operations_of(store_);
  std::vector<StoredRow> rows =
      backend.rows({.rows = Selection::Rows::not_routed, .ids = {id}}, rows_to_explain);
  if (rows.empty()) rows = backend.rows({.ids = {id}}, rows_to_explain);
  if (rows.empty()) refuse_unknown_event(id);
  Inquiry inquiry{backend_of(store_)};
  std::vector<Explanation> answers;
  for (const auto& [name, stored] : inquiry.by_subscriber(rows)) {
    if (!subscriber || name == subscriber) answers.push_back(inquiry.explain(stored, name));
  }
  if (subscriber && answers.empty()) {
    answers.push_back(inquiry.explain_absence(rows.front().row, *subscriber));
  }
  return answers;
}

}  // namespace onceward
