#include "runtime/delivery/claim_planner.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/delivery/sizing.hpp"

namespace onceward::detail {
namespace {

std::size_t excess(std::size_t bytes, std::size_t limit) { return bytes - std::min(bytes, limit); }

/// The memory that a relay's subscribers do not hold, as one claim deals it out.
class FreeBytes {
 public:
  explicit FreeBytes(std::span<const Room> rooms) {
    for (const Room& room : rooms) {
      const std::size_t reserve = bounds::reserved_bytes / rooms.size();
      own_.push_back(excess(reserve, room.held_bytes));
      pool_ = excess(pool_, excess(room.held_bytes, reserve));
    }
  }

  [[nodiscard]] std::size_t most_for(std::size_t subscriber) const {
    return own_[subscriber] + pool_;
  }

  /// What it gets if the pool is divided among that many.
  [[nodiscard]] std::size_t share_for(std::size_t subscriber, std::size_t sharers) const {
    return std::min(bounds::claim_bytes, own_[subscriber] + pool_ / sharers);
  }

  void give(std::size_t subscriber, std::size_t bytes) { pool_ -= excess(bytes, own_[subscriber]); }
  void close_pool() { pool_ = 0; }

 private:
  std::vector<std::size_t> own_;
  std::size_t pool_ = bounds::pooled_bytes;
};

}  // namespace

ClaimRequest ClaimPlanner::plan(std::span<const Room> rooms) {
  turns_.resize(rooms.size() + 1);
  ClaimRequest request{.unmatched_lease = config_->defaults().lease,
                       .payload_bytes = bounds::claim_bytes,
                       .route_ahead = route_ahead_,
                       .has_keyed_supply = has_keyed_supply_,
                       .turn = turns_.back()};
  request.demands.reserve(rooms.size());
  for (std::size_t at = 0; at < rooms.size(); ++at) {
    const Subscriber& subscriber = config_->subscribers()[at];
    request.demands.push_back({.subscriber = subscriber.name,
                               .tags = subscriber.tags(),
                               .lease = subscriber.settings.lease,
                               .rows = rooms[at].rows,
                               .keys = rooms[at].keys,
                               .run = rooms[at].run,
                               .take_suspect = rooms[at].take_suspect,
                               .bytes = 0,
                               .turn = turns_[at],
                               .places = rooms[at].places,
                               .prompt_rows = rooms[at].prompt_rows,
                               .takes_batch = subscriber.takes_batches(),
                               .more_slack = rooms[at].more_slack,
                               .is_new = !ever_served_.contains(at)});
    if (subscriber.has(HandlerKind::adds)) request.demands.back().consumer = subscriber.name;
  }
  share_bytes(rooms, request.demands);
  asked_.clear();
  for (const Demand& demand : request.demands) asked_.push_back(demand.rows > 0);
  return request;
}

void ClaimPlanner::share_bytes(std::span<const Room> rooms, std::span<Demand> demands) {
  FreeBytes free{rooms};
  std::vector<bool> waits(rooms.size());
  denied_.reset();
  for (std::size_t left = line_.size(); const auto& [at, needed_bytes] : line_) {
    const std::size_t share = free.share_for(at, left--);
    Demand& demand = demands[at];
    waits[at] = true;
    if (demand.rows == 0) continue;
    if (needed_bytes <= free.most_for(at)) {
      demand.bytes = std::max(needed_bytes, share);
      free.give(at, demand.bytes);
    } else {
      // What comes free is saved up for it, or smaller rows could keep it waiting for ever.
      free.close_pool();
      demand.rows = 0;
      if (!denied_) denied_ = {at, needed_bytes};
    }
  }

  std::vector<std::size_t> others;
  for (std::size_t at = 0; at < demands.size(); ++at) {
    if (!waits[at] && demands[at].rows > 0) others.push_back(at);
  }
  for (const std::size_t at : others) demands[at].bytes = free.share_for(at, others.size());
}

void ClaimPlanner::learn(Claim& claim) {
  if (!claim.turns.empty()) turns_ = std::move(claim.turns);
  std::vector<bool> served(asked_.size());
  for (const ClaimedRow& row : claim.rows) {
    if (row.demand) served[*row.demand] = true;
  }
  for (std::size_t at = 0; at < served.size(); ++at) {
    if (served[at]) ever_served_.insert(at);
  }
  // A subscriber that got nothing may have its events behind another's backlog.
  route_ahead_ = claim.moved && served != asked_ ? bounds::claim_rows : 0;
  const auto has_key = [](const ClaimedRow& row) { return row.event.key.has_value(); };
  has_keyed_supply_ = claim.rows.size() >= asked_.size() * bounds::claim_rows &&
                      std::ranges::all_of(claim.rows, has_key);
  short_of_bytes_ = denied_ || !claim.needed_bytes.empty();
  if (update_line(claim, served) && !line_.empty() && claim.rows.empty()) claim.moved = true;
}

bool ClaimPlanner::update_line(const Claim& claim, const std::vector<bool>& served) {
  std::map<std::size_t, std::size_t> needs = claim.needed_bytes;
  bool changed = false;
  for (const auto& [at, needed_bytes] : std::exchange(line_, {})) {
    if (!asked_[at]) {
      line_.push_back({at, needed_bytes});
    } else if (served[at] || !needs.contains(at)) {
      changed = true;
    } else {
      // It has met a larger row, and keeps its place.
      line_.push_back({at, std::max(needed_bytes, needs.extract(at).mapped())});
      changed |= line_.back().needed_bytes > needed_bytes;
    }
  }
  for (const auto& [at, needed_bytes] : needs) line_.push_back({at, needed_bytes});
  return changed || !needs.empty();
}

}  // namespace onceward::detail
