#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <onceward/subscription.hpp>
#include <optional>
#include <string>

namespace onceward::detail {

/// What came of one claimed row.
struct Outcome {
  enum class Kind : std::uint8_t {
    returned,     ///< The handler returned, and the settle is still to be stored.
    committed,    ///< The settle was committed with the effect.
    taken_over,   ///< Another claim has the row now.
    failed,       ///< The handler threw, passed its deadline or lost its actor, or there is none.
    retry_after,  ///< Failed, and named the delay.
    permanent,    ///< Failed, and no retry can help.
    snoozed,
    pauses,   ///< The handler has asked for its subscriber to be paused.
    put_off,  ///< The database was contended or unavailable, which is not the event's fault.
    not_started,
    in_hung_batch,  ///< Its batch passed the deadline, and any of the events may be the cause.
    lease_expired,  ///< Its worker crashed or froze, whether or not it had started the event.
    left_leased,    ///< A test has made its worker seem to crash.
  };

  Kind kind = Kind::returned;
  std::string error{};
  Duration delay{};
  std::optional<std::chrono::nanoseconds> handler_time{};
  /// As in `RetryAfter`.
  Hold hold = Hold::event;
  Duration hold_for{};
  /// In a batch that failed as a whole, its first event. Such a batch is one failure to a breaker.
  std::optional<EventId> stands_for{};
  bool was_late = false;  ///< It did not start, as its time under a rate had passed.
  bool passed_deadline = false;

  /// Whether the rows that its subscriber has claimed are not to start before it is stored.
  [[nodiscard]] bool halts() const { return kind == Kind::pauses || hold != Hold::event; }
  [[nodiscard]] bool succeeded() const { return kind == Kind::returned || kind == Kind::committed; }
};

/// Thrown to end an attempt whose outcome is known already.
struct AttemptEnded {
  Outcome outcome;
};

/// Inside a catch block: what the current exception means for an attempt.
Outcome outcome_of_exception();

/// The outcome of a call whose lease was taken over, or has run out for want of a renewal.
Outcome lost_lease();

/// The outcome for each of the `events` of a handler call that passed its deadline, and
/// that `waited` so long for its transactions to begin.
Outcome timed_out(Duration timeout, HandlerKind kind, std::size_t events,
                  std::chrono::nanoseconds waited);

}  // namespace onceward::detail
