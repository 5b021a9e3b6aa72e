#pragma once

#include <chrono>
#include <onceward/subscription.hpp>
#include <optional>

#include "runtime/base/env.hpp"
#include "runtime/delivery/outcome.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

/// A claimed row on its way to a handler.
struct Job {
  ClaimedRow row;
  const Handler* handler = nullptr;
  /// Its handler must start before this, so that the lease outlasts the deadline.
  SteadyTime start_by{};
  /// On its subscriber's clock for waiting rows.
  SteadyDuration queued_at{};
  /// Its share of the handler calls so far. The assignment keeps it, under its lock.
  std::optional<std::chrono::nanoseconds> handler_time{};
};

/// A row that needs no runner any more.
struct Concluded {
  ClaimedRow row;
  Outcome outcome;
};

/// Whether `second` must wait for `first`.
inline bool same_key(const Job& first, const Job& second) {
  return first.row.event.key && first.row.event.key == second.row.event.key;
}

}  // namespace onceward::detail
