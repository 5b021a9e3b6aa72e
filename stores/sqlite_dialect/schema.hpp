#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/store/migration.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite_dialect {

std::span<const detail::Migration> migrations();

detail::SchemaState schema_state(Reader& reader);

class SqlUpkeep;

/// The SQL that brings the database up to date, or none. `sql_from` gives the store's script for
/// the migrations after one. Throws as `missing_migrations` and `parts_to_adopt` do.
std::string script_to_migrate(Reader& reader, const SqlUpkeep& upkeep, Migrate migrate,
                              const std::function<std::string(int)>& sql_from);

/// Whether a table or view has this name.
bool has_table(Reader& reader, std::string_view name);

/// Statements that create and register a slice's receipts table.
std::string slice_sql(std::string_view slice);

struct SliceState {
  bool has_table = false;
  bool registered = false;
};

SliceState slice_state(Reader& reader, std::string_view slice);

/// Whether to run `slice_sql`. Throws `StoreError` if the table is not Onceward's, or is missing
/// and `migrate` forbids creating it.
bool must_create_slice(Reader& reader, std::string_view slice, Migrate migrate);

}  // namespace onceward::sqlite_dialect
