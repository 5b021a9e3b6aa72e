#include "stores/postgres/connection/pqxx/values.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <charconv>

namespace onceward::postgres {
namespace {

constexpr std::int64_t offsets_per_block = 1 << 16;

void append_escaped(std::string& to, std::string_view text, char quote) {
  while (true) {
    const auto special =
        std::ranges::find_if(text, [&](char c) { return c == quote || c == '\\'; });
    to.append(text.begin(), special);
    if (special == text.end()) return;
    // A string constant doubles its quote, as backslash_quote may be off.
    (to += quote == '\'' ? *special : '\\') += *special;
    text = {special + 1, text.end()};
  }
}

}  // namespace

std::string literal(std::string_view text) {
  std::string quoted = "E'";
  append_escaped(quoted, text, '\'');
  return quoted += '\'';
}

std::string identifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted += '"';
}

Elements& Elements::add(std::optional<std::string_view> text) {
  if (!text) return add_plain(composite_ ? "" : "NULL");
  append_escaped(elements_ += '"', *text, '"');
  return add_plain("\"");
}

Elements& Elements::add_plain(std::string_view text) {
  (elements_ += text) += ',';
  return *this;
}

std::string Elements::text() const {
  std::string whole = (composite_ ? '(' : '{') + elements_;
  if (!empty()) whole.pop_back();
  return whole += composite_ ? ')' : '}';
}

std::int64_t integer_in(std::string_view text) {
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::vector<std::int64_t> integers_in(std::string_view array) {
  std::vector<std::int64_t> numbers;
  const char* const end = array.data() + array.size();
  // Each number follows a brace or a comma.
  for (const char* at = array.data(); end - at > 2;) {
    at = std::from_chars(at + 1, end, numbers.emplace_back()).ptr;
  }
  return numbers;
}

std::int64_t hint_of(std::string_view ctid) {
  std::int64_t block = 0;
  std::int64_t offset = 0;
  const char* const end = ctid.data() + ctid.size();
  std::from_chars(std::from_chars(ctid.data() + 1, end, block).ptr + 1, end, offset);
  return block * offsets_per_block + offset;
}

void RowList::add(const detail::RowRef& row) {
  ctids_.add(fmt::format("({},{})", row.hint / offsets_per_block, row.hint % offsets_per_block));
  ids_.add(row.id);
  fences_.add(row.fence);
}

std::string RowList::arguments() const {
  return fmt::format("{}, {}, {}", ctids_.literal(), ids_.literal(), fences_.literal());
}

}  // namespace onceward::postgres
