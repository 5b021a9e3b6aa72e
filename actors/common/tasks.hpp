#pragma once

#include <variant>

#include "actors/common/context.hpp"
#include "runtime/delivery/execution/execution.hpp"

/// All that blocks. An actor names a task, its host performs it, and the result is a message.
namespace onceward::detail {

/// As `prepare_to_claim`. Gives `TaskDone` or `TaskFailed`.
struct RecordSubscribers {};
/// Gives `Claim` or `TaskFailed`.
struct MakeClaim {
  ClaimRequest request;
  /// If it finds nothing, it is followed by `fire_all`. What that appends counts as moved.
  bool fires_timers = false;
};
/// As `Backend::route_keyed`, until no more are waiting. It then clears `Context::routing`.
struct RouteKeyed {};
/// As `fire_some`. Gives `Fired` or `TaskFailed`.
struct FireTimers {
  TimerCursor cursor;
};
/// Gives `TaskDone` or `TaskFailed`.
struct StoreSettlements {
  std::vector<Settlement> settlements;
  std::vector<std::pair<std::size_t, Feedback>> feedback{};  ///< By the settlements' places.
};
/// Gives `Renewed` or `TaskFailed`.
struct RenewLeases {
  std::vector<Renewal> leases;
};
/// Gives `Cleaned` or `TaskFailed`.
struct Clean {};
/// As `Patrol::make_round`. Gives `TaskDone` or `TaskFailed`.
struct MakeRound {};
/// Takes the relay's record out of the database.
struct Leave {};
/// Gives `CaughtUp` or `TaskFailed`.
struct CatchUp {
  std::size_t subscriber = 0;
};
/// Wakes the relay at other processes' commits. Gives `TaskDone` at `stop`, or `WatchFailed`.
struct Watch {
  std::stop_token stop;
};
/// Gives `Done`.
struct Execute {
  std::size_t subscriber = 0;
  std::shared_ptr<Assignment> assignment;
  bool is_brief = false;  ///< It only starts asynchronous calls.
};
/// As `Assignment::abort_transaction` or `stop_handler`. Gives `TaskDone`.
struct Interrupt {
  enum class Whom : std::uint8_t { store, handler };

  Whom whom = Whom::store;
  std::shared_ptr<Assignment> assignment;
};
/// As `Flight::stop`. Gives `TaskDone`.
struct StopFlight {
  std::shared_ptr<Flight> flight;
};
/// Fires `Context::stopping`. Gives `TaskDone`.
struct AnnounceStop {};

using Task = std::variant<RecordSubscribers, MakeClaim, RouteKeyed, FireTimers, StoreSettlements,
                          RenewLeases, Clean, MakeRound, Leave, CatchUp, Watch, Execute, Interrupt,
                          StopFlight, AnnounceStop>;

/// What it throws is a crash of the actor that asked.
Message perform(Task task, StoreCore& core, Context& context, Deadlines deadlines);

}  // namespace onceward::detail
