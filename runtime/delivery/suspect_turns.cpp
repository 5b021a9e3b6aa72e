#include "runtime/delivery/suspect_turns.hpp"

#include <algorithm>
#include <cassert>

namespace onceward::detail {
namespace {

// A row is known to be on trial only once it is leased. So new suspects get this long to kill the
// process, before a claim may bring such a row into their way.
constexpr std::chrono::milliseconds time_to_kill{250};

}  // namespace

void SuspectTurns::restrict(std::span<Room> rooms, SteadyTime now) {
  end_finished_turns(rooms, now);
  any_held_ = !std::ranges::all_of(rooms, &Room::take_suspect);
  held_back_until_.reset();
  if (!newest_.empty() && now < admitted_at_ + time_to_kill) {
    held_back_until_ = admitted_at_ + time_to_kill;
  }
  if (!any_held_)
    std::erase_if(takers_, [&](const auto& each) { return rooms[each.first].rows == 0; });
  if (std::ranges::none_of(takers_, [](const auto& each) { return each.second.has_trials; })) {
    takers_.clear();
  }

  turn_of_.reset();
  if (!any_held_ && !takers_.empty()) {
    const auto time_used = [](const auto& each) { return each.second.time_used; };
    turn_of_ = std::ranges::min_element(takers_, {}, time_used)->first;
  }
  const bool trial = !newest_.empty() && newest_is_on_trial_;
  if (!trial && !held_back_until_ && takers_.empty()) return;
  for (Room& room : rooms) room.take_suspect = false;
  if (turn_of_) rooms[*turn_of_].take_suspect = true;
}

void SuspectTurns::end_finished_turns(std::span<const Room> rooms, SteadyTime now) {
  std::erase_if(newest_, [&](std::size_t owner) {
    if (!rooms[owner].take_suspect) return false;
    const auto taker = takers_.find(owner);
    if (taker == takers_.end()) return true;
    taker->second.time_used += now - admitted_at_;
    // Others may have got suspects meanwhile.
    for (std::size_t at = 0; now - admitted_at_ > time_to_kill && at < rooms.size(); ++at) {
      takers_.try_emplace(at);
    }
    return true;
  });
}

bool SuspectTurns::admit(std::span<const ClaimedRow> rows, SteadyTime now) {
  std::map<std::size_t, bool> on_trial;
  bool trial = false;
  for (const ClaimedRow& row : rows) {
    if (!row.suspect || row.expired || !row.demand) continue;
    assert(!on_trial.contains(*row.demand));
    trial |= on_trial[*row.demand] = is_on_trial(row, (*subscribers_)[*row.demand].settings.retry);
  }
  if (on_trial.empty()) {
    if (turn_of_) takers_.erase(*turn_of_);
    return true;
  }
  const bool clash = trial && (any_held_ || on_trial.size() > 1);
  if (clash || turn_of_) {
    for (const auto& [owner, has_trial] : on_trial) takers_[owner].has_trials = has_trial;
  }
  if (clash) return false;
  newest_.clear();
  for (const auto& [owner, has_trial] : on_trial) newest_.push_back(owner);
  admitted_at_ = now;
  newest_is_on_trial_ = trial;
  return true;
}

}  // namespace onceward::detail
