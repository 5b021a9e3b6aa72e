#include "connectors/inbox/reading.hpp"

#include <algorithm>

#include "connectors/http/text.hpp"
#include "runtime/base/bytes.hpp"
#include "runtime/event/event_format.hpp"

namespace onceward::inbox {
namespace {

/// Of `VERSION-TRACE-SPAN-FLAGS`, all up to the span.
std::string_view trace_of(std::string_view traceparent) {
  return traceparent.substr(0, traceparent.find('-', traceparent.find('-') + 1));
}

void add_trace_context(Headers& headers, const http::Request& request) {
  const auto parent = request.header("traceparent");
  if (parent && http::is_trace_value(*parent)) headers.try_emplace("traceparent", *parent);
  const auto kept = headers.find("traceparent");
  // The request's state belongs to the request's trace, which need not be the event's.
  if (kept == headers.end() || (parent && trace_of(*parent) != trace_of(kept->second))) return;
  const auto state = request.header("tracestate");
  if (state && http::is_trace_value(*state)) headers.try_emplace("tracestate", *state);
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

bool opens_with(std::string_view json, char bracket) {
  return http::trimmed(json).starts_with(bracket);
}

std::vector<json::Member> members_named(std::string_view object, std::set<std::string_view> names) {
  std::vector<json::Member> found;
  json::each_member(object, [&](json::Member member) {
    if (names.erase(member.name) > 0) found.push_back(std::move(member));
  });
  return found;
}

std::optional<std::string_view> value_of(std::span<const json::Member> members,
                                         std::string_view name) {
  const auto found = std::ranges::find(members, name, &json::Member::name);
  if (found == members.end() || found->value == "null") return std::nullopt;
  return found->value;
}

std::string text_of(std::string_view value) {
  try {
    return value.starts_with('"') ? json::unquote(value) : std::string{value};
  } catch (const json::Malformed& fault) {
    throw InvalidInput{std::string{"a string in the body is not valid text: "} + fault.what()};
  }
}

std::optional<std::string> idempotency_key_of(const http::Request& request) {
  const std::optional<std::string_view> key = request.header("idempotency-key");
  if (!key) return std::nullopt;
  // The standard writes the key in quotes, which parameters may follow. Most clients send it bare.
  const std::optional<http::Quoted> quoted = http::leading_quoted(*key);
  if (quoted && (quoted->rest.empty() || quoted->rest.starts_with(';'))) return quoted->text;
  return std::string{*key};
}

std::optional<std::string> hook_key_of(const http::Request& request) {
  std::optional<std::string> key = idempotency_key_of(request);
  return key == "" ? std::nullopt : key;
}

std::string dedup_key(std::string_view scope, std::string_view key) {
  std::string whole = std::string{scope} + ":" + std::string{key};
  if (whole.size() <= limits::name_bytes) return whole;
  return "sha256:" + detail::to_hex(detail::sha256(whole));
}

void complete(NewEvent& event, const http::Request& request) {
  if (const auto defect = detail::size_defect(event.payload.size(), 0))
    throw RequestRefused{413, *defect};
  add_trace_context(event.options.headers, request);
  validate(event);
}

}  // namespace onceward::inbox
