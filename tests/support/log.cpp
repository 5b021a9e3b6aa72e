#include "tests/support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>

namespace onceward::test {
namespace {

class JournalSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit JournalSink(Journal<std::string> lines) : lines_{std::move(lines)} {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const auto level = spdlog::level::to_string_view(message.level);
    lines_.add(std::string{level.begin(), level.end()} + ": " +
               std::string{message.payload.begin(), message.payload.end()});
  }

  void flush_() override {}

 private:
  Journal<std::string> lines_;
};

}  // namespace

CapturedLog::CapturedLog()
    : logger_{std::make_shared<spdlog::logger>("test", std::make_shared<JournalSink>(lines_))} {
  logger_->set_level(spdlog::level::trace);
}

std::string CapturedLog::text() const {
  std::string text;
  for (const std::string& line : lines_.entries()) text += line + '\n';
  return text;
}

bool CapturedLog::has(std::string_view level, std::string_view part) const {
  return std::ranges::any_of(lines_.entries(), [&](const std::string& line) {
    return line.starts_with(level) && line.find(part) != std::string::npos;
  });
}

}  // namespace onceward::test
