#include "runtime/store/schema/defects.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

constexpr std::string_view migrations_table = "outbox_migrations";

/// SQL without all that a dump, a migration tool or a rename may change in it.
std::string essence_of(std::string_view sql) {
  std::string kept;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    if (sql.substr(at).starts_with("--")) at = std::min(sql.find('\n', at), sql.size() - 1);
    const auto c = static_cast<unsigned char>(sql[at]);
    if (std::isspace(c) != 0 || c == '"' || c == '`' || c == ';') continue;
    kept += static_cast<char>(std::tolower(c));
  }
  constexpr std::string_view optional = "ifnotexists";
  if (const std::size_t at = kept.find(optional); at != std::string::npos) {
    kept.erase(at, optional.size());
  }
  return kept;
}

bool is_same_part(const Part& left, const Part& right) {
  return left.kind == right.kind && left.table == right.table && left.name == right.name;
}

bool has_part(std::span<const Part> parts, const Part& wanted) {
  return std::ranges::any_of(parts, [&](const Part& part) { return is_same_part(part, wanted); });
}

bool has_table(std::span<const Part> parts, std::string_view table) {
  return has_part(parts, {.kind = Part::Kind::table, .table = std::string{table}});
}

std::string title_of(const Part& part) {
  constexpr std::array titles{"The table {0}", "The column {0}.{1}", "The primary key of {0}",
                              "The index {1}", "The trigger {1}",    "The function {1}",
                              "The type {1}"};
  return fmt::format(fmt::runtime(titles.at(static_cast<std::size_t>(part.kind))), part.table,
                     part.name);
}

/// Empty if it is as it should be.
std::string flaw_in(const Part& found, const Part& wanted, MigratedBy migrated_by) {
  if (!found.flaw.empty() || migrated_by == MigratedBy::later_release) return found.flaw;
  if (wanted.has_default && !found.has_default) return "has lost its default";
  if (found.not_null && !wanted.not_null) return "no longer takes NULL";
  if (found.definition.empty() || essence_of(found.definition) == essence_of(wanted.definition)) {
    return {};
  }
  return found.kind == Part::Kind::column ? "is now of the type " + excerpt(found.definition)
                                          : "has been changed";
}

std::string flaw_among(std::span<const Part> found, const Part& wanted, MigratedBy migrated_by) {
  std::string flaw = "is missing";
  // A user's function may have the name of one of ours.
  for (const Part& part : found) {
    if (!flaw.empty() && is_same_part(part, wanted)) flaw = flaw_in(part, wanted, migrated_by);
  }
  return flaw;
}

Defect defect_of(const Part& wanted, const std::string& flaw) {
  const std::string problem = fmt::format("{} {}.", title_of(wanted), flaw);
  if (wanted.kind == Part::Kind::table) {
    return {problem,
            "Undo that change, or restore the table from a backup. To start anew, drop every table "
            "of Onceward's and run `onceward migrate`."};
  }
  if (wanted.kind == Part::Kind::column || wanted.kind == Part::Kind::primary_key) {
    std::string statement = wanted.statement;
    std::ranges::replace(statement, '\n', ' ');
    return {problem, fmt::format("Undo that change. It must be `{}`.", statement)};
  }
  return {problem, "Run `onceward migrate` as the tables' owner, which makes it anew.", wanted};
}

bool must_be_filled(const Part& column, const Blueprint& blueprint) {
  return column.kind == Part::Kind::column && column.not_null && !column.has_default &&
         has_table(blueprint.parts(), column.table) && !has_part(blueprint.parts(), column);
}

}  // namespace

std::vector<Defect> defects_in(std::span<const Part> found, const Blueprint& blueprint,
                               MigratedBy migrated_by) {
  std::vector<Defect> defects;
  for (const Part& wanted : blueprint.parts()) {
    const bool went_with_its_table = wanted.kind != Part::Kind::table && !wanted.table.empty() &&
                                     !has_table(found, wanted.table);
    if (went_with_its_table) continue;
    const std::string flaw = flaw_among(found, wanted, migrated_by);
    if (!flaw.empty()) defects.push_back(defect_of(wanted, flaw));
  }
  for (const Part& part : found) {
    if (!must_be_filled(part, blueprint)) continue;
    defects.push_back({fmt::format("{} has a column {} that refuses NULL and has no default, so "
                                   "Onceward cannot insert its rows.",
                                   part.table, excerpt(part.name)),
                       "Give that column a default, or let it be NULL."});
  }
  return defects;
}

std::vector<Defect> defects_in_slices(
    std::span<const Part> found, const std::vector<std::string>& slices,
    const std::function<std::string(std::string_view)>& slice_sql) {
  std::string script;
  for (const std::string& slice : slices) {
    if (slice != default_slice && is_slice(slice) && has_table(found, slice + "_receipts")) {
      script += slice_sql(slice);
    }
  }
  return defects_in(found, Blueprint{script});
}

std::vector<Part> restorable_parts(std::span<const Defect> defects) {
  std::vector<Part> parts;
  for (const Defect& defect : defects) {
    if (defect.restorable) parts.push_back(*defect.restorable);
  }
  return parts;
}

bool has_any_table(std::span<const Part> found, const Blueprint& blueprint) {
  return std::ranges::any_of(blueprint.names(Part::Kind::table),
                             [&](const std::string& table) { return has_table(found, table); });
}

std::vector<Part> parts_to_adopt(std::span<const Part> found, const Blueprint& blueprint,
                                 Migrate migrate) {
  std::vector<Part> present{found.begin(), found.end()};
  std::vector<Part> missing;
  for (const Part& part : blueprint.parts()) {
    if (part.table != migrations_table || has_table(found, migrations_table)) continue;
    present.push_back(part);
    if (part.kind == Part::Kind::table) missing.push_back(part);
  }
  const std::vector<Defect> defects = defects_in(present, blueprint);
  const std::string problem =
      "The database has tables with Onceward's names, but outbox_migrations records no migration.";
  const auto lasting =
      std::ranges::find_if(defects, [](const Defect& defect) { return !defect.restorable; });
  if (lasting != defects.end()) {
    refuse_if_any(std::array{Defect{
        problem + " They are not this release's: " + lasting->problem,
        "If they come from an earlier release, copy the rows of outbox_migrations from that "
        "database. If they are your own, rename them, or give Onceward another schema or file."}});
  }
  if (migrate == Migrate::never) {
    refuse_if_any(std::array{Defect{problem + " A dump of the schema alone leaves it so.",
                                    "Run `onceward migrate`, which records them again."}});
  }
  std::ranges::move(restorable_parts(defects), std::back_inserter(missing));
  return missing;
}

Finding finding_of(const Defect& defect) {
  return {Finding::Kind::damaged, true, {}, defect.problem, defect.cure};
}

void refuse_if_any(std::span<const Defect> defects) {
  if (defects.empty()) return;
  std::vector<Finding> findings;
  std::ranges::transform(defects, std::back_inserter(findings), finding_of);
  throw UnfitDatabase{std::move(findings)};
}

}  // namespace onceward::detail

onceward::UnfitDatabase::UnfitDatabase(std::vector<Finding> findings)
    : StoreError{fmt::format("{} {}{}", findings.at(0).problem, findings[0].cure,
                             findings.size() > 1 ? fmt::format(" `onceward doctor` names {} more.",
                                                               findings.size() - 1)
                                                 : "")},
      findings_{std::make_shared<const std::vector<Finding>>(std::move(findings))} {}
