#include "stores/sqlite/claim/parking.hpp"

#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/parking.hpp"

namespace onceward::sqlite {
namespace {

constexpr std::string_view select_any_parked = R"(
  SELECT 1 FROM outbox_events INDEXED BY outbox_events_lanes
  WHERE lane > '*' AND lane < '+'
    AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
  UNION ALL
  SELECT 1 FROM outbox_keys INDEXED BY outbox_keys_parked WHERE parked_in IS NOT NULL)";

}  // namespace

void park_row(Statements& sql, std::int64_t rowid) {
  static const std::string update =
      fmt::format("UPDATE outbox_events SET lane = {} WHERE rowid = ?",
                  sqlite_dialect::parked_lane("subscriber", "event_tag"));
  sql.execute(update, rowid);
}

void park_key(Statements& sql, const std::string& subscriber, const std::string& key,
              const std::string& tag) {
  static const std::string update = fmt::format(
      "UPDATE outbox_keys SET ready_at = NULL, parked_in = {} WHERE lane = ?1 AND ordering_key = "
      "?2",
      sqlite_dialect::parked_lane("lane", "?3"));
  sql.execute(update, subscriber, key, tag);
}

bool is_anything_parked(Statements& sql) { return sql.query(select_any_parked).next(); }

bool unpark(Leasing& leasing, Leasing::DemandIndex demand) {
  using namespace sqlite_dialect;
  const std::size_t rows = leasing.room(demand);
  if (rows == 0) return false;
  const detail::Demand& asked = leasing.request.demands[demand];
  const std::string subscribers = json_list(std::vector(asked.tags.size(), asked.subscriber));
  const std::string patterns = json_list(asked.tags);
  // An UPDATE takes the write lock even if it finds nothing.
  const auto bring_back = [&](std::string_view select, std::string_view update) {
    const bool found = leasing.sql.query(select, subscribers, patterns, 1).next();
    if (found) leasing.sql.execute(update, subscribers, patterns, rows);
    return found;
  };
  bring_back(select_parked_keys(), unpark_keys());
  return bring_back(select_parked_rows(), unpark_rows());
}

}  // namespace onceward::sqlite
