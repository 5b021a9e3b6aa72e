#pragma once

#include <cstdint>
#include <string>

#include "stores/sqlite/claim/leasing.hpp"

/// Keeps what waits for a tag that a worker does not handle out of its claims' way.
/// `stores/sqlite_dialect/parking.hpp` says where that goes.
namespace onceward::sqlite {

void park_row(Statements& sql, std::int64_t rowid);
void park_key(Statements& sql, const std::string& subscriber, const std::string& key,
              const std::string& tag);

/// For any subscriber.
bool is_anything_parked(Statements& sql);

/// Brings back as many of the rows and keys that the demand handles as it has room for. Says
/// whether there were rows.
bool unpark(Leasing& leasing, Leasing::DemandIndex demand);

}  // namespace onceward::sqlite
