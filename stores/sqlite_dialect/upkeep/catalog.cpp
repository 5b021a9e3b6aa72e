#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "stores/sqlite_dialect/schema.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// The first column is a `Part::Kind`. A column's type binds nothing here, so it is left out.
constexpr std::string_view select_parts = R"(
  WITH own AS MATERIALIZED (
    SELECT * FROM sqlite_master WHERE tbl_name GLOB 'outbox_*' OR tbl_name GLOB '*_receipts'),
  columns AS MATERIALIZED (
    SELECT own.name AS owner, c.* FROM own CROSS JOIN pragma_table_info(own.name) c
    WHERE own.type = 'table' AND own.sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY owner, pk)
  SELECT 0, name, '', '', 0, 0 FROM own WHERE type = 'table'
  UNION ALL
  SELECT 1, owner, name, '', "notnull", dflt_value IS NOT NULL FROM columns
  UNION ALL
  SELECT 2, owner, '', group_concat(name), 0, 0 FROM columns WHERE pk > 0 GROUP BY owner
  UNION ALL
  SELECT iif(type = 'index', 3, 4), tbl_name, name, sql, 0, 0 FROM own WHERE type IN ('index', 'trigger'))";

constexpr std::string_view select_version_and_slices = R"(
  SELECT (SELECT max(version) FROM outbox_migrations), name FROM (SELECT 1) LEFT JOIN outbox_slices)";

std::vector<Part> parts_in(Reader& reader) {
  std::vector<Part> parts;
  for (const Cells& row : reader.select(6, Sql{select_parts})) {
    parts.push_back({static_cast<Part::Kind>(row[0].integer()), row[1].text(), row[2].text(),
                     row[3].text(), row[4].integer() != 0, row[5].integer() != 0});
  }
  return parts;
}

std::string script_to_make(std::span<const Part> parts) {
  std::string script;
  for (const Part& part : parts) {
    if (part.kind != Part::Kind::table) {
      script += fmt::format("DROP {} IF EXISTS {};\n",
                            part.kind == Part::Kind::index ? "INDEX" : "TRIGGER", part.name);
    }
    script += part.statement + '\n';
  }
  return script;
}

}  // namespace

std::vector<Defect> SqlUpkeep::defects() {
  const std::vector<Part> found = parts_in(*executor_);
  std::vector<Defect> defects = defects_in(found, blueprint_, MigratedBy::later_release);
  // Further queries could fail on a table or a column that is missing.
  if (restorable_parts(defects).size() < defects.size()) return defects;

  const std::vector<Cells> rows = executor_->select(2, Sql{select_version_and_slices});
  if (rows.at(0)[0].integer() <= migrations().back().version)
    defects = defects_in(found, blueprint_);
  std::vector<std::string> slices;
  slices.reserve(rows.size());
  for (const Cells& row : rows) slices.push_back(row[1].text());
  std::ranges::move(defects_in_slices(found, slices, slice_sql), std::back_inserter(defects));
  std::ranges::move(executor_->hindrances(), std::back_inserter(defects));
  return defects;
}

void SqlUpkeep::restore(std::span<const Part> parts) {
  executor_->run_script(script_to_make(parts));
}

std::optional<std::string> SqlUpkeep::adoption(Reader& reader, Migrate migrate) const {
  const std::vector<Part> found = parts_in(reader);
  if (!has_any_table(found, blueprint_)) return std::nullopt;
  return script_to_make(parts_to_adopt(found, blueprint_, migrate)) + blueprint_.records() +
         reseeding_script();
}

}  // namespace onceward::sqlite_dialect
