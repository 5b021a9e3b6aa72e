#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/support/connection.hpp"
#include "tests/support/process.hpp"

namespace onceward::test {

/// A run of `worker_main.cpp`, which lists the commands and their settings.
class Worker : public Process {
 public:
  Worker(const std::string& database, const std::vector<std::string>& arguments,
         const ProcessOptions& options = {});

  /// The rest of each line of its output that starts with `word`.
  [[nodiscard]] std::vector<std::string> said(std::string_view word) const;

  /// Waits for such a line. Gives false if the worker ends without one.
  [[nodiscard]] bool says(std::string_view word);

  /// Waits until SIGSTOP has stopped it.
  [[nodiscard]] bool freezes() const;

  /// Sends SIGSTOP at a moment when it does not hold SQLite's write lock.
  [[nodiscard]] bool freeze_outside_transactions(const Connection& db);

  /// Ends a freeze or a pause.
  void resume();

  /// Sends SIGTERM, and waits.
  Finished stop();

 private:
  [[nodiscard]] bool is_frozen() const;
};

/// The status of a process that `signal` ended.
constexpr int ended_by(int signal) { return 128 + signal; }

}  // namespace onceward::test
