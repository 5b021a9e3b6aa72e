#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace onceward::detail {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
std::size_t utf8_length(std::string_view text);

bool is_utf8(std::string_view text);

/// Whether `text` is the ASCII word `lower`, in either case.
bool is_spelled(std::string_view text, std::string_view lower);

/// Whether `text` starts with a C0 or C1 control character, or DEL.
bool starts_with_control(std::string_view text);

/// `text` as every database accepts it: UTF-8 with no NUL, cut to `limits::error_bytes`.
std::string storable(std::string_view text);

/// A user's text for a message or a log: in quotes, on one line, and short.
std::string excerpt(std::string_view text, std::size_t most_bytes = 100);

/// Throws `InvalidInput` unless `name` is 1 to `limits::name_bytes` bytes of UTF-8 with no NUL.
void check_name(std::string_view what, std::string_view name);

}  // namespace onceward::detail
