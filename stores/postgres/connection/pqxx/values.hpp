#pragma once

#include <cstdint>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/store/claim.hpp"
#include "stores/postgres/connection/pqxx/versions.hpp"

/// Values in PostgreSQL's text format.
namespace onceward::postgres {

/// `text` as a string constant, which is right whatever `standard_conforming_strings` says.
std::string literal(std::string_view text);

std::string identifier(std::string_view name);

/// The text of an array or of a composite value.
class Elements {
 public:
  Elements& add(std::optional<std::string_view> text);
  Elements& add(const EventId& id) { return add_plain(id.str()); }
  Elements& add(Duration duration) { return add(duration.count()); }
  Elements& add(const Elements& inner) { return add(inner.text()); }

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  Elements& add(Number number) {
    return add_plain(std::to_string(static_cast<std::int64_t>(number)));
  }

  [[nodiscard]] bool empty() const { return elements_.empty(); }
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string literal() const { return postgres::literal(text()); }

 protected:
  explicit Elements(bool composite) : composite_{composite} {}

 private:
  Elements& add_plain(std::string_view text);

  bool composite_;
  std::string elements_;  ///< Each is followed by a comma.
};

struct Array : Elements {
  Array() : Elements{false} {}
};

struct Composite : Elements {
  Composite() : Elements{true} {}
};

inline std::string_view text_of(const Field& field) { return {field.c_str(), field.size()}; }

/// 0 for NULL.
std::int64_t integer_in(std::string_view text);
inline std::int64_t integer_of(const Field& field) { return integer_in(text_of(field)); }

/// The numbers in the text of a `bigint[]`.
std::vector<std::int64_t> integers_in(std::string_view array);

/// A ctid, `(block,offset)`, as a row's hint.
std::int64_t hint_of(std::string_view ctid);

/// The arguments of `outbox_finish` that name rows.
class RowList {
 public:
  void add(const detail::RowRef& row);

  [[nodiscard]] bool empty() const { return ids_.empty(); }
  [[nodiscard]] std::string arguments() const;
  [[nodiscard]] const Array& ctids() const { return ctids_; }

 private:
  Array ctids_;
  Array ids_;
  Array fences_;
};

}  // namespace onceward::postgres
