#pragma once

#include <cstdint>
#include <onceward/event.hpp>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "runtime/store/facts.hpp"
#include "runtime/store/schema/defects.hpp"

/// What the SQLite and D1 stores share.
namespace onceward::sqlite_dialect {

/// A parameter, or a column of a result. Anyone may have written a row, so it reads as any type.
class Cell {
 public:
  Cell() = default;
  explicit Cell(std::string_view text) : content_{std::string{text}} {}
  explicit Cell(std::string text) : content_{std::move(text)} {}
  explicit Cell(const EventId& id) : content_{id.str()} {}
  explicit Cell(Duration duration) : Cell(duration.count()) {}
  explicit Cell(Timestamp time) : Cell(time.time_since_epoch()) {}

  template <class Number>
    requires std::is_integral_v<Number>
  explicit Cell(Number number) : content_{static_cast<std::int64_t>(number)} {}

  template <class Value>
  explicit Cell(const std::optional<Value>& value) : Cell(value ? Cell(*value) : Cell()) {}

  [[nodiscard]] bool is_null() const { return std::holds_alternative<std::monostate>(content_); }
  [[nodiscard]] bool is_integer() const { return std::holds_alternative<std::int64_t>(content_); }

  /// 0 for NULL, and for text that starts with no number.
  [[nodiscard]] std::int64_t integer() const;
  /// Empty for NULL.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::optional<std::string> optional_text() const;
  [[nodiscard]] std::optional<Timestamp> time() const;
  /// Of a column whose form the table has checked.
  [[nodiscard]] EventId id() const { return EventId::parse(text()).value_or(EventId{}); }

 private:
  std::variant<std::monostate, std::int64_t, std::string> content_;
};

using Cells = std::vector<Cell>;

/// One statement and its parameters.
struct Sql {
  template <class... Values>
  explicit Sql(std::string_view statement, const Values&... parameters)
      : text{statement}, values{Cell(parameters)...} {}

  std::string text;
  Cells values;
};

/// Calls throw `StoreError` or its kinds.
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  /// The rows of a SELECT that has that many columns.
  virtual std::vector<Cells> select(std::size_t columns, const Sql& sql) = 0;

  /// The first value of the first row, or NULL.
  Cell value(const Sql& sql);
};

/// Runs the shared SQL. Thread-safe. No read holds up a writer.
class Executor : public Reader {
 public:
  enum class Loss : std::uint8_t {
    harmful,
    harmless,  ///< The write is only made again, so it need not wait for the disk.
  };

  virtual Timestamp now() = 0;
  /// The same, if that takes no request.
  virtual std::optional<Timestamp> known_time() { return now(); }

  /// Runs INSERT, UPDATE and DELETE statements, all or none. Says how many rows the last changed.
  std::int64_t write(std::span<const Sql> statements, Loss loss) {
    return write_unless({}, statements, loss);
  }
  /// The same, but `stop` ends its wait for a turn.
  virtual std::int64_t write_unless(const std::stop_token& stop, std::span<const Sql> statements,
                                    Loss loss) = 0;

  /// Runs statements of any kind that are joined by semicolons, all or none.
  virtual void run_script(std::string_view script) = 0;

  /// What keeps this process from writing, if that can be told without trying.
  virtual std::vector<detail::Defect> hindrances() { return {}; }
  /// For how long one transaction was seen to hold the write lock, if it did so throughout a try of
  /// at most `time`.
  virtual std::optional<Duration> stays_locked(Duration /*time*/) { return std::nullopt; }

  /// Adds what SQL cannot tell in the same way everywhere: sizes, versions and settings.
  virtual void describe(detail::StoreFacts& facts) = 0;
};

}  // namespace onceward::sqlite_dialect
