#pragma once

#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "connectors/broker/headers.hpp"

namespace onceward::broker {

/// A message as a broker gave it. Each part may hold any bytes.
struct Message {
  std::string channel{};  ///< Its topic or subject.
  std::string place{};    ///< Where the broker keeps it, in words.
  std::int64_t time = 0;  ///< The broker's timestamp, in its own unit.
  std::optional<std::string> key{};
  /// A CloudEvent's attributes have the `attribute_prefix`.
  MessageHeaders headers{};
  std::string body{};
};

/// What is to be stored for a message.
struct Arrival {
  /// Why it is a dead letter.
  struct Defect {
    std::string error;
    std::string body;  ///< What its row has as the payload.
  };

  NewEvent event;
  std::optional<Defect> defect{};
};

/// The event passes `validate`, whatever the message is. Its operation id is that of its repeats.
Arrival arrival_of(std::string_view source, const Message& message);

/// A small dead letter, for a message whose arrival the store has refused for `cause`.
Arrival remains_of(std::string_view source, const Message& message, std::string_view cause);

}  // namespace onceward::broker
