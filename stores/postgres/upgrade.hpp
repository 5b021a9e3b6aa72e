#pragma once

#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {

// schema.cpp
detail::SchemaState schema_state(const Ask& ask, const Outbox& outbox);

/// Runs a migration on tables that are in use, unless another process is first. It builds the new
/// indexes concurrently, for which it takes a second connection from `pool`, and waits however long
/// that takes. Whatever ends it, the next call goes on from there.
/// Throws `Contention` if others' transactions keep it from a lock for `wait_timeout`.
void upgrade(Pool& pool, PooledConnection& pooled, const Outbox& outbox,
             const detail::Migration& migration);

}  // namespace onceward::postgres
