#pragma once

#include <cstdint>
#include <functional>

#include "tests/support/connection.hpp"

namespace onceward::test {

/// Counts the work that a database does for Onceward's stores, in a unit that no clock affects:
/// rows and index entries read on PostgreSQL, and steps of the virtual machine on SQLite.
/// Make it before the stores that it is to count.
class Meter {
 public:
  Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// The work since the last call. On PostgreSQL this closes the stores' connections, which must be
  /// idle: only then are their counts sure to show.
  std::int64_t lap(const Connection& db);

  /// Runs a test's own INSERT, which SQLite would count.
  static void leave_out(const std::function<void()>& insert);

 private:
  std::int64_t last_ = 0;
};

}  // namespace onceward::test
