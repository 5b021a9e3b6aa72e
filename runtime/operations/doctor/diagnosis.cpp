#include "runtime/operations/doctor/diagnosis.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>
#include <tuple>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"
#include "runtime/operations/doctor/soundness.hpp"

namespace onceward::detail {
namespace {

using Kind = Finding::Kind;
using Tally = Census::Tally;

constexpr Duration cleanup_slack = std::chrono::days{1};
constexpr std::int64_t megabyte = 1'000'000;
constexpr std::int64_t large_bytes = 1000 * megabyte;
// Below this size the tables get no note, as any outbox is a large share of a young database.
constexpr std::int64_t small_bytes = 50 * megabyte;

bool has_wal_reset_race(int version) {
  const auto within = [&](int from, int until) { return from <= version && version < until; };
  return version < 3'051'003 && !within(3'050'007, 3'051'000) && !within(3'044'006, 3'045'000);
}

class Examination {
 public:
  explicit Examination(const Symptoms& symptoms) : symptoms_{symptoms}, now_{symptoms.census.at} {}

  Diagnosis run() && {
    diagnosis_.findings = diagnose_workers(symptoms_);
    diagnose_flow(symptoms_, diagnosis_);
    diagnose_timers(symptoms_, diagnosis_);
    check_soundness();
    if (const auto& lock = symptoms_.lockout)
      at_risk(Kind::write_locked, {}, lock->problem, lock->cure);
    check_durability();
    for (const auto& [name, own] : by_subscriber(symptoms_.census)) {
      check_dead_letters(name, own.all);
      check_retries(name, own.all);
    }
    check_unrouted();
    check_keys();
    check_transactions();
    check_cleanup();
    check_size();
    check_dates();
    note_starts();
    note_sqlite_version();
    std::ranges::sort(diagnosis_.findings, {}, [](const Finding& finding) {
      return std::tuple{!finding.at_risk, finding.kind != Kind::damaged, finding.kind,
                        finding.subscriber, finding.problem};
    });
    return std::move(diagnosis_);
  }

 private:
  void at_risk(Kind kind, std::optional<std::string> subscriber, std::string problem,
               std::string cure) {
    diagnosis_.findings.push_back(
        {kind, true, std::move(subscriber), std::move(problem), std::move(cure)});
  }

  void warn(Kind kind, std::optional<std::string> subscriber, std::string problem,
            std::string cure) {
    at_risk(kind, std::move(subscriber), std::move(problem), std::move(cure));
    diagnosis_.findings.back().at_risk = false;
  }

  [[nodiscard]] std::string since(std::optional<Timestamp> time) const {
    return format_age(age(time, now_));
  }

  void check_soundness() {
    for (const Defect& defect : symptoms_.defects) {
      // Live workers check their own rights, and this role may be one that is only meant to look.
      if (defect.of_role && !symptoms_.workers.empty()) {
        diagnosis_.notes.push_back(defect.problem + " So no worker can run that way.");
      } else {
        diagnosis_.findings.push_back(finding_of(defect));
      }
    }
    for (const Drift drift : symptoms_.drift) {
      at_risk(Kind::damaged, {}, std::string{describe(drift)},
              "Run `onceward migrate`, which rebuilds that.");
    }
  }

  void check_durability() {
    for (const auto& [setting, cure] : symptoms_.store.unsafe_settings) {
      at_risk(
          Kind::durability_off, {},
          fmt::format("Durability is off: {}, so a crash or a power cut can lose committed events.",
                      setting),
          cure);
    }
  }

  void check_dead_letters(const std::optional<std::string>& name, const Tally& rows) {
    if (rows.failed == 0) return;
    const std::string count = counted(rows.failed, "dead letter");
    std::string problem = name ? fmt::format("{} has {}", excerpt(*name), count)
                               : fmt::format("{} reached no subscriber", count);
    problem += fmt::format(", the first from {} ago.", since(rows.failed_since));
    std::string look = "onceward causes";
    std::string cause_id = "CAUSE";
    if (const auto cause = symptoms_.causes.find(name); cause != symptoms_.causes.end()) {
      problem += " The commonest error: " + excerpt(cause->second.error, cause_characters);
      look = "onceward show " + cause->second.example.str();
      cause_id = cause->second.id;
    }
    // Dead letters with no subscriber are selected by cause, as `--tag` would take those of
    // subscribers too.
    const std::string which =
        name ? "--subscriber " + argument(*name, "NAME") : "--cause " + cause_id;
    at_risk(
        Kind::dead_letters, name, problem,
        fmt::format("See `{0}` and mend the cause, then run `onceward requeue --all {1}`. To give "
                    "them up, run `onceward discard --all {1}`.",
                    look, which));
  }

