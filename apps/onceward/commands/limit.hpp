#pragma once

#include <onceward/limits.hpp>
#include <optional>
#include <string>

#include "apps/onceward/config/settings.hpp"

namespace onceward::cli {

struct LimitFlags {
  std::optional<std::string> name{};
  std::optional<std::string> group{};
  std::optional<std::string> rate{};
  std::optional<std::string> max_running{};
  std::optional<std::string> group_rate{};
  std::optional<std::string> group_max_running{};
  bool clear = false;
  bool json = false;
};

/// Sets or clears what the flags say, if anything, and prints the limits in force.
void run_limit(const Settings& settings, const LimitFlags& flags);

/// As in `max_running 8, group_rate 6/1s`. Empty if there are none.
std::string limits_in_words(const Limit& all, const Limit& each_group);

}  // namespace onceward::cli
