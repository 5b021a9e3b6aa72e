#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/delivery/flow/feedback.hpp"
#include "runtime/store/claim.hpp"

namespace onceward::detail {

/// Names a settlement among those of one sender.
enum class Ticket : std::uint64_t {};

struct Ticketed {
  Ticket ticket{};
  Settlement settlement{};
  /// A hash of the row's ordering key, if it has one.
  std::optional<std::size_t> key{};
  std::optional<Feedback> feedback{};
};

/// One sender's settlements that are yet to be stored. It halves what the store refuses, until one
/// settlement is left, and tries that again from time to time while the others go on.
///
/// A key's settlements are stored in order. If a later row were stored first, a crash would repeat
/// only the earlier one, out of order.
class SettleQueue {
 public:
  void add(std::vector<Ticketed> settlements);

  [[nodiscard]] bool empty() const { return groups_.empty() && refused_.empty(); }
  /// Whether some of it has failed, and is not stored yet.
  [[nodiscard]] bool is_troubled() const { return troubled_; }
  /// When `take` may give something. `SteadyTime::max()` if it is empty.
  [[nodiscard]] SteadyTime next_try() const;

  /// What to try next. Unless that is nothing, one of the next three calls must follow.
  std::span<const Ticketed> take(SteadyTime now);
  std::vector<Ticket> stored();
  /// The try failed, and not through a fault of its own.
  void put_back();
  /// The store refused the try. If that was of one settlement, this gives it.
  std::optional<Ticketed> refused(SteadyTime now);

  /// How often in a row a second try of a refused settlement has failed.
  [[nodiscard]] int failed_retries() const { return failed_retries_; }
  /// Drops the refused settlements, and those that wait behind them.
  std::vector<Ticket> give_up();

 private:
  using Group = std::vector<Ticketed>;

  void set_aside_blocked(Group& group);
  Group take_refused();

  std::deque<Group> groups_;  ///< In order. Each is one try.
  bool last_group_is_untried_ = false;
  /// Each has a refused settlement, and then the later ones of its key.
  std::list<Group> refused_;

  Group trying_;
  bool retrying_ = false;  ///< `trying_` is a copy of the first in `refused_`.
  bool troubled_ = false;
  int failures_ = 0;
  int failed_retries_ = 0;
  SteadyTime paused_until_{};
  SteadyTime retry_at_{};
};

}  // namespace onceward::detail
