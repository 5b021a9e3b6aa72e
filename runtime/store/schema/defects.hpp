#pragma once

#include <functional>
#include <onceward/doctor.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/store/schema/blueprint.hpp"

namespace onceward::detail {

/// Something that Onceward needs of a database, and that is not so.
struct Defect {
  std::string problem{};
  std::string cure{};
  /// The part that holds no data, and so can be made anew to cure it.
  std::optional<Part> restorable{};
  /// It is a right that this connection's role lacks, and another role may have.
  bool of_role = false;
};

/// Whose release has last migrated a database. A later one may have redefined any part.
enum class MigratedBy : std::uint8_t { this_release, later_release };

/// Where the parts that were `found` fall short of the blueprint. Further ones do no harm, but for
/// a column that an insert must fill.
std::vector<Defect> defects_in(std::span<const Part> found, const Blueprint& blueprint,
                               MigratedBy migrated_by = MigratedBy::this_release);

/// The same for the receipts tables of those slices that have one.
std::vector<Defect> defects_in_slices(
    std::span<const Part> found, const std::vector<std::string>& slices,
    const std::function<std::string(std::string_view)>& slice_sql);

std::vector<Part> restorable_parts(std::span<const Defect> defects);

bool has_any_table(std::span<const Part> found, const Blueprint& blueprint);

/// For a database that has tables of the blueprint but records no migration, as after a dump of
/// its schema alone: the parts to make before the migrations are recorded. Throws `UnfitDatabase`
/// if the tables are not this release's, or `migrate` forbids it.
std::vector<Part> parts_to_adopt(std::span<const Part> found, const Blueprint& blueprint,
                                 Migrate migrate);

Finding finding_of(const Defect& defect);

/// Throws `UnfitDatabase` if there are any.
void refuse_if_any(std::span<const Defect> defects);

}  // namespace onceward::detail
