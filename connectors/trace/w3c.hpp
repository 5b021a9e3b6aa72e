#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onceward::trace {

inline constexpr std::string_view parent_header = "traceparent";
inline constexpr std::string_view state_header = "tracestate";

/// Whether `name` is one of those two, in any case of letters.
bool is_trace_header(std::string_view name);

/// In lower case.
std::string hex_of(std::span<const std::uint8_t> bytes);

/// Whether `text` has only ASCII, and no control character.
bool is_printable_ascii(std::string_view text);

}  // namespace onceward::trace
