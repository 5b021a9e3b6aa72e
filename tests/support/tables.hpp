#pragma once

#include "tests/support/connection.hpp"

namespace onceward::test {

/// All tables of the database's default schema, by name.
inline std::vector<std::string> tables_of(const Connection& db) {
  return db.column(db.kind() != StoreKind::postgres
                       ? "SELECT name FROM sqlite_master"
                         " WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
                         " AND name NOT GLOB '_cf_*' ORDER BY 1"
                       : "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
}

}  // namespace onceward::test
