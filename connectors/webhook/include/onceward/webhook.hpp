#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <onceward/delivery.hpp>
#include <onceward/options.hpp>
#include <onceward/pending.hpp>
#include <optional>
#include <string>
#include <utility>

/// A subscriber that posts each event to a URL.
namespace onceward::webhook {

/// For `max_attempts`: with the default delays, an event is retried for about a day.
inline constexpr int attempts_for_a_day = 22;

enum class Format : std::uint8_t {
  standard,     ///< Standard Webhooks.
  cloudevents,  ///< A structured CloudEvent.
};

struct Options {
  /// `https://` or `http://`. It may hold a secret, so no error quotes it.
  std::string url{};
  /// Signs each request as Standard Webhooks does: `whsec_` and base64. While you rotate it, give
  /// several with spaces between.
  std::optional<std::string> secret{};
  /// Sent as `Authorization: Bearer`.
  std::optional<std::string> token{};
  Format format = Format::standard;
  /// The `source` of a CloudEvent.
  std::string source = "/onceward";
  /// If set, only the authorities in this PEM file are trusted.
  std::optional<std::filesystem::path> ca_file{};
  /// The subscriber's setting. A `Retry-After` that is too short is raised, but not beyond this.
  Duration max_retry_delay = RelayOptions{}.max_retry_delay;
};

/// Throws the `InvalidInput` that `Sender` would.
void validate(const Options& options);

/// A handler for `calls_async`, or for `calls`, where each request keeps a thread waiting. It
/// verifies TLS and follows no redirect. Thread-safe.
///
/// All senders of a process share one thread, which starts with the first request and ends with the
/// process. They also share their connections, and hold about half as many at most as the process
/// may open files.
class Sender {
 public:
  explicit Sender(const Options& options);

  /// Returns if the endpoint answers 2xx. Otherwise it throws `PauseSubscriber` for 410,
  /// `RetryAfter` if the endpoint asks for that, `Unavailable` if this process lacks the
  /// descriptors or the thread to send it, or `Error`. The delivery's stop token aborts the
  /// request. With 429 or 503, the `RetryAfter` holds the whole subscriber.
  void send(const Delivery& delivery) const;

  /// Returns at once, and later ends `pending` as `send` would have ended. The request goes on if
  /// this sender is destroyed.
  void start(AnyPending pending) const;

  /// It sends the payload as it was stored, so the event may be of any type.
  template <class E>
  void operator()(const E& /*event*/, const Delivery& delivery) const {
    send(delivery);
  }

  template <class E, class Driver>
  void operator()(const E& /*event*/, Pending<Driver> pending) const {
    start(std::move(pending));
  }

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace onceward::webhook
