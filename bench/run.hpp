#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "bench/ledger.hpp"
#include "bench/report.hpp"
#include "bench/settings.hpp"
#include "bench/targets/target.hpp"

namespace onceward::bench {

/// What a process of a run works with.
struct Run {
  const Settings& settings;
  Target& target;
  std::shared_ptr<Ledger> ledger;
};

bool is_postgres(std::string_view db);

/// Throws `InvalidInput` for an address that is neither a file nor PostgreSQL.
std::unique_ptr<Target> target_for(const Settings& settings);

/// Clears what earlier runs left. Throws `InvalidInput`, having changed nothing, if the database
/// holds an event, a timer or a subscriber that is not the bench's.
void take_over(Target& target);

/// Appends the events numbered from `first` to below `end`, in one transaction.
void append_samples(const Run& run, std::int64_t first, std::int64_t end);

/// Appends all of the run's events, and lets the database come to rest.
void preload(const Run& run);

/// Whether a timer, or a row of a subscriber that the run has, is due or soon will be.
bool unsettled(Target& target);

/// Waits until handlers have had `deliveries`, or there is nothing left to give them. Calls `tick`
/// meanwhile. Throws if rows stay unsettled with no handler running for longer than a lease.
void await_handled(const Run& run, std::int64_t deliveries, const std::function<void()>& tick);

/// The same, and then waits for the last settle. Gives the time by which that had happened.
Clock::time_point await_settled(const Run& run, std::int64_t deliveries,
                                const std::function<void()>& tick);

/// Adds a problem unless `place` has as many as are due.
void audit_count(const std::string& place, std::int64_t found, std::int64_t due,
                 Problems& problems);

/// Adds a problem if there are dead letters.
void audit_dead_letters(Target& target, Problems& problems);

}  // namespace onceward::bench
