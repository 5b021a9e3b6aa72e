#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {

struct ProcessOptions {
  /// Changes to this process's environment. An entry without a value removes the variable.
  std::map<std::string, std::optional<std::string>> env{};
  /// All of its standard input.
  std::string input{};
  /// Its working directory. Without one it gets a new, empty one.
  std::string directory{};
  /// Makes its standard output a pipe that nobody reads from any more.
  bool closed_stdout = false;
};

struct Finished {
  int status = 0;  ///< The exit status, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
};

/// A child process whose output is kept. It is killed on destruction if it still runs.
class Process {
 public:
  /// `command[0]` is a path, or a name to find in PATH. Throws if it cannot be started.
  explicit Process(std::vector<std::string> command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running();

  /// Does nothing once the process has ended.
  void signal(int number);

  /// Throws, quoting its standard error, if it has not ended within `bound`.
  Finished wait(std::chrono::milliseconds bound = patience);

  /// What it has written so far.
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;

 private:
  TempDir files_;
  std::string program_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

std::ptrdiff_t thread_count(pid_t pid);

/// Runs a command to its end.
Finished run(std::vector<std::string> command, const ProcessOptions& options = {});

}  // namespace onceward::test
