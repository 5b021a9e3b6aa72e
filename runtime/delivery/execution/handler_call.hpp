#pragma once

#include <exception>
#include <span>
#include <vector>

#include "runtime/delivery/execution/attempt.hpp"

namespace onceward::detail {

/// Calls handlers under their deadline, and tells what they throw from a crash of the runner.
class HandlerCaller {
 public:
  explicit HandlerCaller(const Execution& execution) : execution_{&execution} {}

  /// Throws what the handler throws, or `AttemptEnded` if it could not start or ended too late.
  /// `invocation` has all that the handler's kind needs but the deliveries.
  void call(std::span<Job* const> jobs, Invocation invocation);

  /// Gives what `attempt()` does, or the outcome for what a handler or the database throws in it.
  template <class Attempt>
  Outcome outcome_of(const Attempt& attempt) const {
    try {
      return attempt();
    } catch (const AttemptEnded&) {
      return outcome_of_exception();
    } catch (const Error&) {
      return outcome_of_exception();
    } catch (...) {
      if (std::current_exception() != thrown_) throw;
      return outcome_of_exception();
    }
  }

  /// Whether the last call failed because a payload could not be decoded.
  [[nodiscard]] bool met_undecodable() const;

 private:
  void prepare_deliveries(std::span<Job* const> jobs, const Curfew& curfew, SteadyTime start);
  /// Gives the jobs a new epilogue, and undoes what middleware did to them in an earlier call.
  void begin_for_middleware(std::span<Job* const> jobs) const;
  /// Keeps what the handler throws.
  void invoke(const Job& first, Invocation invocation);
  /// Calls the handler so that it can commit nothing, and ends the attempt as the mishap would.
  [[noreturn]] void stage(Mishap mishap, std::span<Job* const> jobs, Invocation invocation);

  const Execution* execution_;
  std::vector<Delivery> deliveries_;
  std::exception_ptr thrown_;  ///< By the last call.
};

}  // namespace onceward::detail
