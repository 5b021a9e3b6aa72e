#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

namespace bounds {
/// Divided evenly among a relay's subscribers, so that none can keep small rows from another.
inline constexpr std::size_t reserved_bytes = std::size_t{16} << 20U;
/// For what they hold beyond that. Those whose rows do not fit get it in the order that they asked.
inline constexpr std::size_t pooled_bytes = std::size_t{64} << 20U;
/// The `held_bytes` of all rooms and the `bytes` of their demands add up to no more than this.
inline constexpr std::size_t relay_bytes = reserved_bytes + pooled_bytes;
static_assert(pooled_bytes >= largest_row_bytes);
}  // namespace bounds

/// What one subscriber can take from the next claim.
struct Room {
  /// As in `Demand`.
  std::size_t rows = 0;
  std::size_t keys = 0;
  std::size_t run = 0;
  bool take_suspect = false;
  /// Of the rows that it has in memory, as `ClaimedRow::bytes` counts them.
  std::size_t held_bytes = 0;
  /// As in `Demand`.
  std::size_t places = 0;
  std::size_t prompt_rows = 0;
  Duration more_slack{};

  bool operator==(const Room&) const = default;
};

/// Decides what each claim of a relay asks for, from what the last ones brought.
class ClaimPlanner {
 public:
  explicit ClaimPlanner(const RelayConfig& config) : config_{&config} {}

  /// `rooms` has one for each subscriber. The caller adds the fence, and where the claim looks.
  [[nodiscard]] ClaimRequest plan(std::span<const Room> rooms);
  /// Takes in what came of the last plan. Sets `claim.moved` if the claim is empty, but the next
  /// plan may find rows at once by sharing the memory otherwise.
  void learn(Claim& claim);

  /// Whether the last claim left rows for want of memory, so that another may find them once a
  /// subscriber holds less.
  [[nodiscard]] bool is_short_of_bytes() const { return short_of_bytes_; }

  /// A subscriber whose next row did not fit.
  struct Waiter {
    std::size_t subscriber = 0;
    std::size_t needed_bytes = 0;
  };
  /// The first for whom the last plan had too little memory.
  [[nodiscard]] const std::optional<Waiter>& denied() const { return denied_; }

 private:
  void share_bytes(std::span<const Room> rooms, std::span<Demand> demands);
  /// Says whether the line has changed.
  bool update_line(const Claim& claim, const std::vector<bool>& served);

  const RelayConfig* config_;
  std::vector<bool> asked_;
  std::size_t route_ahead_ = 0;
  bool has_keyed_supply_ = false;
  std::set<std::size_t> ever_served_;
  std::vector<std::string> turns_;  ///< As in `Claim`.
  std::vector<Waiter> line_;        ///< In the order in which they came.
  std::optional<Waiter> denied_;
  bool short_of_bytes_ = false;
};

}  // namespace onceward::detail
