#pragma once

#include <SQLiteCpp/Database.h>
#include <sqlite3.h>

#include <memory>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "runtime/store/backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite {

/// Throws one of Onceward's own statements' errors as `StoreError` or one of its kinds.
[[noreturn]] void fail(const SQLite::Exception& error, const std::string& file);

struct Blob {
  std::string_view bytes;
};

class Statements;

/// One execution of a prepared statement. Throws `StoreError`. It calls SQLite itself, as a
/// `SQLite::Column` for each value would take a tenth of a claim's time.
class Query {
 public:
  template <class... Values>
  Query(sqlite3_stmt& statement, const Statements& owner, const Values&... values)
      : statement_{&statement}, owner_{&owner} {
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query() { sqlite3_reset(statement_); }

  /// Moves to the next row, if there is one.
  bool next();

  /// As `SQLITE_BLOB`. Reading a column as another type changes this.
  [[nodiscard]] int type(int index) const { return sqlite3_column_type(statement_, index); }
  [[nodiscard]] bool is_null(int index) const { return type(index) == SQLITE_NULL; }
  [[nodiscard]] std::int64_t integer(int index) const {
    return sqlite3_column_int64(statement_, index);
  }
  /// Empty for NULL. Valid until `next`.
  [[nodiscard]] std::string_view text(int index) const;
  [[nodiscard]] std::optional<std::string> optional_text(int index) const;

 private:
  void check(int result) const;

  void bind(int index, const std::string& text) { bind(index, std::string_view{text}); }
  void bind(int index, std::string_view text);
  void bind(int index, const EventId& id) { bind(index, id.str()); }
  void bind(int index, Duration duration) { bind(index, duration.count()); }
  void bind(int index, Timestamp time) { bind(index, time.time_since_epoch()); }
  void bind(int index, Blob blob);
  /// All parameters from `index` on.
  void bind(int index, const sqlite_dialect::Cells& cells);

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void bind(int index, Number number) {
    check(sqlite3_bind_int64(statement_, index, static_cast<std::int64_t>(number)));
  }

  template <class Value>
  void bind(int index, const std::optional<Value>& value) {
    if (value) {
      bind(index, *value);
    } else {
      check(sqlite3_bind_null(statement_, index));
    }
  }

  sqlite3_stmt* statement_;
  const Statements* owner_;
};

/// Runs Onceward's statements on a connection, and prepares each only once.
class Statements {
 public:
  explicit Statements(SQLite::Database& db, detail::Errors errors = detail::Errors::oncewards)
      : db_{&db}, errors_{errors} {}

  [[nodiscard]] SQLite::Database& db() const { return *db_; }

  template <class... Values>
  Query query(std::string_view sql, const Values&... values) {
    return Query{prepared(sql), *this, values...};
  }

  /// Gives the number of rows changed.
  template <class... Values>
  int execute(std::string_view sql, const Values&... values) {
    query(sql, values...).next();
    return db_->getChanges();
  }

  /// Runs statements that are not worth keeping prepared.
  void script(const std::string& sql);

  /// Inside a catch block: throws `error` as this connection's user is to get it.
  [[noreturn]] void rethrow(const SQLite::Exception& error) const;
  /// The same for what a call has just returned.
  [[noreturn]] void refuse(int result) const;

 private:
  struct Prepared {
    std::string sql;
    std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement{nullptr, sqlite3_finalize};
  };

  sqlite3_stmt& prepared(std::string_view sql);

  SQLite::Database* db_;
  detail::Errors errors_;
  /// The key is the statement's own copy of its text.
  std::unordered_map<std::string_view, std::unique_ptr<Prepared>> cache_;
};

}  // namespace onceward::sqlite
