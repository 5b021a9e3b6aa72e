#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onceward::detail {

enum class Escape : std::uint8_t { required, all_controls };

/// Appends `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
void append_quoted(std::string& out, std::string_view text, Escape escape);

}  // namespace onceward::detail
