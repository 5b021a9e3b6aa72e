#pragma once

#include <cstdint>
#include <onceward/time.hpp>
#include <optional>
#include <vector>

#include "runtime/base/env.hpp"

namespace onceward::postgres {

/// What one look at the server shows. Transactions go by their ids, which only rise.
struct Sighting {
  /// Every transaction below this one has ended, but for those in `running`.
  std::int64_t ended_below = 0;
  std::vector<std::int64_t> running{};
  std::int64_t last_seq = 0;          ///< The last number that an event's row was given.
  std::int64_t next_transaction = 0;  ///< Read after `last_seq`.
};

/// Tells when an append may have been committed, and how soon to look again. It reads no row, so
/// neither a backlog nor rows that cannot be claimed affect it.
///
/// An INSERT moves the sequence at once, but may commit much later. Its transaction is one of those
/// that had begun when the move was seen, so the end of each of them is news too.
class AppendTracker {
 public:
  static constexpr Duration longest_pause{40};

  /// Says whether to wake the relays. `was_announced` says that a notification has come since the
  /// last sighting: a producer that sends those needs no quick looks.
  [[nodiscard]] bool note(const Sighting& sighting, bool was_announced, detail::SteadyTime now);

  /// Whether it needs a sighting even if no transaction has ended since the last one.
  [[nodiscard]] bool must_check(detail::SteadyTime now) const { return now >= check_at_; }

  /// How long to wait after a look. Call it once for each.
  [[nodiscard]] Duration take_pause(detail::SteadyTime now);

 private:
  std::optional<std::int64_t> last_seq_;
  std::int64_t awaited_below_ = 0;
  std::int64_t awaited_ = 0;  ///< How many transactions below that have not ended.
  detail::SteadyTime check_at_ = detail::SteadyTime::max();
  std::optional<detail::SteadyTime> active_at_;
  std::int64_t new_rows_ = 0;
};

}  // namespace onceward::postgres
