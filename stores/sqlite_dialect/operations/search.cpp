#include <spdlog/fmt/fmt.h>

#include <array>
#include <limits>

#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

// In the order of `Selection::Rows`.
constexpr std::array<std::string_view, 11> kinds_of_row{
    "true",
    "processed_at IS NULL AND failed_at IS NULL AND NOT leased",
    "processed_at IS NULL AND failed_at IS NULL AND leased",
    "processed_at IS NOT NULL",
    "processed_at IS NULL AND failed_at IS NOT NULL",
    "processed_at IS NULL AND failed_at IS NULL AND claimed_until IS NULL AND available_at > ?1"
    " AND (attempts > 0 OR put_offs > 0)",
    "processed_at IS NULL AND failed_at IS NULL AND claimed_until IS NULL AND available_at > ?1"
    " AND NOT (attempts > 0 OR put_offs > 0)",
    "ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL",
    "id IN (SELECT value FROM json_each(?2)) AND coalesce(subscriber, processed_at, failed_at) IS "
    "NULL",
    "processed_at IS NULL",
    "subscriber IS NOT NULL"};

// What `read_row` takes. {0} whether the row is leased, {1} the characters of an error.
constexpr std::string_view row_columns = R"(
  rowid, id, coalesce(origin_id, id), event_tag, ordering_key, subscriber, {0} AS leased, attempts,
  created_at, available_at, processed_at, failed_at, substr(last_error, 1, {1}), attempts > 0 OR put_offs > 0,
  group_key)";
constexpr int row_column_count = 15;

constexpr std::string_view select_first_in_line = R"(
  SELECT {} FROM outbox_events INDEXED BY outbox_events_keyed
  WHERE lane = ?2 AND ordering_key = ?3 AND position IS NOT NULL AND processed_at IS NULL
  ORDER BY position LIMIT 1)";

// ?10 and ?11 the rowids to stay between, ?12 rows, ?13 the characters of an error.
constexpr std::string_view select_rows = R"(
  SELECT {columns}
  FROM outbox_events {index}
  WHERE rowid > ?10 AND rowid < ?11 AND {kind} AND {selected}
    AND (?7 IS NULL OR subscriber = ?7
         OR (subscriber IS NULL AND processed_at IS NULL AND failed_at IS NULL AND EXISTS (
           SELECT 1 FROM outbox_subscriptions p WHERE p.subscriber = ?7 AND {matches})))
  ORDER BY rowid {direction} LIMIT ?12)";

constexpr std::string_view select_body = R"(
  SELECT substr(CAST(payload AS BLOB), 1, ?2), length(CAST(payload AS BLOB)),
    substr(CAST(headers AS BLOB), 1, ?3), failures
  FROM outbox_events WHERE id = ?1)";

StoredRow read_row(const Cells& row) {
  const auto processed_at = row[10].time();
  const auto failed_at = row[11].time();
  return {{row[0].integer(), row[1].id()},
          {row[2].id(), row[3].text(), row[4].optional_text(), row[5].optional_text(),
           state_of(processed_at, failed_at, row[6].integer() != 0), row[7].integer(),
           row[8].time().value(), row[9].time().value(), processed_at ? processed_at : failed_at,
           row[12].optional_text(), row[14].optional_text()},
          row[13].integer() != 0};
}

std::string_view index_for(Selection::Rows rows) {
  if (rows == Selection::Rows::not_routed) return "";
  if (rows == Selection::Rows::new_keyed) return "INDEXED BY outbox_events_new_keyed";
  return rows == Selection::Rows::failed ? "INDEXED BY outbox_events_dead" : "NOT INDEXED";
}

}  // namespace

std::string id_list(std::span<const EventId> ids) {
  std::string list;
  for (const EventId& id : ids) list += (list.empty() ? "\"" : ",\"") + id.str() + '"';
  return '[' + list + ']';
}

std::vector<StoredRow> SqlOperations::rows(const Selection& selection, const Window& window) {
  const bool ascending = window.order == Window::Order::oldest_first;
  std::int64_t above = std::numeric_limits<std::int64_t>::min();
  std::int64_t below = std::numeric_limits<std::int64_t>::max();
  if (window.after) (ascending ? above : below) = window.after->sequence;
  const std::string statement = fmt::format(
      select_rows, fmt::arg("columns", fmt::format(row_columns, is_leased("?1"), "?13")),
      fmt::arg("index", index_for(selection.rows)),
      fmt::arg("kind", kinds_of_row.at(static_cast<std::size_t>(selection.rows))),
      fmt::arg("selected", is_selected()), fmt::arg("matches", tag_matches("p.tag")),
      fmt::arg("direction", ascending ? "ASC" : "DESC"));

  const Sql sql =
      selecting(statement, now(), selection, above, below, window.rows, window.error_characters);
  std::vector<StoredRow> found;
  for (const Cells& row : executor_->select(row_column_count, sql)) found.push_back(read_row(row));
  return found;
}

std::optional<StoredRow> SqlOperations::first_in_line(std::string_view subscriber,
                                                      std::string_view key) {
  const std::string columns = fmt::format(row_columns, is_leased("?1"), cause_characters);
  const auto found = executor_->select(
      row_column_count, Sql{fmt::format(select_first_in_line, columns), now(), subscriber, key});
  return found.empty() ? std::nullopt : std::optional{read_row(found.front())};
}

std::optional<RowBody> SqlOperations::body(const EventId& row, std::size_t payload_bytes) {
  const auto found =
      executor_->select(4, Sql{select_body, row, payload_bytes, limits::headers_bytes});
  if (found.empty()) return std::nullopt;
  const Cells& body = found.front();
  return RowBody{body[0].text(), body[1].integer(), body[2].text(), body[3].text()};
}

}  // namespace onceward::sqlite_dialect
