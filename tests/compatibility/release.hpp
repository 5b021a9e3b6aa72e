#pragma once

#include <filesystem>

#include "tests/manual/page.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {

inline std::filesystem::path folder_of(const std::string& release) {
  return source_root / "tests/compatibility" / release;
}

/// Gives a new database what the release has stored.
inline void restore(const std::filesystem::path& folder, const TestDatabase& database) {
  if (database.kind() == StoreKind::sqlite) {
    copy_file(folder / "outbox.sqlite", database.address());
    return;
  }
  const Finished finished = run({postgres_tool("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1",
                                 "--file", folder / "postgres.sql", database.address()});
  INFO(finished.err);
  REQUIRE(finished.status == 0);
}

}  // namespace onceward::test
