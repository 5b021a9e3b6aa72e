#include "runtime/delivery/suspect_turns.hpp"

#include <algorithm>
#include <cassert>

namespace onceward::detail {

void SuspectTurns::restrict(std::span<Room> rooms, SteadyTime now) {
  // A row is known to be on trial only once it is leased. So new suspects get this long to kill the
  // process, before a claim may bring such a row into their way.
  constexpr std::chrono::milliseconds time_to_kill{250};
  any_held_ = !std::ranges::all_of(rooms, &Room::take_suspect);
  std::erase_if(newest_, [&](std::size_t at) { return rooms[at].take_suspect; });
  held_back_until_.reset();
  if (!newest_.empty() && now < admitted_at_ + time_to_kill) {
    held_back_until_ = admitted_at_ + time_to_kill;
  }
  const bool trial = !newest_.empty() && newest_is_on_trial_;
  if (!any_held_) std::erase_if(turns_, [&](std::size_t at) { return rooms[at].rows == 0; });
  is_a_turn_ = !any_held_ && !turns_.empty();
  if (!trial && !held_back_until_ && turns_.empty()) return;
  for (Room& room : rooms) room.take_suspect = false;
  if (is_a_turn_) rooms[turns_.front()].take_suspect = true;
}

bool SuspectTurns::admit(std::span<const ClaimedRow> rows, SteadyTime now) {
  if (is_a_turn_) turns_.pop_front();
  std::vector<std::size_t> owners;
  bool trial = false;
  for (const ClaimedRow& row : rows) {
    if (!row.suspect || row.expired || !row.demand) continue;
    assert(std::ranges::count(owners, *row.demand) == 0);
    owners.push_back(*row.demand);
    trial = trial || is_on_trial(row, (*subscribers_)[*row.demand].settings.retry);
  }
  if (owners.empty()) return true;
  if (trial && (any_held_ || owners.size() > 1)) {
    turns_.insert(turns_.end(), owners.begin(), owners.end());
    return false;
  }
  newest_ = std::move(owners);
  admitted_at_ = now;
  newest_is_on_trial_ = trial;
  return true;
}

}  // namespace onceward::detail
