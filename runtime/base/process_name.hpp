#pragma once

#include <cstdint>
#include <string>

namespace onceward::detail {

/// Tells one process from all others, for people and for processes on its machine.
struct ProcessName {
  std::string program{};
  std::string host{};
  std::int64_t pid = 0;
  /// The same for all processes to which `pid` means this one. Empty if that is not known.
  std::string pid_space{};

  bool operator==(const ProcessName&) const = default;
};

}  // namespace onceward::detail
