#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace onceward {

namespace limits {
inline constexpr std::size_t payload_bytes = std::size_t{25} * 1024 * 1024;
inline constexpr std::size_t headers_bytes = std::size_t{64} * 1024;  ///< As a JSON object.
inline constexpr std::size_t json_nesting = 512;
inline constexpr std::size_t name_bytes = 255;    ///< Tags, subscriber names and every kind of key.
inline constexpr std::size_t error_bytes = 4096;  ///< Longer error text is cut when it is stored.
inline constexpr Duration duration = std::chrono::days{36500};
}  // namespace limits

/// A UUID. Every subscriber sees the same id for an event, on every attempt.
class EventId {
 public:
  using Bytes = std::array<std::uint8_t, 16>;

  EventId() = default;
  explicit EventId(const Bytes& bytes) noexcept : bytes_{bytes} {}

  /// A new UUIDv7, greater than all that this process made before. Safe across threads and forks.
  static EventId generate();

  /// Reads the form with hyphens, in either case.
  static std::optional<EventId> parse(std::string_view text) noexcept;

  /// The form with hyphens, in lower case.
  [[nodiscard]] std::string str() const;
  [[nodiscard]] const Bytes& bytes() const noexcept { return bytes_; }

  auto operator<=>(const EventId&) const = default;

 private:
  Bytes bytes_{};
};

using Headers = std::map<std::string, std::string, std::less<>>;

struct AppendOptions {
  /// Events with the same ordering key reach each subscriber one after another.
  std::optional<std::string> key{};
  Duration delay{};
  Headers headers{};
  /// Names the intent, as in `notification:order-123:placed`, for as long as receipts are kept.
  /// An event with the same tag is then a repeat, whatever its payload: it appends nothing, and
  /// gives the first event's id. One with another tag is a `Conflict`.
  std::optional<std::string> operation_id{};
  /// The event's id, if it has one already. For as long as receipts are kept, a repeat with the
  /// same tag and payload appends nothing, and any other event is a `Conflict`.
  std::optional<EventId> id{};
  /// Whose event it is, such as a tenant. A subscriber's groups take turns, and may each have
  /// limits. It implies no order. In a handler it defaults to the group of the event being handled.
  std::optional<std::string> group{};
  /// Sets the timer of this name, in place of all that it had. The event is appended when `delay`
  /// has passed, unless the timer is replaced or cancelled first. It cannot have an `id`.
  std::optional<std::string> timer{};
  /// The `timer` is due at most this long after it was first set. Give it with each replacement.
  std::optional<Duration> max_delay{};
};

/// An event to append. The payload is JSON text, stored and delivered byte for byte.
struct NewEvent {
  std::string tag;
  std::string payload;
  AppendOptions options{};
};

/// Throws `InvalidInput`, naming the cause, if `append` would refuse the event.
void validate(const NewEvent& event);

struct Appended {
  EventId id;
  bool duplicate = false;  ///< Its id or operation id was known, so nothing was appended.
};

/// An event as a subscriber gets it.
struct Event {
  EventId id{};
  std::string tag{};
  std::string payload{};
  std::optional<std::string> key{};
  Headers headers{};
  Timestamp created_at{};
  int attempt = 1;
  std::optional<std::string> group{};
};

}  // namespace onceward

template <>
struct std::hash<onceward::EventId> {
  std::size_t operator()(const onceward::EventId& id) const noexcept {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(id.bytes().data()), id.bytes().size()});
  }
};
