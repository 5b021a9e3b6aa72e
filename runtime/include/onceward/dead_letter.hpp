#pragma once

#include <onceward/typed.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace onceward {

/// The event that is appended with each new dead letter, if something subscribes to its exact tag.
/// It has the headers of the event that died. Subscribe with `relay.on<DeadLetter>(name)`.
struct DeadLetter {
  static constexpr std::string_view event_tag = "onceward.dead_letter";

  EventId event_id{};
  std::string tag{};                        ///< Of the event that died.
  std::optional<std::string> subscriber{};  ///< None if no subscription matched.
  int attempts = 0;
  std::string error{};

  /// Reads an event with that tag. Throws `Undecodable`.
  static DeadLetter from(const Event& event);

  bool operator==(const DeadLetter&) const = default;
};

namespace detail {

template <>
inline std::string tag_of<DeadLetter>() {
  return std::string{DeadLetter::event_tag};
}

struct DeadEvent {
  Event event;
  DeadLetter failure;
};

/// Reads the event that was appended for an `on_dead` handler. Throws `Undecodable`.
DeadEvent read_dead_event(const Event& notice);

}  // namespace detail
}  // namespace onceward
