#include "log.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>

#include <mutex>

#include "output.hpp"

namespace onceward::cli {
namespace {

// Messages quote tags and the text of errors, which anyone who can append may choose.
class PrintableSink final : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    report({line.data(), line.size()});
  }

  void flush_() override {}
};

}  // namespace

std::shared_ptr<spdlog::logger> make_logger() {
  auto logger = std::make_shared<spdlog::logger>("onceward", std::make_shared<PrintableSink>());
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  return logger;
}

}  // namespace onceward::cli
