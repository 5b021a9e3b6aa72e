#include "stores/sqlite/leasing.hpp"

#include <algorithm>
#include <onceward/options.hpp>

#include "runtime/names.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

constexpr std::string_view select_subscriptions = R"(
  SELECT subscriber, tag, paused
  FROM outbox_subscriptions JOIN outbox_subscribers ON name = subscriber ORDER BY subscriber)";

constexpr std::string_view lease_row = R"(
  UPDATE outbox_events SET subscriber = ?, claimed_until = ?, lease_ms = ?, fence = ?, attempts = ?
  WHERE rowid = ?)";

constexpr std::string_view move_row = R"(
  UPDATE outbox_events SET subscriber = ?1, lane = ?2, position = ?3,
    attempts = iif(subscriber IS NULL AND ?1 IS NOT NULL AND last_error IS NOT NULL, 0, attempts)
  WHERE rowid = ?4)";

// ?1 the original, ?2 id, ?3 subscriber, ?4 position, ?5 claimed_until, ?6 lease, ?7 fence.
constexpr std::string_view copy_row = R"(
  INSERT INTO outbox_events (id, origin_id, event_tag, payload, headers, created_at, available_at,
    ordering_key, subscriber, lane, position, claimed_until, lease_ms, fence, attempts)
  SELECT ?2, id, event_tag, payload, headers, created_at, available_at,
    ordering_key, ?3, ?3, ?4, ?5, ?6, ?7, ?7 IS NOT NULL
  FROM outbox_events WHERE rowid = ?1)";

constexpr std::optional<std::int64_t> null;

}  // namespace

std::vector<Census::Subscription> read_subscriptions(Statements& sql) {
  std::vector<Census::Subscription> all;
  for (Query query = sql.query(select_subscriptions); query.next();) {
    all.push_back({std::string{query.text(0)}, std::string{query.text(1)}, query.integer(2) != 0});
  }
  return all;
}

Leasing::Leasing(Statements& statements, const ClaimRequest& asked, Timestamp time)
    : sql{statements},
      request{asked},
      now{time},
      may_take_suspect_{asked.take_suspect},
      subscriptions_{read_subscriptions(statements)} {
  for (const Want& want : request.wants) room_.push_back(want.rows);
  for (const auto& [subscriber, tag, paused] : subscriptions_) {
    if (const auto want = want_of(subscriber); want && paused) room_[*want] = 0;
  }
}

std::size_t Leasing::room(WantIndex want, bool suspects) const {
  return suspects ? std::min<std::size_t>(room_[want], may_take_suspect_ ? 1 : 0) : room_[want];
}

bool Leasing::handles(WantIndex want, std::string_view tag) const {
  return std::ranges::any_of(request.wants[want].tags,
                             [&](const std::string& pattern) { return matches(pattern, tag); });
}

std::optional<Leasing::WantIndex> Leasing::taker(std::string_view subscriber,
                                                 std::string_view tag) const {
  const auto want = want_of(subscriber);
  return want && room(*want) > 0 && handles(*want, tag) ? want : std::nullopt;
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

void Leasing::lease(ClaimedRow row, std::optional<WantIndex> want) {
  const Duration length = want ? request.wants[*want].lease : request.unmatched_lease;
  if (!row.expired) row.event.attempt = std::min(row.event.attempt, unlimited - 1) + 1;
  const auto subscriber =
      want ? std::optional<std::string_view>{request.wants[*want].subscriber} : std::nullopt;
  sql.execute(lease_row, subscriber, now + length, length, request.fence, row.event.attempt,
              row.ref.hint);
  add(std::move(row), want);
}

void Leasing::lease_copy(ClaimedRow row, WantIndex want) {
  const Want& wanted = request.wants[want];
  row.ref.id = EventId::generate();
  sql.execute(copy_row, row.ref.hint, row.ref.id, wanted.subscriber, null, now + wanted.lease,
              wanted.lease, request.fence);
  row.ref.hint = sql.db().getLastInsertRowid();
  row.event.attempt = 1;
  add(std::move(row), want);
}

void Leasing::park(std::int64_t rowid, std::optional<std::string_view> subscriber,
                   std::optional<std::int64_t> position) {
  sql.execute(move_row, subscriber, subscriber.value_or(unmatched_lane), position, rowid);
  claim.moved = true;
}

void Leasing::park_copy(std::int64_t rowid, const std::string& subscriber,
                        std::optional<std::int64_t> position) {
  sql.execute(copy_row, rowid, EventId::generate(), subscriber, position, null, null, null);
  claim.moved = true;
}

std::optional<Leasing::WantIndex> Leasing::want_of(std::string_view subscriber) const {
  const auto found = std::ranges::find(request.wants, subscriber, &Want::subscriber);
  if (found == request.wants.end()) return std::nullopt;
  return found - request.wants.begin();
}

void Leasing::add(ClaimedRow row, std::optional<WantIndex> want) {
  row.ref.fence = request.fence;
  row.want = want;
  if (want) --room_[*want];
  if (row.suspect) may_take_suspect_ = false;
  claim.rows.push_back(std::move(row));
}

}  // namespace onceward::sqlite
