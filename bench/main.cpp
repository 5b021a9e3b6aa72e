#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <iostream>
#include <string>
#include <vector>

#include "bench/chaos/roles.hpp"
#include "bench/chaos/timer_roles.hpp"
#include "bench/workers.hpp"
#include "bench/workloads/handlers.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_bad_usage = 2;

struct Entry {
  std::string_view name;
  Workload workload;
  Report (*run)(const Settings&, Target&);
  std::int64_t events;     ///< Unless `--events` is given.
  std::string_view flags;  ///< Those that it takes, of the ones that not every workload does.
  std::string_view summary;
};

constexpr std::string_view relay_flags = "--workers --handler-wait";
constexpr std::string_view soak_flags = "--workers --seed --kills --verbose --to-db";

constexpr std::array<Entry, 30> catalogue{{
    {"drain", Workload::drain, drain, 100'000, relay_flags, "a calls handler that does nothing"},
    {"effect", Workload::effect, drain, 100'000, relay_flags,
     "an adds handler that increments a counter"},
    {"effect-shared", Workload::effect_shared, drain, 100'000, relay_flags,
     "effect with shared_commit"},
    {"effect-sql", Workload::effect_sql, effect_sql, 100'000, "",
     "effect-shared as a sql subscriber of onceward work"},
    {"effect-batch", Workload::effect_batch, drain, 100'000, relay_flags,
     "effect with one statement for each batch"},
    {"flow", Workload::flow, flow, 100'000, relay_flags,
     "drain while four producers append, beside those alone"},
    {"latency", Workload::latency, latency, 500, "--workers",
     "from before an append to its handler's start"},
    {"insert-latency", Workload::insert_latency, latency, 500, "--workers",
     "the same with a plain INSERT from another connection"},
    {"pinned", Workload::pinned, drain, 100'000, relay_flags,
     "drain while another connection holds a snapshot"},
    {"crowded", Workload::crowded, drain, 100'000, "--workers --handler-wait --crowd",
     "drain beside rows that are processed, not due, or another's"},
    {"fanout", Workload::fanout, drain, 100'000, relay_flags,
     "drain with three subscribers; the rate counts deliveries"},
    {"mixed", Workload::mixed, drain, 100'000, "--workers --handler-wait --seed",
     "drain with 20 subscribers of one tag each, in random order"},
    {"ordered", Workload::ordered, drain, 100'000, relay_flags, "drain with 1,000 ordering keys"},
    {"ordered-pinned", Workload::ordered_pinned, drain, 100'000, relay_flags,
     "ordered while another connection holds a snapshot"},
    {"grouped", Workload::grouped, drain, 100'000, relay_flags, "drain with 1,000 groups"},
    {"limited", Workload::limited, drain, 100'000, relay_flags,
     "grouped with four limits that are too high to bind"},
    {"timers", Workload::timers, drain, 100'000, relay_flags, "drain of timers that are all due"},
    {"timer-latency", Workload::timer_latency, latency, 200, "--workers --crowd",
     "from a timer's time to its handler's start, beside others that wait"},
    {"waiting", Workload::waiting, waiting, 10'000, "--handler-wait",
     "a calls_async handler with up to 10,000 calls under way"},
    {"append", Workload::append, append, 10'000, "",
     "a row and an event in each transaction, beside a plain insert"},
    {"floor", Workload::floor, floor, 100'000, "",
     "the rows of drain, with plain SQL and no relay"},
    {"inbox", Workload::inbox, inbox, 100'000, "",
     "POST /events to onceward work, on 32 connections"},
    {"webhook", Workload::webhook, webhook, 100'000, "",
     "drain through a webhook subscriber to a server on loopback"},
    {"nats", Workload::nats, publish, 100'000, "--broker",
     "drain through a nats subscriber, beside libnats alone"},
    {"kafka", Workload::kafka, publish, 100'000, "--broker",
     "drain through a kafka subscriber, beside librdkafka alone"},
    {"chaos", Workload::chaos, chaos, 20'000, "--workers --seed --kills --verbose",
     "kills and freezes producers and workers, and checks a ledger"},
    {"timer-chaos", Workload::timer_chaos, timer_chaos, 100'000,
     "--workers --seed --kills --verbose", "the same while timers are set, replaced and cancelled"},
    {"nats-chaos", Workload::nats_chaos, broker_chaos, 20'000, soak_flags,
     "through NATS into a second database, under kills and restarts"},
    {"kafka-chaos", Workload::kafka_chaos, broker_chaos, 20'000, soak_flags,
     "the same through a mock of Kafka, with outages and errors"},
    {"steady", Workload::steady, steady, 100'000,
     "--workers --handler-wait --duration --rate --retention",
     "appends, delivers and cleans at once, and samples lag and sizes"},
}};

struct Command {
  const Entry* entry = nullptr;
  Settings settings;
  bool json = false;
};

std::string footer() {
  std::string text = "Workloads, with their default number of events:\n";
  for (const Entry& entry : catalogue) {
    text += "  " + std::string{entry.name} + std::string(15 - entry.name.size(), ' ') +
            std::string{entry.summary} + " (" + std::to_string(entry.events) + ")\n";
  }
  return text + "\nExit status: 0 done, 1 failed or an event was lost or doubled, 2 bad usage.";
}

CLI::Option* add_duration(CLI::App& app, const std::string& flag, Duration& value,
                          const std::string& help) {
  const auto read = [&value, flag](const std::string& text) {
    try {
      value = parse_duration(text);
    } catch (const InvalidInput& error) {
      throw CLI::ValidationError{flag, error.what()};
    }
  };
  return app.add_option_function<std::string>(flag, read, help)->type_name("DURATION");
}

/// Throws `CLI::ParseError`.
Command parse(CLI::App& app, int argc, char** argv) {
  Command command;
  Settings& settings = command.settings;
  std::vector<std::string> names(catalogue.size());
  std::ranges::transform(catalogue, names.begin(), &Entry::name);
  const auto between = [](std::int64_t least, std::int64_t most) {
    return CLI::Range(least, most).description("");
  };
  constexpr std::int64_t billion = 1'000'000'000;

  std::string name;
  std::vector<int> child;
  app.footer(footer());
  app.add_option("--workload", name, "One of those below")
      ->required()
      ->check(CLI::IsMember(names).description(""));
  app.add_option("--db", settings.db, "A SQLite file or a postgres:// URL that nothing else uses")
      ->required();
  app.add_option("--events", settings.events, "How many events; in steady, for the trial drain")
      ->check(between(1, billion));
  app.add_option("--payload-bytes", settings.payload_bytes, "The size of a payload (about 200)")
      ->check(between(100, limits::payload_bytes));
  app.add_flag("--json", command.json, "Print one line of JSON");
  app.add_option("--child", child)->expected(3)->group("");
  const std::array particular{
      app.add_option("--workers", settings.workers,
                     "Worker processes (none: the relay runs in this one; 3 in chaos, 2 a side "
                     "with a broker)")
          ->check(between(1, 64)),
      add_duration(app, "--handler-wait", settings.handler_wait, "How long each handler waits"),
      app.add_option("--crowd", settings.crowd, "crowded, timer-latency: how many others (1000000)")
          ->check(between(0, billion)),
      app.add_option("--seed", settings.seed, "mixed, chaos: decides the events and the faults (1)")
          ->check(between(0, 1000 * billion)),
      app.add_option("--kills", settings.kills, "chaos: how many workers to kill (20)")
          ->check(between(0, billion)),
      app.add_flag("--verbose", settings.verbose, "chaos: show the workers' warnings"),
      app.add_option("--broker", settings.broker,
                     "nats, kafka: a server's URL, or HOST:PORT (none: one is started)"),
      app.add_option("--to-db", settings.to_db,
                     "nats-chaos, kafka-chaos: the second database (a temporary SQLite file)"),
      add_duration(app, "--duration", settings.duration, "steady: how long to run (20m)"),
      app.add_option("--rate", settings.rate_per_s,
                     "steady: events a second (half of what a trial drain reaches)")
          ->check(between(1, 1'000'000)),
      add_duration(app, "--retention", settings.retention,
                   "steady: how long to keep processed rows (30s)")};
  app.parse(argc, argv);

  command.entry = &*std::ranges::find(catalogue, name, &Entry::name);
  for (const CLI::Option* option : particular) {
    if (option->count() > 0 && command.entry->flags.find(option->get_name()) == std::string::npos) {
      throw CLI::ValidationError{option->get_name(), "it does not apply to the workload " + name};
    }
  }
  if (settings.handler_wait >= RelayOptions{}.timeout) {
    throw CLI::ValidationError{"--handler-wait", "it must be under a handler's timeout of " +
                                                     format_duration(RelayOptions{}.timeout)};
  }
  if (settings.duration < std::chrono::seconds{1} || settings.duration > std::chrono::days{1}) {
    throw CLI::ValidationError{"--duration", "it must be from 1s to 1d"};
  }
  if (settings.to_db == settings.db) {
    throw CLI::ValidationError{"--to-db", "it must be another database than --db"};
  }
  settings.workload = command.entry->workload;
  if (settings.events == 0) settings.events = command.entry->events;
  const bool is_chaos =
      settings.workload == Workload::chaos || settings.workload == Workload::timer_chaos;
  if (is_chaos && settings.workers == 0) settings.workers = 3;
  if (command.entry->run == broker_chaos && settings.workers == 0) settings.workers = 2;
  settings.arguments.assign(argv, argv + argc);
  if (!child.empty()) settings.child = {static_cast<Role>(child[0]), child[1], child[2]};
  return command;
}

void run_child(const Settings& settings, Target& target) {
  const ChildSettings& child = *settings.child;
  const Run run{settings, target, std::make_shared<Ledger>(child.ledger_fd)};
  if (settings.workload == Workload::timer_chaos) {
    child.role == Role::producer ? set_timers_in_chaos(run, child.slot) : fire_timers_in_chaos(run);
  } else if (child.role == Role::producer) {
    produce_in_chaos(run, child.slot);
  } else if (settings.workload == Workload::chaos) {
    work_in_chaos(run, child.slot);
  } else {
    serve(*measured_subscribers(run), run.ledger->signals());
  }
}

int complain(std::string_view message, int status) {
  std::cerr << "onceward-bench: " << message << '\n';
  return status;
}

int execute(const Command& command) {
  const std::unique_ptr<Target> target = target_for(command.settings);
  if (command.settings.child) {
    run_child(command.settings, *target);
    return 0;
  }
  take_over(*target);
  const Report report = command.entry->run(command.settings, *target);
  // The figures of a run that went wrong would only mislead.
  for (const std::string& problem : report.problems) complain(problem, exit_failed);
  if (!report.problems.empty()) return exit_failed;
  (command.json ? print_json : print_table)(command.entry->name, report);
  return std::fflush(stdout) == 0 ? 0 : complain("cannot write to stdout", exit_failed);
}

}  // namespace
}  // namespace onceward::bench

int main(int argc, char** argv) {
  using namespace onceward::bench;
  CLI::App app{"Measures Onceward on one database, and checks what it delivered.",
               "onceward-bench"};
  try {
    return execute(parse(app, argc, argv));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return complain(std::string{error.what()} + "; see --help", exit_bad_usage);
  } catch (const onceward::InvalidInput& error) {
    return complain(error.what(), exit_bad_usage);
  } catch (const std::exception& error) {
    return complain(error.what(), exit_failed);
  }
}
