#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <onceward/error.hpp>
#include <utility>

#include "commands.hpp"
#include "message.hpp"
#include "output.hpp"

namespace onceward::cli {
namespace {

enum class Exit { done = 0, failed = 1, bad_input = 2 };

constexpr auto reserved_subcommands =
    std::to_array<std::string_view>({"list", "show", "requeue", "discard", "retry", "replay",
                                     "subscribe", "unsubscribe", "pause", "resume", "doctor"});

/// Unlike CLI11's own reading of an optional, this tells an empty value from none.
void add_text(CLI::App& app, const std::string& name, const std::string& value_name,
              std::optional<std::string>& value, const std::string& description) {
  const auto set = [&value](const CLI::results_t& given) {
    value = given.back();
    return true;
  };
  app.add_option(name, CLI::callback_t{set}, description)->type_name(value_name);
}

/// The arguments as CLI11 takes them, last first. It would give `--key=` the next argument for its
/// value, so that one gets an empty value of its own.
std::vector<std::string> reversed_arguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    const std::string_view argument = argv[i];
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      arguments.emplace_back();
    }
    arguments.emplace_back(argument);
  }
  return arguments;
}

class CommandLine {
 public:
  CommandLine() {
    // Extras are refused after parsing, with a suggestion that CLI11 would not make.
    app_.allow_extras();
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "onceward " ONCEWARD_VERSION, "Print the version and exit");
    add_common_flags(app_);
    add_migrate();
    add_append();
    add_work();
    add_status();
    add_cleanup();
    app_.footer(R"(Example:
  onceward append order.placed '{"id":1}'
  onceward work --once --config onceward.toml
  onceward status

Exit status: 0 done, 1 failed, 2 bad usage or input.)");
  }

  void run(int argc, const char* const* argv) {
    if (!parse(argc, argv)) return;
    refuse_extras(app_);
    if (app_.get_subcommands().empty()) {
      throw InvalidInput{"no subcommand; " + suggestion("", subcommand_names())};
    }
    const CLI::App& chosen = *app_.get_subcommands().front();
    refuse_extras(chosen);
    actions_.at(chosen.get_name())(resolve(common_));
  }

 private:
  using Action = std::function<void(const Settings&)>;

  void add_migrate() {
    CLI::App& command = add("migrate", "Create or upgrade the tables",
                            "  onceward migrate --db postgres://app@localhost/shop --slice billing",
                            [this](const Settings& settings) { run_migrate(settings, migrate_); });
    command.add_option("--slice", migrate_.slices, "Also create SLICE_receipts; may be repeated")
        ->type_name("SLICE")
        ->allow_extra_args(false);
  }

  void add_append() {
    CLI::App& command = add("append", "Append one event and print its id, or append a file",
                            R"(  onceward append order.placed '{"id":1}' --key order-1
  onceward append order.placed - < order.json
  onceward append --file events.jsonl)",
                            [this](const Settings& settings) { run_append(settings, append_); });
    add_text(command, "TAG", "", append_.tag, "What happened, such as order.placed");
    add_text(command, "PAYLOAD", "", append_.payload, "JSON, or - for stdin; {} if left out");
    add_text(command, "--key", "KEY", append_.key, "Deliver events with this key in order");
    add_text(command, "--delay", "DURATION", append_.delay, "Wait 250ms, 30s, 2m, 1h or 7d, say");
    add_text(command, "--operation-id", "ID", append_.operation_id,
             "A repeat appends nothing and prints the first id");
    add_text(command, "--file", "FILE", append_.file,
             R"(JSON Lines or an array of {"tag","payload"}; - is stdin)");
  }

  void add_work() {
    CLI::App& command = add("work", "Run the file's subscribers until SIGTERM or SIGINT",
                            R"(  onceward work --config onceward.toml

with this in onceward.toml:
  [[subscriber]]
  name = "print"
  type = "stdout"
  tags = ["*"])",
                            [this](const Settings& settings) { run_work(settings, work_); });
    command.add_flag("--once", work_.once, "Give each due event one attempt, then exit");
  }

  void add_status() {
    CLI::App& command = add("status", "Count the rows in each state, by subscriber",
                            "  onceward status --db app.db --json",
                            [this](const Settings& settings) { run_status(settings, status_); });
    command.add_flag("--json", status_.json, "Print one JSON object");
  }

  void add_cleanup() {
    add("cleanup", "Delete what is past its retention", "  onceward cleanup --db app.db",
        run_cleanup);
  }

  CLI::App& add(const std::string& name, const std::string& summary, const std::string& example,
                Action action) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer("Example:\n" + example);
    add_common_flags(command);
    actions_.emplace(name, std::move(action));
    return command;
  }

  void add_common_flags(CLI::App& app) {
    add_text(app, "--db", "DB", common_.db,
             "A SQLite path or a postgres:// URL. Else ONCEWARD_DB,\n"
             "else the file's db, else onceward.db");
    add_text(app, "--schema", "NAME", common_.schema, "The PostgreSQL schema of the tables");
    add_text(app, "--config", "FILE", common_.config, "The worker's TOML file");
  }

  /// Gives false if it printed help or the version.
  bool parse(int argc, const char* const* argv) {
    try {
      app_.parse(reversed_arguments(argc, argv));
      return true;
    } catch (const CLI::CallForVersion& version) {
      print(std::string{version.what()} + "\n");
    } catch (const CLI::CallForHelp&) {
      refuse_extras(app_);
      print(app_.help());
    } catch (const CLI::ParseError& error) {
      throw InvalidInput{std::string{error.what()} + "; see --help"};
    }
    return false;
  }

  void refuse_extras(const CLI::App& app) const {
    for (const std::string& extra : app.remaining()) {
      if (extra == "--") continue;
      if (extra.starts_with('-')) refuse_option(app, extra.substr(0, extra.find('=')));
      if (app_.get_subcommands().empty()) refuse_subcommand(extra);
      throw InvalidInput{"unexpected argument " + in_quotes(extra) +
                         "; see --help, and quote a value that holds spaces"};
    }
  }

  [[noreturn]] static void refuse_option(const CLI::App& app, const std::string& option) {
    if (app.get_name() == "migrate" && (option == "--print" || option == "--from")) {
      throw InvalidInput{"this version has no migrate " + option + "; run migrate on the database"};
    }
    std::vector<std::string> names;
    for (const CLI::Option* known : app.get_options()) {
      for (const std::string& name : known->get_lnames()) names.push_back("--" + name);
    }
    throw InvalidInput{
        "unknown option " + in_quotes(option) + "; " +
        suggestion(option, std::vector<std::string_view>(names.begin(), names.end()))};
  }

  [[noreturn]] void refuse_subcommand(const std::string& word) const {
    if (std::ranges::find(reserved_subcommands, word) != reserved_subcommands.end()) {
      throw InvalidInput{"this version has no subcommand " + in_quotes(word) + "; " +
                         suggestion("", subcommand_names())};
    }
    throw InvalidInput{"unknown subcommand " + in_quotes(word) + "; " +
                       suggestion(word, subcommand_names())};
  }

  [[nodiscard]] std::vector<std::string_view> subcommand_names() const {
    std::vector<std::string_view> names;
    names.reserve(actions_.size());
    for (const auto& [name, action] : actions_) names.emplace_back(name);
    return names;
  }

  CLI::App app_{"A transactional outbox: append events, and deliver them to subscribers.",
                "onceward"};
  std::map<std::string, Action> actions_;
  CommonFlags common_;
  MigrateFlags migrate_;
  AppendFlags append_;
  WorkFlags work_;
  StatusFlags status_;
};

Exit fail(Exit status, std::string_view message) {
  report("onceward: " + std::string{message});
  return status;
}

Exit run(int argc, const char* const* argv) {
  guard_standard_streams();
  try {
    CommandLine{}.run(argc, argv);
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
