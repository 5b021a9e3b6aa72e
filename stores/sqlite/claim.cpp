#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <onceward/options.hpp>
#include <sstream>

#include "runtime/names.hpp"
#include "stores/sqlite/candidate.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

constexpr std::string_view new_lane;
constexpr std::string_view unmatched_lane = "*";
constexpr std::size_t keyed_rows_routed_at_once = 5000;

const std::string select_due = fmt::format(R"(
  SELECT {} FROM outbox_events INDEXED BY outbox_events_due
  WHERE lane = ? AND suspect = ? AND available_at <= ? AND (available_at, rowid) > (?, ?)
    AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
  ORDER BY available_at, rowid)",
                                           Candidate::columns);

const std::string select_run = fmt::format(R"(
  SELECT {} FROM outbox_events INDEXED BY outbox_events_keyed
  WHERE lane = ? AND ordering_key = ? AND position IS NOT NULL AND processed_at IS NULL
  ORDER BY position)",
                                           Candidate::columns);

constexpr std::string_view select_new_keyed = R"(
  SELECT rowid, event_tag, subscriber, ordering_key, available_at
  FROM outbox_events INDEXED BY outbox_events_new_keyed
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
  ORDER BY rowid LIMIT ?)";

constexpr std::string_view select_ready_keys = R"(
  SELECT ordering_key FROM outbox_keys INDEXED BY outbox_keys_ready
  WHERE lane = ? AND suspect = ? AND ready_at <= ? ORDER BY ready_at)";

constexpr std::string_view select_next_due = R"(
  SELECT min(due) FROM (
    SELECT min(available_at) AS due FROM outbox_events INDEXED BY outbox_events_due
    WHERE lane = ?1 AND suspect = 0 AND available_at > ?2
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    UNION ALL
    SELECT min(ready_at) FROM outbox_keys WHERE lane = ?1 AND suspect = 0 AND ready_at > ?2))";

constexpr std::string_view lease_row = R"(
  UPDATE outbox_events SET subscriber = ?, claimed_until = ?, lease_ms = ?, fence = ?, attempts = ?
  WHERE rowid = ?)";

constexpr std::string_view move_row = R"(
  UPDATE outbox_events SET subscriber = ?, lane = ?, position = ? WHERE rowid = ?)";

// ?1 the original, ?2 id, ?3 subscriber, ?4 position, ?5 claimed_until, ?6 lease, ?7 fence.
constexpr std::string_view copy_row = R"(
  INSERT INTO outbox_events (id, origin_id, event_tag, payload, headers, created_at, available_at,
    ordering_key, subscriber, lane, position, claimed_until, lease_ms, fence, attempts)
  SELECT ?2, id, event_tag, payload, headers, created_at, available_at,
    ordering_key, ?3, ?3, ?4, ?5, ?6, ?7, ?7 IS NOT NULL
  FROM outbox_events WHERE rowid = ?1)";

/// A place in a lane.
struct Cursor {
  std::int64_t available_at = std::numeric_limits<std::int64_t>::min();
  std::int64_t rowid = 0;
};

/// One claim. Rows are read first and changed afterwards, as a change could disturb the scan.
class Claiming {
 public:
  Claiming(Statements& sql, const ClaimRequest& request, Timestamp now)
      : sql_{sql},
        request_{request},
        now_{now},
        cursors_(request.wants.size() + 1),
        may_take_suspect_{request.take_suspect},
        subscriptions_{read_subscriptions(sql)} {
    std::istringstream text{request.cursor};
    for (std::size_t at = 0; at < cursors_.size() && !request.cursor.empty(); ++at) {
      text >> cursors_[at].available_at >> cursors_[at].rowid;
    }
    for (const Want& want : request.wants) room_.push_back(want.rows);
    for (const auto& [subscriber, tag, paused] : subscriptions_) {
      if (const auto want = want_of(subscriber); want && paused) room_[*want] = 0;
    }
  }

  Claim run() && {
    route_keyed();
    // Older new rows go first, so that no source of rows starves another.
    const Timestamp horizon = oldest_new().value_or(now_);
    for (std::size_t want = 0; want < room_.size(); ++want) {
      if (may_take_suspect_) take_suspect(want);
      const bool keys_first = static_cast<std::int64_t>(request_.fence) % 2 == 0;
      if (keys_first) take_keys(want, false, horizon);
      take_lane(want, false, horizon, cursors_[want]);
      if (!keys_first) take_keys(want, false, horizon);
    }
    take_new();
    take_unmatched();
    if (claim_.rows.empty() && !claim_.moved) find_next_due();
    for (const Cursor& cursor : cursors_) {
      claim_.cursor += fmt::format("{} {} ", cursor.available_at, cursor.rowid);
    }
    return std::move(claim_);
  }

