#include <spdlog/fmt/fmt.h>

#include <array>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// In the order of `Change`: {1} ids, {2} the due time, {3} whether a row is leased. Triggers wake
// the rows' keys. With no fence, no earlier claim can settle a requeued row. A suspect stays one,
// so that it runs alone again. IS TRUE keeps the planner to the ids, whatever it believes about the
// number of dead letters.
constexpr std::array<std::string_view, 4> changes{R"(
  UPDATE {0}.outbox_events
  SET failed_at = NULL, attempts = 0, available_at = {2}, claimed_until = NULL, fence = NULL,
      expiries = 0, put_offs = 0
  WHERE id = ANY ({1}) AND (failed_at IS NOT NULL AND processed_at IS NULL) IS TRUE)",
                                                  R"(
  DELETE FROM {0}.outbox_events
  WHERE id = ANY ({1}) AND (failed_at IS NOT NULL AND processed_at IS NULL) IS TRUE)",
                                                  R"(
  UPDATE {0}.outbox_events SET available_at = {2}
  WHERE id = ANY ({1}) AND processed_at IS NULL AND failed_at IS NULL
    AND claimed_until IS NULL AND available_at > {2})",
                                                  R"(
  DELETE FROM {0}.outbox_events
  WHERE id = ANY ({1}) AND (processed_at IS NULL AND failed_at IS NULL) IS TRUE AND NOT {3})"};

constexpr std::string_view drop_rows = R"(
  DELETE FROM {0}.outbox_events WHERE id = ANY ({1}) AND processed_at IS NULL AND coalesce(subscriber, {2}) = {2})";

}  // namespace

std::int64_t PostgresOperations::change(Change change, std::span<const EventId> rows,
                                        Timestamp due) {
  return changed(execute(fmt::format(fmt::runtime(changes.at(static_cast<std::size_t>(change))),
                                     outbox_->schema, id_array(rows), milliseconds(due),
                                     is_leased(*outbox_, due))));
}

bool PostgresOperations::set_paused(std::string_view subscriber, bool paused,
                                    std::optional<EventId> by) {
  return changed(execute(fmt::format(
             "UPDATE {}.outbox_subscribers SET paused = {}, pause_reason = {} WHERE name = {}",
             outbox_->schema, paused, by ? literal(by->str()) : "NULL", literal(subscriber)))) > 0;
}

std::int64_t PostgresOperations::drop(std::string_view subscriber, std::span<const EventId> rows) {
  return changed(
      execute(fmt::format(drop_rows, outbox_->schema, id_array(rows), literal(subscriber))));
}

}  // namespace onceward::postgres
