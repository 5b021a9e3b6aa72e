#pragma once

#include <cstddef>
#include <onceward/time.hpp>
#include <optional>

namespace onceward::detail {

/// How a relay makes the best use of a store. The defaults suit a database that answers quickly.
struct Tuning {
  /// The most handlers of one subscriber that hold a transaction at once.
  std::size_t transactions_per_subscriber = 1;
  std::size_t settlers = 1;
  Duration poll_interval = std::chrono::seconds{1};
  /// Whether `Backend::watch` can tell of other processes' appends.
  bool watches = true;

  /// The least time between two looks at the timers, unless more are known to be due.
  Duration timer_gap = std::chrono::milliseconds{20};

  /// Whether its claims heed limits, breakers and groups' holds. All heed a subscriber's hold.
  bool has_limits = true;

  /// Whether a handler's transaction keeps leases from being renewed.
  bool has_one_write_lock = false;
  Duration shortest_renewed_lease = std::chrono::milliseconds{100};

  /// How often a worker says that it is alive.
  Duration beat_interval = std::chrono::minutes{1};
  /// The lookout makes its round once in this many polls.
  int polls_per_round = 5;
  /// After a look at the backlog, it waits this many times as long as that took.
  int rest_per_look = 100;

  /// The default of `SubscriberOptions::shared_commit`.
  bool shared_commit = false;
  /// A shared commit takes no further event after this long, so that it holds its locks briefly.
  Duration shared_commit_time = std::chrono::milliseconds{50};
  /// Handlers that only run known statements share a commit as one batch.
  bool batches_sql = false;
  /// If set, a subscriber that shares commits starts with assignments of this many events.
  std::optional<std::size_t> first_shared_assignment{};
  /// A session only collects its statements. So the error of any of them, and an outage too, shows
  /// only at the commit.
  bool fails_at_commit = false;

  /// A claim may look at new rows alone, or go on from a cursor. That is quicker, but takes a
  /// second claim to be sure that nothing is left.
  bool partial_claims = true;
  /// Claim for quick handlers while they still run. Behind a slow commit such rows would go stale.
  bool claims_ahead = true;
  /// Give every runner as long over an assignment as a batch handler gets.
  bool long_assignments = false;
  /// Have the settlements of one claim wait for each other, however few or slow they are.
  bool always_gathers_settlements = false;
};

}  // namespace onceward::detail
