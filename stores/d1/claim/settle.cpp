#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <set>

#include "runtime/base/text/text.hpp"
#include "stores/d1/outbox.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::d1 {
namespace {

using detail::RowRef;
using detail::Settlement;

// In each of these, ?1 is an object that has the rows' fences under their ids.
constexpr std::string_view process_rows = R"(
  UPDATE outbox_events SET processed_at = ?2, claimed_until = NULL
  WHERE rowid IN (SELECT e.rowid FROM json_each(?1) held CROSS JOIN outbox_events e ON e.id = held.key
                  WHERE e.fence = held.value AND e.claimed_until IS NOT NULL))";

constexpr std::string_view select_stale = R"(
  SELECT held.key AS id FROM json_each(?1) held WHERE NOT EXISTS (
    SELECT 1 FROM outbox_events e
    WHERE e.id = held.key AND e.fence = held.value AND e.claimed_until IS NOT NULL))";

// ?1 a list of [id, fence, length], ?2 now. A row that was settled keeps its fence, and is not
// lost.
constexpr std::string_view extend_leases = R"(
  UPDATE outbox_events
  SET claimed_until = iif(claimed_until IS NULL, NULL, ?2 + held.length), lease_ms = held.length
  FROM (SELECT value ->> 0 AS row_id, value ->> 1 AS row_fence, value ->> 2 AS length FROM json_each(?1)) held
  WHERE id = held.row_id AND fence = held.row_fence RETURNING id, CAST(fence AS TEXT) AS fence)";

std::string fences_of(std::span<const RowRef> rows) {
  std::string object;
  for (const RowRef& row : rows) {
    object += fmt::format(R"({}"{}":{})", object.empty() ? "" : ",", row.id.str(),
                          static_cast<std::int64_t>(row.fence));
  }
  return '{' + object + '}';
}

// A row keeps its failures as JSON, where escapes must not take them past the room that it has.
std::optional<std::string> fitting(std::optional<std::string_view> whole) {
  if (!whole) return std::nullopt;
  constexpr std::size_t most_quoted_bytes = onceward::limits::error_bytes + 256;
  std::string error{*whole};
  while (json::quote(error).size() > most_quoted_bytes) {
    error = detail::storable(std::string_view{error}.substr(0, error.size() * 7 / 8));
  }
  return error;
}

}  // namespace

Statement process(const Database& database, std::span<const RowRef> rows) {
  return Statement{process_rows, {fences_of(rows), database.time()}};
}

std::vector<EventId> stale(Database& database, std::span<const RowRef> rows,
                           const Sending& sending) {
  std::vector<EventId> ids;
  for (Record& record : database.read(Statement{select_stale, {fences_of(rows)}}, sending)) {
    ids.push_back(record["id"].id());
  }
  return ids;
}

Statement guard_fences(std::span<const RowRef> rows) {
  return guard(fmt::format("NOT EXISTS ({})", select_stale), {fences_of(rows)}, taken_over);
}

void add_end_of_lease(Batch& batch, Database& database, const Settlement& settlement,
                      std::optional<Timestamp>& now) {
  for (const detail::DeathNotice& notice : settlement.notices) {
    now = now ? now : database.now();
    for (const auto& sql : sqlite_dialect::append_notice(settlement.ref, notice, *now)) {
      batch.add(statement_of(sql));
    }
  }
  batch.add(
      sqlite_dialect::end_lease,
      {settlement.ref.id.str(), static_cast<std::int64_t>(settlement.ref.fence), database.time(),
       to_string(settlement.action), settlement.delay.count(), fitting(settlement.recorded_error()),
       settlement.suspect, settlement.refund, settlement.put_offs});
}

void settle(Database& database, std::span<const Settlement> settlements) {
  // Fences make a part of them as safe to store as all, and this bounds a request.
  constexpr std::size_t per_batch = 2000;
  std::optional<Timestamp> now;
  for (std::size_t at = 0; at < settlements.size(); at += per_batch) {
    Batch batch;
    std::vector<RowRef> processed;
    for (const Settlement& each :
         settlements.subspan(at, std::min(per_batch, settlements.size() - at))) {
      if (each.action == Settlement::Action::processed) {
        processed.push_back(each.ref);
      } else {
        add_end_of_lease(batch, database, each, now);
      }
    }
    if (!processed.empty()) batch.add(process(database, processed));
    database.send(batch, {.repeatable = true});
  }
}

std::vector<RowRef> renew(Database& database, std::span<const detail::Renewal> renewals) {
  std::string list;
  for (const auto& [row, length] : renewals) {
    list += fmt::format(R"({}["{}",{},{}])", list.empty() ? "" : ",", row.id.str(),
                        static_cast<std::int64_t>(row.fence), length.count());
  }
  std::set<std::pair<EventId, detail::Fence>> kept;
  for (Record& record :
       database.read(Statement{extend_leases, {'[' + list + ']', database.time()}}, {})) {
    kept.emplace(record["id"].id(), detail::Fence{record["fence"].integer()});
  }
  std::vector<RowRef> lost;
  for (const detail::Renewal& each : renewals) {
    if (!kept.contains(each.ref.lease())) lost.push_back(each.ref);
  }
  return lost;
}

}  // namespace onceward::d1
