#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/time.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace onceward {

namespace detail {
class Env;
class LogQueue;
}  // namespace detail

enum class LogLevel : std::uint8_t { debug, info, warning, error };

std::string_view to_string(LogLevel level);

struct LogField {
  /// Text that Onceward made, and that needs no quotes, such as an id or a time.
  struct Word {
    std::string text;
  };

  LogField(std::string_view field, std::string text) : name{field}, value{std::move(text)} {}
  LogField(std::string_view field, Word word) : name{field}, value{std::move(word)} {}
  LogField(std::string_view field, Duration duration) : name{field}, value{duration} {}
  LogField(std::string_view field, std::integral auto number)
      : name{field}, value{static_cast<std::int64_t>(number)} {}

  std::string name;
  /// A string may be a user's text, and so any bytes.
  std::variant<std::string, Word, Duration, std::int64_t> value;
};

/// One thing that happened. An error in it lacks the values that the database or a handler quoted.
struct LogRecord {
  LogLevel level = LogLevel::info;
  std::string message{};
  std::vector<LogField> fields{};
};

/// One line, as in `dead letter: tag="order.placed" attempt=10`. Strings are quoted as in JSON, and
/// cut after 500 bytes.
std::string to_text(const LogRecord& record);

/// One line of JSON, with the members `time`, `level` and `message`, and one for each field.
std::string to_json(const LogRecord& record, Timestamp time);

/// Gets the records of every level. Each `Log` calls it on a thread of its own, so one that a relay
/// and an inbox share must be thread-safe.
using LogSink = std::function<void(const LogRecord&)>;

/// Passes each record to `logger`, as text.
LogSink log_to(std::shared_ptr<spdlog::logger> logger);

/// Queues records for a sink, so that no call waits for it. While 8 MiB of them wait, further ones
/// are dropped and counted. Thread-safe.
///
/// A `Log` is itself a sink. Its copies, and the logs that are made from it, share its queue.
class Log {
 public:
  /// With no sink, it writes warnings and errors to stderr.
  explicit Log(LogSink sink = {}, const std::shared_ptr<const detail::Env>& env = nullptr);

  void operator()(LogRecord record) const;
  void debug(std::string message, std::vector<LogField> fields = {}) const;
  void info(std::string message, std::vector<LogField> fields = {}) const;
  void warning(std::string message, std::vector<LogField> fields = {}) const;
  void error(std::string message, std::vector<LogField> fields = {}) const;

  /// Waits until the sink has had every record, unless it takes none for a second.
  void flush() const;

  [[nodiscard]] detail::LogQueue& queue() const { return *queue_; }

 private:
  std::shared_ptr<detail::LogQueue> queue_;
};

}  // namespace onceward
