#pragma once

#include <optional>

#include "runtime/delivery/claim_planner.hpp"

namespace onceward::detail {

/// What the log says about a relay's claims. A cause that lasts gets one line a minute.
class ClaimLog {
 public:
  explicit ClaimLog(const RelayConfig& config) : config_{&config} {}

  /// `denied` is the subscriber for whose next row the claim had too little memory.
  void note(const Claim& claim, const std::optional<ClaimPlanner::Waiter>& denied, SteadyTime now);

 private:
  void note_expired_leases(const std::vector<ClaimedRow>& rows) const;
  void note_locked_keys(const std::vector<std::string>& keys, SteadyTime now);
  void note_memory_wait(const std::optional<ClaimPlanner::Waiter>& denied, SteadyTime now);

  const RelayConfig* config_;
  SteadyTime next_locked_line_{};
  std::optional<SteadyTime> next_memory_line_;
};

}  // namespace onceward::detail
