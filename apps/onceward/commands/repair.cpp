#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <onceward/options.hpp>
#include <onceward/rebuild.hpp>
#include <onceward/to_json.hpp>
#include <onceward/validate.hpp>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>
#include <span>

#include "apps/onceward/commands/flags.hpp"
#include "apps/onceward/terminal/output.hpp"
#include "apps/onceward/worker/subscribers/statement.hpp"

namespace onceward::cli {
namespace {

/// What a subcommand did, as in `requeued 3 dead letters`.
struct Deed {
  std::string verb;
  std::string noun;

  [[nodiscard]] std::string to(std::int64_t count) const {
    return verb + " " + counted(count, noun);
  }
};

/// While it lives, a terminal on stderr has one line that says how far the work is.
class ProgressLine {
 public:
  explicit ProgressLine(Deed deed) : deed_{std::move(deed)} {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
  }

  Progress progress() {
    if (::isatty(STDERR_FILENO) == 0) return {};
    return {[this](std::int64_t rows) {
      width_ = std::fprintf(stderr, "\r%s so far", deed_.to(rows).c_str());
    }};
  }

 private:
  Deed deed_;
  int width_ = 0;
};

using Repair = std::int64_t (Operations::*)(const Filter&, const Progress&);

/// To ask about an event reads the whole table.
constexpr std::size_t most_events_explained = 5;

void explain_why_nothing_changed(const Operations& operations, const Filter& filter) {
  const std::vector<EventId>& ids = filter.ids.only.value();
  for (const EventId& id : std::span{ids}.first(std::min(ids.size(), most_events_explained))) {
    for (const Explanation& answer : operations.why(id)) {
      if (filter.subscriber && answer.subscriber != filter.subscriber) continue;
      report("onceward: " + id.str() +
             (answer.subscriber ? " for " + in_quotes(*answer.subscriber) : "") + ": " +
             answer.text + (answer.command ? " Run `" + *answer.command + "`." : ""));
    }
  }
}

/// One of the events that has a row on its way, if any has.
std::optional<EventId> still_on_its_way(const Operations& operations, Filter filter) {
  if (filter.ids.only) filter.cause.reset();
  for (const RowState state : {RowState::pending, RowState::running}) {
    const Page page = operations.list(filter, {.state = state, .limit = 1});
    if (!page.rows.empty()) return page.rows.front().id;
  }
  return std::nullopt;
}

/// A repair that is to keep events from being delivered has `limits`, which say what it cannot
/// stop.
void run_repair(const Settings& settings, const RepairFlags& flags, Repair repair, const Deed& deed,
                std::optional<std::string_view> limits = {}) {
  if (flags.ids.empty() != flags.all) {
    throw InvalidInput{
        flags.all ? "give ids or --all, but not both"
                  : "give the ids of events, or --all for every row that passes the filters"};
  }
  const Filter filter = read_filter(flags.filter, flags.ids);
  Operations operations = open_operations(settings);
  const std::int64_t count = (operations.*repair)(filter, ProgressLine{deed}.progress());
  print((flags.json ? "{\"" + deed.verb + "\":" + std::to_string(count) + "}" : deed.to(count)) +
        "\n");
  if (!limits) {
    if (count == 0 && !flags.all) explain_why_nothing_changed(operations, filter);
    return;
  }
  const std::optional<EventId> left = still_on_its_way(operations, filter);
  if (!left) return;
  const std::string warning = left->str() + " will still be delivered: " + std::string{*limits};
  if (count < std::ssize(flags.ids)) throw Error{warning};
  report("onceward: " + warning);
}

std::string history_gone(Timestamp until) {
  return "history up to " + format_time(until) +
         " is gone, at least in part: cleanup has deleted events that were appended by then\n";
}

const std::string& name_in(const SubscriberFlags& flags) {
  if (!flags.name) throw InvalidInput{"give the subscriber's NAME; `onceward status` lists them"};
  return *flags.name;
}

}  // namespace

void run_requeue(const Settings& settings, const RepairFlags& flags) {
  run_repair(settings, flags, &Operations::requeue, {"requeued", "dead letter"});
}

void run_discard(const Settings& settings, const RepairFlags& flags) {
  constexpr std::string_view limits =
      "discard deletes only dead letters; for a pending row, run `onceward withdraw ID`";
  run_repair(settings, flags, &Operations::discard, {"discarded", "dead letter"},
             flags.all ? std::nullopt : std::optional{limits});
}

void run_retry(const Settings& settings, const RepairFlags& flags) {
  run_repair(settings, flags, &Operations::retry, {"retried", "row"});
}

void run_hasten(const Settings& settings, const RepairFlags& flags) {
  run_repair(settings, flags, &Operations::hasten, {"hastened", "row"});
}

void run_withdraw(const Settings& settings, const RepairFlags& flags) {
  run_repair(settings, flags, &Operations::withdraw, {"withdrew", "row"},
             "nothing stops a row that is running, and one that is not routed yet can only be "
             "withdrawn for all of its subscribers");
}

void run_erase(const Settings& settings, const RepairFlags& flags) {
  const Filter filter = read_filter(flags.filter, flags.ids);
  const Erasure erasure{filter.ids, filter.key, filter.group};
  validate(erasure);
  const Deed deed{"erased", "row"};
  const Erased erased = open_operations(settings).erase(erasure, ProgressLine{deed}.progress());
  const std::string timers = erased.timers > 0 ? " and " + counted(erased.timers, "timer") : "";
  print_after_commit("erasure", flags.json ? to_json(erased) : deed.to(erased.rows) + timers);
  if (erased.outrun) {
    report("onceward: such events are still being appended; stop that, and then erase them too");
  }
}

void run_replay(const Settings& settings, const ReplayFlags& flags) {
  if (!flags.filter.subscriber) throw InvalidInput{"replay needs --subscriber, to deliver to"};
  const Filter filter = read_filter(flags.filter, flags.ids);
  const Deed deed{"replayed", "event"};
  const Replayed result = open_operations(settings).replay(
      filter, flags.missing ? ReplayScope::missing : ReplayScope::all,
      ProgressLine{deed}.progress());
  std::string text = deed.to(result.replayed) + "\n";
  for (const auto& [count, reason] :
       {std::pair{result.delivered, "delivered already"},
        {result.unfinished, "still pending, running or a dead letter"},
        {result.too_old, "too old to tell whether it was delivered"},
        {result.discarded, "discarded; give an event's id to replay it all the same"},
        {result.misdated,
         "created_at is in seconds or microseconds, not milliseconds; see `onceward doctor`"}}) {
    if (count > 0) text += Deed{"skipped", "event"}.to(count) + ": " + reason + "\n";
  }
  if (result.gone_until) text += history_gone(*result.gone_until);
  print(flags.json ? to_json(result) + "\n" : text);
}

void run_rebuild(const Settings& settings, const SubscriberFlags& flags) {
  const std::string& name = name_in(flags);
  if (flags.rebuild.reset.empty()) {
    throw InvalidInput{
        "rebuild needs --reset SQL, which empties the projection, or every event would be applied "
        "twice; write as in --reset 'DELETE FROM totals'"};
  }
  std::vector<std::string> statements;
  for (const std::string& script : flags.rebuild.reset) {
    located("in --reset, ", [&] {
      std::ranges::move(statements_in(script, settings.database.kind),
                        std::back_inserter(statements));
    });
  }
  const auto reset = [&](any::Transaction& tx) {
    for (const std::string& sql : statements) any::execute(tx, sql);
  };
  const Rebuilt result =
      rebuild(settings.open(Migrate::never), name, reset, {.partial = flags.rebuild.partial});
  std::string text = "reset " + printable(name) + ", whose workers now deliver " +
                     counted(result.events, "event") + " to it again\n";
  if (result.discarded > 0) text += Deed{"skipped", "event"}.to(result.discarded) + ": discarded\n";
  if (result.gone_until) text += history_gone(*result.gone_until);
  print(flags.rebuild.json ? to_json(result) + "\n" : text);
}

void run_subscribe(const Settings& settings, const SubscriberFlags& flags) {
  if (flags.tags.empty()) throw InvalidInput{"subscribe needs a NAME and at least one TAG"};
  validate_subscriber(name_in(flags));
  for (const std::string& tag : flags.tags) validate_tag_pattern(tag);
  open_operations(settings).subscribe(name_in(flags), flags.tags);
  print("subscribed " + printable(name_in(flags)) + "\n");
}

void run_unsubscribe(const Settings& settings, const SubscriberFlags& flags) {
  const std::string& name = name_in(flags);
  const Deed deed{"discarded", "row"};
  const OnBacklog on_backlog = flags.discard ? OnBacklog::discard : OnBacklog::refuse;
  Operations operations = open_operations(settings);
  const std::int64_t discarded =
      flags.tags.empty()
          ? operations.unsubscribe(name, on_backlog, ProgressLine{deed}.progress())
          : operations.unsubscribe(name, flags.tags, on_backlog, ProgressLine{deed}.progress());
  print("unsubscribed " + printable(name) +
        (flags.tags.empty() ? "" : " from " + counted(std::ssize(flags.tags), "tag")) +
        (flags.discard ? " and " + deed.to(discarded) : "") + "\n");
}

void run_pause(const Settings& settings, const SubscriberFlags& flags) {
  const std::string& name = name_in(flags);
  open_operations(settings).pause(name);
  print("paused " + printable(name) + "\n");
}

void run_resume(const Settings& settings, const SubscriberFlags& flags) {
  const std::string& name = name_in(flags);
  open_operations(settings).resume(name);
  print("resumed " + printable(name) + "\n");
}

}  // namespace onceward::cli
