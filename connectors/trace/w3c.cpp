// The headers of W3C Trace Context.

#include "connectors/trace/w3c.hpp"

#include <algorithm>
#include <charconv>
#include <onceward/trace.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/delivery/report/attempt_log.hpp"

namespace onceward::trace {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";
/// What the standard asks everyone to pass on.
constexpr std::size_t state_bytes = 512;

void read_hex(std::string_view digits, std::span<std::uint8_t> bytes) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::from_chars(digits.data() + 2 * at, digits.data() + 2 * at + 2, bytes[at], 16);
  }
}

std::string_view value_of(const Headers& headers, std::string_view lower) {
  const auto found = std::ranges::find_if(
      headers, [&](const auto& header) { return detail::is_spelled(header.first, lower); });
  return found == headers.end() ? std::string_view{} : found->second;
}

}  // namespace

bool is_trace_header(std::string_view name) {
  return detail::is_spelled(name, parent_header) || detail::is_spelled(name, state_header);
}

std::string hex_of(std::span<const std::uint8_t> bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const std::uint8_t byte : bytes) text += {hex_digits[byte / 16], hex_digits[byte % 16]};
  return text;
}

bool is_printable_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::optional<Context> Context::from(const Headers& headers) {
  const std::string_view parent = value_of(headers, parent_header);
  if (!detail::trace_id(parent)) return std::nullopt;
  Context context;
  read_hex(parent.substr(3), context.trace_id);
  read_hex(parent.substr(36), context.span_id);
  read_hex(parent.substr(53), {&context.flags, 1});
  const std::string_view state = value_of(headers, state_header);
  if (state.size() <= state_bytes && is_printable_ascii(state)) context.state = state;
  return context;
}

std::string Context::traceparent() const {
  return "00-" + hex_of(trace_id) + '-' + hex_of(span_id) + '-' + hex_of({&flags, 1});
}

bool Context::is_valid() const {
  return trace_id != decltype(trace_id){} && span_id != decltype(span_id){};
}

}  // namespace onceward::trace
