#pragma once

#include "runtime/store/upkeep_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

class PostgresUpkeep final : public detail::UpkeepBackend {
 public:
  PostgresUpkeep(Pool& pool, const Outbox& outbox) : pool_{&pool}, outbox_{&outbox} {}

  // workers.cpp
  std::vector<detail::Heartbeat> heartbeats(Timestamp now) override;
  void beat(const detail::Heartbeat& heartbeat, Timestamp now,
            const std::stop_token& stop) override;
  void leave(const EventId& worker) override;
  std::vector<detail::LongestWait> longest_waits(Timestamp now, Duration overdue_after) override;

  // catalog.cpp
  std::vector<detail::Defect> defects() override;
  void restore(std::span<const detail::Part> parts) override;

  // locks.cpp
  std::optional<detail::Lockout> lockout(detail::Lockout::Stops what) override;

  // drift.cpp
  std::set<detail::Drift> drift(detail::Depth depth) override;
  void rebuild(detail::Drift drift) override;

 private:
  /// Runs `sql` as one transaction.
  pqxx::result execute(const std::string& sql, Pool::Use use = Pool::Use::application) {
    return PooledConnection{*pool_, use}.execute("SET LOCAL jit = off; " + sql);
  }

  Pool* pool_;
  const Outbox* outbox_;
};

/// Runs one statement, and gives its rows.
using Ask = std::function<pqxx::result(const std::string& sql)>;

// catalog.cpp
const detail::Blueprint& blueprint();
std::vector<detail::Part> parts_in(const Ask& ask, const Outbox& outbox);
/// Statements for a transaction whose `search_path` is the outbox's schema.
std::string script_to_make(std::span<const detail::Part> parts);

// rights.cpp
/// What the connection's role or settings keep it from doing. It needs no right to find that out.
std::vector<detail::Defect> hindrances(const Ask& ask, const Outbox& outbox,
                                       const std::vector<std::string>& slices = {});

// drift.cpp
/// The statements that rebuild `Drift::counters`.
std::string reseeding_script(const Outbox& outbox);

}  // namespace onceward::postgres
