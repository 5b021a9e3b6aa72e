#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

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

/// One execution of a prepared statement. Throws `StoreError`.
class Query {
 public:
  template <class... Values>
  Query(SQLite::Statement& statement, const Statements& owner, const Values&... values)
      : statement_{&statement}, owner_{&owner} {
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query() { statement_->tryReset(); }

  /// Moves to the next row, if there is one.
  bool next();

  [[nodiscard]] SQLite::Column column(int index) const { return statement_->getColumn(index); }
  [[nodiscard]] bool is_null(int index) const { return statement_->isColumnNull(index); }
  [[nodiscard]] std::int64_t integer(int index) const { return column(index).getInt64(); }
  /// Empty for NULL. Valid until `next`.
  [[nodiscard]] std::string_view text(int index) const;
  [[nodiscard]] std::optional<std::string> optional_text(int index) const;

 private:
  void bind(int index, const std::string& text) { statement_->bind(index, text); }
  void bind(int index, std::string_view text) { bind(index, std::string{text}); }
  void bind(int index, const EventId& id) { bind(index, id.str()); }
  void bind(int index, Duration duration) { bind(index, duration.count()); }
  void bind(int index, Timestamp time) { bind(index, time.time_since_epoch()); }
  void bind(int index, Blob blob);
  /// All parameters from `index` on.
  void bind(int index, const sqlite_dialect::Cells& cells);

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void bind(int index, Number number) {
    statement_->bind(index, static_cast<std::int64_t>(number));
  }

  template <class Value>
  void bind(int index, const std::optional<Value>& value) {
    if (value) {
      bind(index, *value);
    } else {
      statement_->bind(index);
    }
  }

  SQLite::Statement* statement_;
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

 private:
  SQLite::Statement& prepared(std::string_view sql);

  SQLite::Database* db_;
  detail::Errors errors_;
  /// The key is the statement's own copy of its text.
  std::unordered_map<std::string_view, std::unique_ptr<SQLite::Statement>> cache_;
};

}  // namespace onceward::sqlite
