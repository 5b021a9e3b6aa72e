#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "stores/postgres/session/transaction.hpp"

namespace onceward::postgres {

/// Runs the statements of several of a subscriber's events, without a round trip for each. Each
/// event starts with the settings and the constraints that the first had.
///
/// Throws `StoreError` if a statement fails or must wait for a lock, or if the events cannot share
/// a transaction. An event that then runs alone waits, or gets its own error.
void run_sql_batch(LazyTransaction& transaction, std::string_view subscriber,
                   std::span<const std::vector<detail::UserSql>> events);

}  // namespace onceward::postgres
