#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bench/process.hpp"

namespace onceward::bench {

/// Serves as a token too. It is new for each run, as other users can reach loopback.
std::string make_secret();

/// `value` has no single quote.
std::string toml_line(std::string_view key, std::string_view value);

/// Another program, and its log.
class Program {
 public:
  /// The variable that holds `secret` for the worker's file to name.
  static constexpr const char* secret_env = "ONCEWARD_BENCH_SECRET";

  /// `onceward work` on the database of `settings`: the program that lies beside this one. `file`
  /// is the text of the worker's file.
  Program(const Settings& settings, const std::string& file, const std::string& secret);

  explicit Program(const std::vector<std::string>& command);

  /// Throws, quoting its log, if it has ended.
  void check();

  /// Waits until its log has `ready`, and gives the port that follows `listening` there.
  std::uint16_t await_port(std::string_view listening, std::string_view ready);

  /// Waits until the worker is at work, and gives the port of its `inbox` or `admin`.
  std::uint16_t port_of(const std::string& listener);

  [[nodiscard]] Child& child() { return *child_; }
  [[nodiscard]] std::string log() const { return log_.text(); }

  [[nodiscard]] Memory memory() const { return memory_of(child_->pid()); }

  /// Returns once it has ended.
  void stop();

  /// Throws unless it ends with success.
  void await_end();

 private:
  /// A file in memory that the worker inherits.
  class Scratch {
   public:
    Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    [[nodiscard]] int fd() const { return fd_; }
    [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(fd_); }
    [[nodiscard]] std::string text() const;

   private:
    int fd_;
  };

  bool running();

  Scratch file_;
  Scratch log_;
  std::optional<Child> child_;
};

}  // namespace onceward::bench
