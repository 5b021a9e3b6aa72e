#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::detail {

/// One thing in a database's catalog, as the migrations make it or as it is found.
struct Part {
  enum class Kind : std::uint8_t { table, column, primary_key, index, trigger, function, type };

  Kind kind{};
  std::string table{};  ///< That it is, or belongs to. Empty for a function or a type.
  std::string name{};   ///< Empty for a table or a primary key.
  /// A column's type, a key's columns, a function's body, or the statement of an index or a
  /// trigger. A store leaves out what its catalog does not keep as it was written.
  std::string definition{};
  bool not_null = false;
  bool has_default = false;
  /// In a blueprint: the SQL that makes it.
  std::string statement{};
  /// In a catalog: why it does not work, as in `is disabled`.
  std::string flaw{};
};

/// What a script of migrations leaves in a database, read from the script itself.
///
/// It reads no more SQL than the migrations are written in: a statement starts a line, and ends one
/// with its semicolon.
class Blueprint {
 public:
  explicit Blueprint(std::string_view script);

  /// In an order in which they can be made.
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  [[nodiscard]] std::vector<std::string> names(Part::Kind kind) const;
  /// The statements that record the migrations in `outbox_migrations`.
  [[nodiscard]] const std::string& records() const { return records_; }

 private:
  void read(const std::string& statement);
  void create(const std::vector<std::string>& words, const std::string& statement);
  void add_columns(const std::string& table, const std::string& statement);
  void add_column(const std::string& table, const std::string& definition);
  void drop(std::string_view name);

  std::vector<Part> parts_;
  std::string records_;
};

/// The indexes that a migration makes `IF NOT EXISTS`. A store builds those before it runs the
/// migration, in a way that holds appends up less.
std::vector<Part> indexes_to_build_first(std::string_view migration);

}  // namespace onceward::detail
