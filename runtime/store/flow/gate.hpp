#pragma once

#include <cstdint>
#include <onceward/event.hpp>
#include <onceward/limits.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::detail {

/// Which of a subscriber's events a gate is for. The stores' SQL knows these spellings too.
class Scope {
 public:
  static Scope all() { return Scope{""}; }
  static Scope each_group() { return Scope{"*"}; }
  /// The events with no group are the group with the empty name.
  static Scope of_group(std::string_view group) { return Scope{':' + std::string{group}}; }
  explicit Scope(std::string stored) : text_{std::move(stored)} {}

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::optional<std::string> group() const {
    return text_.starts_with(':') ? std::optional{text_.substr(1)} : std::nullopt;
  }

  auto operator<=>(const Scope&) const = default;

 private:
  std::string text_;
};

/// A rate as a claim keeps it. Each claim notes by when its events will have started, and they
/// count from then until a window has passed.
struct Pace {
  std::int64_t events = 0;
  /// The rate's, with a margin for requests that take different times to arrive.
  Duration window{};
  Duration slack{};  ///< How long a claimed event has to start.
  Duration step{};   ///< The claims of this long share a note, so that a window has few.

  static Pace of(const Rate& rate);
};

/// What a claim heeds of a gate.
struct Barrier {
  std::optional<std::int64_t> max_running{};
  std::optional<Pace> pace{};
  std::optional<Timestamp> held_until{};
  /// The most leased events, while a breaker is open or closing.
  std::optional<std::int64_t> ramp{};
};

struct BreakerPolicy {
  std::size_t failures = 0;
  Duration wait{};
  std::int64_t ramp_end = 0;  ///< Once this many events may be leased again, any number may.

  bool operator==(const BreakerPolicy&) const = default;
};

/// What led to a hold. Only the row's id is stored, so that an error is erased with its event.
struct HoldCause {
  EventId row{};
  std::string error{};  ///< What the row had when the gate was read. Empty if it is gone.

  bool operator==(const HoldCause&) const = default;
};

/// All that is stored about the flow of one scope's events.
struct Gate {
  Limit configured{};  ///< By a worker's options.
  Limit overridden{};  ///< By an operator.

  std::optional<Timestamp> held_until{};  ///< It may be past.
  HoldCause held_by{};

  // The breaker, which only `Scope::all` has.
  std::vector<EventId> failed{};  ///< The different events that have failed in a row.
  bool is_open = false;
  std::optional<std::int64_t> ramp{};
  BreakerPolicy opened_by{};  ///< While there is a ramp, for the workers that have no breaker.

  [[nodiscard]] Limit limit() const;
  [[nodiscard]] Barrier barrier() const;
  /// When it next lets an event through, if a hold or the breaker is in the way at `now`.
  [[nodiscard]] std::optional<Timestamp> hold_at(Timestamp now) const;
  void end_ramp() {
    ramp.reset();
    opened_by = {};
  }
  /// Ends the hold, and closes the breaker at once.
  void release() { *this = {configured, overridden}; }

  /// Equal gates have equal texts.
  [[nodiscard]] std::string json() const;
  /// Plain SQL may have written anything, and what cannot be read is an empty gate.
  static Gate from_json(std::string_view text);

  bool operator==(const Gate&) const = default;
};

}  // namespace onceward::detail
