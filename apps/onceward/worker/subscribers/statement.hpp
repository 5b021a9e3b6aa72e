#pragma once

#include <onceward/any_store.hpp>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::cli {

/// One statement of a `sql` subscriber, with `:id`, `:tag`, `:key`, `:group` and `:payload` turned
/// into the database's numbered parameters.
class Statement {
 public:
  /// Throws `InvalidInput` unless `sql` is one statement, with no other parameters, that leaves the
  /// transaction open and the connection as it was.
  Statement(std::string_view sql, any::Kind kind);

  [[nodiscard]] const std::string& sql() const noexcept { return sql_; }

  /// The text of each parameter, in order. A key or a group that the event lacks is NULL.
  [[nodiscard]] std::vector<std::optional<std::string>> arguments(const Event& event) const;

 private:
  enum class Field { id, tag, key, group, payload };

  std::string placeholder(std::string_view name, any::Kind kind);

  std::string sql_;
  std::vector<Field> fields_;
};

/// The statements of a script that has no parameters. Throws as `Statement` does, and if it has
/// none.
std::vector<std::string> statements_in(std::string_view script, any::Kind kind);

}  // namespace onceward::cli