  void check_retries(const std::string& name, const Tally& rows) {
    if (age(rows.retrying_since, now_) <= too_long) return;
    warn(Kind::failing, name,
         fmt::format("{} is retrying {}, the first for {}. One error: {}", excerpt(name),
                     counted(rows.retrying, "event"), since(rows.retrying_since),
                     excerpt(rows.error, cause_characters)),
         fmt::format(
             "Mend the cause. Then `onceward retry --all --subscriber {}` ends their backoff.",
             argument(name, "NAME")));
  }

  // A subscription does not end the backoff of the events that came before it.
  void warn_of_early_events(const Tally& rows, const std::vector<std::string>& tags) {
    warn(Kind::failing, {},
         fmt::format("There is now a subscription for {}, but {} from before it may back off for "
                     "hours.",
                     tags_named(tags), counted(rows.retrying, "event")),
         fmt::format("`onceward retry --all --tag {}` ends their backoff.",
                     argument(tags.front(), "TAG")));
  }

  void check_unrouted() {
    const Census& census = symptoms_.census;
    Tally unrouted;
    Tally unmatched;
    Tally early;
    std::vector<std::string> tags;
    std::vector<std::string> early_tags;
    for (const Census::Group& group : census.groups) {
      if (group.subscriber) continue;
      unrouted.add(group.tally);
      const auto matches_it = [&](const auto& each) { return matches(each.tag, group.tag); };
      if (std::ranges::none_of(census.subscriptions, matches_it)) {
        unmatched.add(group.tally);
        tags.push_back(group.tag);
      } else if (age(group.tally.retrying_since, now_) > too_long) {
        early.add(group.tally);
        early_tags.push_back(group.tag);
      }
    }
    check_dead_letters(std::nullopt, unrouted);
    if (!early_tags.empty()) warn_of_early_events(early, early_tags);
    if (tags.empty()) return;
    std::ranges::sort(tags);
    tags.erase(std::ranges::unique(tags).begin(), tags.end());
    at_risk(Kind::no_subscription, {},
            fmt::format("No subscription matches {}, of {}.", tags_named(tags),
                        counted(unmatched.pending + unmatched.running + unmatched.failed, "event")),
            fmt::format("Start the subscriber, or hold its events for it with `{}`. "
                        "Until then they use up their attempts, and end as dead letters.",
                        subscribe_command(tags.front())));
  }

  void name_blocked(const StoreFacts::BlockedKeys& blocked, const std::string& first,
                    std::string cure) {
    const std::string others = blocked.keys > 1 ? " and " + counted(blocked.keys - 1, "other") : "";
    at_risk(Kind::blocked_key, blocked.subscriber,
            fmt::format("{} has {} blocked by {}, on the ordering key {}{}.",
                        excerpt(blocked.subscriber), counted(blocked.waiting, "event"), first,
                        excerpt(blocked.key), others),
            std::move(cure));
  }

  void check_keys() {
    const auto command = [](std::string_view verb, const StoreFacts::BlockedKeys& blocked) {
      return command_for(verb, blocked.first, blocked.subscriber);
    };
    for (const StoreFacts::BlockedKeys& blocked : symptoms_.store.behind_dead_letters) {
      name_blocked(blocked, "a dead letter",
                   fmt::format("Mend the cause and run `{}`, or skip the event with `{}`.",
                               command("requeue", blocked), command("discard", blocked)));
    }
    for (const StoreFacts::BlockedKeys& blocked : symptoms_.store.behind_delays) {
      name_blocked(blocked, "an event that is delayed until " + format_time(blocked.due_at),
                   fmt::format("Wait for it, deliver it now with `{}`, or delete it with `{}`. To "
                               "let later events pass a delayed one, give it another key or none.",
                               command("hasten", blocked), command("withdraw", blocked)));
    }
  }

  void check_transactions() {
    const auto& oldest = symptoms_.store.oldest_transaction;
    if (!oldest || age(oldest->started_at, now_) <= too_long) return;
    warn(Kind::long_transaction, {},
         fmt::format("A transaction of user {} (pid {}) has been open for {}. It pins PostgreSQL's "
                     "snapshot, so finished rows cannot be vacuumed and claims slow down.",
                     excerpt(oldest->user), oldest->pid, since(oldest->started_at)),
         fmt::format("Let it end, or end it with `SELECT pg_terminate_backend({})`. Setting "
                     "idle_in_transaction_session_timeout ends forgotten ones.",
                     oldest->pid));
  }

