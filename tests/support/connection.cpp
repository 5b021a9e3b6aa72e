#include "tests/support/connection.hpp"

#include <SQLiteCpp/Exception.h>
#include <libpq-fe.h>
#include <sqlite3.h>

#include <array>
#include <memory>
#include <stdexcept>

#include "tests/support/d1_server.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

using Run = std::function<Rows(const std::string&)>;

Run connect_sqlite(const std::string& file) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open(file.c_str(), &opened);
  const std::shared_ptr<sqlite3> handle{opened, sqlite3_close_v2};
  if (code != SQLITE_OK) throw SQLite::Exception{opened, code};
  sqlite3_busy_timeout(opened, static_cast<int>(patience.count()));
  return [handle](const std::string& sql) { return run_on_sqlite(handle.get(), sql); };
}

Rows rows_of(const PGresult* result) {
  Rows rows(PQntuples(result));
  for (int row = 0; row < PQntuples(result); ++row) {
    for (int column = 0; column < PQnfields(result); ++column) {
      const bool null = PQgetisnull(result, row, column) != 0;
      rows[row].emplace_back(null ? "NULL" : PQgetvalue(result, row, column));
    }
  }
  return rows;
}

Run connect_postgres(const std::string& url) {
  const std::shared_ptr<PGconn> handle{PQconnectdb(url.c_str()), PQfinish};
  PQsetNoticeProcessor(handle.get(), [](void*, const char*) {}, nullptr);
  return [handle](const std::string& sql) {
    // A server that has gone says why first, and only the second read meets the end of the stream.
    PQconsumeInput(handle.get());
    PQconsumeInput(handle.get());
    if (PQstatus(handle.get()) != CONNECTION_OK) PQreset(handle.get());
    if (PQstatus(handle.get()) != CONNECTION_OK) {
      throw std::runtime_error{PQerrorMessage(handle.get())};
    }
    const std::shared_ptr<PGresult> result{PQexec(handle.get(), sql.c_str()), PQclear};
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
      throw std::runtime_error{PQerrorMessage(handle.get())};
    }
    return rows_of(result.get());
  };
}

Row current_row(sqlite3_stmt* statement) {
  Row row;
  for (int column = 0; column < sqlite3_column_count(statement); ++column) {
    const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
    const auto bytes = static_cast<std::size_t>(sqlite3_column_bytes(statement, column));
    row.push_back(text == nullptr ? "NULL" : std::string{text, bytes});
  }
  return row;
}

}  // namespace

std::string to_string(StoreKind kind) {
  constexpr std::array names{"SQLite", "PostgreSQL", "D1"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string literal(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) quoted.append(letter == '\'' ? 2 : 1, letter);
  return quoted + '\'';
}

Rows run_on_sqlite(sqlite3* handle, const std::string& statements) {
  Rows rows;
  for (const char* rest = statements.c_str(); *rest != '\0';) {
    sqlite3_stmt* prepared = nullptr;
    int code = sqlite3_prepare_v2(handle, rest, -1, &prepared, &rest);
    const std::shared_ptr<sqlite3_stmt> statement{prepared, sqlite3_finalize};
    if (code != SQLITE_OK) throw SQLite::Exception{handle, code};
    if (prepared == nullptr) continue;
    rows.clear();
    while ((code = sqlite3_step(prepared)) == SQLITE_ROW) rows.push_back(current_row(prepared));
    if (code != SQLITE_DONE) throw SQLite::Exception{handle, code};
  }
  return rows;
}

Connection::Connection(StoreKind kind, std::string address)
    : kind_{kind}, address_{std::move(address)} {}

Rows Connection::sql(const std::string& statements) const {
  const std::scoped_lock lock{mutex_};
  try {
    if (kind_ == StoreKind::d1) return D1Server{address_}.sql(statements);
    if (!run_) {
      run_ = kind_ == StoreKind::sqlite ? connect_sqlite(address_) : connect_postgres(address_);
    }
    return run_(statements);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error{error.what() + ("\nin: " + statements.substr(0, 500))};
  }
}

std::vector<std::string> Connection::column(const std::string& query) const {
  std::vector<std::string> values;
  for (Row& row : sql(query)) values.push_back(std::move(row.at(0)));
  return values;
}

std::string Connection::value(const std::string& query) const {
  const std::vector<std::string> values = column(query);
  if (values.size() != 1) {
    throw std::runtime_error{"expected one row, not " + std::to_string(values.size()) + ": " +
                             query};
  }
  return values.front();
}

std::int64_t Connection::number(const std::string& query) const { return std::stoll(value(query)); }

std::int64_t Connection::count(const std::string& from) const {
  return number("SELECT count(*) FROM " + from);
}

void Connection::disconnect() const {
  const std::scoped_lock lock{mutex_};
  run_ = nullptr;
}

}  // namespace onceward::test
