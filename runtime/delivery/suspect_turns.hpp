#pragma once

#include <map>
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
  [[nodiscard]] bool is_a_turn() const { return turn_of_.has_value(); }
  /// When the claim could have brought suspects, if it came too soon after the last ones.
  [[nodiscard]] std::optional<SteadyTime> held_back_until() const { return held_back_until_; }

  /// After the claim: whether its suspects may run. If not, they are to be released, and their
  /// subscribers take turns until no trial is left.
  bool admit(std::span<const ClaimedRow> rows, SteadyTime now);

 private:
  struct Taker {
    SteadyDuration time_used{};
    bool has_trials = false;  ///< Its last suspect was on trial.
  };

  void end_finished_turns(std::span<const Room> rooms, SteadyTime now);

  const std::vector<Subscriber>* subscribers_;
  /// The subscribers that take turns. It is empty unless one of them has trials.
  std::map<std::size_t, Taker> takers_;

  /// The subscribers whose suspects were admitted last.
  std::vector<std::size_t> newest_;
  SteadyTime admitted_at_{};
  bool newest_is_on_trial_ = false;

  // Of the last `restrict`.
  bool any_held_ = false;
  std::optional<std::size_t> turn_of_;
  std::optional<SteadyTime> held_back_until_;
};

}  // namespace onceward::detail
