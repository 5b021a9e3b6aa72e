#include "stores/sqlite/claim/leasing.hpp"

#include <algorithm>
#include <onceward/options.hpp>
#include <utility>

#include "runtime/event/names.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

std::vector<Census::Subscription> read_subscriptions(Statements& sql) {
  std::vector<Census::Subscription> all;
  for (Query query = sql.query(sqlite_dialect::select_subscriptions); query.next();) {
    all.push_back({std::string{query.text(0)}, std::string{query.text(1)}, query.integer(2) != 0});
  }
  return all;
}

}  // namespace

Leasing::Leasing(Statements& statements, const ClaimRequest& asked, const Env& env)
    : sql{statements},
      request{asked},
      now{env.store_time()},
      writes_{asked, now, env},
      subscriptions_{read_subscriptions(statements)} {
  for (const Demand& demand : request.demands) {
    demands_.emplace(demand.subscriber, room_.size());
    room_.push_back({demand.rows, demand.bytes, demand.take_suspect});
    claim.turns.push_back(demand.turn);
  }
  claim.turns.push_back(request.turn);
  for (Query paused = sql.query("SELECT name FROM outbox_subscribers WHERE paused OR rebuild > 0");
       paused.next();) {
    if (const auto demand = demand_of(paused.text(0))) room_[*demand] = {};
  }
  if (!sql.query("SELECT 1 FROM outbox_limits").next()) return;
  for (DemandIndex demand = 0; demand < room_.size(); ++demand) {
    if (room(demand) > 0) gates(demand) = Gates::of(sql, request.demands[demand], now);
    if (gates(demand) && request.only_new) close(demand);
  }
}

std::size_t Leasing::room(DemandIndex demand, bool suspects) const {
  const Room& room = room_[demand];
  return suspects ? std::min<std::size_t>(room.rows, room.suspect ? 1 : 0) : room.rows;
}

bool Leasing::fits(DemandIndex demand, const ClaimedRow& row) {
  if (row.bytes() <= room_[demand].bytes) return true;
  std::size_t& needed = claim.needed_bytes[demand];
  needed = std::max(needed, row.bytes());
  return false;
}

bool Leasing::handles(DemandIndex demand, std::string_view tag) const {
  return std::ranges::any_of(request.demands[demand].tags,
                             [&](const std::string& pattern) { return matches(pattern, tag); });
}

std::optional<Leasing::DemandIndex> Leasing::taker(std::string_view subscriber,
                                                   std::string_view tag) const {
  const auto demand = demand_of(subscriber);
  const bool is_open = demand && room(*demand) > 0 && !room_[*demand].is_closed;
  return is_open && handles(*demand, tag) ? demand : std::nullopt;
}

bool Leasing::may_pass(DemandIndex demand, const Candidate& row) {
  std::optional<Gates>& own = gates(demand);
  return !own || !row.is_suspect() || own->room_of(row.group()) > 0;
}

const std::vector<std::string>& Leasing::targets(const std::string& tag) {
  const auto [entry, fresh] = targets_.try_emplace(tag);
  std::vector<std::string>& names = entry->second;
  if (!fresh) return names;
  for (const Census::Subscription& subscription : subscriptions_) {
    const bool repeat = !names.empty() && names.back() == subscription.subscriber;
    if (!repeat && matches(subscription.tag, tag)) names.push_back(subscription.subscriber);
  }
  return names;
}

void Leasing::lease(ClaimedRow row, std::optional<DemandIndex> demand) {
  if (!row.expired) row.event.attempt = std::min(row.event.attempt, unlimited - 1) + 1;
  writes_.lease(row.ref.hint, demand ? &request.demands[*demand] : nullptr, row.event.attempt);
  add(std::move(row), demand);
}

void Leasing::lease_copy(ClaimedRow row, DemandIndex demand) {
  writes_.lease_copy(row.ref.hint, request.demands[demand], claim.rows.size());
  row.event.attempt = 1;
  add(std::move(row), demand);
}

void Leasing::queue(std::int64_t rowid, std::optional<std::string_view> subscriber,
                    std::optional<std::int64_t> position) {
  take_write_lock();
  writes_.move(rowid, subscriber, position);
  claim.moved = true;
}

void Leasing::queue_copy(std::int64_t rowid, const std::string& subscriber,
                         std::optional<std::int64_t> position) {
  writes_.copy(rowid, subscriber, position);
  claim.moved = true;
}

std::optional<Leasing::DemandIndex> Leasing::demand_of(std::string_view subscriber) const {
  const auto found = demands_.find(subscriber);
  return found == demands_.end() ? std::nullopt : std::optional{found->second};
}

// A write that changes nothing. The real ones come last, and if another connection had committed by
// then, all of the claim's reading would be in vain.
void Leasing::take_write_lock() {
  if (!std::exchange(has_write_lock_, true))
    sql.execute("UPDATE outbox_router SET position = position WHERE false");
}

void Leasing::add(ClaimedRow row, std::optional<DemandIndex> demand) {
  take_write_lock();
  // Most claims have a few rows or are full.
  if (demand && claim.rows.size() == 64) claim.rows.reserve(64 + room(*demand));
  row.ref.fence = request.fence;
  row.demand = demand;
  if (demand) {
    --room_[*demand].rows;
    room_[*demand].bytes -= row.bytes();
    if (row.suspect) room_[*demand].suspect = false;
  }
  claim.rows.push_back(std::move(row));
}

}  // namespace onceward::sqlite