 private:
  [[nodiscard]] std::optional<std::size_t> want_of(std::string_view subscriber) const {
    const auto found = std::ranges::find(request_.wants, subscriber, &Want::subscriber);
    if (found == request_.wants.end()) return std::nullopt;
    return found - request_.wants.begin();
  }

  [[nodiscard]] bool handles(std::size_t want, std::string_view tag) const {
    return std::ranges::any_of(request_.wants[want].tags,
                               [&](const std::string& pattern) { return matches(pattern, tag); });
  }

  // The subscribers of a tag, by name. The first gets the appended row, and the others copies.
  const std::vector<std::string>& targets(const std::string& tag) {
    const auto [entry, fresh] = targets_.try_emplace(tag);
    if (!fresh) return entry->second;
    std::vector<std::string>& names = entry->second;
    for (const Census::Subscription& subscription : subscriptions_) {
      const bool repeat = !names.empty() && names.back() == subscription.subscriber;
      if (!repeat && matches(subscription.tag, tag)) names.push_back(subscription.subscriber);
    }
    return names;
  }

  [[nodiscard]] bool is_free(const Candidate& row) const {
    return row.is_free(now_, request_.skip);
  }

  // Reads the free rows of a lane behind `cursor`, and moves it.
  template <class Accept>
  std::vector<Found> scan(std::string_view lane, bool suspect, Timestamp until, Cursor& cursor,
                          std::size_t most, const Accept& accept) {
    std::vector<Found> found;
    if (most == 0) return found;
    std::size_t bytes = 0;
    Query query = sql_.query(select_due, lane, suspect, until, cursor.available_at, cursor.rowid);
    while (found.size() < most && bytes < request_.payload_bytes && query.next()) {
      const Candidate row{query};
      if (!is_free(row) || !accept(row)) continue;
      found.push_back(row.read());
      bytes += found.back().row.event.payload.size();
      cursor = {row.available_at().time_since_epoch().count(), found.back().row.ref.hint};
    }
    return found;
  }

  void lease(ClaimedRow row, std::optional<std::size_t> want) {
    const Duration length = want ? request_.wants[*want].lease : request_.unmatched_lease;
    if (!want) row.expired = false;
    if (!row.expired) row.event.attempt = std::min(row.event.attempt, unlimited - 1) + 1;
    const auto subscriber =
        want ? std::optional<std::string_view>{request_.wants[*want].subscriber} : std::nullopt;
    sql_.execute(lease_row, subscriber, now_ + length, length, request_.fence, row.event.attempt,
                 row.ref.hint);
    add(std::move(row), want);
  }

  void add(ClaimedRow row, std::optional<std::size_t> want) {
    row.ref.fence = request_.fence;
    row.want = want;
    if (want) --room_[*want];
    if (row.suspect) may_take_suspect_ = false;
    claim_.rows.push_back(std::move(row));
  }

  void move(std::int64_t rowid, std::optional<std::string_view> subscriber,
            std::optional<std::int64_t> position = {}) {
    sql_.execute(move_row, subscriber, subscriber.value_or(unmatched_lane), position, rowid);
    claim_.moved = true;
  }

  void copy(std::int64_t rowid, const std::string& subscriber,
            std::optional<std::int64_t> position = {}) {
    constexpr std::optional<std::int64_t> none;
    sql_.execute(copy_row, rowid, EventId::generate(), subscriber, position, none, none, none);
    claim_.moved = true;
  }

  void copy_leased(ClaimedRow row, std::size_t want) {
    const Want& wanted = request_.wants[want];
    row.ref.id = EventId::generate();
    sql_.execute(copy_row, row.ref.hint, row.ref.id, wanted.subscriber, std::optional<int>{},
                 now_ + wanted.lease, wanted.lease, request_.fence);
    row.ref.hint = sql_.db().getLastInsertRowid();
    row.event.attempt = 1;
    add(std::move(row), want);
  }

  std::optional<Timestamp> oldest_new() {
    const Cursor& cursor = cursors_.back();
    Query query = sql_.query(select_due, new_lane, false, now_, cursor.available_at, cursor.rowid);
    while (query.next()) {
      if (const Candidate row{query}; is_free(row)) return row.available_at();
    }
    return std::nullopt;
  }

