#pragma once

#include <cstdint>
#include <functional>
#include <onceward/detail/access.hpp>
#include <string>
#include <string_view>
#include <type_traits>

namespace onceward {

/// What an idempotency tool did. Only `applied` ran your function or changed anything.
enum class Verdict : std::uint8_t {
  applied,
  duplicate,   ///< The same request was applied before.
  stale,       ///< The stream is at another version, or has seen this sequence number.
  conflict,    ///< The id or key was used before with another body.
  invalid_id,  ///< The client's id or key is malformed.
};

std::string_view to_string(Verdict verdict);

/// A stream's version or sequence number. A stream that was never written is at `Version{0}`.
enum class Version : std::int64_t {};

template <class Value>
struct Result {
  Verdict verdict = Verdict::applied;
  /// For a stream, its version now. Otherwise what the function returned when it was applied.
  Value value{};
  /// Says what was wrong, for `stale`, `conflict` and `invalid_id`.
  std::string message{};
};

/// An id or key that a client chose. The scope, such as a tenant, keeps clients apart.
struct ClientKey {
  std::string_view scope;
  std::string_view key;
};

struct Response {
  int status = 0;
  std::string body{};

  bool operator==(const Response&) const = default;
};

/// A key for a message that has no id: the SHA-256, in hex, of its source, the canonical form of
/// its JSON, and the time that the sender gave it. Throws `InvalidInput` if the JSON is malformed,
/// repeats a name, or has a number beyond the range of a double.
std::string content_hash(std::string_view source, std::string_view json,
                         std::string_view timestamp);

namespace detail {

template <class Fn, class... Arguments>
void call_for_effect(Fn& effect, Arguments&... arguments) {
  static_assert(std::is_void_v<std::invoke_result_t<Fn&, Arguments&...>>,
                "a handler or an effect returns nothing: its result would be ignored, so throw to "
                "fail; for a coroutine, write calls_async");
  effect(arguments...);
}

Verdict once(TransactionCore& transaction, std::string_view consumer, std::string_view key,
             const std::function<void()>& effect);
Result<Version> at_version(TransactionCore& transaction, std::string_view stream, Version expected,
                           const std::function<void()>& effect);
Result<Version> if_newer(TransactionCore& transaction, std::string_view consumer,
                         std::string_view stream, Version sequence,
                         const std::function<void()>& effect);
Result<std::string> create(TransactionCore& transaction, ClientKey id, std::string_view body,
                           const std::function<std::string()>& effect);
Result<Response> respond(TransactionCore& transaction, ClientKey key, std::string_view request,
                         const std::function<Response()>& effect);

}  // namespace detail

/// The tools that a store and a transaction share. Each takes `effect(tx)`, runs it through
/// `transact`, and commits its own record with it: if `effect` throws, neither remains.
/// When two processes race, one waits for the other and then gets the verdict of a repeat.
template <class Self>
class IdempotencyTools {
 public:
  /// Runs `effect` unless `consumer` has a receipt for `key`. Gives `applied` or `duplicate`.
  /// Consumer `billing.quota` keeps its receipts in `billing_receipts`. A subscriber is a consumer
  /// too, with event ids as its keys; an `adds` handler that names its own gets `InvalidInput`.
  template <class Effect>
  Verdict once(std::string_view consumer, std::string_view key, Effect effect) const {
    return self().transact([&](auto& tx) {
      return detail::once(detail::Access::transaction(tx), consumer, key,
                          [&] { detail::call_for_effect(effect, tx); });
    });
  }

  /// Runs `effect` if `stream` is at version `expected`, and advances it by one. Otherwise `stale`.
  template <class Effect>
  [[nodiscard]] Result<Version> at_version(std::string_view stream, Version expected,
                                           Effect effect) const {
    return self().transact([&](auto& tx) {
      return detail::at_version(detail::Access::transaction(tx), stream, expected,
                                [&] { detail::call_for_effect(effect, tx); });
    });
  }

  /// Runs `effect` if `sequence` is above all that `consumer` has applied from `stream`.
  /// Otherwise `stale`. The record never expires, so this holds through any replay.
  template <class Effect>
  Result<Version> if_newer(std::string_view consumer, std::string_view stream, Version sequence,
                           Effect effect) const {
    return self().transact([&](auto& tx) {
      return detail::if_newer(detail::Access::transaction(tx), consumer, stream, sequence,
                              [&] { detail::call_for_effect(effect, tx); });
    });
  }

  /// Creates something under a UUID that the client chose, and keeps for good the string that
  /// `effect` returns. The same body again is a `duplicate` with that string, another a `conflict`.
  template <class Effect>
  [[nodiscard]] Result<std::string> create(ClientKey id, std::string_view body,
                                           Effect effect) const {
    return self().transact([&](auto& tx) {
      return detail::create(detail::Access::transaction(tx), id, body,
                            [&] { return std::string{effect(tx)}; });
    });
  }

  /// Answers a request that has an `Idempotency-Key`, and keeps the `Response` that `effect`
  /// returns for as long as receipts. The same request again is a `duplicate` with that response,
  /// another a `conflict`. `request` is all that tells requests apart: method, path and body.
  template <class Effect>
  [[nodiscard]] Result<Response> respond(ClientKey key, std::string_view request,
                                         Effect effect) const {
    return self().transact([&](auto& tx) {
      return detail::respond(detail::Access::transaction(tx), key, request,
                             [&] { return effect(tx); });
    });
  }

 private:
  friend Self;
  IdempotencyTools() = default;

  [[nodiscard]] const Self& self() const { return static_cast<const Self&>(*this); }
};

}  // namespace onceward
