#include "stores/sqlite_dialect/schema.hpp"

#include <spdlog/fmt/fmt.h>

#include "runtime/store/backend.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite_dialect {
namespace {

constexpr std::string_view create_slice = R"(CREATE TABLE {0}_receipts (
  consumer TEXT NOT NULL,
  event_id TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (consumer, event_id)
);
INSERT OR IGNORE INTO outbox_slices (name) VALUES ('{0}');
)";

constexpr std::string_view table_exists =
    "EXISTS (SELECT 1 FROM sqlite_master WHERE type <> 'trigger' AND name = ?1 COLLATE NOCASE)";

constexpr std::string_view select_slice =
    "SELECT {}, EXISTS (SELECT 1 FROM outbox_slices WHERE name = ?2)";

constexpr std::string_view select_versions =
    "SELECT max(version), max(version) FILTER (WHERE breaking) FROM outbox_migrations";

}  // namespace

detail::SchemaState schema_state(Reader& reader) {
  if (!has_table(reader, "outbox_migrations")) return {};
  const Cells row = reader.select(2, Sql{select_versions}).at(0);
  return {static_cast<int>(row[0].integer()), static_cast<int>(row[1].integer())};
}

std::string script_to_migrate(Reader& reader, const SqlUpkeep& upkeep, Migrate migrate,
                              const std::function<std::string(int)>& sql_from) {
  const detail::SchemaState state = schema_state(reader);
  if (state.version == 0) {
    try {
      if (auto adoption = upkeep.adoption(reader, migrate)) return std::move(*adoption);
    } catch (const UnfitDatabase&) {
      // Another process may have made the tables between the two reads.
      if (schema_state(reader).version == 0) throw;
      return script_to_migrate(reader, upkeep, migrate, sql_from);
    }
  }
  return missing_migrations(migrations(), state, migrate).empty() ? "" : sql_from(state.version);
}

bool has_table(Reader& reader, std::string_view name) {
  return reader.value(Sql{fmt::format("SELECT {}", table_exists), name}).integer() != 0;
}

std::string slice_sql(std::string_view slice) { return fmt::format(create_slice, slice); }

SliceState slice_state(Reader& reader, std::string_view slice) {
  const Sql sql{fmt::format(select_slice, table_exists), fmt::format("{}_receipts", slice), slice};
  const Cells row = reader.select(2, sql).at(0);
  return {row[0].integer() != 0, row[1].integer() != 0};
}

bool must_create_slice(Reader& reader, std::string_view slice, Migrate migrate) {
  const SliceState state = slice_state(reader, slice);
  if (state.has_table && !state.registered) detail::refuse_foreign_receipts(slice);
  if (!state.has_table && migrate == Migrate::never) detail::refuse_missing_receipts(slice);
  return !state.has_table;
}

}  // namespace onceward::sqlite_dialect
