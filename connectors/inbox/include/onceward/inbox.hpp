#pragma once

#include <cstdint>
#include <functional>
#include <onceward/http.hpp>
#include <onceward/log.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Checks HTTP requests, and stores each as an event, once.
namespace onceward::inbox {

/// A sender of webhooks. Its events get the tag `NAME.TYPE`.
struct Source {
  enum class Type : std::uint8_t {
    github,
    stripe,
    standard,  ///< Standard Webhooks, or Svix.
    token,     ///< Any JSON, with the secret as a bearer token.
  };
  /// What tells a `token` source's events apart.
  enum class Dedup : std::uint8_t { body, id };

  /// Up to 64 letters, digits, `.`, `-` and `_`.
  std::string name{};
  Type type{};
  /// At least one. A request may be signed with any of them, so that you can rotate them.
  std::vector<std::string> secrets{};
  /// The sender's types to store, each exact or a prefix and `*`. Empty for all. A request of
  /// another type gets 200 and is dropped.
  std::vector<std::string> types{};
  std::optional<Dedup> dedup{};  ///< `body`, unless set.
};

/// Throws the `InvalidInput` that `Inbox` would, except that the source may have no secret yet.
void validate(const Source& source);

/// Told the status of each answer to a `POST`. `source` is empty for `/events`. It is called on
/// several threads, and must not block.
using Observer = std::function<void(std::string_view source, int status)>;

struct Options {
  std::vector<Source> sources{};
  /// The bearer token of `POST /events`. Without one, that route is closed.
  std::optional<std::string> token{};
  /// Gets why requests are refused, and what the database said when one got 503. With none, that
  /// goes to stderr.
  LogSink log_sink{};
  /// For metrics, such as `Admin::inbox_observer`.
  Observer observer{};
};

/// A request gets 2xx only after its event has committed, and a repeat stores nothing. Requests
/// that arrive together share a commit, on the inbox's own threads. Long bodies are read on
/// one of those too. Copies share them. Thread-safe.
class Inbox {
 public:
  /// Throws `InvalidInput` for an option that cannot be used. The message quotes no secret.
  Inbox(const AnyStore& store, const Options& options);

  /// For a store that opens later. Requests get 503 while `store()` throws. It is called for each
  /// commit, so it should keep the store. It must own what it captures, as must the options: a
  /// commit that is stuck outlives the inbox.
  Inbox(std::function<AnyStore()> store, const Options& options);

  /// Answers a webhook from the source of that name, whatever the request's method and path.
  /// It waits up to 30 s for the commit, so do not call it inside a transaction of the same store.
  [[nodiscard]] http::Response receive(std::string_view source, http::Request request) const;

  /// The same for the routes `POST /events` and `POST /hooks/NAME`, by the request's path.
  /// It answers `OPTIONS` there too, with which a sender of CloudEvents may ask first.
  [[nodiscard]] http::Response answer(http::Request request) const;

  /// Those routes for an `http::Server`, with limits that fit the largest event. An event loop may
  /// call its `handle` directly, which makes every check but those limits, and never waits.
  [[nodiscard]] const http::Service& service() const noexcept { return service_; }

 private:
  http::Service service_;
};

/// The limits of `Inbox::service`.
http::Limits default_limits();

}  // namespace onceward::inbox
