#pragma once

#include <onceward/any_store.hpp>
#include <optional>
#include <string>

#include "apps/onceward/config/config.hpp"

namespace onceward::cli {

/// The options that every subcommand takes.
struct CommonFlags {
  std::optional<std::string> db{};
  std::optional<std::string> schema{};
  std::optional<std::string> config{};
};

/// Where the outbox is.
struct Database {
  any::Kind kind{};
  std::string address{};  ///< A path, or a URL that may hold a password.
  std::string schema{};
};

struct Settings {
  Database database{};
  Config config{};

  [[nodiscard]] any::Store open(Migrate migrate) const {
    any::Options options = config.store;
    options.migrate = migrate;
    options.schema = database.schema;
    return any::open(database.address, options);
  }
};

/// Reads the worker's file, if there is one, and picks the database: `--db`, else `ONCEWARD_DB`,
/// else the file's `db`, else `onceward.db`. Throws `InvalidInput`, also where that is very likely
/// not the database that was meant.
Settings resolve(const CommonFlags& flags);

}  // namespace onceward::cli
