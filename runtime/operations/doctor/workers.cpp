// The findings about workers: who is missing, and what those that are there say.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/doctor/diagnosis.hpp"

namespace onceward::detail {
namespace {

using Duty = WorkerRecord::Duty;

bool handles_all(const Duty& duty, const Duty& other) {
  return std::ranges::all_of(other.tags, [&](const std::string& tag) { return duty.handles(tag); });
}

// Two releases of one program, side by side in a deploy, may differ by a tag that was added.
bool are_one_program(const Duty& left, const Duty& right) {
  return left.identity == right.identity && (handles_all(left, right) || handles_all(right, left));
}

class RollCall {
 public:
  explicit RollCall(const Symptoms& symptoms)
      : symptoms_{symptoms},
        staffing_{symptoms.census.subscriptions, symptoms.workers},
        now_{symptoms.census.at} {}

  std::vector<Finding> run() && {
    for (const auto& [name, own] : by_subscriber(symptoms_.census)) {
      check_pause(name, own);
      check_handlers(name, own);
      // While the lock is held, no worker can say that it is alive.
      if (!symptoms_.lockout) check_workers(name, own);
      check_name(name);
    }
    for (const WorkerRecord& worker : staffing_.workers) hear(worker);
    check_retention();
    return std::move(findings_);
  }

 private:
  struct Waiting {
    Census::Tally rows;
    std::vector<std::string> tags;
  };

  /// The subscriber's rows under the tags that have this cover, and a row that was due by then.
  [[nodiscard]] Waiting waiting(const std::string& name, const SubscriberCensus& own, Cover cover,
                                Timestamp due_by) const {
    Waiting found;
    for (const auto& [tag, rows] : own.by_tag) {
      const bool waits = rows.pending > 0 && rows.due_since && *rows.due_since <= due_by;
      if (!waits || staffing_.cover(name, tag) != cover) continue;
      found.rows.add(rows);
      found.tags.push_back(tag);
    }
    return found;
  }

  [[nodiscard]] std::string in_words(const Waiting& waiting) const {
    return fmt::format("{} with {}, due for up to {}", counted(waiting.rows.pending, "event"),
                       tags_named(waiting.tags), format_age(age(waiting.rows.due_since, now_)));
  }

  void check_pause(const std::string& name, const SubscriberCensus& own) {
    if (!own.paused) return;
    const std::string pending = counted(own.all.pending, "event");
    const std::optional<std::string> error = staffing_.pause_reason(name);
    if (!error) {
      findings_.push_back({Finding::Kind::paused, false, name,
                           fmt::format("{} is paused, with {} pending.", excerpt(name), pending),
                           fmt::format("Run `{}`.", resume_command(name))});
      return;
    }
    findings_.push_back(
        {Finding::Kind::paused, true, name,
         fmt::format("{} was paused by its handler, with {} pending: {}", excerpt(name), pending,
                     quoted_reason(*error)),
         fmt::format("Mend the cause, and run `{}`. If one event is to blame, first delete it with "
                     "`onceward withdraw ID`. If the subscriber is gone for good, run `{}`.",
                     resume_command(name), unsubscribe_command(name))});
  }

  void check_handlers(const std::string& name, const SubscriberCensus& own) {
    const Waiting left = waiting(name, own, Cover::no_handler, now_);
    if (left.tags.empty()) return;
    findings_.push_back(
        {Finding::Kind::no_worker, true, name,
         fmt::format("The workers of {} do not handle its {}. They hold back the later "
                     "events of their ordering keys.",
                     excerpt(name), in_words(left)),
         fmt::format("Start a worker that handles them. If they are no longer wanted, run `{}`, "
                     "which keeps the events of its other subscriptions.",
                     unsubscribe_command(name, staffing_.patterns(name, left.tags)))});
  }

  // A worker may be restarting, or run from cron, so events may wait for a while.
  void check_workers(const std::string& name, const SubscriberCensus& own) {
    const Waiting left = waiting(name, own, Cover::no_worker, now_ - too_long - Duration{1});
    if (left.tags.empty()) return;
    findings_.push_back(
        {Finding::Kind::no_worker, true, name,
         fmt::format("No worker serves {}, which has {}.", excerpt(name), in_words(left)),
         fmt::format("Start a worker that handles them, or see its log if one is running. If the "
                     "subscriber is gone for good, run `{}`.",
                     unsubscribe_command(name))});
  }

  void check_name(const std::string& name) {
    std::vector<const WorkerRecord*> own;
    for (const WorkerRecord& worker : staffing_.workers) {
      const Duty* const duty = worker.duty_to(name);
      if (duty == nullptr) continue;
      const auto rival = std::ranges::find_if(own, [&](const WorkerRecord* earlier) {
        return !are_one_program(*earlier->duty_to(name), *duty);
      });
      if (rival != own.end()) return name_rivals(name, **rival, worker);
      own.push_back(&worker);
    }
  }

  void name_rivals(const std::string& name, const WorkerRecord& one, const WorkerRecord& other) {
    findings_.push_back(
        {Finding::Kind::shared_name, true, name,
         fmt::format("Two different subscribers have the name {}: that of {} and that of {}. Each "
                     "event goes to only one of them.",
                     excerpt(name), one.title(), other.title()),
         "Give one of them another name, with a `start`. If one only replaces the other, this ends "
         "when the old one has stopped."});
  }

  void hear(const WorkerRecord& worker) {
    if (const std::optional<Advice> trouble = trouble_of(worker)) {
      findings_.push_back({Finding::Kind::stalled, true, {}, trouble->problem, trouble->cure});
    }
    for (const Duty& duty : worker.duties) {
      for (const auto& [problem, cure] : stalls_of(worker, duty, now_)) {
        findings_.push_back({Finding::Kind::stalled, true, duty.subscriber, problem, cure});
      }
    }
  }

  void check_retention() {
    const Retention& stored = symptoms_.store.retention;
    const auto other = std::ranges::find_if(staffing_.workers, [&](const WorkerRecord& worker) {
      // The order of the kept tags means nothing.
      return worker.retention && (longer_of(*worker.retention, stored) != *worker.retention ||
                                  longer_of(stored, *worker.retention) != stored);
    });
    if (other == staffing_.workers.end()) return;
    const auto in_words = [](const Retention& retention) {
      return fmt::format(
          "processed rows for {} and receipts for {}{}", format_duration(retention.processed),
          format_duration(retention.receipts),
          retention.keep.empty() ? "" : ", and for good " + tags_named(retention.keep));
    };
    findings_.push_back(
        {Finding::Kind::retention_differs,
         false,
         {},
         fmt::format("The worker {} asks to keep {}, but the database keeps {}, as another program "
                     "asked.",
                     other->title(), in_words(*other->retention), in_words(stored)),
         "Give all programs the same retention. Once none that asks for a longer one is running, "
         "restart one of them."});
  }

  const Symptoms& symptoms_;
  Staffing staffing_;
  Timestamp now_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose_workers(const Symptoms& symptoms) { return RollCall{symptoms}.run(); }

}  // namespace onceward::detail
