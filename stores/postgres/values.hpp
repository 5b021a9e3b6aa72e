#pragma once

#include <cstdint>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/claim.hpp"

/// Values in PostgreSQL's text format.
namespace onceward::postgres {

/// `text` as a string constant, which is right whatever `standard_conforming_strings` says.
std::string literal(std::string_view text);

std::string identifier(std::string_view name);

/// The text of an array.
class Array {
 public:
  void add(std::optional<std::string_view> text);
  void add(const EventId& id) { add_plain(id.str()); }
  void add(Duration duration) { add(duration.count()); }

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    add_plain(std::to_string(static_cast<std::int64_t>(number)));
  }

  [[nodiscard]] bool empty() const { return elements_.empty(); }
  [[nodiscard]] std::string text() const { return '{' + elements_ + '}'; }
  [[nodiscard]] std::string literal() const { return postgres::literal(text()); }

 private:
  void add_plain(std::string_view text);

  std::string elements_;
};

/// A ctid, `(block,offset)`, as a row's hint.
std::int64_t hint_of(std::string_view ctid);

/// The arguments of `outbox_finish` that name rows.
class RowList {
 public:
  void add(const detail::RowRef& row);

  [[nodiscard]] bool empty() const { return ids_.empty(); }
  [[nodiscard]] std::string arguments() const;

 private:
  Array ctids_;
  Array ids_;
  Array fences_;
};

}  // namespace onceward::postgres
