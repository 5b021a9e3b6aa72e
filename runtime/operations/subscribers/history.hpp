#pragma once

#include <functional>
#include <onceward/operations.hpp>

#include "runtime/store/operations_backend.hpp"
#include "runtime/transaction/store_core.hpp"

/// Gives a subscriber rows for retained events. Replays and catch-ups differ in which they skip.
namespace onceward::detail {

/// The count that an event is skipped under, or null if it is to be copied.
using Skip = std::int64_t Replayed::*;

struct HistoryRequest {
  Selection selection;
  Recipient recipient;  ///< With the tags to look for.
  std::function<Skip(const Replayable&, const CleanupMarks&)> skip;
  /// For a catch-up, when its copies are due.
  std::optional<Timestamp> catch_up_due{};
  /// For a rebuild: the subscriber has had the events that were appended up to then.
  std::optional<Timestamp> had_until{};
};

/// The first event that `copy_history` would copy.
std::optional<Replayable> first_in_history(OperationsBackend& backend,
                                           const HistoryRequest& request);

/// Copies in batches, each of which commits by itself. Its memory does not grow with the history.
Replayed copy_history(StoreCore& core, const HistoryRequest& request, const Progress& progress);

}  // namespace onceward::detail
