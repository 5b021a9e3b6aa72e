#pragma once

#include <cstddef>
#include <cstdint>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::bench {

enum class Workload : std::uint8_t {
  drain,
  effect,
  effect_shared,
  effect_sql,
  effect_batch,
  flow,
  latency,
  insert_latency,
  pinned,
  crowded,
  fanout,
  mixed,
  ordered,
  ordered_pinned,
  grouped,
  limited,
  timers,
  timer_latency,
  waiting,
  append,
  floor,
  inbox,
  webhook,
  nats,
  kafka,
  chaos,
  timer_chaos,
  nats_chaos,
  kafka_chaos,
  steady,
};

inline bool has_keys(Workload workload) {
  return workload == Workload::ordered || workload == Workload::ordered_pinned;
}

/// What a process that the bench started is for.
enum class Role : std::uint8_t { worker, producer };

struct ChildSettings {
  Role role = Role::worker;
  int slot = 0;  ///< Its number among those with that role.
  int ledger_fd = -1;
};

struct Settings {
  Workload workload = Workload::drain;
  std::string db;
  std::int64_t events = 0;
  /// With none, the relay runs in the bench's own process.
  int workers = 0;
  std::optional<std::size_t> payload_bytes;
  Duration handler_wait{};
  std::int64_t crowd = 1'000'000;
  /// With none, the bench starts a broker of its own.
  std::optional<std::string> broker;

  std::uint64_t seed = 1;
  std::int64_t kills = 20;
  bool verbose = false;
  /// Where the sources store. With none, that is a temporary SQLite file.
  std::optional<std::string> to_db;

  Duration duration = std::chrono::minutes{20};
  Duration retention = std::chrono::seconds{30};
  std::optional<std::int64_t> rate_per_s;

  /// The command line. A child gets the same one, and so the same settings.
  std::vector<std::string> arguments;
  std::optional<ChildSettings> child;
};

}  // namespace onceward::bench
