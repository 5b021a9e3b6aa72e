#include <spdlog/fmt/fmt.h>

#include <onceward/delivery.hpp>
#include <onceward/idempotency.hpp>
#include <onceward/json.hpp>

#include "runtime/base/bytes.hpp"
#include "runtime/base/text/text.hpp"
#include "runtime/base/uuid.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward {
namespace {

using detail::check_name;
using detail::ScopedKey;
using detail::TransactionCore;

std::int64_t number(Version version) { return static_cast<std::int64_t>(version); }

// Runs `effect` and stores what it returns, or gives what was stored the first time.
Result<std::string> remember(TransactionCore& transaction, ScopedKey key, std::string_view what,
                             std::string_view body, const std::function<std::string()>& effect) {
  if (!key.scope.empty()) check_name("scope", key.scope);
  const detail::NewIntent given{std::string{key.key}, {detail::to_hex(detail::sha256(body)), ""}};
  auto firsts = transaction.session().add_intents(key.kind, key.scope, {&given, 1});
  if (std::optional<detail::Intent>& first = firsts.front()) {
    if (first->fingerprint == given.intent.fingerprint) {
      return {Verdict::duplicate, std::move(first->result)};
    }
    return {Verdict::conflict,
            {},
            fmt::format("the {0} {1} was used before with another body; repeat that body, or use a "
                        "new {0}",
                        what, detail::excerpt(key.key))};
  }
  std::string result = effect();
  transaction.session().set_intent_result(key, result);
  return {Verdict::applied, std::move(result)};
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  switch (verdict) {
    case Verdict::applied:
      return "applied";
    case Verdict::duplicate:
      return "duplicate";
    case Verdict::stale:
      return "stale";
    case Verdict::conflict:
      return "conflict";
    case Verdict::invalid_id:
      return "invalid_id";
  }
  return "unknown";
}

std::string content_hash(std::string_view source, std::string_view json,
                         std::string_view timestamp) {
  // The lengths keep the end of one part from passing for the start of the next.
  return detail::to_hex(detail::sha256(fmt::format(
      "{}:{}{}:{}{}", source.size(), source, timestamp.size(), timestamp, json::canonical(json))));
}

std::string Delivery::idempotency_key() const {
  return detail::uuid_v8(event_->id, first_name_).str();
}

Verdict detail::once(TransactionCore& transaction, std::string_view consumer, std::string_view key,
                     const std::function<void()>& effect) {
  check_name("consumer", consumer);
  check_name("key", key);
  if (transaction.guards_handler(consumer, key)) {
    throw InvalidInput{
        "once was given the running handler's own receipt, so it would never run its effect; the "
        "handler is applied once already, so remove the call"};
  }
  const std::string owned{key};
  if (!transaction.add_receipts(consumer, {&owned, 1}).front()) return Verdict::duplicate;
  effect();
  return Verdict::applied;
}

Result<Version> detail::at_version(TransactionCore& transaction, std::string_view stream,
                                   Version expected, const std::function<void()>& effect) {
  check_name("stream", stream);
  // No stream gets as far as the highest version, so that one is stale like any other.
  const Version next{std::min(number(expected), std::numeric_limits<std::int64_t>::max() - 1) + 1};
  const std::optional<Version> current = transaction.session().advance_version(
      {"version", "", stream}, next, Session::Advance::from_the_one_before);
  if (!current) {
    effect();
    return {Verdict::applied, next};
  }
  return {Verdict::stale, *current,
          fmt::format("the stream {} is at version {}, not {}; read it again and retry",
                      excerpt(stream), number(*current), number(expected))};
}

Result<Version> detail::if_newer(TransactionCore& transaction, std::string_view consumer,
                                 std::string_view stream, Version sequence,
                                 const std::function<void()>& effect) {
  check_name("consumer", consumer);
  check_name("stream", stream);
  const std::optional<Version> last =
      transaction.session().advance_version({"sequence", transaction.first_name(consumer), stream},
                                            sequence, Session::Advance::from_any_lower);
  if (!last) {
    effect();
    return {Verdict::applied, sequence};
  }
  return {Verdict::stale, *last,
          fmt::format("{} has applied number {} of the stream {}, so {} is not newer",
                      excerpt(consumer), number(*last), excerpt(stream), number(sequence))};
}

Result<std::string> detail::create(TransactionCore& transaction, ClientKey id,
                                   std::string_view body,
                                   const std::function<std::string()>& effect) {
  const std::optional<EventId> uuid = EventId::parse(id.key);
  if (!uuid) {
    return {
        Verdict::invalid_id,
        {},
        fmt::format("the id {} is not a UUID; send one like 017f22e2-79b0-7cc3-98c4-dc0c0c07398f",
                    excerpt(id.key))};
  }
  return remember(transaction, {"client_id", id.scope, uuid->str()}, "id", body, effect);
}

Result<Response> detail::respond(TransactionCore& transaction, ClientKey key,
                                 std::string_view request,
                                 const std::function<Response()>& effect) {
  constexpr std::string_view what = "idempotency key";
  try {
    check_name(what, key.key);
  } catch (const InvalidInput& error) {
    return {Verdict::invalid_id, {}, error.what()};
  }
  // Stored as the status, a space, and the body.
  auto [verdict, stored, message] =
      remember(transaction, {"response", key.scope, key.key}, what, request, [&] {
        const Response response = effect();
        return fmt::format("{} {}", response.status, response.body);
      });
  if (verdict == Verdict::conflict) return {verdict, {}, std::move(message)};
  return {verdict, {std::stoi(stored), stored.substr(stored.find(' ') + 1)}};
}

}  // namespace onceward
