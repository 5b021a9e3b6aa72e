#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <sstream>

#include "stores/sqlite/claim/lane_scan.hpp"
#include "stores/sqlite/claim/parking.hpp"
#include "stores/sqlite/outbox.hpp"
#include "stores/sqlite_dialect/parking.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;
using DemandIndex = Leasing::DemandIndex;

constexpr std::string_view select_next_due = R"(
  SELECT min(due) FROM (
    SELECT min(available_at) AS due FROM outbox_events INDEXED BY outbox_events_due
    WHERE lane = +?1 AND suspect = 0 AND available_at > ?2
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT min(ready_at) FROM outbox_keys WHERE lane = ?1 AND suspect = 0 AND ready_at > ?2))";

void take_lane(Leasing& leasing, DemandIndex demand, bool suspects, Timestamp until,
               Cursor& cursor) {
  if (leasing.room(demand, suspects) == 0) return;
  std::vector<std::int64_t> unhandled;
  for (LaneScan scan{leasing, leasing.request.demands[demand].subscriber, until, cursor, suspects};
       leasing.room(demand, suspects) > 0 && unhandled.size() < sqlite_dialect::parked_per_claim &&
       scan.next();) {
    if (!leasing.handles(demand, scan.row().tag())) {
      // A suspect stays. A worker that handles it but cannot take it yet would bring it back.
      if (!suspects) unhandled.push_back(scan.row().rowid());
      continue;
    }
    ClaimedRow row = scan.row().read().row;
    if (!leasing.fits(demand, row)) break;
    cursor = scan.place();
    leasing.lease(std::move(row), demand);
  }
  for (const std::int64_t rowid : unhandled) park_row(leasing.sql, rowid);
  leasing.claim.moved |= !unhandled.empty();
}

void take_routed(Leasing& leasing, DemandIndex demand, Timestamp until, Cursor& cursor) {
  Cursor start;
  take_lane(leasing, demand, true, leasing.now, start);
  take_keys(leasing, demand, true, leasing.now);
  const bool keys_first = static_cast<std::int64_t>(leasing.request.fence) % 2 == 0;
  if (keys_first) take_keys(leasing, demand, false, until);
  take_lane(leasing, demand, false, until, cursor);
  if (!keys_first) take_keys(leasing, demand, false, until);
}

void take_unmatched(Leasing& leasing) {
  std::size_t rows = 0;
  std::size_t bytes = 0;
  for (LaneScan scan{leasing, unmatched_lane, leasing.now};
       rows < unmatched_rows_per_claim && bytes < leasing.request.payload_bytes && scan.next();
       ++rows) {
    ClaimedRow row = scan.row().read().row;
    bytes += row.bytes();
    leasing.lease(std::move(row), std::nullopt);
  }
}

std::optional<Timestamp> oldest_new(Leasing& leasing, Cursor after) {
  LaneScan scan{leasing, new_lane, leasing.now, after};
  return scan.next() ? std::optional{scan.row().available_at()} : std::nullopt;
}

std::optional<Duration> next_due(Leasing& leasing) {
  std::vector<std::string_view> lanes{new_lane, unmatched_lane};
  for (const Demand& demand : leasing.request.demands) lanes.emplace_back(demand.subscriber);
  std::optional<Duration> soonest;
  for (const std::string_view lane : lanes) {
    Query query = leasing.sql.query(select_next_due, lane, leasing.now);
    if (!query.next() || query.is_null(0)) continue;
    const Duration wait =
        std::max(Duration{1}, Timestamp{Duration{query.integer(0)}} - leasing.now);
    soonest = std::min(wait, soonest.value_or(wait));
  }
  return soonest;
}

void take_all(Leasing& leasing, std::vector<Cursor>& cursors) {
  const ClaimRequest& request = leasing.request;
  route_keyed(leasing);
  // Routed rows go first only if they are older than every new one, so neither kind starves.
  const std::optional<Timestamp> horizon = oldest_new(leasing, cursors.back());
  const bool has_parked = is_anything_parked(leasing.sql);
  for (DemandIndex demand = 0; demand < request.demands.size(); ++demand) {
    if (has_parked && unpark(leasing, demand)) cursors[demand] = {};
    take_routed(leasing, demand, horizon.value_or(leasing.now), cursors[demand]);
  }
  const std::size_t set_aside = horizon ? route_new(leasing, cursors.back()) : 0;
  // Wanted rows may lie behind a pile of unmatched ones, so the whole pile is set aside first.
  if (set_aside < unmatched_rows_per_claim) take_unmatched(leasing);
  if (leasing.claim.rows.empty() && !leasing.claim.moved)
    leasing.claim.next_due = next_due(leasing);
}

}  // namespace

Claim claim(Statements& sql, const ClaimRequest& request, const Env& env) {
  // One for each demand, and the last for new rows.
  std::vector<Cursor> cursors(request.demands.size() + 1);
  if (std::istringstream text{request.cursor}; !request.cursor.empty()) {
    for (Cursor& cursor : cursors) text >> cursor.available_at >> cursor.rowid;
  }

  Leasing leasing{sql, request, env};
  if (request.only_new) {
    route_new(leasing, cursors.back());
  } else {
    take_all(leasing, cursors);
  }

  leasing.store();
  Claim& claim = leasing.claim;
  for (const Cursor& cursor : cursors)
    claim.cursor += fmt::format("{} {} ", cursor.available_at, cursor.rowid);
  return std::move(claim);
}

}  // namespace onceward::sqlite
