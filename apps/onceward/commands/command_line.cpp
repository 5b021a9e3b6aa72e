#include "apps/onceward/commands/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <onceward/error.hpp>
#include <onceward/wording.hpp>

#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

using Words = std::vector<std::string>;
using RunAlone = std::function<void()>;
using RunWithSettings = std::function<void(const Settings&)>;

void add_argument(CLI::App& app, const Argument& argument) {
  if (bool* const* flag = std::get_if<bool*>(&argument.target)) {
    app.add_flag(argument.name, **flag, argument.description);
    return;
  }
  const auto set = [target = argument.target](const CLI::results_t& given) {
    if (Words* const* words = std::get_if<Words*>(&target)) {
      **words = given;
    } else {
      *std::get<std::optional<std::string>*>(target) = given.back();
    }
    return true;
  };
  CLI::Option& option = *app.add_option(argument.name, CLI::callback_t{set}, argument.description);
  option.type_name(argument.value_name);
  if (std::holds_alternative<Words*>(argument.target)) option.take_all();
}

/// Where the words after the last positional argument go, if it takes many. CLI11 would read
/// `[a,b]` among them as two.
Words* further_words(const Subcommand& subcommand) {
  for (const Argument& argument : subcommand.arguments) {
    Words* const* words = std::get_if<Words*>(&argument.target);
    if (words != nullptr && !argument.name.starts_with("--")) return *words;
  }
  return nullptr;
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
  explicit CommandLine(const std::vector<Subcommand>& subcommands) : subcommands_{subcommands} {
    // Extras are refused after parsing, with a suggestion that CLI11 would not make.
    app_.allow_extras();
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "onceward " ONCEWARD_VERSION, "Print the version and exit");
    add_common_flags(app_);
    for (const Subcommand& subcommand : subcommands) {
      CLI::App& command = *app_.add_subcommand(subcommand.name, subcommand.summary);
      command.footer("Example:\n" + subcommand.example);
      if (!std::holds_alternative<RunAlone>(subcommand.run)) add_common_flags(command);
      for (const Argument& argument : subcommand.arguments) add_argument(command, argument);
    }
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
    const Subcommand& subcommand =
        *std::ranges::find(subcommands_, chosen.get_name(), &Subcommand::name);
    refuse_extras(chosen, further_words(subcommand));
    if (const auto* const alone = std::get_if<RunAlone>(&subcommand.run)) return (*alone)();
    std::get<RunWithSettings>(subcommand.run)(resolve(common_));
  }

 private:
  void add_common_flags(CLI::App& app) {
    add_argument(app, {"--db", &common_.db, "DB",
                       "A SQLite path, a postgres:// URL or d1://ACCOUNT/DATABASE.\n"
                       "Else ONCEWARD_DB, else the file's db, else onceward.db"});
    add_argument(app, {"--schema", &common_.schema, "NAME", "The PostgreSQL schema of the tables"});
    add_argument(app, {"--config", &common_.config, "FILE", "The worker's TOML file"});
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

  /// With `further`, words that are no options go there.
  void refuse_extras(const CLI::App& app, Words* further = nullptr) const {
    for (const std::string& extra : app.remaining()) {
      if (extra == "--") continue;
      if (extra.starts_with('-')) refuse_option(app, extra.substr(0, extra.find('=')));
      if (app_.get_subcommands().empty()) {
        throw InvalidInput{"unknown subcommand " + in_quotes(extra) + "; " +
                           suggestion(extra, subcommand_names())};
      }
      if (further == nullptr) {
        throw InvalidInput{"unexpected argument " + in_quotes(extra) +
                           "; see --help, and quote a value that holds spaces"};
      }
      further->push_back(extra);
    }
  }

  [[noreturn]] static void refuse_option(const CLI::App& app, const std::string& option) {
    std::vector<std::string> names;
    for (const CLI::Option* known : app.get_options()) {
      for (const std::string& name : known->get_lnames()) names.push_back("--" + name);
    }
    throw InvalidInput{
        "unknown option " + in_quotes(option) + "; " +
        suggestion(option, std::vector<std::string_view>(names.begin(), names.end()))};
  }

  [[nodiscard]] std::vector<std::string_view> subcommand_names() const {
    std::vector<std::string_view> names;
    names.reserve(subcommands_.size());
    for (const Subcommand& subcommand : subcommands_) names.emplace_back(subcommand.name);
    return names;
  }

  const std::vector<Subcommand>& subcommands_;
  CLI::App app_{"A transactional outbox: append events, and deliver them to subscribers.",
                "onceward"};
  CommonFlags common_;
};

}  // namespace

void run_command_line(const std::vector<Subcommand>& subcommands, int argc,
                      const char* const* argv) {
  CommandLine{subcommands}.run(argc, argv);
}

}  // namespace onceward::cli
