#include "runtime/delivery/claim_planner.hpp"

#include <algorithm>

#include "runtime/delivery/sizing.hpp"

namespace onceward::detail {

ClaimRequest ClaimPlanner::plan(std::span<const Room> rooms) {
  ClaimRequest request{.unmatched_lease = config_->defaults().lease,
                       .payload_bytes = bounds::claim_bytes,
                       .route_ahead = route_ahead_};
  asked_.clear();
  for (std::size_t at = 0; at < rooms.size(); ++at) {
    const Subscriber& subscriber = config_->subscribers()[at];
    request.demands.push_back({.subscriber = subscriber.name,
                               .tags = subscriber.tags(),
                               .lease = subscriber.settings.lease,
                               .rows = rooms[at].rows,
                               .keys = rooms[at].keys,
                               .run = rooms[at].run,
                               .take_suspect = rooms[at].take_suspect});
    if (subscriber.has(HandlerKind::adds)) request.demands.back().consumer = subscriber.name;
    asked_.push_back(rooms[at].rows > 0);
  }
  return request;
}

void ClaimPlanner::learn(const Claim& claim) {
  for (const ClaimedRow& row : claim.rows) {
    if (row.demand) asked_[*row.demand] = false;
  }
  // A subscriber that got nothing may have its events behind another's backlog.
  const bool starved = std::ranges::count(asked_, true) > 0;
  route_ahead_ = claim.moved && starved ? bounds::claim_rows : 0;
}

}  // namespace onceward::detail
