#pragma once

#include "runtime/delivery/delegation/delegate.hpp"

namespace onceward::detail {

struct Judgement {
  Outcome outcome;
  SqlFault fault = SqlFault::other;
};

/// What a failure that another program reports means for its `events`, if their rows are still
/// leased. Without a `store`, no error is the database's. `waited` is as in `timed_out`.
Judgement judge(const reports::Failure& failure, DelegationBackend* store, HandlerKind kind,
                std::size_t events, Duration timeout, SteadyDuration waited);

}  // namespace onceward::detail
