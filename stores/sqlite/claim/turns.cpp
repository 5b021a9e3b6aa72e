#include "stores/sqlite/claim/turns.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::sqlite {
namespace {

/// A claim deals one demand's rows to this many groups at a time.
constexpr std::size_t groups_per_deal = 100;

constexpr std::string_view select_kinds_of_keys = R"(
  SELECT EXISTS (SELECT 1 FROM outbox_keys INDEXED BY outbox_keys_ready
                 WHERE lane = ?1 AND suspect = 0 AND group_key = '' AND ready_at <= ?2),
    EXISTS (SELECT 1 FROM outbox_keys INDEXED BY outbox_keys_grouped WHERE lane = ?1 AND group_key <> '' AND ready_at <= ?2))";

/// Whether the first row of the key `k` is leased at ?2.
std::string key_is_busy() {
  return fmt::format(R"((
    SELECT {} FROM outbox_events INDEXED BY outbox_events_keyed
    WHERE lane = k.lane AND ordering_key = k.ordering_key AND position IS NOT NULL AND processed_at IS NULL
    ORDER BY position LIMIT 1) IS 1)",
                     sqlite_dialect::is_leased("?2"));
}

// ?1 lane, ?2 now.
const std::string& select_groups_of_keys() {
  static const std::string select = fmt::format(R"(
    SELECT group_key FROM outbox_keys k INDEXED BY outbox_keys_grouped
    WHERE lane = ?1 AND group_key <> '' AND ready_at <= ?2 AND NOT {})",
                                                key_is_busy());
  return select;
}

// The first ?4 groups behind ?3 that have something due, and whether each is behind ?5 too. Each
// takes one step in an index, however many rows it has.
const std::string& select_next_groups() {
  static const std::string select =
      fmt::format(R"(
    WITH RECURSIVE
    of_rows (name) AS (
      SELECT ?3
      UNION ALL
      SELECT (SELECT {0} FROM outbox_events INDEXED BY outbox_events_lanes
              WHERE lane = +?1 AND suspect = 0 AND {0} > name AND available_at <= ?2 AND NOT {1}
                AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
              ORDER BY {0} LIMIT 1)
      FROM of_rows WHERE name IS NOT NULL LIMIT ?4 + 1),
    of_keys (name) AS (
      SELECT ?3
      UNION ALL
      SELECT (SELECT group_key FROM outbox_keys k INDEXED BY outbox_keys_ready
              WHERE lane = ?1 AND suspect = 0 AND group_key > name AND ready_at <= ?2 AND NOT {2}
              ORDER BY group_key LIMIT 1)
      FROM of_keys WHERE name IS NOT NULL LIMIT ?4 + 1)
    SELECT name, name > ?5 FROM (SELECT name FROM of_rows UNION SELECT name FROM of_keys)
    WHERE name > ?3 ORDER BY name LIMIT ?4)",
                  sqlite_dialect::turn_of_row, sqlite_dialect::is_leased("?2"), key_is_busy());
  return select;
}

/// Meets each group of a lane that has something due, by name, from behind one group and round to
/// it.
class GroupWalk {
 public:
  GroupWalk(Leasing& leasing, const TurnTaker& taker, std::string start)
      : leasing_{leasing}, taker_{taker}, start_{std::move(start)}, place_{start_} {
    std::optional<std::set<std::string>> few = few_groups();
    if (!few) return;
    if (has_ungrouped()) few->emplace();
    const auto middle = few->upper_bound(start_);
    met_.insert(met_.end(), middle, few->end());
    met_.insert(met_.end(), few->begin(), middle);
    lap_ = Lap::over;
  }

  /// `steps` is how many more the caller expects to ask for.
  std::optional<std::string> next(std::size_t steps) {
    while (met_.empty() && lap_ != Lap::over) read_on(steps);
    if (met_.empty()) return std::nullopt;
    std::string group = std::move(met_.front());
    met_.pop_front();
    return group;
  }

