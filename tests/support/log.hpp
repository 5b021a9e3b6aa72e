#pragma once

#include <memory>
#include <onceward/options.hpp>
#include <string>
#include <string_view>

#include "tests/support/waiting.hpp"

namespace onceward::test {

/// Keeps all that is logged, as lines like `warning: the message`. Thread-safe.
class CapturedLog {
 public:
  CapturedLog();

  /// For `RelayOptions::logger`. It may outlive this object.
  [[nodiscard]] std::shared_ptr<spdlog::logger> logger() const { return logger_; }

  [[nodiscard]] std::string text() const;

  /// Whether a line of that level, such as `warning`, contains `part`.
  [[nodiscard]] bool has(std::string_view level, std::string_view part) const;

 private:
  Journal<std::string> lines_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace onceward::test
