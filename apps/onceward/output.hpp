#pragma once

#include <onceward/error.hpp>
#include <stop_token>
#include <string_view>

namespace onceward::cli {

/// Standard output is a closed pipe, a full disk or the like.
class OutputFailed : public Error {
 public:
  using Error::Error;
};

/// Makes a write to a closed pipe fail instead of ending the process, and keeps a database from
/// getting the descriptor of a closed standard stream. Call it first.
void guard_standard_streams();

/// Writes all of `text` to standard output, with no buffer between. Throws `OutputFailed`.
void print(std::string_view text);

/// Waits until standard output has room or has failed. Gives false if `stop` fires first.
bool wait_for_output(const std::stop_token& stop);

/// Writes `printable(message)` to standard error as one line.
void report(std::string_view message);

}  // namespace onceward::cli
