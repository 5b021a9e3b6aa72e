#pragma once

#include <spdlog/logger.h>

#include <memory>

#include "config.hpp"

namespace onceward::cli {

/// Logs to stderr, one printable line a message, with the time in UTC and the level.
/// As JSON, the fields of `message: name=word name="JSON string"` become members.
std::shared_ptr<spdlog::logger> make_logger(const LogConfig& config);

}  // namespace onceward::cli
