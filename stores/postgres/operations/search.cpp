#include <spdlog/fmt/fmt.h>

#include <array>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// The planner drops each condition whose value is NULL.
constexpr std::string_view passes_filter = R"(
  ({ids} IS NULL OR coalesce(origin_id, id) = ANY ({ids}))
  AND ({tag} IS NULL OR {schema}.outbox_matches({tag}, event_tag))
  AND ({key} IS NULL OR ordering_key = {key}) AND ({group} IS NULL OR group_key = {group})
  AND ({since} IS NULL OR created_at >= {since}) AND ({until} IS NULL OR created_at < {until})
  AND ({failed_by} IS NULL OR failed_at <= {failed_by}))";

// In the order of `Selection::Rows`.
constexpr std::array<std::string_view, 11> kinds_of_row{
    "true",
    "{open} AND NOT ({leased})",
    "{open} AND {leased}",
    "processed_at IS NOT NULL",
    "processed_at IS NULL AND failed_at IS NOT NULL",
    "{open} AND claimed_until IS NULL AND available_at > {now} AND (attempts > 0 OR put_offs > 0)",
    "{open} AND claimed_until IS NULL AND available_at > {now} AND attempts <= 0 AND put_offs <= 0",
    "ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL",
    "id = ANY ({ids}) AND num_nonnulls(subscriber, processed_at, failed_at) = 0",
    "({open} OR (processed_at IS NULL AND failed_at IS NOT NULL))",
    "subscriber IS NOT NULL"};

// What `read_stored_row` takes. {0} whether the row is leased, {1} the characters of an error.
constexpr std::string_view row_columns = R"(
  seq, id, coalesce(origin_id, id), event_tag, ordering_key, subscriber, {0}, attempts, created_at,
  available_at, processed_at, failed_at, left(last_error, {1}), attempts > 0 OR put_offs > 0, group_key)";

constexpr std::string_view select_first_in_line = R"(
  SELECT {1} FROM {0}.outbox_events
  WHERE lane = {2} AND ordering_key = {3} AND position IS NOT NULL AND processed_at IS NULL
  ORDER BY position LIMIT 1)";

// The inner query sorts only ctids, so that the other columns are read just for the result's rows.
constexpr std::string_view select_rows = R"(
  SELECT {columns}
  FROM {schema}.outbox_events WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {schema}.outbox_events
    WHERE {after} AND {kind} AND {selected}
      AND ({subscriber} IS NULL OR subscriber = {subscriber}
           OR (subscriber IS NULL AND processed_at IS NULL AND failed_at IS NULL AND EXISTS (
             SELECT FROM unnest(ARRAY(SELECT tag FROM {schema}.outbox_subscriptions s
                                      WHERE s.subscriber = {subscriber})) AS pattern
             WHERE {schema}.outbox_matches(pattern, event_tag))))
    ORDER BY seq {direction}, id {direction} LIMIT {rows}))
  ORDER BY seq {direction}, id {direction})";

constexpr std::string_view select_body = R"(
  SELECT left(payload, {2}), octet_length(payload), left(headers, {3}), failures
  FROM {0}.outbox_events WHERE id = '{1}')";

std::string ids_or_null(const EventIds& ids) {
  return ids.only ? id_array(*ids.only) : "NULL::uuid[]";
}

StoredRow read_stored_row(const auto& row) {
  const auto processed_at = time_of(row[10]);
  const auto failed_at = time_of(row[11]);
  return {{integer_of(row[0]), id_of(row[1])},
          {id_of(row[2]), std::string{text_of(row[3])}, optional_text_of(row[4]),
           optional_text_of(row[5]), state_of(processed_at, failed_at, text_of(row[6]) == "t"),
           integer_of(row[7]), time_of(row[8]).value(), time_of(row[9]).value(),
           processed_at ? processed_at : failed_at, optional_text_of(row[12]),
           optional_text_of(row[14])},
          text_of(row[13]) == "t"};
}

}  // namespace

