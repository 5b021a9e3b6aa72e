#pragma once

#include <cstddef>
#include <onceward/time.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::cli {

/// `printable(text)`, cut to that many characters with `...` at the end.
std::string shortened(std::string_view text, std::size_t most_characters);

std::string to_the_second(Timestamp time);

/// Text in columns, for a terminal. Whatever a cell holds, it stays text and on its line.
class Table {
 public:
  enum class Align { left, right };

  struct Column {
    std::string heading;
    Align align = Align::left;
    std::size_t most_characters = 300;
  };

  explicit Table(std::vector<Column> columns);

  void add(const std::vector<std::string>& cells);

  /// The lines that were added since the last call, under the headings if it is the first.
  std::string take();

 private:
  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> lines_;
};

}  // namespace onceward::cli
