#pragma once

#include <onceward/observer.hpp>
#include <optional>
#include <string_view>

#include "runtime/delivery/outcome.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

/// An outcome, with what the policy made of it.
struct EndedAttempt {
  std::string_view subscriber;  ///< Empty if the row has none.
  ClaimedRow row;
  Outcome outcome;
  std::optional<Settlement> settlement;

  [[nodiscard]] bool settles_as(Settlement::Action action) const {
    return settlement && settlement->action == action;
  }
};

/// The observer is not told of a row that did not start or was taken over.
bool is_observed(const EndedAttempt& attempt);

/// What to tell the observer of an attempt that is observed.
Observation observation_of(const EndedAttempt& attempt, Timestamp now);

}  // namespace onceward::detail
