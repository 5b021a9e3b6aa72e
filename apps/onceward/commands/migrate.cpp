#include <onceward/doctor.hpp>
#include <onceward/validate.hpp>
#include <onceward/wording.hpp>
#include <tuple>

#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/commands/flags.hpp"
#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

/// What opening the database is going to do to its tables, if they are of an older release.
std::optional<std::string> upgrade_ahead(const Settings& settings) {
  try {
    std::ignore = settings.open(Migrate::never);
  } catch (const SchemaBehind& behind) {
    return "from migration " + std::to_string(behind.version()) + " to " +
           std::to_string(behind.needed());
  } catch (const Unavailable&) {
    throw;
  } catch (const StoreError&) {
    // Ignored: migrating either cures it, or fails in the same way.
  }
  return std::nullopt;
}

}  // namespace

void run_migrate(const Settings& settings, const MigrateFlags& flags) {
  for (const std::string& slice : flags.slices) {
    located("--slice: ", [&] { validate_slice(slice); });
  }
  if (flags.from && !flags.print) {
    throw InvalidInput{"--from goes with --print; without it, migrate finds the version by itself"};
  }
  if (flags.print) {
    const int from = flags.from ? read_count("--from", *flags.from, 0) : 0;
    print(any::migration_sql(settings.database.kind, from, flags.slices, settings.database.schema));
    return;
  }
  const std::optional<std::string> upgrade = upgrade_ahead(settings);
  any::Store store = settings.open(Migrate::automatically);
  if (upgrade) print("upgraded the tables " + *upgrade + "\n");
  for (const std::string& problem : mend(store))
    print(printable(problem) + " That is mended now.\n");
  for (const std::string& slice : flags.slices) store.add_slice(slice);
  print("the database is up to date\n");
}

}  // namespace onceward::cli
