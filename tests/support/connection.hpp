#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

struct sqlite3;

namespace onceward::test {

enum class StoreKind : std::uint8_t { sqlite, postgres, d1 };

std::string to_string(StoreKind kind);

/// Values as text. SQL's NULL is the text `NULL`.
using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

/// `text` as an SQL string literal.
std::string literal(std::string_view text);

/// A client of the database that knows nothing of Onceward. It connects on first use, and again
/// after PostgreSQL has dropped it. `BEGIN` holds until `COMMIT` or `ROLLBACK`; D1 has none.
/// Thread-safe.
class Connection {
 public:
  /// `address` is what `--db` takes.
  Connection(StoreKind kind, std::string address);

  [[nodiscard]] StoreKind kind() const { return kind_; }

  /// What `--db` takes.
  [[nodiscard]] const std::string& address() const { return address_; }

  /// Runs one or more statements, and gives the rows of the last. Throws if one fails.
  Rows sql(const std::string& statements) const;

  /// The first value of each row.
  [[nodiscard]] std::vector<std::string> column(const std::string& query) const;

  /// The first value of the only row. Throws if there is not exactly one row.
  [[nodiscard]] std::string value(const std::string& query) const;
  [[nodiscard]] std::int64_t number(const std::string& query) const;

  /// `SELECT count(*) FROM <from>`, as in `count("outbox_events WHERE attempts > 1")`.
  [[nodiscard]] std::int64_t count(const std::string& from) const;

  void disconnect() const;

 private:
  StoreKind kind_;
  std::string address_;
  mutable std::mutex mutex_;
  mutable std::function<Rows(const std::string&)> run_;
};

/// Runs statements on a SQLite connection. Throws `SQLite::Exception`, as an application's would.
Rows run_on_sqlite(sqlite3* handle, const std::string& statements);

}  // namespace onceward::test
