#include <spdlog/fmt/fmt.h>

#include "runtime/event/names.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

// {1} the start of their tags, {2} a condition on their place, {3} rows, {4} and {5} characters.
constexpr std::string_view select_notices = R"(
  SELECT seq, id, event_tag, left(payload, {4}), left(headers, {5}) FROM {0}.outbox_events
  WHERE (event_tag || ':') ^@ {1} AND {2} ORDER BY seq, id LIMIT {3})";

// A key that someone has locked is left to the claims, as a trigger has woken it.
constexpr std::string_view delete_emptied_keys = R"(
  DELETE FROM {0}.outbox_keys WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {0}.outbox_keys k
    WHERE lane = ANY (ARRAY(SELECT name FROM {0}.outbox_subscribers)) AND ordering_key = ANY ({1})
      AND NOT EXISTS (
        SELECT FROM {0}.outbox_events e
        WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND e.position IS NOT NULL AND e.processed_at IS NULL)
    FOR UPDATE SKIP LOCKED)))";

}  // namespace

std::vector<StoredNotice> PostgresOperations::notices(std::optional<Place> after,
                                                      std::size_t rows) {
  const std::string later =
      after ? fmt::format("(seq, id) > ({}, '{}')", after->sequence, after->id.str()) : "true";
  std::vector<StoredNotice> found;
  for (const auto& row :
       execute(fmt::format(select_notices, outbox_->schema, literal(on_dead_prefix), later, rows,
                           StoredNotice::payload_characters, limits::headers_bytes))) {
    found.push_back({{integer_of(row[0]), id_of(row[1])},
                     std::string{text_of(row[2])},
                     std::string{text_of(row[3])},
                     std::string{text_of(row[4])}});
  }
  return found;
}

// The delete waits for a claim or a settle that has one of the rows. A replay locks no row that it
// copies, but it has the router's lock, which the second statement waits for.
std::int64_t PostgresOperations::erase(std::span<const EventId> rows,
                                       const std::vector<std::string>& keys) {
  const std::int64_t erased = changed(execute(fmt::format(
      "DELETE FROM {}.outbox_events WHERE id = ANY ({})", outbox_->schema, id_array(rows))));
  execute_as_router(fmt::format(delete_emptied_keys, outbox_->schema, text_array(keys)));
  return erased;
}

}  // namespace onceward::postgres