  void take_new() {
    const std::size_t most =
        std::max(request_.route_ahead, room_.empty() ? 0 : std::ranges::max(room_));
    const auto any = [](const Candidate&) { return true; };
    for (auto& [row, subscriber] : scan(new_lane, false, now_, cursors_.back(), most, any)) {
      // An earlier claim routed it, and its lease has run out.
      if (subscriber) {
        move(row.ref.hint, *subscriber);
        continue;
      }
      row.expired = false;
      const std::vector<std::string>& names = targets(row.event.tag);
      for (std::size_t at = 1; at < names.size(); ++at) {
        if (const auto want = with_room(names[at], row.event.tag)) {
          copy_leased(row, *want);
        } else {
          copy(row.ref.hint, names[at]);
        }
      }
      const auto want = names.empty() ? std::nullopt : with_room(names.front(), row.event.tag);
      if (want || names.empty()) {
        lease(std::move(row), want);
      } else {
        move(row.ref.hint, names.front());
      }
    }
  }

  [[nodiscard]] std::optional<std::size_t> with_room(std::string_view subscriber,
                                                     std::string_view tag) const {
    const auto want = want_of(subscriber);
    return want && room_[*want] > 0 && handles(*want, tag) ? want : std::nullopt;
  }

  void take_unmatched() {
    Cursor start;
    const auto any = [](const Candidate&) { return true; };
    for (Found& found : scan(unmatched_lane, false, now_, start, unmatched_rows_per_claim, any)) {
      lease(std::move(found.row), std::nullopt);
    }
  }

  void take_lane(std::size_t want, bool suspect, Timestamp until, Cursor& cursor) {
    const auto handled = [&](const Candidate& row) { return handles(want, row.tag()); };
    const std::string& lane = request_.wants[want].subscriber;
    for (Found& found : scan(lane, suspect, until, cursor, room(want, suspect), handled)) {
      lease(std::move(found.row), want);
    }
  }

  [[nodiscard]] std::size_t room(std::size_t want, bool suspect) const {
    return suspect ? std::min<std::size_t>(room_[want], may_take_suspect_ ? 1 : 0) : room_[want];
  }

  void take_suspect(std::size_t want) {
    Cursor start;
    take_lane(want, true, now_, start);
    take_keys(want, true, now_);
  }

  // Gives new keyed rows their subscribers and positions, in append order, whether due or not.
  void route_keyed() {
    struct NewRow {
      std::int64_t rowid;
      std::string tag;
      std::optional<std::string> subscriber;
      std::string key;
      std::int64_t available_at;
    };
    std::vector<NewRow> rows;
    for (Query query = sql_.query(select_new_keyed, keyed_rows_routed_at_once); query.next();) {
      rows.push_back({query.integer(0), std::string{query.text(1)}, query.optional_text(2),
                      std::string{query.text(3)}, query.integer(4)});
    }
    if (rows.empty()) return;

    std::int64_t position = 0;
    if (Query last = sql_.query("SELECT position FROM outbox_router"); last.next()) {
      position = last.integer(0);
    }
    std::map<std::pair<std::string, std::string>, std::int64_t> keys;
    for (const NewRow& row : rows) {
      const auto names = row.subscriber ? std::vector{*row.subscriber} : targets(row.tag);
      ++position;
      if (names.empty()) move(row.rowid, std::nullopt);
      for (std::size_t at = 0; at < names.size(); ++at) {
        if (at == 0) {
          move(row.rowid, names[at], position);
        } else {
          copy(row.rowid, names[at], position);
        }
        keys.try_emplace({names[at], row.key}, row.available_at);
      }
    }
    sql_.execute("UPDATE outbox_router SET position = ?", position);
    for (const auto& [key, ready_at] : keys) {
      sql_.execute(
          "INSERT OR IGNORE INTO outbox_keys (lane, ordering_key, ready_at) VALUES (?, ?, ?)",
          key.first, key.second, ready_at);
    }
  }

  /// What a key's first unfinished row says about the key.
  struct Head {
    enum class State : std::uint8_t { ready, busy, later, none } state = State::none;
    std::optional<Timestamp> ready_at{};
    bool suspect = false;
  };

  Head head_of(std::size_t want, std::string_view key, bool suspect) {
    Query query = sql_.query(select_run, request_.wants[want].subscriber, key);
    if (!query.next()) return {};
    const Candidate row{query};
    if (row.is_dead()) return {Head::State::later};
    if (row.available_at() > now_ || row.is_suspect() != suspect) {
      return {Head::State::later, row.available_at(), row.is_suspect()};
    }
    return {is_free(row) && handles(want, row.tag()) ? Head::State::ready : Head::State::busy};
  }