  void check_cleanup() {
    for (const auto& [table, retention, oldest] : symptoms_.store.retained) {
      if (age(oldest, now_) - cleanup_slack <= retention) continue;
      warn(Kind::cleanup_overdue, {},
           fmt::format(
               "Cleanup is not running: {} holds a row from {} ago, and its retention is {}.",
               table, since(oldest), format_duration(retention)),
           "Run `onceward cleanup`. A worker that keeps running does so by itself; beside `work "
           "--once` or `drain_once`, schedule it.");
      return;
    }
  }

  void check_dates() {
    const auto mend = [](std::string_view column) {
      return fmt::format(
          "Make the producer write epoch milliseconds, and convert `{}` in those rows of "
          "outbox_events with an UPDATE.",
          column);
    };
    if (const auto& [rows, example] = symptoms_.store.wrong_created_at; rows > 0) {
      warn(Kind::misdated, {},
           fmt::format("`created_at` is in seconds or microseconds, not milliseconds, in {}, such "
                       "as the event {}. Handlers get a wrong time, and a replay skips them.",
                       counted(rows, "row"), example.str()),
           mend("created_at"));
    }
    if (const auto& [rows, example] = symptoms_.store.wrong_available_at; rows > 0) {
      at_risk(Kind::misdated, {},
              fmt::format("`available_at` is in microseconds, not milliseconds, in {}, such as the "
                          "event {}. They will never be due, and hold back their ordering keys.",
                          counted(rows, "pending row"), example.str()),
              mend("available_at"));
    }
  }

  void note_starts() {
    for (const auto& [name, subscriber] : symptoms_.registry.subscribers) {
      if (symptoms_.registry.is_behind(name)) {
        const bool is_rebuilt = symptoms_.registry.rebuild_of(name) != Registry::Rebuild::none;
        diagnosis_.notes.push_back(
            fmt::format("{} is being {}. Its worker delivers to it once that is done, and goes on "
                        "with it after a restart.",
                        excerpt(name), is_rebuilt ? "rebuilt" : "renamed or given its history"));
      } else if (subscriber.has_start) {
        diagnosis_.notes.push_back(fmt::format(
            "`start` has done its work for {}. Remove it from the worker's file or the options, as "
            "it would apply again after a rename. To give it older events now, use `onceward "
            "replay`.",
            excerpt(name)));
      }
    }
  }

  void check_size() {
    const std::int64_t bytes = symptoms_.store.outbox_bytes.value_or(0);
    const std::int64_t whole = std::max(symptoms_.store.database_bytes, bytes);
    if (bytes <= small_bytes || (bytes <= large_bytes && bytes <= whole / 10)) return;
    const std::string size =
        fmt::format("Onceward's tables take {} MB, which is {}% of the database.", bytes / megabyte,
                    100 * bytes / whole);
    const std::string cure =
        "If that is more than you planned for, shorten `processed` under [retention], run "
        "`onceward cleanup`, and keep large bodies out of payloads. The space is then reused; only "
        "a full vacuum gives it back.";
    // A large share alone is no fault: a healthy database may hold little else.
    if (bytes > large_bytes) return warn(Kind::large_tables, {}, size, cure);
    diagnosis_.notes.push_back(size + ' ' + cure);
  }

  void note_sqlite_version() {
    const auto version = symptoms_.store.sqlite_version;
    if (!version || !has_wal_reset_race(*version)) return;
    diagnosis_.notes.push_back(fmt::format(
        "SQLite {}.{}.{} has a rare WAL-reset race, in which a checkpoint beside another "
        "connection's commit can corrupt the file. Onceward's checkpoints are safe from it, but "
        "those of your own connections are not. Upgrade to 3.51.3, 3.50.7 or 3.44.6, or run "
        "`PRAGMA wal_autocheckpoint = 0` on each of yours that writes.",
        *version / 1'000'000, *version / 1000 % 1000, *version % 1000));
  }

  const Symptoms& symptoms_;
  Timestamp now_;
  Diagnosis diagnosis_;
};

}  // namespace

Diagnosis diagnose(const Symptoms& symptoms) { return Examination{symptoms}.run(); }

}  // namespace onceward::detail
