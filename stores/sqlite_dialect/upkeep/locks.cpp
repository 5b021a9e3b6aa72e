#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite_dialect {

std::optional<detail::Lockout> SqlUpkeep::lockout(detail::Lockout::Stops what) {
  if (what == detail::Lockout::Stops::reads) return std::nullopt;
  const std::optional<Duration> held = executor_->stays_locked(detail::lockout_time);
  if (!held) return std::nullopt;
  return detail::Lockout{
      "Another connection has held the write lock for " + format_duration(*held) +
          " or longer. Nothing can be appended or delivered meanwhile.",
      "End its transaction. It may be in a sqlite3 shell, a database browser, or a program that "
      "hangs or is frozen. `fuser FILE` lists the processes that have the file open."};
}

}  // namespace onceward::sqlite_dialect
