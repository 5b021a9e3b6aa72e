#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "stores/sqlite/claim/leasing.hpp"
#include "stores/sqlite/claim/parking.hpp"

namespace onceward::sqlite {
namespace {

using detail::ClaimedRow;

/// So many stay in the page cache until they are leased.
constexpr std::size_t rows_routed_at_once = 3000;
constexpr std::size_t keys_changed_at_once = 5000;
/// A long run of one key lies on many pages, where the first rows of many keys share a few.
constexpr std::size_t short_run = 10;

constexpr std::string_view select_new = R"(
  SELECT rowid, event_tag, subscriber, ordering_key, available_at,
    length(CAST(payload AS BLOB)) + coalesce(length(CAST(headers AS BLOB)), 0), coalesce(group_key, '')
  FROM outbox_events INDEXED BY outbox_events_new_keyed
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
  ORDER BY rowid LIMIT ?)";

constexpr std::string_view select_ready_keys = R"(
  SELECT ordering_key FROM outbox_keys INDEXED BY outbox_keys_ready
  WHERE lane = ? AND suspect = ? AND group_key = ? AND ready_at <= ? ORDER BY ready_at)";

const std::string& select_run() {
  static const std::string select = fmt::format(R"(
    SELECT {} FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE lane = +? AND ordering_key = ? AND position IS NOT NULL AND processed_at IS NULL
    ORDER BY position)",
                                                Candidate::columns);
  return select;
}

/// The group of the first row in the line of the key `k`. NULL if the line is empty.
constexpr std::string_view first_group = R"((
  SELECT coalesce(e.group_key, '') FROM outbox_events e INDEXED BY outbox_events_keyed
  WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
  ORDER BY position LIMIT 1))";

const std::string& insert_key() {
  static const std::string insert = fmt::format(R"(
    INSERT INTO outbox_keys AS k (lane, ordering_key, ready_at, group_key) VALUES (?, ?, ?, ?)
    ON CONFLICT (lane, ordering_key) DO UPDATE SET group_key = coalesce({}, '')
    WHERE k.group_key <> excluded.group_key AND NOT k.suspect)",
                                                first_group);
  return insert;
}

// ?1 lane, ?2 now.
const std::string& select_untidy_keys() {
  static const std::string select = fmt::format(R"(
    SELECT ordering_key, {0} FROM (
      SELECT * FROM (SELECT lane, ordering_key, group_key FROM outbox_keys INDEXED BY outbox_keys_ready
                     WHERE lane = ?1 AND suspect = 0 AND group_key = '' AND ready_at <= ?2 ORDER BY ready_at LIMIT 100)
      UNION ALL
      SELECT * FROM (SELECT lane, ordering_key, group_key FROM outbox_keys INDEXED BY outbox_keys_grouped
                     WHERE lane = ?1 AND group_key <> '' AND ready_at <= ?2 ORDER BY ready_at LIMIT 100)) AS k
    WHERE {0} IS NOT k.group_key)",
                                                first_group);
  return select;
}

// ?1 lane.
const std::string& select_acquitted_keys() {
  static const std::string select = fmt::format(R"(
    SELECT ordering_key, coalesce({}, '') FROM (
      SELECT lane, ordering_key FROM outbox_keys INDEXED BY outbox_keys_ready
      WHERE lane = ?1 AND suspect = 1 AND group_key = '' AND ready_at IS NOT NULL ORDER BY ready_at LIMIT 100) AS k
    WHERE (SELECT e.suspect FROM outbox_events e INDEXED BY outbox_events_keyed
           WHERE e.lane = k.lane AND e.ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
           ORDER BY position LIMIT 1) IS NOT 1)",
                                                first_group);
  return select;
}

// ?1 lane.
const std::string& select_woken_keys() {
  static const std::string select = fmt::format(R"(
    SELECT ordering_key, coalesce({}, '') FROM outbox_keys k INDEXED BY outbox_keys_ready
    WHERE lane = ?1 AND suspect = 0 AND group_key = '' AND ready_at = 0 LIMIT 1000)",
                                                first_group);
  return select;
}

constexpr std::string_view delete_key =
    "DELETE FROM outbox_keys WHERE lane = ? AND ordering_key = ?";

constexpr std::string_view update_key = R"(
  UPDATE outbox_keys SET ready_at = ?, suspect = ?, group_key = ? WHERE lane = ? AND ordering_key = ?)";

