#include <array>
#include <limits>

#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

constexpr std::string_view select_notices = R"(
  SELECT rowid, id, event_tag, substr(payload, 1, ?3), substr(headers, 1, ?4) FROM outbox_events
  WHERE rowid > ?1 AND {} ORDER BY rowid LIMIT ?2)";

// ?1 ids, ?2 keys. It goes before the rows do, so that the commit's count is of those.
constexpr std::string_view delete_emptied_keys = R"(
  DELETE FROM outbox_keys
  WHERE lane IN (SELECT name FROM outbox_subscribers) AND ordering_key IN (SELECT value FROM json_each(?2))
    AND NOT EXISTS (
      SELECT 1 FROM outbox_events e INDEXED BY outbox_events_keyed
      WHERE e.lane = outbox_keys.lane AND e.ordering_key = outbox_keys.ordering_key
        AND e.position IS NOT NULL AND e.processed_at IS NULL AND +e.id NOT IN (SELECT value FROM json_each(?1))))";

constexpr std::string_view erase_rows =
    "DELETE FROM outbox_events WHERE id IN (SELECT value FROM json_each(?))";

}  // namespace

std::vector<StoredNotice> SqlOperations::notices(std::optional<Place> after, std::size_t rows) {
  const Sql sql{fmt::format(select_notices, tells_of_death("event_tag")),
                after ? after->sequence : std::numeric_limits<std::int64_t>::min(), rows,
                StoredNotice::payload_characters, limits::headers_bytes};
  std::vector<StoredNotice> found;
  for (const Cells& row : executor_->select(5, sql)) {
    found.push_back({{row[0].integer(), row[1].id()}, row[2].text(), row[3].text(), row[4].text()});
  }
  return found;
}

std::int64_t SqlOperations::erase(std::span<const EventId> rows,
                                  const std::vector<std::string>& keys) {
  const std::string ids = id_list(rows);
  return executor_->write(
      std::array{Sql{delete_emptied_keys, ids, json_list(keys)}, Sql{erase_rows, ids}},
      Executor::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
