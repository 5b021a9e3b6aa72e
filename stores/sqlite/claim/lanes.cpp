#include "stores/sqlite/claim/lanes.hpp"

#include <algorithm>
#include <bit>

#include "stores/sqlite/claim/parking.hpp"
#include "stores/sqlite/claim/turns.hpp"
#include "stores/sqlite_dialect/parking.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;
using DemandIndex = Leasing::DemandIndex;

std::size_t take_lane(Leasing& leasing, DemandIndex demand, const Share& share, Cursor& cursor) {
  std::size_t taken = 0;
  const auto has_room = [&] {
    return taken < share.rows && leasing.room(demand, share.suspects) > 0;
  };
  if (!has_room()) return 0;
  std::vector<std::int64_t> unhandled;
  for (LaneScan scan{leasing, leasing.request.demands[demand].subscriber, share, cursor};
       has_room() && unhandled.size() < sqlite_dialect::parked_per_claim && scan.next();) {
    if (!leasing.handles(demand, scan.row().tag())) {
      // A suspect stays. A worker that handles it but cannot take it yet would bring it back.
      if (!share.suspects) unhandled.push_back(scan.row().rowid());
      continue;
    }
    if (!leasing.may_pass(demand, scan.row())) continue;
    ClaimedRow row = scan.row().read().row;
    if (!leasing.fits(demand, row)) break;
    cursor = scan.place();
    leasing.lease(std::move(row), demand);
    ++taken;
  }
  for (const std::int64_t rowid : unhandled) park_row(leasing.sql, rowid);
  leasing.claim.moved |= !unhandled.empty();
  return taken;
}

bool take_suspect(Leasing& leasing, DemandIndex demand) {
  const Share share{.until = leasing.now, .suspects = true};
  Cursor start;
  return take_lane(leasing, demand, share, start) > 0 || take_keys(leasing, demand, share) > 0;
}

std::size_t take_share(Leasing& leasing, DemandIndex demand, Share share, Cursor& cursor,
                       bool keys_first) {
  const std::size_t rows = share.rows;
  if (keys_first) share.rows -= take_keys(leasing, demand, share);
  share.rows -= take_lane(leasing, demand, share, cursor);
  if (!keys_first) share.rows -= take_keys(leasing, demand, share);
  return rows - share.rows;
}

}  // namespace

bool has_suspect(Leasing& leasing, std::string_view lane) {
  constexpr std::string_view select_key = R"(
    SELECT 1 FROM outbox_keys INDEXED BY outbox_keys_ready WHERE lane = ? AND suspect = 1 AND ready_at <= ?)";
  return LaneScan{leasing, lane, Share{.until = leasing.now, .suspects = true}}.next() ||
         leasing.sql.query(select_key, lane, leasing.now).next();
}

void take_routed(Leasing& leasing, DemandIndex demand, Timestamp until, Cursor& cursor) {
  take_suspect(leasing, demand);
  const bool keys_first = static_cast<std::int64_t>(leasing.request.fence) % 2 == 0;
  take_share(leasing, demand, {until}, cursor, keys_first);
}

void take_in_turns(Leasing& leasing, DemandIndex demand, Cursor after) {
  const Demand& asked = leasing.request.demands[demand];
  std::optional<Gates>& gates = leasing.gates(demand);
  group_woken_keys(leasing, asked.subscriber);
  if (gates) {
    tidy_keys(leasing, asked.subscriber);
    const auto [plain_keys, grouped_keys] = ready_keys(leasing, asked.subscriber);
    const bool has_due = plain_keys || grouped_keys ||
                         oldest_of(leasing, asked.subscriber, after).place ||
                         has_suspect(leasing, asked.subscriber);
    leasing.cut_room(demand, gates->room(has_due));
  }
  if (leasing.room(demand) == 0 || (gates && asked.skips_lane)) return;
  // Under a gate a suspect comes alone, as it is not counted yet.
  if (take_suspect(leasing, demand) && gates) return;

  // Neither rows nor keys always go first, even if this demand has room only in every other claim.
  const bool keys_first = std::popcount(static_cast<std::uint64_t>(leasing.request.fence)) % 2 == 0;
  const auto has_bytes = [&] { return !leasing.claim.needed_bytes.contains(demand); };
  TurnTaker taker{.lane = asked.subscriber,
                  .after = after,
                  .room = [&] { return has_bytes() ? leasing.room(demand) : 0; },
                  .take =
                      [&](Share share, std::size_t groups) {
                        share.keys = asked.keys / groups;
                        Cursor cursor = after;
                        return has_bytes() ? take_share(leasing, demand, std::move(share), cursor,
                                                        keys_first)
                                           : 0;
                      },
                  .stops_after_one_group = gates && asked.takes_batch};
  if (gates) taker.allowed = [&](const std::string& group) { return gates->room_of(group); };
  std::string& turn = leasing.claim.turns[demand];
  if (gates) turn = gates->first_turn();
  take_turns(leasing, taker, turn);
}

}  // namespace onceward::sqlite