 private:
  enum class Lap : std::uint8_t { to_the_end, from_the_first, over };

  // All the groups, if few rows and keys are due. It goes by time, and so never reads what is not
  // due, however many groups have such rows.
  std::optional<std::set<std::string>> few_groups() {
    constexpr std::size_t few = 100;
    std::set<std::string> groups;
    std::size_t read = 0;
    for (LaneScan scan{leasing_, taker_.lane, LaneScan::AnyGroup{}, taker_.after};
         read < few && scan.next(); ++read) {
      groups.emplace(scan.row().group());
    }
    for (Query keys = leasing_.sql.query(select_groups_of_keys(), taker_.lane, leasing_.now);
         read < few && keys.next(); ++read) {
      groups.emplace(keys.text(0));
    }
    return read < few ? std::optional{std::move(groups)} : std::nullopt;
  }

  bool has_ungrouped() {
    return ready_keys(leasing_, taker_.lane).without_group ||
           LaneScan{leasing_, taker_.lane, Share{leasing_.now}, taker_.after}.next();
  }

  void read_on(std::size_t steps) {
    // Groups that give nothing are passed in longer and longer strides.
    steps_ = std::min(std::max(steps, 4 * steps_), groups_per_deal);
    for (Query groups = leasing_.sql.query(select_next_groups(), taker_.lane, leasing_.now, place_,
                                           steps_, start_);
         groups.next() && (lap_ == Lap::to_the_end || groups.integer(1) == 0);) {
      met_.emplace_back(groups.text(0));
    }
    if (met_.size() == steps_) {
      place_ = met_.back();
    } else if (lap_ == Lap::to_the_end) {
      lap_ = Lap::from_the_first;
      place_.clear();
      if (has_ungrouped()) met_.emplace_back();
    } else {
      lap_ = Lap::over;
    }
  }

  Leasing& leasing_;
  const TurnTaker& taker_;
  std::string start_;
  std::string place_;
  Lap lap_ = Lap::to_the_end;
  std::size_t steps_ = 0;
  std::deque<std::string> met_;
};

struct WaitingGroup {
  std::string name;
  std::size_t allowed = std::numeric_limits<std::size_t>::max();
};

}  // namespace

// A deal shares the room among the first groups of the line. Those that might give more wait for
// when the walk has come round.
void take_turns(Leasing& leasing, const TurnTaker& taker, std::string& turn) {
  GroupWalk walk{leasing, taker, turn};
  std::deque<WaitingGroup> again;
  while (const std::size_t room = taker.room()) {
    const std::size_t size = taker.stops_after_one_group ? 1 : std::min(room, groups_per_deal);
    std::vector<WaitingGroup> line;
    for (std::optional<std::string> name;
         line.size() < size && (name = walk.next(size - line.size()));) {
      WaitingGroup group{std::move(*name)};
      if (taker.allowed) group.allowed = taker.allowed(group.name);
      if (group.allowed > 0) line.push_back(std::move(group));
    }
    for (const bool is_round = line.empty(); is_round && line.size() < size && !again.empty();
         again.pop_front()) {
      line.push_back(std::move(again.front()));
    }
    if (line.empty()) return;

    for (WaitingGroup& group : line) {
      const std::size_t rows = std::min(room / line.size(), group.allowed);
      const std::size_t taken =
          taker.take({.until = leasing.now, .group = group.name, .rows = rows}, line.size());
      if (taken == 0) continue;
      turn = group.name;
      if (taker.stops_after_one_group) return;
      group.allowed -= taken;
      if (taken == rows && group.allowed > 0) again.push_back(std::move(group));
    }
    // The next deal must not meet the same rows.
    leasing.store();
  }
}

ReadyKeys ready_keys(Leasing& leasing, std::string_view lane) {
  Query kinds = leasing.sql.query(select_kinds_of_keys, lane, leasing.now);
  kinds.next();
  return {kinds.integer(0) != 0, kinds.integer(1) != 0};
}

}  // namespace onceward::sqlite
