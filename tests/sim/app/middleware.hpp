#pragma once

#include "tests/sim/app/world.hpp"

namespace onceward::sim {

/// Adds the middleware that `check_wrapped` looks for, if the plan has any.
void wrap_attempts(World& world, Relay<sqlite::Driver>& relay);

enum class Wrapped : std::uint8_t { handler, commit };

/// Fails the run unless the caller is inside that middleware, and it was given the same deliveries
/// and transaction.
void check_wrapped(const World& world, const std::vector<const Delivery*>& deliveries,
                   const sqlite::Transaction* tx, Wrapped what);

}  // namespace onceward::sim
