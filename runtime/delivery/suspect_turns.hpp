#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "runtime/delivery/claim_planner.hpp"

namespace onceward::detail {

/// Decides which subscribers may run a suspect. Each runs one at a time, whatever the others do.
/// Only a suspect that is on trial must be the one suspect of the whole relay.
class SuspectTurns {
 public:
  explicit SuspectTurns(const std::vector<Subscriber>& subscribers) : subscribers_{&subscribers} {}

  /// Before a claim. A room has `take_suspect` if its subscriber holds none, and this clears it
  /// where the claim is not to bring one.
  void restrict(std::span<Room> rooms, SteadyTime now);
  /// Whether that claim is one subscriber's turn. It must then look at all rows, and another claim
  /// must follow it.
  [[nodiscard]] bool is_a_turn() const { return is_a_turn_; }
  /// When the claim could have brought suspects, if it came too soon after the last ones.
  [[nodiscard]] std::optional<SteadyTime> held_back_until() const { return held_back_until_; }

  /// After the claim: whether its suspects may run. If not, they are to be released, and each of
  /// their subscribers gets a turn alone.
  bool admit(std::span<const ClaimedRow> rows, SteadyTime now);

 private:
  const std::vector<Subscriber>* subscribers_;
  std::deque<std::size_t> turns_;

  /// The subscribers whose suspects were admitted last.
  std::vector<std::size_t> newest_;
  SteadyTime admitted_at_{};
  bool newest_is_on_trial_ = false;

  // Of the last `restrict`.
  bool any_held_ = false;
  bool is_a_turn_ = false;
  std::optional<SteadyTime> held_back_until_;
};

}  // namespace onceward::detail
