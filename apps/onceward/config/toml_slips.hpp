#pragma once

#include <optional>
#include <string_view>

namespace onceward::cli {

/// For a line that the TOML parser has refused: the likely mistake and its cure, if it is a common
/// one. It quotes nothing of the line.
std::optional<std::string_view> slip_in(std::string_view line);

}  // namespace onceward::cli
