#pragma once

#include <SQLiteCpp/VariadicBind.h>

#include <onceward/postgres.hpp>
#include <onceward/sqlite.hpp>
#include <string>
#include <vector>

/// Lets the sample run on both databases. An application with one uses its driver directly.
namespace sql {

using Rows = std::vector<std::vector<std::string>>;

/// Runs one statement, in which `$1`, `$2`... first appear in that order.
template <class... Parameters>
Rows run(SQLite::Database& db, const char* statement, const Parameters&... parameters) {
  SQLite::Statement query{db, statement};
  SQLite::bind(query, parameters...);
  Rows rows;
  while (query.executeStep()) {
    auto& row = rows.emplace_back();
    for (int i = 0; i < query.getColumnCount(); ++i) row.push_back(query.getColumn(i).getString());
  }
  return rows;
}

template <class... Parameters>
Rows run(pqxx::work& db, const char* statement, const Parameters&... parameters) {
#if PQXX_VERSION_MAJOR * 100 + PQXX_VERSION_MINOR >= 710
  const pqxx::result result = db.exec(statement, pqxx::params{parameters...});
#else
  const pqxx::result result = db.exec_params(statement, parameters...);
#endif
  Rows rows;
  for (const auto& fields : result) {
    auto& row = rows.emplace_back();
    for (const auto& field : fields) row.emplace_back(field.c_str());
  }
  return rows;
}

/// Makes processes that start together take turns, as `CREATE TABLE IF NOT EXISTS` can race.
inline void lock_schema(pqxx::work& db) {
  run(db, "SELECT pg_advisory_xact_lock(hashtext('onceward-billing'))");
}

/// On SQLite the transaction holds the only write lock already.
inline void lock_schema(SQLite::Database& /*db*/) {}

}  // namespace sql
