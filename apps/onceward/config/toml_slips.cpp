#include "apps/onceward/config/toml_slips.hpp"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <initializer_list>
#include <string>

namespace onceward::cli {
namespace {

using Marks = std::initializer_list<std::string_view>;

bool has_any(std::string_view text, Marks marks) {
  return std::ranges::any_of(
      marks, [&](std::string_view mark) { return text.find(mark) != std::string_view::npos; });
}

bool starts_with_any(std::string_view text, Marks marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return text.starts_with(mark); });
}

/// The line without its comment, and with each whole string emptied, as those may hold anything.
std::string syntax_of(std::string_view line) {
  std::string syntax;
  for (std::size_t at = 0; at < line.size() && line[at] != '#'; ++at) {
    syntax += line[at];
    if (line[at] != '"' && line[at] != '\'') continue;
    if (const std::size_t end = line.find(line[at], at + 1); end != std::string_view::npos) {
      syntax += line[end];
      at = end;
    }
  }
  return boost::trim_copy(syntax);
}

/// What comes along when a file is copied from a page, a chat or a merge.
std::optional<std::string_view> pasted_slip(std::string_view syntax) {
  if (starts_with_any(syntax, {"```", "~~~"})) return "this line is a Markdown fence; remove it";
  if (starts_with_any(syntax, {"<<<<<<<", "=======", ">>>>>>>"})) {
    return "this line marks a merge conflict; resolve that";
  }
  if (has_any(syntax, {"\u00A0", "\u2007", "\u202F"})) {
    return "this line has a no-break space; type a plain space in its place";
  }
  if (has_any(syntax, {"\u00AD", "\u2002", "\u2003", "\u2009", "\u200B", "\u200C", "\u200D",
                       "\u2060", "\u3000", "\uFEFF"})) {
    return "this line has an invisible character or an unusual space; type the line again";
  }
  if (has_any(syntax, {"“", "”", "„", "‘", "’"}))
    return R"(this line has curly quotes; type " in their place)";
  return std::nullopt;
}

/// What is right in other formats.
std::optional<std::string_view> foreign_slip(std::string_view line, std::string_view syntax) {
  if (starts_with_any(syntax, {"//", ";"})) return "a comment starts with #";
  const std::size_t sign = syntax.find_first_of("=:");
  if (sign == std::string_view::npos) return std::nullopt;
  // With anything but one word before the sign, this may be a line of a long string, such as SQL.
  const std::string key = boost::trim_copy(std::string{syntax.substr(0, sign)});
  if (key.empty() || has_any(key, {" "})) return std::nullopt;
  if (syntax[sign] == ':') return "the file is TOML, and not YAML or JSON; write key = value";
  const std::string value = boost::trim_copy(std::string{syntax.substr(sign + 1)});
  if (value.starts_with('"') && has_any(line, {":\\", ".\\"})) {
    return "a backslash between double quotes starts an escape; put a path in single quotes";
  }
  const bool is_bare_word = !starts_with_any(value, {"\"", "'", "[", "{"}) && value != "true" &&
                            value != "false" &&
                            value.find_first_not_of("0123456789") != std::string::npos;
  if (is_bare_word)
    return R"(write text and durations in quotes, as in "30s", and true and false in lower case)";
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> slip_in(std::string_view line) {
  const std::string syntax = syntax_of(line);
  const auto pasted = pasted_slip(syntax);
  return pasted ? pasted : foreign_slip(line, syntax);
}

}  // namespace onceward::cli
