#pragma once

#include <onceward/error.hpp>
#include <string>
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

/// Throws `OutputFailed` for an `errno` value.
[[noreturn]] void fail_output(int error);

/// Writes the line to standard error as it is.
void print_error_line(const std::string& line);

/// Writes `printable(message)` to standard error as one line.
void report(std::string_view message);

/// Prints a line. Its error says that the `deed` did commit, so that nobody repeats that.
void print_after_commit(const std::string& deed, const std::string& result);

}  // namespace onceward::cli
