#pragma once

#include <spdlog/logger.h>

#include <memory>

namespace onceward::cli {

/// Logs to stderr, one printable line a message, with the time in UTC and the level.
std::shared_ptr<spdlog::logger> make_logger();

}  // namespace onceward::cli
