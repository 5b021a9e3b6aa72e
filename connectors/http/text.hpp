#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Calls of Boost and libcurl, whose headers stay in one source file.
namespace onceward::http {

inline constexpr std::string_view whitespace = " \t\r\n";

/// Changes only ASCII letters, whatever the locale.
std::string lower_case(std::string_view text);

std::string_view trimmed(std::string_view text);

/// The parts of `text` between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// A `Content-Type` in lower case and without parameters.
std::string bare_media_type(std::string_view content_type);

/// A quoted string at the start of a header's value.
struct Quoted {
  std::string text;       ///< Without its quotes, and with its backslashes undone.
  std::string_view rest;  ///< What follows the closing quote.
};
std::optional<Quoted> leading_quoted(std::string_view value);

/// Undoes `%XX`. Any other `%` stands for itself.
std::string percent_decoded(std::string_view text);

/// The decoded value of the first field of that name in a query or a form-encoded body.
std::optional<std::string> form_value(std::string_view form, std::string_view name);

}  // namespace onceward::http
