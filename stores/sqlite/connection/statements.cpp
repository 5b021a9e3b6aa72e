#include "stores/sqlite/connection/statements.hpp"

#include <onceward/error.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward::sqlite {

void fail(const SQLite::Exception& error, const std::string& file) {
  const std::string message = detail::excerpt(file, limits::error_bytes) + ": " + error.what();
  switch (error.getErrorCode() & 0xFF) {
    case SQLITE_BUSY:
      throw Contention{message + "; another connection is holding its write lock"};
    case SQLITE_FULL:
    case SQLITE_IOERR:
      throw Unavailable{message + "; check that its disk has room"};
    case SQLITE_READONLY:
      throw Unavailable{message + "; check the permissions of the file and its folder"};
    case SQLITE_CANTOPEN:
      throw StoreError{message + "; check that its folder exists and may be written"};
    case SQLITE_NOTADB:
      throw StoreError{message + "; give the path of a SQLite database, or of a new file"};
    default:
      throw StoreError{message};
  }
}

void Query::check(int result) const {
  if (result != SQLITE_OK) owner_->refuse(result);
}

bool Query::next() {
  const int result = sqlite3_step(statement_);
  if (result != SQLITE_ROW && result != SQLITE_DONE) owner_->refuse(result);
  return result == SQLITE_ROW;
}

std::string_view Query::text(int index) const {
  const auto* const text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, index));
  if (text == nullptr) return "";
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(statement_, index))};
}

std::optional<std::string> Query::optional_text(int index) const {
  if (is_null(index)) return std::nullopt;
  return std::string{text(index)};
}

// A null pointer would bind NULL.
void Query::bind(int index, std::string_view text) {
  check(sqlite3_bind_text64(statement_, index, text.empty() ? "" : text.data(), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(int index, Blob blob) {
  check(sqlite3_bind_blob64(statement_, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                            blob.bytes.size(), SQLITE_TRANSIENT));
}

void Query::bind(int index, const sqlite_dialect::Cells& cells) {
  for (const sqlite_dialect::Cell& cell : cells) {
    if (cell.is_integer()) {
      bind(index++, cell.integer());
    } else {
      bind(index++, cell.optional_text());
    }
  }
}

void Statements::rethrow(const SQLite::Exception& error) const {
  if (errors_ == detail::Errors::drivers) throw;
  fail(error, db_->getFilename());
}

void Statements::script(const std::string& sql) {
  try {
    db_->exec(sql);
  } catch (const SQLite::Exception& error) {
    rethrow(error);
  }
}

void Statements::refuse(int result) const {
  try {
    throw SQLite::Exception{db_->getHandle(), result};
  } catch (const SQLite::Exception& error) {
    rethrow(error);
  }
}

sqlite3_stmt& Statements::prepared(std::string_view sql) {
  if (const auto found = cache_.find(sql); found != cache_.end()) return *found->second->statement;
  auto prepared = std::make_unique<Prepared>(std::string{sql});
  sqlite3_stmt* statement = nullptr;
  const int result =
      sqlite3_prepare_v2(db_->getHandle(), prepared->sql.c_str(), -1, &statement, nullptr);
  if (result != SQLITE_OK) refuse(result);
  prepared->statement.reset(statement);
  const std::string_view key = prepared->sql;
  cache_.emplace(key, std::move(prepared));
  return *statement;
}

}  // namespace onceward::sqlite
