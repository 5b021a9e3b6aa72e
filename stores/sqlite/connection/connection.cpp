#include "stores/sqlite/connection/connection.hpp"

#include <spdlog/fmt/fmt.h>
#include <sqlite3.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <onceward/error.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/store/backend.hpp"

namespace onceward::sqlite {
namespace {

using namespace std::chrono_literals;

// A claim and its settle write the same pages, and a later checkpoint copies them only once.
constexpr int pages_between_checkpoints = 4000;
/// A WAL that starts anew is cut to this.
constexpr std::uintmax_t kept_wal_bytes = std::uintmax_t{64} << 20U;
constexpr int never = std::numeric_limits<int>::max();
constexpr int synchronous_normal = 1;

SQLite::Database connect(const ConnectionSettings& settings) {
  // The mutex lets another thread roll back while a handler holds the connection.
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_FULLMUTEX;
  try {
    return SQLite::Database{settings.file, flags};
  } catch (const SQLite::Exception& error) {
    fail(error, settings.file);
  }
}

/// Keeps other threads off a connection.
class Exclusive {
 public:
  explicit Exclusive(const SQLite::Database& db) : mutex_{sqlite3_db_mutex(db.getHandle())} {
    sqlite3_mutex_enter(mutex_);
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { sqlite3_mutex_leave(mutex_); }

 private:
  sqlite3_mutex* mutex_;
};

Connection& self(void* pointer) { return *static_cast<Connection*>(pointer); }

}  // namespace

Connection::Connection(const ConnectionSettings& settings)
    : settings_{settings}, db_{connect(settings)} {
  sqlite3* const handle = db_.getHandle();
  set_hooks();
  sql_.script(
      fmt::format("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
                  "PRAGMA journal_size_limit = {}",
                  kept_wal_bytes));
  sqlite3_wal_autocheckpoint(handle, never);
  try {
    if (settings.on_connect) settings.on_connect(db_);
  } catch (const std::exception& error) {
    detail::refuse_failed_hook("on_connect", error);
  }

  const auto number = [&](std::string_view pragma) {
    Query query = sql_.query(pragma);
    return query.next() ? static_cast<int>(query.integer(0)) : 0;
  };
  synchronous_ = number("PRAGMA synchronous");
  own_busy_timeout_ms_ = number("PRAGMA busy_timeout");
  checkpoint_pages_ = number("PRAGMA wal_autocheckpoint");
  if (checkpoint_pages_ == never) checkpoint_pages_ = pages_between_checkpoints;
  set_hooks();

  // Once SQLite has rolled back by itself, each further write would commit on its own.
  sqlite3_commit_hook(
      handle, [](void* to) -> int { return !self(to).committing_ || self(to).condemned_; }, this);
  sqlite3_rollback_hook(handle, [](void* to) { self(to).rolled_back_ = true; }, this);
  // sqlite3_interrupt would also stop our ROLLBACK, for as long as the handler keeps a query open.
  constexpr int steps_between_checks = 1000;
  sqlite3_progress_handler(
      handle, steps_between_checks, [](void* to) -> int { return self(to).condemned_; }, this);
}

// A pragma replaces each of these.
void Connection::set_hooks() {
  sqlite3* const handle = db_.getHandle();
  if (own_busy_timeout_ms_ > 0) {
    sqlite3_busy_timeout(handle, own_busy_timeout_ms_);
  } else {
    sqlite3_busy_handler(
        handle, [](void* to, int tries) -> int { return self(to).wait_while_busy(tries); }, this);
  }
  if (checkpoint_pages_ == 0) return;
  // It takes the place of SQLite's automatic checkpoints.
  sqlite3_wal_hook(
      handle,
      [](void* to, sqlite3* /*db*/, const char* /*schema*/, int pages) {
        self(to).wal_is_full_ |= pages >= self(to).checkpoint_pages_;
        return SQLITE_OK;
      },
      this);
}

// SQLite's own pauses grow to 100 ms, and would seldom hit the gaps that a busy process leaves.
bool Connection::wait_while_busy(int tries) {
  if (tries == 0) busy_since_ = settings_.env->now();
  if (condemned_ || impatient_ || settings_.env->now() - busy_since_ >= settings_.busy_timeout)
    return false;
  return settings_.env->sleep(std::min(tries + 1, 20) * 100us, give_up_);
}

void Connection::use_wal() {
  const detail::SteadyTime give_up = settings_.env->now() + settings_.busy_timeout;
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
      if (settings_.env->now() >= give_up) throw;
      settings_.env->sleep(2ms);
    }
  }
  committing_ = false;
}

void Connection::sort_in_files() {
  char* name = nullptr;
  sqlite3_file_control(db_.getHandle(), "main", SQLITE_FCNTL_TEMPFILENAME,
                       static_cast<void*>(&name));
  const std::unique_ptr<char, decltype(&sqlite3_free)> owned{name, sqlite3_free};
  if (name != nullptr && *name != '\0') sql_.script("PRAGMA temp_store = FILE");
}

void Connection::begin(Durability durability, Locking locking, const std::stop_token& give_up) {
  give_up_ = give_up;
  baseline_.take_once();
  if (durability != durability_) {
    const int unsynced = std::min(synchronous_, synchronous_normal);
    sql_.script(fmt::format("PRAGMA synchronous = {}",
                            durability == Durability::synced ? synchronous_ : unsynced));
    durability_ = durability;
  }
  if (locking == Locking::at_once && checkpoint_is_due()) {
    sql_.execute("BEGIN IMMEDIATE");
    checkpoint();
  }
  sql_.execute(locking == Locking::at_once ? "BEGIN IMMEDIATE" : "BEGIN DEFERRED");
  rolled_back_ = false;
}

