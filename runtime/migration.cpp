#include "runtime/migration.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::detail {

std::span<const Migration> missing_migrations(std::span<const Migration> known, SchemaState state,
                                              Migrate migrate) {
  const int newest = known.back().version;
  if (state.last_breaking > newest) {
    throw StoreError{fmt::format(
        "the database has migration {}, which older releases cannot run on, and this release "
        "knows only {}; upgrade Onceward",
        state.last_breaking, newest)};
  }
  if (state.version >= newest) return {};
  if (migrate == Migrate::never && state.version == 0) {
    throw StoreError{"the database has no Onceward tables; run `onceward migrate` to create them"};
  }
  if (migrate == Migrate::never) {
    throw StoreError{fmt::format(
        "the database is at migration {}, and this release needs {}; run `onceward migrate`",
        state.version, newest)};
  }
  return known.subspan(state.version);
}

}  // namespace onceward::detail
