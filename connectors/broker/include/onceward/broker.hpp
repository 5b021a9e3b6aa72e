#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/options.hpp>
#include <onceward/pending.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

/// What `<onceward/nats.hpp>` and `<onceward/kafka.hpp>` have in common.
namespace onceward::broker {

enum class Format : std::uint8_t {
  plain,
  cloudevents,  ///< The same message, with the headers of a CloudEvent in binary mode.
};

/// For a publisher's `timeout`. It keeps the default lease well under the 2 minutes for which
/// JetStream drops a repeat.
inline constexpr Duration timeout = std::chrono::seconds{10};
/// For a publisher's `concurrency`: how many messages may await their acknowledgement.
inline constexpr int concurrency = 2000;

/// The options for a subscriber that publishes: the two above.
inline SubscriberOptions subscriber_options() {
  return {.timeout = timeout, .concurrency = concurrency};
}

/// How a publisher or a source is doing in this process.
struct Status {
  enum class Role : std::uint8_t { publisher, source };
  enum class State : std::uint8_t {
    connecting,
    working,
    standby,  ///< Other workers read all that this source would.
    down,     ///< See `problem`.
  };
  /// The messages that a source has received.
  struct Received {
    std::int64_t stored = 0;
    std::int64_t repeats = 0;
    std::int64_t dead_letters = 0;
  };

  std::string name{};
  std::string broker{};  ///< `nats` or `kafka`.
  Role role{};
  State state{};
  std::string problem{};  ///< It holds no secret.
  Duration down_for{};
  Received received{};
  /// How many messages the broker still has for a source, as far as it has said.
  std::optional<std::int64_t> lag{};
};

std::string_view to_string(Status::Role role);
std::string_view to_string(Status::State state);

/// Gives the status at the time of its call, and never blocks. It may outlive what it tells of.
using Probe = std::function<Status()>;

class Courier;

/// A handler for `calls_async` that publishes each event, and ends its attempt when the broker has
/// acknowledged that message. A message that the broker refuses is a failed attempt. While the
/// broker is down, events are snoozed, and so use no attempts.
///
/// It connects in the background, and again whenever need be. Copies share the connection, which
/// closes with the last of them. Thread-safe.
class Publisher {
 public:
  explicit Publisher(std::shared_ptr<Courier> courier) noexcept : courier_{std::move(courier)} {}

  /// Returns at once, and ends `pending` later.
  void start(AnyPending pending) const;

  /// It sends the payload as it was stored, so the event may be of any type.
  template <class E, class Driver>
  void operator()(const E& /*event*/, Pending<Driver> pending) const {
    start(std::move(pending));
  }

  /// For `Admin::watch`.
  [[nodiscard]] Probe probe() const;

 private:
  std::shared_ptr<Courier> courier_;
};

/// Throws `InvalidInput` unless it can name a source.
void validate_source_name(std::string_view name);

class Reader;

/// Stores a broker's messages as events, each once and each key's in order. It tells the broker of
/// a message only after that has committed. It works on a thread of its own, through outages of the
/// broker and of the database, until the last of its copies is destroyed. That waits up to 3 s for
/// the broker. Thread-safe.
class Source {
 public:
  explicit Source(std::shared_ptr<Reader> reader) noexcept : reader_{std::move(reader)} {}

  /// Begins the stop, and returns at once.
  void request_stop() const;

  /// For `Admin::watch`.
  [[nodiscard]] Probe probe() const;

 private:
  std::shared_ptr<Reader> reader_;
};

}  // namespace onceward::broker
