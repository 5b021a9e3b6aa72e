#include "meter.hpp"

#include <sqlite3.h>

#include <atomic>
#include <stdexcept>
#include <utility>

#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

std::atomic<std::int64_t> steps = 0;

int count_steps(unsigned /*event*/, void* /*context*/, void* statement, void* /*time*/) {
  steps += sqlite3_stmt_status(static_cast<sqlite3_stmt*>(statement), SQLITE_STMTSTATUS_VM_STEP, 1);
  return 0;
}

int watch(sqlite3* connection, char** /*error*/, const sqlite3_api_routines* /*api*/) {
  return sqlite3_trace_v2(connection, SQLITE_TRACE_PROFILE, count_steps, nullptr);
}

// Before version 15, counts show only some time after they are sent, but in that order.
void await_counts(const Connection& db) {
  const std::string scans =
      "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'outbox_versions'";
  const std::int64_t before = db.number(scans);
  Connection{db.kind(), db.address()}.sql("SELECT FROM outbox_versions");
  if (!eventually([&] { return db.number(scans) > before; })) {
    throw std::runtime_error{"PostgreSQL shows no new counts"};
  }
}

std::int64_t rows_read(const Connection& db) {
  db.sql(
      "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
      "WHERE datname = current_database() AND application_name = 'onceward'");
  await_counts(db);
  return db.number(R"(
    SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables
            WHERE relname IN ('outbox_events', 'outbox_keys'))
         + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes
            WHERE relname IN ('outbox_events', 'outbox_keys')))");
}

}  // namespace

Meter::Meter() { sqlite3_auto_extension(reinterpret_cast<void (*)()>(watch)); }

Meter::~Meter() { sqlite3_cancel_auto_extension(reinterpret_cast<void (*)()>(watch)); }

void Meter::leave_out(const std::function<void()>& insert) {
  const std::int64_t before = steps;
  insert();
  steps = before;
}

std::int64_t Meter::lap(const Connection& db) {
  const std::int64_t now = db.kind() == StoreKind::sqlite ? steps.load() : rows_read(db);
  return now - std::exchange(last_, now);
}

}  // namespace onceward::test
