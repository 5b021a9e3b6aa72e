#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <sstream>

#include "stores/sqlite/claim/leasing.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;
using DemandIndex = Leasing::DemandIndex;

constexpr std::string_view new_lane;

constexpr std::string_view select_due = R"(
  SELECT {} FROM outbox_events INDEXED BY outbox_events_due
  WHERE lane = ? AND suspect = ? AND available_at <= ? AND (available_at, rowid) > (?, ?)
    AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
  ORDER BY available_at, rowid)";

constexpr std::string_view select_next_due = R"(
  SELECT min(due) FROM (
    SELECT min(available_at) AS due FROM outbox_events INDEXED BY outbox_events_due
    WHERE lane = ?1 AND suspect = 0 AND available_at > ?2
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT min(ready_at) FROM outbox_keys WHERE lane = ?1 AND suspect = 0 AND ready_at > ?2))";

/// A place in a lane.
struct Cursor {
  std::int64_t available_at = std::numeric_limits<std::int64_t>::min();
  std::int64_t rowid = 0;
};

/// The rows of a lane that were due by `until`.
struct Source {
  std::string_view lane;
  Timestamp until;
  bool suspects = false;
  std::optional<DemandIndex> only_for{};
};

// Reads at most `most` free rows behind `cursor`, and moves that on.
std::vector<Found> scan(Leasing& leasing, const Source& source, Cursor& cursor, std::size_t most) {
  std::vector<Found> found;
  if (most == 0) return found;
  std::size_t bytes = 0;
  static const std::string select = fmt::format(select_due, Candidate::columns);
  Query query = leasing.sql.query(select, source.lane, source.suspects, source.until,
                                  cursor.available_at, cursor.rowid);
  while (found.size() < most && bytes < leasing.request.payload_bytes && query.next()) {
    const Candidate row{query};
    if (!leasing.is_free(row) || (source.only_for && !leasing.handles(*source.only_for, row.tag())))
      continue;
    found.push_back(row.read());
    bytes += found.back().row.event.payload.size();
    cursor = {row.available_at().time_since_epoch().count(), found.back().row.ref.hint};
  }
  return found;
}

void take_lane(Leasing& leasing, DemandIndex demand, bool suspects, Timestamp until,
               Cursor& cursor) {
  const Source source{leasing.request.demands[demand].subscriber, until, suspects, demand};
  for (Found& found : scan(leasing, source, cursor, leasing.room(demand, suspects))) {
    leasing.lease(std::move(found.row), demand);
  }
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

void route(Leasing& leasing, ClaimedRow row, bool has_failed) {
  const std::vector<std::string>& names = leasing.targets(row.event.tag);
  // Attempts that failed for want of a subscription are not the subscriber's.
  if (has_failed && !names.empty()) row.event.attempt = 0;
  for (std::size_t at = 1; at < names.size(); ++at) {
    if (const auto demand = leasing.taker(names[at], row.event.tag)) {
      leasing.lease_copy(row, *demand);
    } else {
      leasing.park_copy(row.ref.hint, names[at]);
    }
  }
  const auto demand = names.empty() ? std::nullopt : leasing.taker(names.front(), row.event.tag);
  if (demand || names.empty()) {
    leasing.lease(std::move(row), demand);
  } else {
    leasing.park(row.ref.hint, names.front());
  }
}

void take_new(Leasing& leasing, Cursor& cursor) {
  std::size_t most = leasing.request.route_ahead;
  for (DemandIndex demand = 0; demand < leasing.request.demands.size(); ++demand) {
    most = std::max(most, leasing.room(demand));
  }
  for (auto& [row, subscriber, has_failed] : scan(leasing, {new_lane, leasing.now}, cursor, most)) {
    if (subscriber) {
      // An earlier claim routed it, and its lease has run out.
      leasing.park(row.ref.hint, *subscriber);
    } else {
      route(leasing, std::move(row), has_failed);
    }
  }
}

void take_unmatched(Leasing& leasing) {
  Cursor start;
  for (Found& found :
       scan(leasing, {unmatched_lane, leasing.now}, start, unmatched_rows_per_claim)) {
    leasing.lease(std::move(found.row), std::nullopt);
  }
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
  Cursor oldest_new = cursors.back();
  const bool has_new = !scan(leasing, {new_lane, leasing.now}, oldest_new, 1).empty();
  const Timestamp horizon = has_new ? Timestamp{Duration{oldest_new.available_at}} : leasing.now;
  for (DemandIndex demand = 0; demand < request.demands.size(); ++demand) {
    take_routed(leasing, demand, horizon, cursors[demand]);
  }
  if (has_new) take_new(leasing, cursors.back());
  take_unmatched(leasing);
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
    take_new(leasing, cursors.back());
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
