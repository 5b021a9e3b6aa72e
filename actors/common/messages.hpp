#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <onceward/operations.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/delivery/claim_planner.hpp"
#include "runtime/delivery/execution/assignment.hpp"
#include "runtime/delivery/settle_queue.hpp"
#include "runtime/delivery/timers/firing.hpp"
#include "runtime/delivery/triage.hpp"

/// All that an actor can receive. No message has a reply or a timeout: whoever is restarted is sent
/// again all that it needs, and every message is safe to repeat.
namespace onceward::detail {

/// Names one actor. Its replacement has another id, and no actor has 0.
enum class ActorId : std::uint64_t {};

/// An actor, with the messages that others may send to it.
template <class... Accepted>
struct Address {
  template <class Sent>
  static constexpr bool accepts = (std::same_as<Sent, Accepted> || ...);

  ActorId id{};

  explicit operator bool() const { return id != ActorId{}; }
  bool operator==(const Address&) const = default;
};

using ClaimerAddress = Address<struct Peers, struct Readiness, struct Wake, struct Stop>;
using SubscriberAddress = Address<Peers, struct Claimed, struct Done, struct Renewed, Stop>;
using SettleSender = Address<struct Settled>;
using RunnerAddress = Address<struct Assign>;
using SettlerAddress = Address<struct Settle>;
using RenewerAddress = Address<struct Renew>;
using TimekeeperAddress = Address<Wake>;

// From the host.

/// The first message that an actor gets.
struct Started {};
/// The actor's timer has run out.
struct Alarm {};
/// Some asynchronous calls have ended.
struct Landed {};
/// An actor that this one monitors has ended.
struct Down {
  ActorId actor{};
};

// Between actors.

/// From an actor to itself, to act once on all that is in its mailbox.
struct Step {};
/// There may be new events, or for the timekeeper new timers.
struct Wake {};
struct Stop {
  SteadyTime grace_ends{};
};
/// Whom a subscriber or the claimer talks to, sent again after each restart.
struct Peers {
  ClaimerAddress claimer{};
  std::vector<SettlerAddress> settlers{};
  RenewerAddress renewer{};  ///< None unless some subscriber's leases are renewed.
};
/// What a subscriber has room for, and what it holds. It is sent when it changes, and in answer to
/// each `Claimed`.
struct Readiness {
  SubscriberAddress sender{};
  std::size_t subscriber = 0;
  Fence answers{};         ///< Of the last `Claimed` that it has seen.
  Room room{};             ///< With `take_suspect` if it holds none.
  bool busy = false;       ///< It holds a row that is not settled yet.
  bool unblocked = false;  ///< It has settled something that may have made a row due.

  bool operator==(const Readiness&) const = default;
};
struct Claimed {
  Fence fence{};
  Haul haul{};
};
struct Assign {
  SubscriberAddress sender{};
  std::size_t subscriber = 0;
  std::shared_ptr<Assignment> assignment{};
  bool is_brief = false;  ///< It only starts asynchronous calls.
};
/// A runner has given an outcome to every job of its assignment, or has handed it over.
struct Done {
  std::shared_ptr<Assignment> assignment{};
};
struct Settle {
  SettleSender sender{};
  std::vector<Ticketed> settlements{};
};
struct Settled {
  enum class Fate : std::uint8_t {
    stored,
    refused,   ///< The settler will try again.
    given_up,  ///< By a drain.
  };

  std::vector<Ticket> tickets{};
  Fate fate = Fate::stored;
};

/// It takes the place of its sender's last one.
struct Renew {
  SubscriberAddress sender{};
  std::vector<Renewal> leases{};
};
/// The leases now run from `began`, but for the `unrenewed`. It is the task's result too.
struct Renewed {
  std::vector<Renewal> leases{};
  Unrenewed unrenewed{};
  SteadyTime began{};
};

// The results of tasks. Some give a `Claim`, `Fired` or `Cleaned`.

struct TaskDone {};
struct TaskFailed {
  std::exception_ptr error{};
  std::string what{};
  bool refused = false;          ///< The error is `InvalidInput` or `UnfitDatabase`.
  bool outage = false;           ///< The store is out of reach, whatever was asked of it.
  std::optional<EventId> row{};  ///< The one that it is known to be about.
};
struct CaughtUp {
  std::optional<Replayed> copied{};  ///< None if the relay stopped first.
};
struct WatchFailed {
  std::string what{};
  bool had_worked = false;  ///< It saw a change before it failed.
};

using Message = std::variant<Started, Alarm, Landed, Down, Step, Wake, Stop, Peers, Readiness,
                             Claimed, Assign, Done, Settle, Settled, Renew, Renewed, TaskDone,
                             TaskFailed, Claim, Fired, Cleaned, CaughtUp, WatchFailed>;

}  // namespace onceward::detail
