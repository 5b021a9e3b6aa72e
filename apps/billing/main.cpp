#include <CLI/CLI.hpp>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <limits>
#include <string>

#include "commands.hpp"
#include "demo.hpp"

namespace {

constexpr int exit_failed = 1;
constexpr int exit_bad_usage = 2;

std::string default_db() {
  const char* named = std::getenv("ONCEWARD_DB");
  return named != nullptr && *named != '\0' ? named : "onceward.db";
}

struct Arguments {
  std::string db = default_db();
  int rules = 0;
  int orgs = 3;
  bool once = false;
  std::string timeout = onceward::format_duration(onceward::RelayOptions{}.timeout);
  bool deliver_twice = false;
};

/// Calls `command(store)` on the database, which then has its tables.
void with_store(const std::string& db, const auto& command) {
  const auto run = [&](auto store) {
    commands::create_tables(store);
    command(store);
  };
  if (db.starts_with("postgres://") || db.starts_with("postgresql://")) {
    run(onceward::postgres::open(db));
  } else if (!db.empty() && db.find("://") == std::string::npos) {
    run(onceward::sqlite::open(db));
  } else {
    throw onceward::InvalidInput{"--db takes the path of a SQLite file, or a postgres:// URL"};
  }
}

void run_activate(const Arguments& arguments) {
  with_store(arguments.db,
             [&](auto& store) { commands::activate(store, arguments.rules, arguments.orgs); });
  std::cout << "activated " << arguments.rules << " rules\n";
}

void run_work(const Arguments& arguments) {
  const onceward::RelayOptions options{.timeout = onceward::parse_duration(arguments.timeout),
                                       .deliver_twice = arguments.deliver_twice};
  onceward::validate(options);
  if (arguments.once) {
    with_store(arguments.db, [&](auto& store) { commands::work_once(store, options); });
  } else {
    const sigset_t stop_signals = commands::block_stop_signals();
    with_store(arguments.db, [&](auto& store) { commands::work(store, options, stop_signals); });
  }
}

void run_verify(const Arguments& arguments) {
  with_store(arguments.db, [](auto& store) { commands::verify(store); });
}

void run_demo(const std::string& db, int orgs) {
  with_store(db, [&](auto& store) {
    demo::run(store, db, [&](int rules) { commands::activate(store, rules, orgs); });
    commands::verify(store);
  });
}

void add_subcommands(CLI::App& app, Arguments& arguments) {
  constexpr int most = std::numeric_limits<int>::max();
  const std::string db_help = "A SQLite path or a postgres:// URL";
  const auto add = [&](const char* name, const char* help, void (*run)(const Arguments&)) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("--db", arguments.db, db_help + "; else ONCEWARD_DB or onceward.db");
    return command->callback([&arguments, run] { run(arguments); });
  };

  CLI::App* activate = add("activate", "Create and activate new rules", run_activate);
  activate->add_option("--rules", arguments.rules, "How many rules")
      ->required()
      ->check(CLI::Range(0, most));
  activate->add_option("--orgs", arguments.orgs, "How many organisations share them")
      ->capture_default_str()
      ->check(CLI::Range(1, most));

  CLI::App* work = add("work", "Count activated rules until SIGTERM or SIGINT", run_work);
  work->add_flag("--once", arguments.once, "Deliver what is due, and exit");
  work->add_option("--timeout", arguments.timeout, "A handler's deadline, and a quarter of a lease")
      ->capture_default_str();
  work->add_flag("--deliver-twice", arguments.deliver_twice, "Deliver every event twice");

  add("verify", "Fail unless every quota equals its organisation's active rules", run_verify);

  CLI::App* show = app.add_subcommand("demo", "Kill a busy worker several times, then verify");
  const CLI::Option* db =
      show->add_option("--db", arguments.db, db_help + "; else a temporary file");
  show->callback([&arguments, db] {
    const demo::TemporaryDatabase temporary;
    run_demo(db->empty() ? temporary.path() : arguments.db, arguments.orgs);
  });
}

int report(const std::string& message, int status) {
  std::cout.flush();
  std::cerr << "onceward-billing: " << message << '\n';
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Onceward's sample: Labeling activates rules, and Billing counts each one once."};
  Arguments arguments;
  add_subcommands(app, arguments);
  app.require_subcommand(1);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return report(error.what() + std::string{"; see --help"}, exit_bad_usage);
  } catch (const onceward::InvalidInput& error) {
    return report(error.what(), exit_bad_usage);
  } catch (const std::exception& error) {
    return report(error.what(), exit_failed);
  }
}
