#include "stores/sqlite/claim/row_writes.hpp"

#include <algorithm>
#include <utility>

namespace onceward::sqlite {
namespace {

using namespace detail;

/// The copies of a run share one new id, but for its last two hex digits.
constexpr std::int64_t copies_per_run = 256;
constexpr std::size_t shared_id_length = 34;

constexpr std::string_view lease_rows = R"(
  UPDATE outbox_events SET subscriber = ?, claimed_until = ?, lease_ms = ?, fence = ?, attempts = ?
  WHERE rowid BETWEEN ? AND ?)";

// An unmatched row keeps the place that it had when it was first met, for when it gets a
// subscriber. Neither its attempts nor its lease are that subscriber's.
constexpr std::string_view move_rows = R"(
  UPDATE outbox_events SET subscriber = ?1, lane = ?2, position = iif(?1 IS NULL, NULL, ?3 + (rowid - ?4)),
    first_position = iif(?1 IS NULL AND last_error IS NULL, ?3 + (rowid - ?4), first_position),
    attempts = iif(subscriber IS NULL AND ?1 IS NOT NULL AND coalesce(last_error, fence) IS NOT NULL, 0, attempts),
    claimed_until = iif(subscriber IS NULL, NULL, claimed_until)
  WHERE rowid BETWEEN ?4 AND ?5)";

// ?1 to ?2 the originals, ?3 id, ?4 subscriber, ?5 position, ?6 now, ?7 lease, ?8 fence.
constexpr std::string_view copy_rows = R"(
  INSERT INTO outbox_events (id, origin_id, event_tag, payload, headers, created_at, available_at,
    ordering_key, group_key, subscriber, lane, position, claimed_until, lease_ms, fence, attempts)
  SELECT printf('%s%02x', ?3, rowid - ?1), id, event_tag, payload, headers, created_at, available_at,
    ordering_key, group_key, ?4, ?4, ?5 + (rowid - ?1), ?6 + ?7, ?7, ?8, ?8 IS NOT NULL
  FROM outbox_events WHERE rowid BETWEEN ?1 AND ?2 ORDER BY rowid)";

}  // namespace

bool RowWrites::PlacedRun::extend(std::int64_t rowid, Position position) {
  const Position next = first_position ? Position{*first_position + rows.size()} : std::nullopt;
  return position == next && rows.extend(rowid);
}

void RowWrites::lease(std::int64_t rowid, const Demand* demand, int attempt) {
  leases_.push_back({rowid, demand, attempt});
}

void RowWrites::move(std::int64_t rowid, std::optional<std::string_view> subscriber,
                     Position position) {
  if (moves_.empty() || moves_.back().subscriber != subscriber ||
      !moves_.back().run.extend(rowid, position)) {
    moves_.push_back({{RowRun{rowid}, position}, std::optional<std::string>{subscriber}});
  }
}

void RowWrites::copy(std::int64_t rowid, const std::string& subscriber, Position position) {
  add_copy(rowid, subscriber, position, nullptr);
}

void RowWrites::lease_copy(std::int64_t rowid, const Demand& demand, std::size_t claimed) {
  add_copy(rowid, demand.subscriber, std::nullopt, &demand).claimed.push_back(claimed);
}

RowWrites::Copy& RowWrites::add_copy(std::int64_t rowid, const std::string& subscriber,
                                     Position position, const Demand* demand) {
  std::vector<Copy>& copies = copies_[subscriber];
  if (copies.empty() || copies.back().demand != demand ||
      copies.back().run.rows.size() == copies_per_run ||
      !copies.back().run.extend(rowid, position)) {
    copies.push_back({{RowRun{rowid}, position}, demand});
  }
  return copies.back();
}

void RowWrites::store(Statements& sql, std::vector<ClaimedRow>& claimed) {
  store_leases(sql, std::exchange(leases_, {}));
  for (const auto& [run, subscriber] : std::exchange(moves_, {})) {
    sql.execute(move_rows, subscriber, subscriber.value_or(std::string{unmatched_lane}),
                run.first_position, run.rows.first, run.rows.last);
  }
  for (const auto& [subscriber, copies] : std::exchange(copies_, {})) {
    for (const Copy& copy : copies) store(sql, subscriber, copy, claimed);
  }
}

void RowWrites::store_leases(Statements& sql, std::vector<Lease> leases) const {
  std::ranges::sort(leases, {}, &Lease::rowid);
  for (auto first = leases.begin(), end = first; first != leases.end(); first = end) {
    RowRun run{first->rowid};
    end = std::find_if(first + 1, leases.end(), [&](const Lease& next) {
      return next.demand != first->demand || next.attempt != first->attempt ||
             !run.extend(next.rowid);
    });
    const Demand* const demand = first->demand;
    const Duration length = demand != nullptr ? demand->lease : request_.unmatched_lease;
    sql.execute(lease_rows, demand != nullptr ? std::optional{demand->subscriber} : std::nullopt,
                now_ + length, length, request_.fence, first->attempt, run.first, run.last);
  }
}

void RowWrites::store(Statements& sql, const std::string& subscriber, const Copy& copy,
                      std::vector<ClaimedRow>& claimed) const {
  const EventId shared = env_.new_event_id();
  const bool leased = copy.demand != nullptr;
  sql.execute(copy_rows, copy.run.rows.first, copy.run.rows.last,
              shared.str().substr(0, shared_id_length), subscriber, copy.run.first_position, now_,
              leased ? std::optional{copy.demand->lease} : std::nullopt,
              leased ? std::optional{request_.fence} : std::nullopt);
  EventId::Bytes id = shared.bytes();
  id.back() = 0;
  std::int64_t rowid = sql.db().getLastInsertRowid() - copy.run.rows.size();
  for (const std::size_t index : copy.claimed) {
    claimed[index].ref.id = EventId{id};
    claimed[index].ref.hint = ++rowid;
    ++id.back();
  }
}

}  // namespace onceward::sqlite
