#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/run.hpp"

namespace onceward::bench {

/// The subscribers of a measured workload. Each has the ledger's page of the same index.
std::vector<std::string> subscriber_names(Workload workload);

/// A relay with those subscribers and default settings, but for the cleaner's pace in `steady`.
std::unique_ptr<Subscribers> measured_subscribers(const Run& run);

/// Checks that the counters have each of `events` once.
void audit_counters(Sql& sql, std::int64_t events, Problems& problems);

/// Checks that each of those subscribers had each of `events` that is meant for it once.
Problems audit_measured(const Run& run, std::int64_t events);

}  // namespace onceward::bench
