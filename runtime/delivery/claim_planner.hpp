#pragma once

#include <cstddef>
#include <span>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

/// What one subscriber can take from the next claim.
struct Room {
  /// As in `Demand`.
  std::size_t rows = 0;
  std::size_t keys = 0;
  std::size_t run = 0;
  bool take_suspect = false;
  /// Of the rows that it has in memory, as `ClaimedRow::bytes` counts them.
  std::size_t held_bytes = 0;

  bool operator==(const Room&) const = default;
};

/// Decides what each claim of a relay asks for, from what the last ones brought.
class ClaimPlanner {
 public:
  explicit ClaimPlanner(const RelayConfig& config) : config_{&config} {}

  /// `rooms` has one for each subscriber. The caller adds the fence, and where the claim looks.
  [[nodiscard]] ClaimRequest plan(std::span<const Room> rooms);
  /// Takes in what came of the last plan.
  void learn(const Claim& claim);

  /// Whether the last claim left rows for want of memory, so that another may find them once a
  /// subscriber holds less.
  [[nodiscard]] bool is_short_of_bytes() const { return short_of_bytes_; }

 private:
  const RelayConfig* config_;
  std::vector<bool> asked_;
  std::size_t route_ahead_ = 0;
  bool short_of_bytes_ = false;
};

}  // namespace onceward::detail
