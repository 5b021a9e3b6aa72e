#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/onceward/config/settings.hpp"

/// The subcommands. Each checks all of its input before it opens the database, and throws
/// `InvalidInput` for bad usage or input.
namespace onceward::cli {

struct MigrateFlags {
  std::vector<std::string> slices{};
  bool print = false;
  std::optional<std::string> from{};
};

struct AppendFlags {
  std::optional<std::string> tag{};
  std::optional<std::string> payload{};
  std::optional<std::string> key{};
  std::optional<std::string> group{};
  std::optional<std::string> delay{};
  std::optional<std::string> operation_id{};
  std::optional<std::string> file{};
  std::optional<std::string> timer{};
  std::optional<std::string> max_delay{};
};

struct WorkFlags {
  bool once = false;
};

struct FormatFlags {
  bool json = false;
};

struct FilterFlags {
  std::optional<std::string> subscriber{};
  std::optional<std::string> tag{};
  std::optional<std::string> key{};
  std::optional<std::string> group{};
  std::optional<std::string> since{};
  std::optional<std::string> until{};
  std::optional<std::string> cause{};
};

struct ListFlags {
  FilterFlags filter{};
  std::optional<std::string> state{};
  std::optional<std::string> limit{};
  bool json = false;
};

struct EventFlags {
  std::optional<std::string> id{};
  std::optional<std::string> subscriber{};
  bool json = false;
};

struct RepairFlags {
  std::vector<std::string> ids{};
  FilterFlags filter{};
  bool all = false;
  bool json = false;
};

struct TimerFlags {
  std::optional<std::string> name{};
  std::optional<std::string> limit{};
  bool json = false;
};

struct ReplayFlags {
  std::vector<std::string> ids{};
  FilterFlags filter{};
  bool missing = false;
  bool json = false;
};

struct RebuildFlags {
  std::vector<std::string> reset{};
  bool partial = false;
  bool json = false;
};

struct SubscriberFlags {
  std::optional<std::string> name{};
  std::vector<std::string> tags{};
  bool discard = false;
  RebuildFlags rebuild{};
};

void run_migrate(const Settings& settings, const MigrateFlags& flags);
void run_append(const Settings& settings, const AppendFlags& flags);
void run_work(const Settings& settings, const WorkFlags& flags);
void run_attach();
void run_cleanup(const Settings& settings);

// inspect.cpp
void run_status(const Settings& settings, const FormatFlags& flags);
void run_doctor(const Settings& settings, const FormatFlags& flags);
void run_list(const Settings& settings, const ListFlags& flags);
void run_causes(const Settings& settings, const ListFlags& flags);
void run_show(const Settings& settings, const EventFlags& flags);
void run_why(const Settings& settings, const EventFlags& flags);

// timers.cpp
void run_timers(const Settings& settings, const TimerFlags& flags);
void run_cancel(const Settings& settings, const TimerFlags& flags);

// repair.cpp
void run_requeue(const Settings& settings, const RepairFlags& flags);
void run_discard(const Settings& settings, const RepairFlags& flags);
void run_retry(const Settings& settings, const RepairFlags& flags);
void run_hasten(const Settings& settings, const RepairFlags& flags);
void run_withdraw(const Settings& settings, const RepairFlags& flags);
void run_erase(const Settings& settings, const RepairFlags& flags);
void run_replay(const Settings& settings, const ReplayFlags& flags);
void run_rebuild(const Settings& settings, const SubscriberFlags& flags);
void run_subscribe(const Settings& settings, const SubscriberFlags& flags);
void run_unsubscribe(const Settings& settings, const SubscriberFlags& flags);
void run_pause(const Settings& settings, const SubscriberFlags& flags);
void run_resume(const Settings& settings, const SubscriberFlags& flags);

}  // namespace onceward::cli
