#include "stores/sqlite_dialect/schema.hpp"

#include <spdlog/fmt/fmt.h>

#include <sstream>

#include "stores/d1/outbox.hpp"

namespace onceward::d1 {
namespace {

// A row that D1 only just accepts would have no room for its lease, and fail every claim.
// {0} a trigger, {1} what it comes before, {2} the rows that it is for, {3} the limit.
constexpr std::string_view limit_size = R"(
DROP TRIGGER IF EXISTS {0};
CREATE TRIGGER {0} BEFORE {1}
WHEN {2}length(CAST(NEW.payload AS BLOB)) + length(CAST(NEW.event_tag AS BLOB))
  + length(CAST(coalesce(NEW.headers, '') AS BLOB))
  + length(CAST(coalesce(NEW.ordering_key, '') AS BLOB)) > {3}
BEGIN
  SELECT RAISE(ABORT, 'the event is over the limit of {3} bytes');
END;
)";

std::string size_limits() {
  const auto trigger = [](std::string_view name, std::string_view change, std::string_view only) {
    return fmt::format(limit_size, name, change, only, limits::event_bytes);
  };
  // An event for `on_dead` has a subscriber, and may use some of that room.
  return "\n-- Onceward: room in each row for its failures" +
         trigger("outbox_events_fit", "INSERT ON outbox_events", "NEW.subscriber IS NULL AND ") +
         trigger("outbox_timers_set_fit", "INSERT ON outbox_timers", "") +
         trigger("outbox_timers_replaced_fit", "UPDATE ON outbox_timers", "");
}

// The API splits a script into statements with a parser that is not SQLite's. It is given no
// comment that holds a quote or a semicolon.
std::string without_prose(const std::string& script) {
  std::istringstream lines{script};
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = std::min(line.find_first_not_of(' '), line.size());
    if (line.compare(start, 2, "--") != 0 || line.starts_with("-- Onceward: ")) kept += line + '\n';
  }
  return kept;
}

// Runs the script that `plan` gives, until that is empty. It fails whole if another process was
// first, or if it is repeated after a lost reply, and then there is a new plan.
template <class Plan>
void create(Database& database, const Plan& plan) {
  for (std::string script = plan(); !script.empty();) {
    try {
      database.run_script(script);
      return;
    } catch (const BatchRefused& error) {
      if (std::exchange(script, plan()) != script) continue;
      check_triggers_were_whole(error, sqlite_dialect::schema_state(database).version);
      throw;
    }
  }
}

}  // namespace

std::string migration_sql(int from, const std::vector<std::string>& slices) {
  std::string script = detail::migration_script(sqlite_dialect::migrations(), from, slices,
                                                sqlite_dialect::slice_sql);
  if (from < sqlite_dialect::migrations().back().version) {
    script += size_limits();
  }
  return without_prose(script);
}

void migrate(Database& database, const sqlite_dialect::SqlUpkeep& upkeep, Migrate migrate) {
  create(database, [&] {
    return script_to_migrate(database, upkeep, migrate,
                             [](int from) { return migration_sql(from); });
  });
}

void ensure_slice(Database& database, std::string_view slice, Migrate migrate) {
  create(database, [&] {
    const bool missing = sqlite_dialect::must_create_slice(database, slice, migrate);
    return missing ? sqlite_dialect::slice_sql(slice) : "";
  });
}

}  // namespace onceward::d1
