#pragma once

#include <array>
#include <optional>
#include <vector>

#include "actors/common/actor.hpp"
#include "runtime/delivery/holding/leases.hpp"

namespace onceward::detail {

/// What an assignment's jobs need a runner for.
enum class Errand : std::uint8_t {
  handle,  ///< Handlers that have finished when they return.
  start,   ///< Asynchronous handlers.
  commit,  ///< The effects with which their calls have ended.
};

Errand errand_of(const Job& job);

/// A subscriber's runners and their assignments. It enforces the deadlines of what they run, and
/// learns how large an assignment should be.
class Runners {
 public:
  /// What has come back from them.
  struct Returns {
    std::vector<Concluded> concluded{};
    std::vector<Job> started{};  ///< Their calls are in flight.
    /// The jobs that a slow runner had not reached, by assignment.
    std::vector<std::vector<Job>> unreached{};
  };

  Runners(Context& context, Port& port, std::size_t subscriber);

  /// How many more runners may be given that errand.
  [[nodiscard]] std::size_t free_for(Errand errand) const;
  /// How much of the subscriber's `concurrency` their jobs take.
  [[nodiscard]] std::size_t occupied() const;
  /// The jobs of the runners that are making progress.
  [[nodiscard]] std::size_t progressing() const;
  [[nodiscard]] bool any_in_handler() const;
  [[nodiscard]] bool any_works_on(std::optional<Fence> claim) const;
  /// The same, with the runners that are overdue.
  [[nodiscard]] bool any_has(Fence claim) const;
  [[nodiscard]] Sizing& sizing(Errand errand) {
    return sizings_.at(static_cast<std::size_t>(errand));
  }

  /// The jobs have one errand, for which a runner is free.
  void assign(std::vector<Job> jobs, SteadyTime now);
  void note(const Done& done, SteadyTime now);
  void note(Down down, SteadyTime now);
  /// Abandons the handlers that are past their deadlines, their leases or the grace period, and
  /// takes jobs back from slow runners.
  void inspect(const Leases& leases, std::optional<SteadyTime> grace_ends, SteadyTime now);
  /// No runner starts a further handler of its assignment.
  void curtail();
  /// Abandons all handlers, and ends the runners.
  void dismiss(SteadyTime now);

  /// Since the last call.
  Returns take_returns() { return std::exchange(returns_, {}); }

 private:
  /// A place for one runner.
  struct Slot {
    enum class State : std::uint8_t {
      free,
      busy,
      overdue,  ///< The jobs that the runner had not reached were taken back.
    };

    State state = State::free;
    RunnerAddress runner{};
    Errand errand = Errand::handle;
    std::shared_ptr<Assignment> assignment{};
    SteadyTime since{};
    SteadyTime start_by{};  ///< Of its first job.
    Fence fence{};
    std::size_t open = 0;       ///< Jobs that have not come back.
    std::size_t attempted = 0;  ///< Jobs that had their attempt.

    [[nodiscard]] bool in_use() const { return state != State::free; }
  };

  /// Says whether it did.
  bool abandon_if_due(Slot& slot, const Leases& leases, std::optional<SteadyTime> grace_ends,
                      SteadyTime now);
  void hurry(Slot& slot, bool stopping, SteadyTime now);
  void resize(const Slot& slot, std::size_t events, SteadyTime now);
  bool abandon(Slot& slot, const Outcome& outcome, SteadyTime now,
               std::optional<SteadyTime> only_since = {});
  void collect(Slot& slot);

  Context* context_;
  Port* port_;
  std::size_t index_;
  Capacity capacity_;
  std::array<Sizing, 3> sizings_;  ///< By errand.
  std::vector<Slot> slots_;
  Returns returns_;
};

}  // namespace onceward::detail
