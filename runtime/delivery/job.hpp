#pragma once

#include <chrono>
#include <memory>
#include <onceward/subscription.hpp>
#include <optional>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/delivery/outcome.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

class Epilogue;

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
  /// Earlier rows of its key, whose calls have returned but may not be settled yet.
  std::vector<RowRef> returned_ahead{};
  /// Under a rate, its first call must start by then.
  SteadyTime admitted_until = SteadyTime::max();
  /// Of its last call, if the relay has middleware. The runner sets it under the assignment's lock.
  std::shared_ptr<Epilogue> epilogue{};

  // These are for an asynchronous handler.
  std::shared_ptr<Flight> flight{};  ///< While its call is unfinished.
  Work effect{};                     ///< After that, what it commits in place of a handler.
  bool is_repeat = false;            ///< The first call of `deliver_twice` is over.

  [[nodiscard]] bool is_async() const { return handler->kind == HandlerKind::calls_async; }
  /// Its outcome, if it is too late for its handler to start.
  [[nodiscard]] std::optional<Outcome> lateness(SteadyTime now) const {
    if (now >= start_by) return Outcome{Outcome::Kind::not_started};
    if (now <= admitted_until || handler_time) return std::nullopt;
    return Outcome{.kind = Outcome::Kind::not_started, .was_late = true};
  }
  /// Whether it was queued before `queued_before`, or can no longer start at `now`.
  [[nodiscard]] bool is_stale(SteadyDuration queued_before, SteadyTime now) const {
    return queued_at < queued_before || now >= start_by;
  }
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
