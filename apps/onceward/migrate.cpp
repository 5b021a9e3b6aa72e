#include "commands.hpp"
#include "database.hpp"
#include "message.hpp"
#include "output.hpp"

namespace onceward::cli {

void run_migrate(const Settings& settings, const MigrateFlags& flags) {
  for (const std::string& slice : flags.slices) {
    located("--slice: ", [&] { validate_slice(slice); });
  }
  const auto database = open_database(settings.address, Migrate::automatically);
  for (const std::string& slice : flags.slices) database->store().add_slice(slice);
  print("the database is up to date\n");
}

}  // namespace onceward::cli
