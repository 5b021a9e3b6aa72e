#pragma once

#include <cstdint>
#include <functional>
#include <onceward/pending.hpp>
#include <onceward/store.hpp>
#include <onceward/subscription.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// A store whose database is chosen at run time, by its address. It includes no driver's header.
namespace onceward::any {

enum class Kind : std::uint8_t { sqlite, postgres, d1 };

/// As in `PostgreSQL`.
std::string_view to_string(Kind kind);

/// An address is a SQLite path, `postgres://USER@HOST/DATABASE` or `d1://ACCOUNT/DATABASE`.
/// Throws `InvalidInput` for anything else, for a path that is very likely a slip, and for a schema
/// on a database that has none. The message quotes no password.
Kind kind_of(const std::string& address, std::string_view schema = {});

/// Its types are never defined. Use `execute` in place of `tx.db()`.
struct Driver {
  struct Database;
  struct OwnTransaction;
};

using Store = onceward::Store<Driver>;
using Transaction = onceward::Transaction<Driver>;
using Call = onceward::Call<Driver>;
using Pending = onceward::Pending<Driver>;

struct Options {
  Migrate migrate = Migrate::automatically;
  /// On PostgreSQL, the schema of Onceward's tables.
  std::string schema{};
  /// As in `postgres::Options`. The other stores ignore it.
  std::optional<int> max_connections{};
  /// As in `d1::Options`. The other stores ignore it.
  std::optional<int> requests_per_window{};
};

/// Throws `InvalidInput` for a number that its store would refuse.
void validate(const Options& options);

/// Throws as `kind_of` and that store's `open` do. Its other options keep their defaults.
Store open(const std::string& address, const Options& options = {});

/// Runs one statement of yours in `tx`, and drops its rows. Each value is text or NULL. Write the
/// first as `?1` on SQLite and D1, and as `$1` on PostgreSQL. Throws what the driver does.
void execute(const AnyTransaction& tx, const std::string& sql,
             const std::vector<std::optional<std::string>>& values = {});

/// A statement as `execute` takes it, and its values for an event.
struct Statement {
  std::string sql;
  std::function<std::vector<std::optional<std::string>>(const Event&)> values;
};

/// Gives the subscription an `adds` handler that executes the statements. With `shared_commit`,
/// PostgreSQL gets those of many events at once, and middleware sees these as a batch.
void adds_sql(const Subscription<Driver, Event>& subscription, std::vector<Statement> statements);

/// As that store's `migration_sql`.
std::string migration_sql(Kind kind, int from = 0, const std::vector<std::string>& slices = {},
                          const std::string& schema = {});

}  // namespace onceward::any
