#pragma once

#include <chrono>
#include <cstdint>
#include <onceward/event.hpp>
#include <optional>
#include <string_view>

namespace onceward {

/// How one attempt to deliver an event ended. Its references are valid while the observer runs.
struct Observation {
  enum class Outcome : std::uint8_t {
    processed,
    retried,  ///< It failed, and the event is due again later.
    dead,     ///< It failed, and the event is a dead letter.
    snoozed,
    put_off,  ///< The database was contended or down, or its batch hung. No attempt was used.
    expired,  ///< A worker crashed or froze with the lease, and the event is due again.
  };

  /// Its headers are read only on the way to a handler. It has neither those nor its payload if
  /// the database refused at first to store the outcome.
  const Event& event;
  /// Empty if no subscription matches the event's tag.
  std::string_view subscriber;
  Outcome outcome;
  std::string_view error;
  /// The time in the handler, if one ran. Each event of a batch has an equal share.
  std::optional<std::chrono::nanoseconds> handler_time;
  /// From the append until now, with any delay and backoff.
  Duration lag;
};

std::string_view to_string(Observation::Outcome outcome);

}  // namespace onceward
