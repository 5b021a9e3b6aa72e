#pragma once

#include <functional>
#include <onceward/pending.hpp>
#include <onceward/store.hpp>
#include <pqxx/pqxx>
#include <string>
#include <vector>

namespace onceward::postgres {

struct Driver {
  using Database = pqxx::work;
  using OwnTransaction = pqxx::transaction_base;
};

using Store = onceward::Store<Driver>;
using Transaction = onceward::Transaction<Driver>;
using Call = onceward::Call<Driver>;
using Pending = onceward::Pending<Driver>;

struct Options {
  Migrate migrate = Migrate::automatically;
  /// The schema of Onceward's tables, if not the connection's current one.
  /// It does not change the `search_path` of your own statements.
  std::string schema{};
  /// The most connections at once, and at least 3. A few are kept for claims, settles and waking.
  /// Handlers leave a fifth of the rest to your own transactions, and one subscriber takes about
  /// half at most. Connections that have been idle for 30 s are closed, except the last.
  int max_connections = 24;
  /// How long to wait for a free connection, or for the reply to a claim, a settle or a commit.
  Duration wait_timeout = std::chrono::seconds{30};
  /// Runs on each new connection, for your own settings, role and prepared statements. Only the
  /// settings that it makes outlive a transaction. PostgreSQL cannot list custom ones, such as
  /// `app.region`, so write their whole names in its statements, their parameters or its functions.
  std::function<void(pqxx::connection&)> on_connect{};
};

/// Opens the outbox in a PostgreSQL database. `url` is anything that libpq takes; given several
/// hosts, it finds the one that accepts writes. Throws `Unavailable` if no server answers,
/// `StoreError` if one refuses, and `InvalidInput` for a malformed URL.
Store open(std::string url, Options options = {});

/// The same, asking for the URL before each new connection, for passwords that rotate.
Store open(std::function<std::string()> url, Options options = {});

/// The SQL that takes a database from migration `from`, or 0 for a new one, to this release's, and
/// creates the slices' receipts tables. Run it in one transaction. Throws `InvalidInput`.
std::string migration_sql(int from = 0, const std::vector<std::string>& slices = {},
                          const std::string& schema = {});

}  // namespace onceward::postgres
