#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <filesystem>
#include <functional>
#include <onceward/pending.hpp>
#include <onceward/store.hpp>
#include <string>
#include <vector>

namespace onceward::sqlite {

struct Driver {
  using Database = SQLite::Database;
  using OwnTransaction = SQLite::Database;
};

using Store = onceward::Store<Driver>;
using Transaction = onceward::Transaction<Driver>;
using Call = onceward::Call<Driver>;
using Pending = onceward::Pending<Driver>;

struct Options {
  Migrate migrate = Migrate::automatically;
  /// How long a transaction waits for the write lock before it throws `Contention`.
  /// Keep it above the longest handler timeout.
  Duration busy_timeout = std::chrono::minutes{1};
  /// Runs on each new connection, for your own pragmas, functions and attached databases. Only what
  /// it sets outlives a transaction. Foreign keys are on before it runs. Onceward replaces the
  /// commit, rollback, progress and busy hooks afterwards, as deadlines depend on them.
  std::function<void(SQLite::Database&)> on_connect{};
};

/// Opens the outbox in a SQLite file, in WAL mode with `synchronous=FULL`. Your own tables can be
/// in the same file. A new file has no rights for other users, and an existing one keeps its mode.
/// Throws `StoreError` if the file cannot be opened or is no database.
Store open(const std::filesystem::path& file, Options options = {});

/// The SQL that takes a database from migration `from`, or 0 for a new one, to this release's, and
/// creates the slices' receipts tables. Run it in one transaction. Throws `InvalidInput`.
std::string migration_sql(int from = 0, const std::vector<std::string>& slices = {});

}  // namespace onceward::sqlite
