#pragma once

#include <exception>
#include <memory>
#include <onceward/time.hpp>
#include <stop_token>

namespace onceward::cli {

/// Turns SIGTERM, SIGINT and, unless it is ignored, SIGHUP into a request to stop, and bounds the
/// time that stopping takes.
/// Make one, before any other thread starts. Copies share its state. Thread-safe.
class Shutdown {
 public:
  /// Well above the few seconds that a relay may take after its grace period.
  static constexpr Duration exit_margin = std::chrono::seconds{20};

  Shutdown();

  /// Until this call, nothing is claimed and a signal ends the process at once with status 0.
  /// After it a signal fires `token`, and ends the process with status 1 only if it still runs
  /// `limit` later.
  void allow(Duration limit) const;

  [[nodiscard]] std::stop_token token() const;

  /// Does what a signal does.
  void request() const;
  /// The same, and keeps `cause` for `rethrow_failure`.
  void fail(std::exception_ptr cause) const;
  void rethrow_failure() const;

  /// Blocks until `token` fires.
  void wait() const;
  /// Gives whether it has fired by then.
  [[nodiscard]] bool wait_for(Duration longest) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace onceward::cli
