#include <onceward/json.hpp>
#include <utility>

#include "runtime/base/json/quoting.hpp"
#include "runtime/base/json/scanner.hpp"

namespace onceward::json {

using detail::JsonScanner;

void check(std::string_view text) {
  JsonScanner scanner{text};
  scanner.value();
  scanner.end();
}

void each_member(std::string_view object, const std::function<void(Member)>& visit) {
  JsonScanner scanner{object};
  scanner.object(0, [&](std::string_view name) { visit({unquote(name), scanner.value()}); });
  scanner.end();
}

void each_element(std::string_view array, const std::function<void(std::string_view)>& visit) {
  JsonScanner scanner{array};
  scanner.array(0, [&] { visit(scanner.envelope()); });
  scanner.end();
}

std::vector<Member> members(std::string_view object) {
  std::vector<Member> found;
  each_member(object, [&](Member member) { found.push_back(std::move(member)); });
  return found;
}

std::vector<std::string_view> elements(std::string_view array) {
  std::vector<std::string_view> found;
  each_element(array, [&](std::string_view element) { found.push_back(element); });
  return found;
}

std::string unquote(std::string_view value) {
  JsonScanner scanner{value};
  std::string text = scanner.text();
  scanner.end();
  return text;
}

std::string quote(std::string_view text) {
  std::string out;
  detail::append_quoted(out, text, detail::Escape::all_controls);
  return out;
}

std::string minify(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  bool in_string = false;
  bool escaped = false;
  for (const char c : text) {
    if (in_string || (c != ' ' && c != '\n' && c != '\r' && c != '\t')) out += c;
    if (c == '"' && !escaped) in_string = !in_string;
    escaped = c == '\\' && !escaped;
  }
  return out;
}

}  // namespace onceward::json
