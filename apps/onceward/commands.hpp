#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings.hpp"

/// The subcommands. Each checks all of its input before it opens the database, and throws
/// `InvalidInput` for bad usage or input.
namespace onceward::cli {

struct MigrateFlags {
  std::vector<std::string> slices{};
};

struct AppendFlags {
  std::optional<std::string> tag{};
  std::optional<std::string> payload{};
  std::optional<std::string> key{};
  std::optional<std::string> delay{};
  std::optional<std::string> operation_id{};
  std::optional<std::string> file{};
};

struct WorkFlags {
  bool once = false;
};

struct StatusFlags {
  bool json = false;
};

void run_migrate(const Settings& settings, const MigrateFlags& flags);
void run_append(const Settings& settings, const AppendFlags& flags);
void run_work(const Settings& settings, const WorkFlags& flags);
void run_status(const Settings& settings, const StatusFlags& flags);
void run_cleanup(const Settings& settings);

}  // namespace onceward::cli
