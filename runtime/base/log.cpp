#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <onceward/json.hpp>
#include <onceward/log.hpp>

#include "runtime/base/log_queue.hpp"
#include "runtime/base/text/text.hpp"

namespace onceward {
namespace {

constexpr std::size_t logged_bytes = 500;

struct FieldAsText {
  std::string operator()(const std::string& text) const {
    return detail::excerpt(text, logged_bytes);
  }
  std::string operator()(const LogField::Word& word) const { return word.text; }
  std::string operator()(Duration duration) const { return format_duration(duration); }
  std::string operator()(std::int64_t number) const { return std::to_string(number); }
};

struct FieldAsJson {
  std::string operator()(const std::string& text) const {
    return json::quote(text.size() > logged_bytes ? text.substr(0, logged_bytes) + "..." : text);
  }
  std::string operator()(const LogField::Word& word) const { return json::quote(word.text); }
  std::string operator()(Duration duration) const { return json::quote(format_duration(duration)); }
  std::string operator()(std::int64_t number) const { return std::to_string(number); }
};

LogSink warnings_to_stderr() {
  auto logger = std::make_shared<spdlog::logger>("onceward",
                                                 std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_level(spdlog::level::warn);
  return log_to(std::move(logger));
}

}  // namespace

std::string_view to_string(LogLevel level) {
  constexpr std::array names{"debug", "info", "warning", "error"};
  return names.at(static_cast<std::size_t>(level));
}

std::string to_text(const LogRecord& record) {
  std::string line = record.message;
  if (!record.fields.empty()) line += ':';
  for (const LogField& field : record.fields) {
    line += fmt::format(" {}={}", field.name, std::visit(FieldAsText{}, field.value));
  }
  return line;
}

std::string to_json(const LogRecord& record, Timestamp time) {
  std::string line = fmt::format(R"({{"time":"{}","level":"{}","message":{})", format_time(time),
                                 to_string(record.level), json::quote(record.message));
  for (const LogField& field : record.fields) {
    line += fmt::format(",{}:{}", json::quote(field.name), std::visit(FieldAsJson{}, field.value));
  }
  return line + '}';
}

LogSink log_to(std::shared_ptr<spdlog::logger> logger) {
  return [logger = std::move(logger)](const LogRecord& record) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                spdlog::level::err};
    const spdlog::level::level_enum level = levels.at(static_cast<std::size_t>(record.level));
    if (logger->should_log(level)) logger->log(level, "{}", to_text(record));
  };
}

Log::Log(LogSink sink, const detail::SharedEnv& env) {
  if (const Log* shared = sink.target<Log>()) {
    queue_ = shared->queue_;
    return;
  }
  if (!sink) sink = warnings_to_stderr();
  queue_ =
      std::make_shared<detail::LogQueue>(std::move(sink), env ? env : detail::make_system_env());
}

void Log::operator()(LogRecord record) const { queue_->push(std::move(record)); }

void Log::flush() const { queue_->thread().flush(detail::SteadyTime::max()); }

void Log::debug(std::string message, std::vector<LogField> fields) const {
  queue_->push({LogLevel::debug, std::move(message), std::move(fields)});
}

void Log::info(std::string message, std::vector<LogField> fields) const {
  queue_->push({LogLevel::info, std::move(message), std::move(fields)});
}

void Log::warning(std::string message, std::vector<LogField> fields) const {
  queue_->push({LogLevel::warning, std::move(message), std::move(fields)});
}

void Log::error(std::string message, std::vector<LogField> fields) const {
  queue_->push({LogLevel::error, std::move(message), std::move(fields)});
}

}  // namespace onceward
