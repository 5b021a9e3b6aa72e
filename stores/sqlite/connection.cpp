#include "stores/sqlite/connection.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <onceward/error.hpp>
#include <thread>

#include "runtime/backend.hpp"
#include "runtime/text.hpp"

namespace onceward::sqlite {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

SQLite::Database connect(const ConnectionSettings& settings) {
  // The mutex lets another thread roll back while a handler holds the connection.
  const int flags =
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_FULLMUTEX | (settings.create ? SQLITE_OPEN_CREATE : 0);
  try {
    return SQLite::Database{settings.file, flags};
  } catch (const SQLite::Exception& error) {
    fail(error, settings.file);
  }
}

Connection& self(void* pointer) { return *static_cast<Connection*>(pointer); }

}  // namespace

Connection::Connection(const ConnectionSettings& settings)
    : busy_timeout_{settings.busy_timeout}, db_{connect(settings)} {
  sqlite3* const handle = db_.getHandle();
  sqlite3_busy_handler(
      handle, [](void* to, int tries) -> int { return self(to).wait_while_busy(tries); }, this);
  // A claim and its settle write the same pages, and a later checkpoint copies them only once.
  sql_.script(
      "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;"
      "PRAGMA journal_size_limit = 67108864");
  try {
    if (settings.on_connect) settings.on_connect(db_);
  } catch (const std::exception& error) {
    detail::refuse_failed_hook("on_connect", error);
  }

  // Once SQLite has rolled back by itself, each further write would commit on its own.
  sqlite3_commit_hook(
      handle, [](void* to) -> int { return !self(to).committing_ || self(to).condemned_; }, this);
  sqlite3_rollback_hook(handle, [](void* to) { self(to).rolled_back_ = true; }, this);
  // sqlite3_interrupt would also stop our ROLLBACK, for as long as the handler keeps a query open.
  constexpr int steps_between_checks = 1000;
  sqlite3_progress_handler(
      handle, steps_between_checks, [](void* to) -> int { return self(to).condemned_; }, this);
}

// SQLite's own pauses grow to 100 ms, and would seldom hit the gaps that a busy process leaves.
bool Connection::wait_while_busy(int tries) {
  if (tries == 0) busy_since_ = Clock::now();
  if (condemned_ || Clock::now() - busy_since_ >= busy_timeout_) return false;
  std::this_thread::sleep_for(std::min(tries + 1, 20) * 100us);
  return true;
}

void Connection::use_wal() {
  const Clock::time_point give_up = Clock::now() + busy_timeout_;
  committing_ = true;
  // The switch does not call the busy handler.
  for (std::string mode; mode != "wal";) {
    try {
      Query query = sql_.query("PRAGMA journal_mode = WAL");
      query.next();
      mode = query.text(0);
      if (mode != "wal")
        throw StoreError{"SQLite cannot use WAL mode there; use a file on a local disk"};
    } catch (const Contention&) {
      if (Clock::now() >= give_up) throw;
      std::this_thread::sleep_for(2ms);
    }
  }
  committing_ = false;
}

void Connection::begin(Durability durability) {
  if (durability != durability_) {
    sql_.script(durability == Durability::synced ? "PRAGMA synchronous = FULL"
                                                 : "PRAGMA synchronous = NORMAL");
    durability_ = durability;
  }
  sql_.execute("BEGIN IMMEDIATE");
  rolled_back_ = false;
}

void Connection::check_open() const {
  if (condemned_) detail::refuse_aborted();
  if (rolled_back_) detail::refuse_ended_early();
}

// In WAL mode SQLite would go on committing to a file that nobody else can open.
void Connection::check_in_place() const {
  int moved = 0;
  sqlite3_file_control(db_.getHandle(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved == 0) return;
  throw Unavailable{detail::excerpt(db_.getFilename(), limits::error_bytes) +
                    ": the file was moved, replaced or deleted while it was open; restart this "
                    "process"};
}

void Connection::commit() {
  check_open();
  check_in_place();
  committing_ = true;
  try {
    sql_.execute("COMMIT");
  } catch (const StoreError& error) {
    committing_ = false;
    if (db_.getExtendedErrorCode() != SQLITE_IOERR_FSYNC) throw;
    throw CommitUnknown{std::string{"the outcome of the commit is unknown: "} + error.what()};
  }
  committing_ = false;
}

bool Connection::roll_back() noexcept {
  sqlite3* const handle = db_.getHandle();
  // A query that the user's code left open would pin the WAL, and make the next BEGIN fail.
  for (sqlite3_stmt* statement = sqlite3_next_stmt(handle, nullptr); statement != nullptr;
       statement = sqlite3_next_stmt(handle, statement)) {
    if (sqlite3_stmt_busy(statement) != 0) sqlite3_reset(statement);
  }
  if (sqlite3_get_autocommit(handle) == 0) db_.tryExec("ROLLBACK");
  return sqlite3_get_autocommit(handle) != 0;
}

void Connection::condemn() noexcept {
  condemned_ = true;
  sqlite3_mutex* const mutex = sqlite3_db_mutex(db_.getHandle());
  sqlite3_mutex_enter(mutex);
  db_.tryExec("ROLLBACK");
  // Without this, a BEGIN from the handler could take the write lock again.
  db_.tryExec("PRAGMA query_only = ON");
  sqlite3_mutex_leave(mutex);
}

WriteTransaction::WriteTransaction(Writer& writer, Durability durability,
                                   const std::stop_token& abort)
    : writer_{&writer}, abort_{abort} {
  try {
    const Duration timeout = writer.settings_.busy_timeout;
    turn_ = writer.gate_.enter(timeout, abort);
    if (!turn_) {
      throw Contention{"another transaction of this process has held the write lock for over " +
                       format_duration(timeout)};
    }
    if (!writer.connection_) writer.connection_ = std::make_shared<Connection>(writer.settings_);
    connection_ = writer.connection_;
    if (abort.stop_possible()) {
      on_abort_.emplace(abort, [this] {
        connection_->condemn();
        pass_on(false);
      });
    }
    connection_->begin(durability);
  } catch (...) {
    end();
    if (abort.stop_requested()) detail::refuse_aborted();
    throw;
  }
}

WriteTransaction::~WriteTransaction() { end(); }

Statements& WriteTransaction::sql() const {
  connection_->check_open();
  return connection_->sql();
}

void WriteTransaction::commit() {
  if (abort_.stop_requested()) detail::refuse_aborted();
  connection_->commit();
}

void WriteTransaction::end() noexcept {
  // This waits for the callback, if it is running.
  on_abort_.reset();
  if (turn_) pass_on(!connection_ || connection_->roll_back());
}

void WriteTransaction::pass_on(bool keep_connection) noexcept {
  if (!keep_connection) writer_->connection_.reset();
  turn_.reset();
}

}  // namespace onceward::sqlite