  // The first row's lease is the key's lease: no row is claimed while one before it is held.
  void take_keys(std::size_t want, bool suspect, Timestamp until) {
    if (room(want, suspect) == 0) return;
    const Want& wanted = request_.wants[want];
    std::vector<std::pair<std::string, Head>> changed;
    {
      Query ready = sql_.query(select_ready_keys, wanted.subscriber, suspect, until);
      const auto next_key = [&]() -> std::optional<std::string> {
        while (changed.size() < keyed_rows_routed_at_once && ready.next()) {
          const Head head = head_of(want, ready.text(0), suspect);
          if (head.state == Head::State::ready) return std::string{ready.text(0)};
          if (head.state != Head::State::busy) changed.emplace_back(ready.text(0), head);
          claim_.moved = claim_.moved || head.state != Head::State::busy;
        }
        return std::nullopt;
      };
      std::size_t bytes = 0;
      for (bool more = true; more && room(want, suspect) > 0 && bytes < request_.payload_bytes;) {
        std::vector<std::string> keys;
        while (more && keys.size() < std::clamp<std::size_t>(wanted.keys, 1, room(want, suspect))) {
          std::optional<std::string> key = next_key();
          more = key.has_value();
          if (more) keys.push_back(std::move(*key));
        }
        for (std::size_t left = keys.size(); const std::string& key : keys) {
          const std::size_t share = std::min(wanted.run, room(want, suspect) / left--);
          if (const auto last = take_run(want, key, share, bytes)) {
            changed.emplace_back(key, Head{Head::State::later, last, suspect});
          }
        }
      }
    }
    for (const auto& [key, head] : changed) update_key(wanted.subscriber, key, head);
  }

  // Gives the time at which its last row was due, to be the key's place in the line.
  std::optional<Timestamp> take_run(std::size_t want, const std::string& key, std::size_t most,
                                    std::size_t& bytes) {
    std::vector<ClaimedRow> run;
    std::optional<Timestamp> last;
    for (Query query = sql_.query(select_run, request_.wants[want].subscriber, key);
         run.size() < most && bytes < request_.payload_bytes && query.next();) {
      const Candidate row{query};
      const bool fits =
          run.empty() || (!row.is_suspect() && row.has_lease() == run.front().expired);
      if (!fits || row.is_dead() || row.available_at() > now_ || !is_free(row) ||
          !handles(want, row.tag())) {
        break;
      }
      run.push_back(row.read().row);
      bytes += run.back().event.payload.size();
      last = row.available_at();
    }
    for (ClaimedRow& row : run) lease(std::move(row), want);
    return last;
  }

  void update_key(const std::string& lane, const std::string& key, const Head& head) {
    if (head.state == Head::State::none) {
      sql_.execute("DELETE FROM outbox_keys WHERE lane = ? AND ordering_key = ?", lane, key);
    } else {
      sql_.execute(
          "UPDATE outbox_keys SET ready_at = ?, suspect = ? WHERE lane = ? AND ordering_key = ?",
          head.ready_at, head.suspect, lane, key);
    }
  }

  void find_next_due() {
    std::vector<std::string_view> lanes{new_lane, unmatched_lane};
    for (const Want& want : request_.wants) lanes.emplace_back(want.subscriber);
    for (const std::string_view lane : lanes) {
      Query query = sql_.query(select_next_due, lane, now_);
      if (!query.next() || query.is_null(0)) continue;
      const Duration wait = std::max(Duration{1}, Timestamp{Duration{query.integer(0)}} - now_);
      claim_.next_due = std::min(wait, claim_.next_due.value_or(wait));
    }
  }

  Statements& sql_;
  const ClaimRequest& request_;
  Timestamp now_;
  std::vector<Cursor> cursors_;  ///< For each want, and then for new rows.
  std::vector<std::size_t> room_;
  bool may_take_suspect_;
  std::vector<Census::Subscription> subscriptions_;
  std::map<std::string, std::vector<std::string>> targets_;
  Claim claim_;
};

}  // namespace

std::vector<Census::Subscription> read_subscriptions(Statements& sql) {
  std::vector<Census::Subscription> all;
  Query query = sql.query(R"(
    SELECT subscriber, tag, paused FROM outbox_subscriptions JOIN outbox_subscribers ON name = subscriber
    ORDER BY subscriber)");
  while (query.next()) {
    all.push_back({std::string{query.text(0)}, std::string{query.text(1)}, query.integer(2) != 0});
  }
  return all;
}

Claim claim(Statements& sql, const ClaimRequest& request, Timestamp now) {
  return Claiming{sql, request, now}.run();
}

}  // namespace onceward::sqlite
