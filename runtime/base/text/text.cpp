#include "runtime/base/text/text.hpp"

#include <spdlog/fmt/fmt.h>
#include <utf8.h>

#include <algorithm>
#include <onceward/event.hpp>
#include <onceward/json.hpp>

namespace onceward::detail {

std::size_t utf8_length(std::string_view text) {
  const auto* const valid_end = utf8::find_invalid(text.begin(), text.substr(0, 4).end());
  const auto* next = text.begin();
  if (next != valid_end) utf8::unchecked::next(next);
  return next - text.begin();
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

bool is_spelled(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower,
                            [](char given, char own) { return (given | 0x20) == own; });
}

bool starts_with_control(std::string_view text) {
  if (text.empty()) return false;
  const auto first = static_cast<unsigned char>(text[0]);
  if (first == 0xC2 && utf8_length(text) == 2) return static_cast<unsigned char>(text[1]) < 0xA0;
  return first < 0x20 || first == 0x7F;
}

std::string storable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = text[0] == '\0' ? 0 : utf8_length(text);
    const std::string_view character = length == 0 ? replacement_character : text.substr(0, length);
    if (result.size() + character.size() > limits::error_bytes) break;
    result += character;
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string excerpt(std::string_view text, std::size_t most_bytes) {
  return json::quote(text.substr(0, most_bytes)) + (text.size() > most_bytes ? "..." : "");
}

void check_name(std::string_view what, std::string_view name) {
  if (name.empty()) throw InvalidInput{fmt::format("the {} is empty; give it a value", what)};
  if (name.size() > limits::name_bytes) {
    throw InvalidInput{fmt::format("the {} is {} bytes long; the limit is {} bytes", what,
                                   name.size(), limits::name_bytes)};
  }
  if (!is_utf8(name) || name.find('\0') != std::string_view::npos) {
    throw InvalidInput{
        fmt::format("the {} {} must be UTF-8 text with no NUL", what, excerpt(name))};
  }
}

}  // namespace onceward::detail
