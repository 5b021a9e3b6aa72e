#pragma once

#include <onceward/broker.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "connectors/broker/headers.hpp"

namespace onceward::broker {

/// Says which subject or topic an event goes to.
struct Route {
  std::string pattern;    ///< `{tag}` stands for the event's tag.
  std::string_view noun;  ///< `subject` or `topic`.
  /// What is wrong with such a name, as the end of a sentence that starts with it.
  std::optional<std::string> (*defect_of)(std::string_view name);

  /// Throws `InvalidInput` if no tag would make a valid name.
  void validate() const;

  /// Throws `PermanentError` if this tag does not.
  [[nodiscard]] std::string destination_of(std::string_view tag) const;
};

/// Writes the headers that a message has on either broker.
struct Envelope {
  Format format;
  std::string source;       ///< Of a CloudEvent.
  std::string_view prefix;  ///< Of a CloudEvent's attributes, on this broker.

  /// Throws `InvalidInput`.
  void validate() const;

  /// Each name comes once. The event's own headers give way to those that say what it is.
  [[nodiscard]] MessageHeaders headers_of(const Event& event) const;
};

}  // namespace onceward::broker
