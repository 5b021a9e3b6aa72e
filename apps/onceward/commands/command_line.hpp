#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "apps/onceward/config/settings.hpp"

namespace onceward::cli {

/// An option if its name starts with `--`, and otherwise a positional argument.
struct Argument {
  std::string name;
  /// A flag, one value, or any number of values. Unlike CLI11, this tells an empty value from none.
  std::variant<bool*, std::optional<std::string>*, std::vector<std::string>*> target;
  std::string value_name;
  std::string description;
};

struct Subcommand {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Argument> arguments;
  /// The second kind takes no `--db`, `--schema` or `--config`.
  std::variant<std::function<void(const Settings&)>, std::function<void()>> run;
};

/// Runs the subcommand that `argv` names, or prints help or the version. Throws `InvalidInput` for
/// bad usage.
void run_command_line(const std::vector<Subcommand>& subcommands, int argc,
                      const char* const* argv);

}  // namespace onceward::cli