/// One demand's turn at its keys. The first row's lease is the key's lease: no row is claimed while
/// one before it is held.
class KeyScan {
 public:
  KeyScan(Leasing& leasing, Leasing::DemandIndex demand, const Share& share)
      : leasing_{leasing},
        index_{demand},
        demand_{leasing.request.demands[demand]},
        share_{share},
        suspects_{share.suspects} {}

  std::size_t take() {
    const std::optional<Gates>& gates = leasing_.gates(index_);
    const std::size_t run = gates ? gates->run() : demand_.run;
    for (Query ready = leasing_.sql.query(select_ready_keys, demand_.subscriber, suspects_,
                                          share_.group, share_.until);
         room() > 0 && has_bytes_left_;) {
      const std::size_t wanted_keys = std::clamp<std::size_t>(
          std::max(share_.keys.value_or(demand_.keys), room() / short_run), 1, room());
      const std::vector<std::string> keys = runnable_keys(ready, wanted_keys);
      for (std::size_t left = keys.size(); const std::string& key : keys) {
        take_run(key, std::min(run, room() / left--));
      }
      if (keys.size() < wanted_keys) break;
    }
    for (const Change& change : changes_) store(change);
    // A key that has gone to another group may be met again in this claim, and must then look
    // leased.
    const auto is_regrouped = [&](const Change& change) { return change.group != share_.group; };
    if (taken_ > 0 && std::ranges::any_of(changes_, is_regrouped)) leasing_.store();
    return taken_;
  }

 private:
  struct Change {
    std::string key;
    bool has_rows = false;
    std::optional<Timestamp> ready_at{};
    bool suspect = false;
    std::string group{};
    std::optional<std::string> awaited_tag{};  ///< If the key is to be parked.
  };

  [[nodiscard]] std::size_t room() const {
    return std::min(leasing_.room(index_, suspects_), share_.rows - taken_);
  }

  static std::string turn_of(const Candidate& row) {
    return std::string{row.is_suspect() ? "" : row.group()};
  }

  [[nodiscard]] bool is_due(const Candidate& row) const {
    // Under a gate, each row must count against its own group.
    return !row.is_dead() && row.available_at() <= leasing_.now && row.is_suspect() == suspects_ &&
           (!leasing_.gates(index_) || turn_of(row) == share_.group);
  }

  [[nodiscard]] bool is_ours(const Candidate& row) const {
    return leasing_.is_free(row) && leasing_.handles(index_, row.tag()) &&
           leasing_.may_pass(index_, row);
  }

  // Corrects on its way the keys whose first rows are gone, dead or not due, and parks those
  // that wait for another tag. A row with a lease may yet be settled, which would wake no key.
  std::vector<std::string> runnable_keys(Query& ready, std::size_t most) {
    std::vector<std::string> keys;
    while (keys.size() < most && changes_.size() < keys_changed_at_once && ready.next()) {
      std::string key{ready.text(0)};
      Query rows = leasing_.sql.query(select_run(), demand_.subscriber, key);
      const Candidate head{rows};
      if (!rows.next()) {
        changes_.push_back({std::move(key)});
      } else if (!is_due(head)) {
        const auto ready_at = head.is_dead() ? std::nullopt : std::optional{head.available_at()};
        changes_.push_back({std::move(key), true, ready_at, head.is_suspect(), turn_of(head)});
      } else if (!suspects_ && !head.has_lease() && !leasing_.handles(index_, head.tag())) {
        changes_.push_back({.key = std::move(key), .awaited_tag = std::string{head.tag()}});
      } else {
        if (is_ours(head)) keys.push_back(std::move(key));
        continue;
      }
      leasing_.claim.moved = true;
    }
    return keys;
  }

  void take_run(const std::string& key, std::size_t most) {
    std::size_t taken = 0;
    bool expired = false;
    Timestamp last_due{};
    std::string group;
    for (Query rows = leasing_.sql.query(select_run(), demand_.subscriber, key);
         taken < most && has_bytes_left_ && rows.next(); ++taken) {
      const Candidate row{rows};
      // Rows whose leases expired do not run, so none may run behind them.
      if (!is_due(row) || !is_ours(row) || (taken > 0 && row.has_lease() != expired)) break;
      ClaimedRow claimed = row.read().row;
      has_bytes_left_ = leasing_.fits(index_, claimed);
      if (!has_bytes_left_) break;
      expired = claimed.expired;
      last_due = row.available_at();
      if (taken == 0) group = turn_of(row);
      leasing_.lease(std::move(claimed), index_);
    }
    if (taken > 0) changes_.push_back({key, true, last_due, suspects_, std::move(group)});
    taken_ += taken;
  }

