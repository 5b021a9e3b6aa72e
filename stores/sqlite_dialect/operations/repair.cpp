#include <array>

#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// ?1 ids, ?2 the due time. Triggers wake the rows' keys. With no fence, no earlier claim can settle
// the row. A suspect stays one, so that it runs alone again.
constexpr std::string_view requeue_rows = R"(
  UPDATE outbox_events
  SET failed_at = NULL, attempts = 0, available_at = ?2, claimed_until = NULL, fence = NULL,
      expiries = 0, put_offs = 0
  WHERE id IN (SELECT value FROM json_each(?1)) AND failed_at IS NOT NULL AND +processed_at IS NULL)";

constexpr std::string_view discard_rows = R"(
  DELETE FROM outbox_events
  WHERE id IN (SELECT value FROM json_each(?1)) AND failed_at IS NOT NULL AND +processed_at IS NULL)";

constexpr std::string_view retry_rows = R"(
  UPDATE outbox_events SET available_at = ?2
  WHERE id IN (SELECT value FROM json_each(?1)) AND processed_at IS NULL AND failed_at IS NULL
    AND claimed_until IS NULL AND available_at > ?2)";

// ?2 now. {} whether the row is leased.
constexpr std::string_view withdraw_rows = R"(
  DELETE FROM outbox_events
  WHERE id IN (SELECT value FROM json_each(?1)) AND processed_at IS NULL AND failed_at IS NULL AND NOT {})";

constexpr std::string_view drop_rows = R"(
  DELETE FROM outbox_events
  WHERE id IN (SELECT value FROM json_each(?1)) AND processed_at IS NULL AND coalesce(subscriber, ?2) = ?2)";

template <class... Values>
std::int64_t write(Executor& executor, std::string_view statement, const Values&... values) {
  return executor.write(std::array{Sql{statement, values...}}, Executor::Loss::harmful);
}

}  // namespace

std::int64_t SqlOperations::change(Change change, std::span<const EventId> rows, Timestamp due) {
  if (change == Change::discard) return write(*executor_, discard_rows, id_list(rows));
  if (change == Change::withdraw) {
    return write(*executor_, fmt::format(withdraw_rows, is_leased("?2")), id_list(rows), due);
  }
  return write(*executor_, change == Change::requeue ? requeue_rows : retry_rows, id_list(rows),
               due);
}

bool SqlOperations::set_paused(std::string_view subscriber, bool paused,
                               std::optional<EventId> by) {
  return write(*executor_,
               "UPDATE outbox_subscribers SET paused = ?, pause_reason = ? WHERE name = ?", paused,
               by, subscriber) > 0;
}

std::int64_t SqlOperations::drop(std::string_view subscriber, std::span<const EventId> rows) {
  return write(*executor_, drop_rows, id_list(rows), subscriber);
}

}  // namespace onceward::sqlite_dialect
