#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <sstream>

#include "stores/sqlite/claim/lanes.hpp"
#include "stores/sqlite/claim/parking.hpp"
#include "stores/sqlite/claim/turns.hpp"
#include "stores/sqlite/outbox.hpp"
#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;
using DemandIndex = Leasing::DemandIndex;

const std::string& select_next_due() {
  static const std::string select = fmt::format(R"(
    SELECT min(due) FROM (
      SELECT min(available_at) AS due FROM outbox_events INDEXED BY outbox_events_lanes
      WHERE lane = +?1 AND suspect = 0 AND {} = '' AND available_at > ?2
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      UNION ALL
      SELECT min(available_at) FROM outbox_events INDEXED BY outbox_events_grouped
      WHERE lane = ?1 AND available_at > ?2
        AND group_key IS NOT NULL AND ordering_key IS NULL AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL
      UNION ALL
      SELECT min(ready_at) FROM outbox_keys INDEXED BY outbox_keys_ready
      WHERE lane = ?1 AND suspect = 0 AND group_key = '' AND ready_at > ?2
      UNION ALL
      SELECT min(ready_at) FROM outbox_keys INDEXED BY outbox_keys_grouped
      WHERE lane = ?1 AND group_key <> '' AND ready_at > ?2))",
                                                sqlite_dialect::turn_of_row);
  return select;
}

void take_unmatched(Leasing& leasing) {
  std::size_t rows = 0;
  std::size_t bytes = 0;
  for (LaneScan scan{leasing, unmatched_lane, Share{leasing.now}};
       rows < unmatched_rows_per_claim && bytes < leasing.request.payload_bytes && scan.next();
       ++rows) {
    ClaimedRow row = scan.row().read().row;
    bytes += row.bytes();
    leasing.lease(std::move(row), std::nullopt);
  }
}

std::optional<Duration> next_due(Leasing& leasing) {
  std::optional<Duration> soonest;
  const auto note = [&](Timestamp due) {
    const Duration wait = std::max(Duration{1}, due - leasing.now);
    soonest = std::min(wait, soonest.value_or(wait));
  };
  std::vector<std::string_view> lanes{new_lane, unmatched_lane};
  for (DemandIndex demand = 0; demand < leasing.request.demands.size(); ++demand) {
    lanes.emplace_back(leasing.request.demands[demand].subscriber);
    const std::optional<Gates>& gates = leasing.gates(demand);
    if (const auto opens_at = gates ? gates->opens_at() : std::nullopt) note(*opens_at);
  }
  for (const std::string_view lane : lanes) {
    Query query = leasing.sql.query(select_next_due(), lane, leasing.now);
    if (query.next() && !query.is_null(0)) note(Timestamp{Duration{query.integer(0)}});
  }
  return soonest;
}

/// How a demand is filled.
struct Approach {
  bool in_turns = false;     ///< From its lane, after the new rows were routed.
  std::size_t new_rows = 0;  ///< How many to route for it.
};

/// A demand takes turns if rows wait in its lane, and it has a gate, or groups wait there or among
/// the new rows. Any other takes what its lane has at once, and then new rows where they lie.
Approach approach(Leasing& leasing, DemandIndex demand, const Oldest& fresh, Cursor& cursor) {
  const Demand& asked = leasing.request.demands[demand];
  if (!asked.take_suspect) acquit_keys(leasing, asked.subscriber);
  const Oldest own = oldest_of(leasing, asked.subscriber, cursor);
  const ReadyKeys keys = ready_keys(leasing, asked.subscriber);
  std::optional<Gates>& gates = leasing.gates(demand);
  const std::size_t room = leasing.room(demand);
  const bool has_backlog = own.place || keys.with_group || keys.without_group;
  if (!gates && !own.has_groups && !keys.with_group && !(fresh.has_groups && has_backlog)) {
    // Routed rows go first only if they are older than every new one, so neither kind starves.
    const Timestamp horizon =
        fresh.place ? Timestamp{Duration{fresh.place->available_at}} : leasing.now;
    take_routed(leasing, demand, horizon, cursor);
    return {false, leasing.room(demand)};
  }
  // New rows will be put in the lane, so its cursor stays before them too.
  cursor = own.place.value_or(fresh.place.value_or(cursor));
  cursor = std::min(cursor, fresh.place.value_or(cursor));
  if (gates && !asked.takes_batch &&
      (asked.skips_lane || !(has_backlog || has_suspect(leasing, asked.subscriber)))) {
    leasing.cut_room(demand, gates->room(false));
    return {false, std::min(room, asked.prompt_rows)};
  }
  leasing.close(demand);
  // Some new rows are always routed, so that their groups get turns too. But the lane gains fewer
  // rows than it gives, so that in the end rows are leased where they lie again.
  constexpr std::size_t least_rows_routed = 100;
  return {true, std::max(least_rows_routed, room / (own.place ? 4 : 1))};
}

