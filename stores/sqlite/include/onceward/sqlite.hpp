#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <filesystem>
#include <functional>
#include <onceward/relay.hpp>
#include <onceward/store.hpp>

namespace onceward::sqlite {

struct Driver {
  using Database = SQLite::Database;
  using OwnTransaction = SQLite::Database;
};

using Store = onceward::Store<Driver>;
using Transaction = onceward::Transaction<Driver>;
using Call = onceward::Call<Driver>;
using Relay = onceward::Relay<Driver>;

struct Options {
  Migrate migrate = Migrate::automatically;
  /// How long a transaction waits for the write lock before it throws `Contention`.
  /// Keep it above the longest handler timeout.
  Duration busy_timeout = std::chrono::minutes{1};
  /// Runs on each new connection, for your own pragmas and functions. Leave the commit, rollback,
  /// progress and busy hooks alone: deadlines depend on them.
  std::function<void(SQLite::Database&)> on_connect{};
};

/// Opens the outbox in a SQLite file, in WAL mode with `synchronous=FULL`. Your own tables can be
/// in the same file. Throws `StoreError` if the file cannot be opened or is no database.
Store open(const std::filesystem::path& file, Options options = {});

}  // namespace onceward::sqlite
