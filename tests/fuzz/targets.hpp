#pragma once

#include <algorithm>
#include <onceward/error.hpp>
#include <optional>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

/// Each target gives its input to a group of Onceward's own parsers, and throws if one of them
/// breaks a property. None connects to or opens what it reads.
namespace onceward::fuzz {

void json(std::string_view input);
void files(std::string_view input);
void messages(std::string_view input);
void requests(std::string_view input);
void words(std::string_view input);

inline void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  throw std::logic_error{std::string{where.file_name()} + ":" + std::to_string(where.line())};
}

/// What `read` gives, unless it refuses its input. Any other exception is a fault.
template <class Read>
auto accepted(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const InvalidInput&) {
    return std::nullopt;
  }
}

/// Takes the first line off `text`.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace onceward::fuzz
