#include "runtime/base/json/quoting.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {

void append_quoted(std::string& out, std::string_view text, Escape escape) {
  constexpr std::string_view special = "\"\\\b\f\n\r\t";
  constexpr std::string_view names = "\"\\bfnrt";
  const auto is_plain = [](unsigned char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
  };
  out += '"';
  for (;;) {
    const std::size_t plain = std::find_if_not(text.begin(), text.end(), is_plain) - text.begin();
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const std::size_t length = utf8_length(text);
    if (length == 0) {
      out += replacement_character;
    } else if (const std::size_t found = special.find(text[0]); found != std::string_view::npos) {
      out += {'\\', names[found]};
    } else if (escape == Escape::all_controls ? starts_with_control(text)
                                              : static_cast<unsigned char>(text[0]) < 0x20) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[length - 1]));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  out += '"';
}

}  // namespace onceward::detail
