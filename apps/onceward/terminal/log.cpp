#include "apps/onceward/terminal/log.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/wording.hpp>

#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

// Records quote tags and the text of errors, which anyone who can append may choose.
LogRecord made_printable(LogRecord record) {
  record.message = printable(record.message);
  for (LogField& field : record.fields) {
    if (auto* text = std::get_if<std::string>(&field.value)) *text = printable(*text);
  }
  return record;
}

}  // namespace

LogSink make_log_sink(const LogConfig& config) {
  return [config](const LogRecord& record) {
    if (record.level < config.level) return;
    const Timestamp now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    if (config.format == LogConfig::Format::json) {
      print_error_line(to_json(made_printable(record), now));
    } else {
      report(fmt::format("{} {}: {}", format_time(now), to_string(record.level), to_text(record)));
    }
  };
}

}  // namespace onceward::cli
