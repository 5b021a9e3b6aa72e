#pragma once

#include <cstdint>

#include "stores/postgres/connection/baseline.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

/// What it takes for handlers to share a transaction. A *follower* is any but the first.
namespace onceward::postgres {

/// Past 64 savepoints that write in one transaction, every connection's snapshots become slow.
inline constexpr int most_savepoints = 60;

/// A follower waits for a lock while it holds those of the handlers before it, which could be a
/// deadlock. So it gives up soon, and runs again once they are committed.
inline const LocalSettings::value_type followers_impatience{"lock_timeout", "10"};

/// How the database's deferrable constraints start a transaction. After a handler they are all made
/// immediate, and no statement gives each its declared mode again. So `mixed` allows no follower.
enum class Constraints : std::uint8_t { none, immediate, deferred, mixed };

inline constexpr const char* count_constraints =
    "SELECT count(*) FILTER (WHERE condeferred), count(*) FROM pg_constraint WHERE condeferrable";

inline Constraints constraints_in(const pqxx::result& counts) {
  const std::int64_t deferred = integer_of(counts[0][0]);
  const std::int64_t all = integer_of(counts[0][1]);
  if (deferred == 0) return all == 0 ? Constraints::none : Constraints::immediate;
  return deferred == all ? Constraints::deferred : Constraints::mixed;
}

}  // namespace onceward::postgres