std::string text_or_null(const std::optional<std::string>& text) {
  return text ? literal(*text) : "NULL::text";
}

std::string time_or_null(std::optional<Timestamp> time) {
  return time ? std::to_string(milliseconds(*time)) : "NULL::bigint";
}

std::string is_selected(const Outbox& outbox, const Selection& selection) {
  return fmt::format(
      passes_filter, fmt::arg("schema", outbox.schema), fmt::arg("ids", ids_or_null(selection.ids)),
      fmt::arg("tag", text_or_null(selection.tag)), fmt::arg("key", text_or_null(selection.key)),
      fmt::arg("group", text_or_null(selection.group)),
      fmt::arg("since", time_or_null(selection.since)),
      fmt::arg("until", time_or_null(selection.until)),
      fmt::arg("failed_by", time_or_null(selection.failed_by)));
}

std::string error_of_row(const Outbox& outbox, std::string_view text) {
  constexpr std::string_view uuid = "^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
  return fmt::format(
      "(SELECT last_error FROM {}.outbox_events WHERE id = substring({} FROM '{}')::uuid)",
      outbox.schema, text, uuid);
}

std::string text_array(const std::vector<std::string>& texts) {
  Array array;
  for (const std::string& text : texts) array.add(text);
  return array.literal() + "::text[]";
}

std::string id_array(std::span<const EventId> ids) {
  Array array;
  for (const EventId& id : ids) array.add(id);
  return array.literal() + "::uuid[]";
}

std::vector<StoredRow> PostgresOperations::rows(const Selection& selection, const Window& window) {
  const Timestamp time = now();
  const bool ascending = window.order == Window::Order::oldest_first;
  const std::string subscriber = text_or_null(selection.subscriber);
  const std::string kind =
      fmt::format(fmt::runtime(kinds_of_row.at(static_cast<std::size_t>(selection.rows))),
                  fmt::arg("open", is_open), fmt::arg("leased", is_leased(*outbox_, time)),
                  fmt::arg("now", milliseconds(time)), fmt::arg("ids", ids_or_null(selection.ids)));
  const std::string after = window.after
                                ? fmt::format("(seq, id) {} ({}, '{}')", ascending ? '>' : '<',
                                              window.after->sequence, window.after->id.str())
                                : "true";
  std::vector<StoredRow> found;
  for (const auto& row : execute(fmt::format(
           select_rows, fmt::arg("schema", outbox_->schema),
           fmt::arg("columns",
                    fmt::format(row_columns, is_leased(*outbox_, time), window.error_characters)),
           fmt::arg("after", after), fmt::arg("kind", kind),
           fmt::arg("selected", is_selected(*outbox_, selection)),
           fmt::arg("subscriber", subscriber), fmt::arg("direction", ascending ? "ASC" : "DESC"),
           fmt::arg("rows", window.rows)))) {
    found.push_back(read_stored_row(row));
  }
  return found;
}

std::optional<StoredRow> PostgresOperations::first_in_line(std::string_view subscriber,
                                                           std::string_view key) {
  const std::string columns =
      fmt::format(row_columns, is_leased(*outbox_, now()), cause_characters);
  const pqxx::result found = execute(fmt::format(select_first_in_line, outbox_->schema, columns,
                                                 literal(subscriber), literal(key)));
  return found.empty() ? std::nullopt : std::optional{read_stored_row(found[0])};
}

std::optional<RowBody> PostgresOperations::body(const EventId& row, std::size_t payload_bytes) {
  const pqxx::result found = execute(
      fmt::format(select_body, outbox_->schema, row.str(), payload_bytes, limits::headers_bytes));
  if (found.empty()) return std::nullopt;
  return RowBody{std::string{text_of(found[0][0])}, integer_of(found[0][1]),
                 std::string{text_of(found[0][2])}, std::string{text_of(found[0][3])}};
}

}  // namespace onceward::postgres