void take_new(Leasing& leasing, Cursor& cursor) {
  std::size_t rows = 0;
  for (DemandIndex demand = 0; demand < leasing.request.demands.size(); ++demand) {
    rows = std::max(rows, leasing.room(demand));
  }
  route_new(leasing, rows, oldest_of(leasing, new_lane, cursor), cursor);
}

void take_all(Leasing& leasing, std::vector<Cursor>& cursors) {
  // Rows that are routed long before they run make a large index, whose pages each round rewrites.
  if (!leasing.request.has_keyed_supply ||
      static_cast<std::uint64_t>(leasing.request.fence) % 6 == 0)
    route_keyed(leasing);
  const Oldest fresh = oldest_of(leasing, new_lane, cursors.back());
  const bool has_parked = is_anything_parked(leasing.sql);
  std::vector<DemandIndex> in_turns;
  std::size_t new_rows = 0;
  for (DemandIndex demand = 0; demand < leasing.request.demands.size(); ++demand) {
    if (leasing.room(demand) == 0) continue;
    if (has_parked && unpark(leasing, demand)) {
      cursors[demand] = {};
      // If a gate keeps these rows back, those of other groups may still be parked.
      leasing.claim.moved |= leasing.gates(demand).has_value();
    }
    const Approach way = approach(leasing, demand, fresh, cursors[demand]);
    if (way.in_turns) in_turns.push_back(demand);
    new_rows = std::max(new_rows, way.new_rows);
  }
  const std::size_t set_aside = route_new(leasing, new_rows, fresh, cursors.back());
  // Wanted rows may lie behind a pile of unmatched ones, so the whole pile is set aside first.
  if (set_aside < unmatched_rows_per_claim) take_unmatched(leasing);
  leasing.store();
  for (const DemandIndex demand : in_turns) take_in_turns(leasing, demand, cursors[demand]);
  if (leasing.claim.rows.empty() && !leasing.claim.moved)
    leasing.claim.next_due = next_due(leasing);
}

void charge_gates(Leasing& leasing, const Env& env) {
  for (DemandIndex demand = 0; demand < leasing.request.demands.size(); ++demand) {
    std::optional<Gates>& gates = leasing.gates(demand);
    if (!gates) continue;
    std::vector<const ClaimedRow*> rows;
    for (const ClaimedRow& row : leasing.claim.rows) {
      if (row.demand == demand) rows.push_back(&row);
    }
    gates->charge(rows, leasing.claim.turns[demand], env);
    leasing.claim.passages[demand] = gates->passage();
  }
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
    take_new(leasing, cursors.back());
  } else {
    take_all(leasing, cursors);
  }

  leasing.store();
  if (!request.only_new) charge_gates(leasing, env);
  Claim& claim = leasing.claim;
  for (const Cursor& cursor : cursors)
    claim.cursor += fmt::format("{} {} ", cursor.available_at, cursor.rowid);
  return std::move(claim);
}

}  // namespace onceward::sqlite
