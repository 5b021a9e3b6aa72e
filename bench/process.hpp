#pragma once

#include <sys/types.h>

#include <cstdint>

#include "bench/settings.hpp"

namespace onceward::bench {

/// Resident memory.
struct Memory {
  double now_mb = 0;
  double peak_mb = 0;
};

Memory memory_of(pid_t process);

/// Of all its threads so far.
std::chrono::nanoseconds cpu_time_of(pid_t process);

/// A process that the bench started. It is killed on destruction, and when its parent dies.
/// Create it on the main thread, since the kernel takes the creating thread for the parent.
class Child {
 public:
  /// Another process of this program.
  Child(const Settings& settings, ChildSettings part);
  /// Another program, whose stderr goes to `log_fd`. It inherits `file_fd`.
  Child(const std::vector<std::string>& command, int log_fd, int file_fd);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Throws if it has ended with anything but success.
  bool running();

  void signal(int number) const;

  /// Sends the signal, and waits for it to end in whatever way.
  void end(int number);

 private:
  std::string who_;
  pid_t pid_;
  bool reaped_ = false;
};

}  // namespace onceward::bench
