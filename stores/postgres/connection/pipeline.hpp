#pragma once

#include <span>

#include "runtime/store/backend.hpp"
#include "stores/postgres/connection/pooled_connection.hpp"

namespace onceward::postgres {

struct PipedStatement {
  const detail::UserSql* sql;
  /// What it was prepared as, if it was. Otherwise it is parsed in its turn, as a literal such as
  /// 'now' takes its value then. Only a repeat of the last one that was parsed is not parsed again.
  const char* name = "";
};

/// Runs the statements in the open transaction, and sends each without waiting for the one before.
/// Throws `StoreError` for the first that fails. Only the handler's deadline bounds the wait.
void run_in_pipeline(PooledConnection& pooled, std::span<const PipedStatement> statements);

}  // namespace onceward::postgres
