#pragma once

#include "runtime/store/upkeep_backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite_dialect {

class SqlUpkeep final : public detail::UpkeepBackend {
 public:
  /// `script` is the store's SQL for a new database.
  SqlUpkeep(Executor& executor, std::string_view script)
      : executor_{&executor}, blueprint_{script} {}

  // workers.cpp
  std::vector<detail::Heartbeat> heartbeats(Timestamp now) override;
  void beat(const detail::Heartbeat& heartbeat, Timestamp now,
            const std::stop_token& stop) override;
  void leave(const EventId& worker) override;
  std::vector<detail::LongestWait> longest_waits(Timestamp now, Duration overdue_after) override;

  // catalog.cpp
  std::vector<detail::Defect> defects() override;
  void restore(std::span<const detail::Part> parts) override;
  /// For a database that records no migration. If it has Onceward's tables all the same, this gives
  /// the script that takes them over. Throws as `parts_to_adopt` does.
  [[nodiscard]] std::optional<std::string> adoption(Reader& reader, Migrate migrate) const;

  // locks.cpp
  std::optional<detail::Lockout> lockout(detail::Lockout::Stops what) override;

  // drift.cpp
  std::set<detail::Drift> drift(detail::Depth depth) override;
  void rebuild(detail::Drift drift) override;

 private:
  Executor* executor_;
  detail::Blueprint blueprint_;
};

/// The statements that rebuild `Drift::counters`.
std::string reseeding_script();

}  // namespace onceward::sqlite_dialect
