#include <exception>
#include <new>
#include <onceward/error.hpp>

#include "apps/onceward/commands/command_line.hpp"
#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/commands/limit.hpp"
#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

enum class Exit { done = 0, failed = 1, bad_input = 2 };

using Arguments = std::vector<Argument>;

/// Where the arguments go. One subcommand runs, so those that take the same ones share them.
struct Flags {
  MigrateFlags migrate;
  AppendFlags append;
  WorkFlags work;
  FormatFlags format;
  ListFlags list;
  EventFlags event;
  RepairFlags repair;
  ReplayFlags replay;
  SubscriberFlags subscriber;
  LimitFlags limit;
  TimerFlags timer;
};

template <class Given>
auto with(void (*run)(const Settings&, const Given&), const Given& flags) {
  return [run, &flags](const Settings& settings) { run(settings, flags); };
}

Argument json_object(bool& json) { return {"--json", &json, "", "Print one JSON object"}; }

Arguments and_filter(Arguments arguments, FilterFlags& filter,
                     const std::string& subscriber = "Only this subscriber's rows") {
  arguments.insert(arguments.end(),
                   {{"--subscriber", &filter.subscriber, "NAME", subscriber},
                    {"--tag", &filter.tag, "TAG", "Only this tag, or a prefix and *"},
                    {"--key", &filter.key, "KEY", "Only this ordering key"},
                    {"--group", &filter.group, "GROUP", "Only this group"},
                    {"--since", &filter.since, "TIME",
                     "Only events appended since 2h ago, say, or since\n2026-03-01T09:30:00Z"},
                    {"--until", &filter.until, "TIME", "Only events appended before then"}});
  return arguments;
}

Argument cause(FilterFlags& filter) {
  return {"--cause", &filter.cause, "CAUSE",
          "Only dead letters with this id from `onceward causes`"};
}

Arguments repair_arguments(RepairFlags& flags, Arguments more = {}) {
  more.insert(more.begin(), {{"ID...", &flags.ids, "", "The events' ids"},
                             {"--all", &flags.all, "", "Every row that passes the filters"},
                             json_object(flags.json)});
  return and_filter(std::move(more), flags.filter);
}

