#pragma once

#include <set>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {

/// Checks that one worker's claims pass over no group of one subscriber. Each claim that serves the
/// subscriber moves the worker's turn on by a group at least, so it must come round to each.
class TurnWatch {
 public:
  TurnWatch(World& world, const Program::Life& life, const SubscriberPlan& subscriber)
      : world_{&world}, life_{&life}, subscriber_{&subscriber} {}

  /// `demand` is the subscriber's.
  void note(const detail::ClaimRequest& request, const detail::Claim& claim, std::size_t demand);

 private:
  /// The group and the rowid of each row that any worker could lease now.
  using Waiting = std::set<std::pair<std::string, std::int64_t>>;

  Waiting look();
  [[nodiscard]] std::uint64_t restarts() const;

  World* world_;
  const Program::Life* life_;
  const SubscriberPlan* subscriber_;
  std::optional<SQLite::Database> db_;

  // As of the last look.
  Waiting waiting_;
  Tick looked_at_ = 0;
  std::uint64_t restarts_ = 0;
  bool has_rewound_ = false;
  int claims_ = 0;
};

}  // namespace onceward::sim
