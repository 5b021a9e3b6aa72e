#include "stores/sqlite/connection/statements.hpp"

#include <sqlite3.h>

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

bool Query::next() {
  try {
    return statement_->executeStep();
  } catch (const SQLite::Exception& error) {
    owner_->rethrow(error);
  }
}

std::string_view Query::text(int index) const {
  const SQLite::Column value = column(index);
  const char* const characters = value.getText();
  return {characters, static_cast<std::size_t>(value.getBytes())};
}

std::optional<std::string> Query::optional_text(int index) const {
  if (is_null(index)) return std::nullopt;
  return std::string{text(index)};
}

void Query::bind(int index, Blob blob) {
  // A null pointer would bind NULL.
  const void* const bytes = blob.bytes.empty() ? "" : blob.bytes.data();
  statement_->bind(index, bytes, static_cast<int>(blob.bytes.size()));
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

SQLite::Statement& Statements::prepared(std::string_view sql) {
  if (const auto found = cache_.find(sql); found != cache_.end()) return *found->second;
  try {
    auto statement = std::make_unique<SQLite::Statement>(*db_, std::string{sql});
    const std::string_view key = statement->getQuery();
    return *(cache_[key] = std::move(statement));
  } catch (const SQLite::Exception& error) {
    rethrow(error);
  }
}

}  // namespace onceward::sqlite
