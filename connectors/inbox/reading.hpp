#pragma once

#include <onceward/event.hpp>
#include <onceward/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/http/exchange.hpp"

/// What all of the inbox's routes need to turn a request into events.
namespace onceward::inbox {

/// A request is refused with this status. Any other `InvalidInput` gets 400.
class RequestRefused : public InvalidInput {
 public:
  RequestRefused(int status, const std::string& detail) : InvalidInput{detail}, status_{status} {}

  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  int status_;
};

std::optional<std::string> idempotency_key_of(const http::Request& request);
/// The same, where an empty one counts as none: a sender of webhooks may not send again on a 400.
std::optional<std::string> hook_key_of(const http::Request& request);

/// Some senders, on Windows above all, start their JSON with a byte-order mark.
std::string_view without_byte_order_mark(std::string_view text);

/// Whether the first byte of `json`, after any whitespace, is `bracket`.
bool opens_with(std::string_view json, char bracket);

/// Of an object's members, the first with each of those names. Throws `json::Malformed`.
std::vector<json::Member> members_named(std::string_view object, std::set<std::string_view> names);

/// The value of the first member of that name, as written. `null` counts as absent.
std::optional<std::string_view> value_of(std::span<const json::Member> members,
                                         std::string_view name);

/// The text of a JSON string, and any other value as it is written.
std::string text_of(std::string_view value);

/// The operation id for a sender's `key`, which may be of any length, within `scope`.
std::string dedup_key(std::string_view scope, std::string_view key);

/// Gives the event the request's trace context, unless it has one, and checks it as `append` will.
void complete(NewEvent& event, const http::Request& request);

}  // namespace onceward::inbox