// The hook hears only of our own writes, and others may leave their checkpoints to us. A checkpoint
// does not shrink the file, so one that is large but has not grown gets a checkpoint once a minute.
void Connection::measure_wal() {
  std::error_code missing;
  const std::uintmax_t wal_bytes = std::filesystem::file_size(wal_path(), missing);
  if (missing) return;
  if (wal_bytes < checkpointed_wal_bytes_) checkpointed_wal_bytes_ = 0;
  const detail::SteadyTime now = settings_.env->now();
  const std::uintmax_t known_bytes = now < next_idle_checkpoint_ ? checkpointed_wal_bytes_ : 0;
  if (wal_bytes <= known_bytes + kept_wal_bytes) return;
  wal_is_full_ = true;
  checkpointed_wal_bytes_ = wal_bytes;
  next_idle_checkpoint_ = now + 1min;
}

// The connection is made first, as `on_connect` may need the write lock.
bool Connection::checkpoint_is_due() {
  if (!wal_is_full_ || checkpointer_) return wal_is_full_;
  try {
    checkpointer_ = std::make_unique<Connection>(settings_);
  } catch (const StoreError&) {
    // Ignored: the WAL is safe as it is, and the next transaction tries again.
  }
  return checkpointer_ != nullptr;
}

// Inside an empty transaction, which it ends. Before 3.51.3, a checkpoint corrupts the file if
// another connection's commit resets the WAL just as it starts, so the write lock must be held. A
// FULL checkpoint would wait for readers, and goes on without that lock if it is busy. A PASSIVE
// one waits for nobody, but cannot run on the connection that holds the lock.
void Connection::checkpoint() {
  wal_is_full_ = false;
  // That keeps `condemn` from giving the lock up meanwhile.
  const Exclusive exclusive{db_};
  if (condemned_) return;
  // If it fails, the next commit finds the WAL full again.
  checkpointer_->db_.tryExec("PRAGMA wal_checkpoint(PASSIVE)");
  db_.tryExec("ROLLBACK");
}

void Connection::close_queries() const noexcept {
  sqlite3* const handle = db_.getHandle();
  for (sqlite3_stmt* statement = sqlite3_next_stmt(handle, nullptr); statement != nullptr;
       statement = sqlite3_next_stmt(handle, statement)) {
    if (sqlite3_stmt_busy(statement) != 0) sqlite3_reset(statement);
  }
}

void Connection::end_handler() {
  check_open();
  // Switching `defer_foreign_keys` off would make SQLite forget these.
  int violations = 0;
  int highest = 0;
  sqlite3_db_status(db_.getHandle(), SQLITE_DBSTATUS_DEFERRED_FKS, &violations, &highest, 0);
  if (violations > 0) {
    fail(SQLite::Exception{"FOREIGN KEY constraint failed", SQLITE_CONSTRAINT}, db_.getFilename());
  }
  restore_settings();
}

void Connection::restore_settings() {
  if (baseline_.may_have_changed()) {
    close_queries();
    reusable_ &= baseline_.restore();
  }
  set_hooks();
}

void Connection::check_open() const {
  if (condemned_) detail::refuse_aborted();
  if (rolled_back_) detail::refuse_ended_early();
}

// In WAL mode SQLite would go on committing to a file that nobody else can open.
void Connection::check_in_place() const {
  int moved = 0;
  sqlite3_file_control(db_.getHandle(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  const auto refuse = [&](std::string_view what) {
    throw Unavailable{
        fmt::format("{}: {} was moved, replaced or deleted while it was open; restart this process",
                    detail::excerpt(db_.getFilename(), limits::error_bytes), what)};
  };
  if (moved != 0) refuse("the file");
  if (settings_.wal->was_replaced(wal_path())) refuse("its -wal file");
}

const char* Connection::wal_path() const {
  return sqlite3_filename_wal(sqlite3_db_filename(db_.getHandle(), "main"));
}

void Connection::commit() {
  end_handler();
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
  if (durability_ == Durability::unsynced && checkpoint_pages_ != 0) measure_wal();
  // If another writer has the lock by now, the checkpoint is left to the next transaction.
  if (!checkpoint_is_due()) return;
  impatient_ = true;
  if (db_.tryExec("BEGIN IMMEDIATE") == SQLITE_OK) checkpoint();
  impatient_ = false;
}

bool Connection::roll_back() noexcept {
  sqlite3* const handle = db_.getHandle();
  // A query that the user's code left open would pin the WAL, and make the next BEGIN fail.
  close_queries();
  // Outside a transaction, the user's code could change it.
  if (rolled_back_) durability_.reset();
  if (sqlite3_get_autocommit(handle) == 0) db_.tryExec("ROLLBACK");
  if (condemned_ || sqlite3_get_autocommit(handle) == 0) return false;
  try {
    restore_settings();
  } catch (const std::exception&) {
    return false;
  }
  return reusable_;
}

void Connection::condemn() noexcept {
  condemned_ = true;
  const Exclusive exclusive{db_};
  db_.tryExec("ROLLBACK");
  // Without this, a BEGIN from the handler could take the write lock again.
  db_.tryExec("PRAGMA query_only = ON");
}

}  // namespace onceward::sqlite
