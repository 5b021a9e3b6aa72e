#include "tests/sim/app/flow/turn_watch.hpp"

#include <algorithm>

namespace onceward::sim {
namespace {

// ?1 the subscriber, ?2 now, ?3 whether to look at keys. A group that has any lease, start or hold
// to its name is left out, as its gate may be shut.
constexpr const char* select_waiting_rows = R"(
  SELECT coalesce(group_key, '') AS name, rowid, event_tag FROM outbox_events
  WHERE rowid IN (
      SELECT rowid FROM outbox_events
      WHERE lane IN ('', ?1) AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      UNION ALL
      SELECT head FROM (SELECT rowid AS head, min(position) FROM outbox_events
                        WHERE ?3 AND lane = ?1 AND position IS NOT NULL AND processed_at IS NULL GROUP BY ordering_key))
    AND coalesce(subscriber, ?1) = ?1 AND failed_at IS NULL AND claimed_until IS NULL AND NOT suspect AND available_at <= ?2
    AND ':' || name NOT IN (
      SELECT ':' || p.group_key FROM outbox_permits p JOIN outbox_events e ON e.id = row_id AND e.fence = p.fence
      WHERE p.subscriber = ?1 AND claimed_until IS NOT NULL
      UNION SELECT scope FROM outbox_starts WHERE subscriber = ?1 AND expires_at > ?2
      UNION SELECT scope FROM outbox_limits WHERE subscriber = ?1 AND held_until > ?2))";

}  // namespace

void TurnWatch::note(const detail::ClaimRequest& request, const detail::Claim& claim,
                     std::size_t demand) {
  if (request.only_new) return;
  FlowLedger& flow = world_->flow;
  // A new claimer starts with the first group. A row that is too large keeps its group waiting.
  if (restarts() != restarts_ || flow.clock_set_back_at() > looked_at_ ||
      claim.needed_bytes.contains(demand)) {
    waiting_.clear();
  }
  // A row that was released may lie behind the worker's cursor, until that starts over.
  has_rewound_ = has_rewound_ || request.cursor.empty();
  const bool has_served = std::ranges::any_of(claim.rows, [&](const detail::ClaimedRow& row) {
    return row.demand == demand && !row.suspect;
  });
  if (!has_served) return;
  std::erase_if(waiting_, [&](const auto& row) {
    return flow.served_at(subscriber_->name, row.first) > looked_at_;
  });
  // Two rounds, as the reply to a claim may be lost. The events with no group are one more.
  const int most_claims = 2 * (world_->plan.groups + 1);
  if ((!waiting_.empty() && !has_rewound_) || ++claims_ < most_claims) return;

  const Tick before = std::exchange(looked_at_, flow.now().tick);
  const Waiting waited = std::exchange(waiting_, look());
  for (const auto& row : waited) {
    if (!waiting_.contains(row) || flow.served_at(subscriber_->name, row.first) > before) continue;
    world_->trace.fail(fmt::format("the group '{}' of {} is passed over by {} claims, at rowid {}",
                                   row.first, subscriber_->name, claims_, row.second));
  }
  restarts_ = restarts();
  has_rewound_ = false;
  claims_ = 0;
}

TurnWatch::Waiting TurnWatch::look() try {
  const Plan& plan = world_->plan;
  if (!db_) db_.emplace(database_file, SQLite::OPEN_READWRITE);
  SQLite::Statement rows{*db_, select_waiting_rows};
  rows.bind(1, subscriber_->name);
  rows.bind(2, world_->wall_time().time_since_epoch().count());
  // A key waits with the group of its last row, until a claim meets it there.
  rows.bind(3, plan.mixes_groups_in_keys || world_->keys_were_deleted ? 0 : 1);
  Waiting waiting;
  while (rows.executeStep()) {
    const HandlerPlan* handler = subscriber_->handler_for(rows.getColumn(2).getText());
    // An old worker parks the rows that it has no handler for.
    if (handler == nullptr || (plan.has_old_worker && handler != subscriber_->handlers.data())) {
      continue;
    }
    waiting.emplace(rows.getColumn(0).getString(), rows.getColumn(1).getInt64());
  }
  return waiting;
} catch (const SQLite::Exception& error) {
  if (error.getErrorCode() == SQLITE_ERROR) world_->trace.fail(error.what());
  world_->trace.note("cannot look at the groups: {}", error.what());
  return {};
}

std::uint64_t TurnWatch::restarts() const {
  return life_->relay != nullptr ? life_->relay->health().restarts : 0;
}

}  // namespace onceward::sim
