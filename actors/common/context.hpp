#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <stop_token>

#include "actors/common/fences.hpp"
#include "actors/common/messages.hpp"
#include "actors/common/patrol.hpp"
#include "actors/common/run_status.hpp"
#include "runtime/delivery/report/reporter.hpp"
#include "runtime/delivery/sizing.hpp"
#include "runtime/operations/flow/configuring.hpp"

namespace onceward::detail {

/// Why nothing may be claimed for a subscriber yet.
enum class Lag : std::uint8_t {
  none,
  at_start,    ///< It must catch up first.
  lost,        ///< Its subscriptions were deleted, and the patrol is recording them again.
  after_loss,  ///< It must catch up on what was routed meanwhile.
};

/// What the actors of one run share with each other and with the `Relay`. Thread-safe.
/// Each task keeps it alive, as one that is stuck in a handler may outlive the relay.
struct Context {
  /// What outlives a crash of a subscriber's actor.
  struct PerSubscriber {
    Capacity capacity{};
    /// Its abandoned runners that have not come back.
    std::shared_ptr<std::atomic<std::size_t>> stuck = std::make_shared<std::atomic<std::size_t>>(0);
    /// The weight of its `Pending`s that are kept past their deadlines, as in `bounds`.
    std::shared_ptr<std::atomic<std::size_t>> overdue_bytes =
        std::make_shared<std::atomic<std::size_t>>(0);
    FailureStreak streak{};  ///< Of its runners.
    std::atomic<Lag> lag{Lag::none};
    /// As in `Appetite`. The claimer writes them.
    std::atomic<SteadyTime> found_nothing_at{Appetite{}.found_nothing_at};
    std::atomic<SteadyTime> idle_since{Appetite{}.idle_since};
    std::atomic<SteadyTime> kept_back_at{Appetite{}.kept_back_at};

    [[nodiscard]] bool is_behind() const { return lag != Lag::none; }
  };

  Context(std::shared_ptr<const RelayConfig> relay_config, SharedEnv shared_env, Mode run_mode);

  /// Lets the observer and the log catch up, as `ThreadPool::flush` does, and ends their threads.
  void finish_reports(SteadyTime deadline);

  /// The abandoned runners of all subscribers that have not come back.
  [[nodiscard]] std::size_t stuck() const;
  [[nodiscard]] bool stalled(std::size_t subscriber) const;
  [[nodiscard]] Health health() const;

  const std::shared_ptr<const RelayConfig> config;
  const SharedEnv env;
  const Mode mode;
  RunStatus status;
  Reporter reporter;
  Fences fences;
  std::deque<PerSubscriber> subscribers;  ///< In the order of the config.
  const std::shared_ptr<Presence> presence;
  LimitKeeper limit_keeper{config->log()};
  Patrol patrol{*this};
  /// Ends the tasks that wait, when the relay stops.
  std::stop_source halt;
  /// Behind `Delivery::stopping`. Handlers' callbacks run where it is fired, so a task does that.
  std::stop_source stopping;
  /// The store has the subscriptions.
  std::atomic<bool> recorded{false};
  std::atomic<Timestamp> recorded_at{};
  /// Those that the supervisor started last.
  std::atomic<ClaimerAddress> claimer{};
  std::atomic<TimekeeperAddress> timekeeper{};
  /// A `Wake` is in the claimer's mailbox, so another would add nothing.
  std::atomic<bool> waking{false};
  /// The timekeeper has been sent one since its last look began.
  std::atomic<bool> waking_timekeeper{false};
  /// A `RouteKeyed` is under way.
  std::atomic<bool> routing{false};
  std::atomic<std::size_t> restarts{0};
  std::atomic<std::size_t> abandoned{0};
};

using SharedContext = std::shared_ptr<Context>;

}  // namespace onceward::detail