std::vector<Subcommand> subcommands(Flags& flags) {
  auto& [migrate, append, work, format, list, event, repair, replay, subscriber, limit, timer] =
      flags;
  const Argument name{"NAME", &subscriber.name, "", "The subscriber"};
  return {
      {"migrate",
       "Create, upgrade or mend the tables",
       "  onceward migrate --db postgres://app@localhost/shop --slice billing\n"
       "  onceward migrate --db postgres:// --print > onceward.sql",
       {{"--slice", &migrate.slices, "SLICE", "Also create SLICE_receipts; may be repeated"},
        {"--print", &migrate.print, "", "Connect to nothing, and write the SQL instead"},
        {"--from", &migrate.from, "N", "With --print: for a database that is at migration N"}},
       with(run_migrate, migrate)},
      {"append",
       "Append one event and print its id, set a timer, or append a file",
       "  onceward append order.placed '{\"id\":1}' --key order-1\n"
       "  onceward append order.placed - < order.json\n"
       "  onceward append order.unpaid '{\"id\":1}' --timer remind-1 --delay 3d\n"
       "  onceward append --file events.jsonl",
       {{"TAG", &append.tag, "", "What happened, such as order.placed"},
        {"PAYLOAD", &append.payload, "", "JSON, or - for stdin; {} if left out"},
        {"--key", &append.key, "KEY", "Deliver events with this key in order"},
        {"--group", &append.group, "GROUP", "Whose event it is, such as a tenant"},
        {"--delay", &append.delay, "DURATION", "Wait 250ms, 30s, 2m, 1h or 7d, say"},
        {"--timer", &append.timer, "NAME", "Set or replace this timer; it appends after --delay"},
        {"--max-delay", &append.max_delay, "DURATION",
         "Fire at most this long after it was first set"},
        {"--operation-id", &append.operation_id, "ID",
         "A repeat appends nothing and prints the first id"},
        {"--file", &append.file, "FILE",
         R"(JSON Lines or an array of {"tag","payload"}; - is stdin)"}},
       with(run_append, append)},
      {"cancel",
       "Cancel a timer; print 1 if that was in time, and else 0",
       "  onceward cancel remind-1",
       {{"NAME", &timer.name, "", "The timer"}},
       with(run_cancel, timer)},
      {"timers",
       "List the timers, soonest first",
       "  onceward timers --limit 20",
       {{"--limit", &timer.limit, "N", "The most timers; all if left out"},
        {"--json", &timer.json, "", "Print JSON Lines"}},
       with(run_timers, timer)},
      {"work",
       "Run the file's subscribers until SIGTERM, SIGINT or SIGHUP",
       R"(  onceward work --config onceward.toml

with this in onceward.toml:
  [[subscriber]]
  name = "print"
  type = "stdout"
  tags = ["*"])",
       {{"--once", &work.once, "", "Give each due event one attempt, then exit"}},
       with(run_work, work)},
      {"attach",
       "Be the engine for another program's handlers, over stdin and stdout",
       "  onceward attach\n\n"
       "A client starts it, as the npm package onceward does. docs/protocol.md says how.",
       {},
       run_attach},
      {"status",
       "Count the rows in each state, by subscriber",
       "  onceward status --db app.db --json",
       {json_object(format.json)},
       with(run_status, format)},
      {"doctor",
       "Name each problem and its cure; exit 1 if events are at risk",
       "  onceward doctor --db app.db",
       {json_object(format.json)},
       with(run_doctor, format)},
      {"list", "List rows, newest first",
       "  onceward list --state failed --subscriber crm --since 2h",
       and_filter({{"--state", &list.state, "STATE", "pending, running, processed or failed"},
                   {"--limit", &list.limit, "N", "The most rows; 100 if left out"},
                   {"--json", &list.json, "", "Print JSON Lines"},
                   cause(list.filter)},
                  list.filter),
       with(run_list, list)},
      {"causes", "Group the dead letters by their errors", "  onceward causes --subscriber crm",
       and_filter({{"--json", &list.json, "", "Print one JSON array"}}, list.filter),
       with(run_causes, list)},
      {"show",
       "Show an event, and its delivery to each subscriber",
       "  onceward show 017f22e2-79b0-7cc3-98c4-dc0c0c07398f",
       {{"ID", &event.id, "", "The event's id"},
        {"--subscriber", &event.subscriber, "NAME", "Only its deliveries to this subscriber"},
        json_object(event.json)},
       with(run_show, event)},
      {"why",
       "Say why an event waits, and what would free it",
       "  onceward why 017f22e2-79b0-7cc3-98c4-dc0c0c07398f",
       {{"ID", &event.id, "", "The event's id"},
        {"--subscriber", &event.subscriber, "NAME", "Only the answer for this subscriber"},
        {"--json", &event.json, "", "Print JSON Lines"}},
       with(run_why, event)},
      {"requeue", "Give dead letters all their attempts again",
       "  onceward requeue --all --subscriber crm --since 1d",
       repair_arguments(repair, {cause(repair.filter)}), with(run_requeue, repair)},
      {"discard", "Delete dead letters",
       "  onceward discard 017f22e2-79b0-7cc3-98c4-dc0c0c07398f --subscriber crm",
       repair_arguments(repair, {cause(repair.filter)}), with(run_discard, repair)},
      {"retry", "Make rows that are backing off due now", "  onceward retry --all --subscriber crm",
       repair_arguments(repair), with(run_retry, repair)},
      {"hasten", "Make rows that are delayed on purpose due now",
       "  onceward hasten 017f22e2-79b0-7cc3-98c4-dc0c0c07398f", repair_arguments(repair),
       with(run_hasten, repair)},
      {"withdraw", "Delete pending rows, so that they are never delivered",
       "  onceward withdraw 017f22e2-79b0-7cc3-98c4-dc0c0c07398f --subscriber crm",
       repair_arguments(repair), with(run_withdraw, repair)},
      {"erase",
       "Delete events for good, with their copies, errors and timers",
       "  onceward erase --key customer-42\n"
       "  onceward erase --group acme",
       {{"ID...", &repair.ids, "", "The events' ids"},
        {"--key", &repair.filter.key, "KEY", "Or all events and timers with this ordering key"},
        {"--group", &repair.filter.group, "GROUP", "Or all of this group"},
        json_object(repair.json)},
       with(run_erase, repair)},
      {"replay", "Deliver retained events to a subscriber",
       "  onceward replay --subscriber search --missing --since 3d",
       and_filter({{"ID...", &replay.ids, "", "Only these events"},
                   {"--missing", &replay.missing, "", "Only events that it never had"},
                   json_object(replay.json)},
                  replay.filter, "The subscriber to deliver to; required"),
       with(run_replay, replay)},
      {"rebuild",
       "Empty a projection, and deliver all retained events to it again",
       "  onceward rebuild totals --reset 'DELETE FROM totals'",
       {name,
        {"--reset", &subscriber.rebuild.reset, "SQL",
         "A statement that empties the projection; may be repeated"},
        {"--partial", &subscriber.rebuild.partial, "",
         "Even if cleanup has deleted some of its events"},
        json_object(subscriber.rebuild.json)},
       with(run_rebuild, subscriber)},
      {"subscribe",
       "Record a subscription ahead of a deploy",
       "  onceward subscribe search 'order.*' user.renamed",
       {name, {"TAG...", &subscriber.tags, "", "Exact tags, or a prefix and *"}},
       with(run_subscribe, subscriber)},
      {"unsubscribe",
       "End a subscriber's subscriptions, or some of them",
       "  onceward unsubscribe search --discard\n"
       "  onceward unsubscribe search 'order.*'",
       {name,
        {"TAG...", &subscriber.tags, "", "Only these, as they were subscribed"},
        {"--discard", &subscriber.discard, "", "Delete their backlog and dead letters too"}},
       with(run_unsubscribe, subscriber)},
      {"pause",
       "Stop delivering to a subscriber, in every process",
       "  onceward pause crm",
       {name},
       with(run_pause, subscriber)},
      {"resume",
       "End a subscriber's pause, its holds and its open breaker",
       "  onceward resume crm",
       {name},
       with(run_resume, subscriber)},
      {"limit",
       "Show a subscriber's limits, or change them in every process",
       "  onceward limit sms --rate 50/1s --max-running 8\n"
       "  onceward limit sms --group acme --rate 5/1s\n"
       "  onceward limit sms --clear",
       {{"NAME", &limit.name, "", "The subscriber"},
        {"--rate", &limit.rate, "RATE", "The most starts in a window: 5/1s or 3000/1m, say"},
        {"--max-running", &limit.max_running, "N", "The most handlers at once"},
        {"--group", &limit.group, "GROUP", "Set, clear or show the limits of this group"},
        {"--group-rate", &limit.group_rate, "RATE", "As --rate, for each group"},
        {"--group-max-running", &limit.group_max_running, "N", "As --max-running, for each group"},
        {"--clear", &limit.clear, "", "Remove the overrides; a single group's need --group"},
        json_object(limit.json)},
       with(run_limit, limit)},
      {"cleanup",
       "Delete what is past its retention",
       "  onceward cleanup --db app.db",
       {},
       run_cleanup},
  };
}

Exit fail(Exit status, std::string_view message) {
  report("onceward: " + std::string{message});
  return status;
}

Exit run(int argc, const char* const* argv) {
  guard_standard_streams();
  try {
    Flags flags;
    run_command_line(subcommands(flags), argc, argv);
    return Exit::done;
  } catch (const InvalidInput& error) {
    return fail(Exit::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return fail(Exit::failed, "out of memory");
  } catch (const std::exception& error) {
    return fail(Exit::failed, error.what());
  }
}

}  // namespace
}  // namespace onceward::cli

int main(int argc, char** argv) { return static_cast<int>(onceward::cli::run(argc, argv)); }
