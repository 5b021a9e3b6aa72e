#include "apps/onceward/terminal/table.hpp"

#include <algorithm>
#include <onceward/wording.hpp>
#include <utility>

namespace onceward::cli {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

std::size_t characters(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

}  // namespace

std::string shortened(std::string_view text, std::size_t most_characters) {
  constexpr std::string_view mark = "...";
  std::string line = printable(text);
  std::size_t length = characters(line);
  if (length <= most_characters) return line;
  for (; length + mark.size() > most_characters && !line.empty(); line.pop_back()) {
    if (starts_character(line.back())) --length;
  }
  return line += mark;
}

std::string to_the_second(Timestamp time) {
  const std::string text = format_time(time);
  return text.substr(0, text.find('.')) + 'Z';
}

Table::Table(std::vector<Column> columns) : columns_{std::move(columns)}, widths_(columns_.size()) {
  std::vector<std::string> headings;
  headings.reserve(columns_.size());
  for (const Column& column : columns_) headings.push_back(column.heading);
  add(headings);
}

void Table::add(const std::vector<std::string>& cells) {
  std::vector<std::string>& line = lines_.emplace_back();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    line.push_back(shortened(cells[i], columns_.at(i).most_characters));
    widths_[i] = std::max(widths_[i], characters(line.back()));
  }
}

std::string Table::take() {
  std::string text;
  for (const std::vector<std::string>& line : std::exchange(lines_, {})) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      const std::string padding(widths_[i] - characters(line[i]), ' ');
      text += (columns_[i].align == Align::left ? line[i] + padding : padding + line[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace onceward::cli
