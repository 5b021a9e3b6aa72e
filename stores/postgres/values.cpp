#include "stores/postgres/values.hpp"

#include <spdlog/fmt/fmt.h>

#include <charconv>

namespace onceward::postgres {
namespace {

constexpr std::int64_t offsets_per_block = 1 << 16;

}  // namespace

std::string literal(std::string_view text) {
  std::string quoted = "E'";
  quoted.reserve(text.size() + 3);
  for (const char c : text) {
    if (c == '\'' || c == '\\') quoted += c;
    quoted += c;
  }
  return quoted += '\'';
}

std::string identifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted += '"';
}

void Array::add(std::optional<std::string_view> text) {
  add_plain(text ? "\"" : "NULL");
  if (!text) return;
  for (const char c : *text) {
    if (c == '"' || c == '\\') elements_ += '\\';
    elements_ += c;
  }
  elements_ += '"';
}

void Array::add_plain(std::string_view text) {
  if (!elements_.empty()) elements_ += ',';
  elements_ += text;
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