  void store(const Change& change) {
    if (change.awaited_tag) {
      park_key(leasing_.sql, demand_.subscriber, change.key, *change.awaited_tag);
    } else if (change.has_rows) {
      leasing_.sql.execute(update_key, change.ready_at, change.suspect, change.group,
                           demand_.subscriber, change.key);
    } else {
      leasing_.sql.execute(delete_key, demand_.subscriber, change.key);
    }
  }

  Leasing& leasing_;
  Leasing::DemandIndex index_;
  const detail::Demand& demand_;
  const Share& share_;
  bool suspects_;
  std::size_t taken_ = 0;
  bool has_bytes_left_ = true;
  std::vector<Change> changes_;
};

/// Runs `update` for each key and group that `select` gives. It takes no write lock if there is
/// none.
void regroup(Leasing& leasing, std::string_view lane, std::string_view select,
             std::string_view update) {
  std::map<std::string, std::string> groups;
  for (Query keys = leasing.sql.query(select, lane); keys.next();) {
    groups.emplace(keys.text(0), keys.text(1));
  }
  for (const auto& [key, group] : groups) leasing.sql.execute(update, group, lane, key);
  leasing.claim.moved |= !groups.empty();
}

}  // namespace

void route_keyed(Leasing& leasing) {
  struct NewRow {
    std::int64_t rowid;
    std::string tag;
    std::optional<std::string> subscriber;
    std::string key;
    std::int64_t available_at;
    std::string group;
  };
  Statements& sql = leasing.sql;
  std::vector<NewRow> rows;
  std::size_t bytes = 0;
  for (Query query = sql.query(select_new, rows_routed_at_once);
       bytes < leasing.request.payload_bytes && query.next();) {
    rows.push_back({query.integer(0), std::string{query.text(1)}, query.optional_text(2),
                    std::string{query.text(3)}, query.integer(4), std::string{query.text(6)}});
    bytes += query.integer(5) * std::max<std::size_t>(leasing.targets(rows.back().tag).size(), 1);
  }
  if (rows.empty()) return;

  std::int64_t position = 0;
  if (Query last = sql.query("SELECT position FROM outbox_router"); last.next()) {
    position = last.integer(0);
  } else {
    return;  // The counter is lost. The rows wait until it is rebuilt.
  }
  std::map<std::pair<std::string, std::string>, const NewRow*> keys;
  for (const NewRow& row : rows) {
    const auto names = row.subscriber ? std::vector{*row.subscriber} : leasing.targets(row.tag);
    if (names.empty()) {
      leasing.queue(row.rowid, std::nullopt, ++position);
      continue;
    }
    leasing.queue(row.rowid, names.front(), ++position);
    for (std::size_t at = 1; at < names.size(); ++at)
      leasing.queue_copy(row.rowid, names[at], position);
    for (const std::string& name : names) keys.try_emplace({name, row.key}, &row);
  }
  leasing.store();
  sql.execute("UPDATE outbox_router SET position = ?", position);
  for (const auto& [key, first] : keys) {
    sql.execute(insert_key(), key.first, key.second, first->available_at, first->group);
  }
}

void tidy_keys(Leasing& leasing, std::string_view lane) {
  std::map<std::string, std::optional<std::string>> groups;
  for (Query keys = leasing.sql.query(select_untidy_keys(), lane, leasing.now); keys.next();) {
    groups.emplace(keys.text(0), keys.optional_text(1));
  }
  for (const auto& [key, group] : groups) {
    if (group) {
      leasing.sql.execute(
          "UPDATE outbox_keys SET group_key = ? WHERE lane = ? AND ordering_key = ?", group, lane,
          key);
    } else {
      leasing.sql.execute(delete_key, lane, key);
    }
  }
  leasing.claim.moved |= !groups.empty();
}

void acquit_keys(Leasing& leasing, std::string_view lane) {
  regroup(leasing, lane, select_acquitted_keys(),
          "UPDATE outbox_keys SET suspect = 0, group_key = ? WHERE lane = ? AND ordering_key = ?");
}

void group_woken_keys(Leasing& leasing, std::string_view lane) {
  regroup(
      leasing, lane, select_woken_keys(),
      "UPDATE outbox_keys SET ready_at = -1, group_key = ? WHERE lane = ? AND ordering_key = ?");
}

std::size_t take_keys(Leasing& leasing, Leasing::DemandIndex demand, const Share& share) {
  if (leasing.room(demand, share.suspects) == 0 || share.rows == 0) return 0;
  return KeyScan{leasing, demand, share}.take();
}

}  // namespace onceward::sqlite
