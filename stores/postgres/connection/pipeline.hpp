#pragma once

#include <span>

#include "runtime/store/backend.hpp"
#include "stores/postgres/connection/pooled_connection.hpp"

namespace onceward::postgres {

/// Runs the statements in the open transaction, and sends each without waiting for the one before.
/// Those with the same text must point to the same string. Throws `StoreError` for the first that
/// fails. Only the handler's deadline bounds the wait.
void run_in_pipeline(PooledConnection& pooled, std::span<const detail::UserSql* const> statements);

}  // namespace onceward::postgres
