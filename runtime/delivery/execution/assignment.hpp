#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <onceward/subscription.hpp>
#include <span>
#include <stop_token>
#include <vector>

#include "runtime/delivery/job.hpp"
#include "runtime/delivery/outcome.hpp"

namespace onceward::detail {

/// What a runner knows of the jobs whose deadline it starts.
enum class Entry : std::uint8_t {
  one_call,     ///< They are in one call of their handler.
  one_of_them,  ///< Another program calls the handler for each in turn, and may be at any.
  awaited,      ///< That program has not started them yet.
};

/// The jobs that one runner works through, in order. The runner and its subscriber share it, so
/// that the subscriber can collect outcomes, take jobs back and enforce the deadline while the
/// runner is inside a handler. Each job gets one outcome, from whichever side comes first.
class Assignment {
 public:
  /// `stuck` counts abandoned assignments whose runners have not come back.
  Assignment(std::vector<Job> jobs, std::shared_ptr<std::atomic<std::size_t>> stuck);

  // The runner's side.

  /// The next job, unless there is none, or `handler` is given and is not that job's.
  Job* take(const Handler* handler = nullptr);
  struct Upcoming {
    const Job* job;  ///< Only to compare, as the subscriber may yet take it back.
    EventId event;
  };
  /// What `take` would give now.
  [[nodiscard]] std::optional<Upcoming> peek(const Handler& handler) const;
  /// Undoes the taking of `first` and of all after it, or of those after the last that has an
  /// outcome. Gives the first job that it has back. The runner must take those again to touch them.
  const Job* put_back(const Job& first);
  /// Starts the deadline of a handler call. False if the assignment was abandoned.
  bool enter(std::span<Job* const> jobs, SteadyTime now, Entry entry = Entry::one_call);
  /// The call begins or ends a wait for a transaction.
  void note_wait(bool waiting, SteadyTime now);
  void leave(SteadyTime now);
  void conclude(const Job& job, Outcome outcome);
  /// Gives the subscriber the job, whose call is in `flight`, in place of an outcome. The runner
  /// must not touch the job again. False if the assignment was abandoned.
  bool hand_over(Job& job, std::shared_ptr<Flight> flight);
  /// The job's row is processed, so that is its outcome whatever else comes of the call.
  void note_committed(const Job& job);
  [[nodiscard]] bool is_committed(const Job& job) const;
  /// Runs `change` while the subscriber reads no job.
  void change_jobs(const std::function<void()>& change);
  /// The runner is done with the assignment, one way or another.
  void finish();

  /// The first is the store's, and the second the handler's.
  [[nodiscard]] std::stop_token abort_token() const { return abort_.get_token(); }
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

  // The subscriber's side.

  /// The outcomes since the last call, in the order of their jobs.
  std::vector<Concluded> collect();
  /// The jobs that were handed over since the last call.
  std::vector<Job> collect_started();

  /// Removes the jobs that the runner has not reached. It leaves those whose key it has begun.
  std::vector<Job> take_back();

  /// Releases all jobs that the runner has not reached.
  void curtail();

  struct Running {
    SteadyTime since;
    std::size_t jobs = 0;
    HandlerKind kind = HandlerKind::calls;
    Entry entry = Entry::one_call;
  };
  /// The handler call in progress.
  [[nodiscard]] std::optional<Running> running() const;

  /// Whether that call has a row that passes `test`, and is not processed yet.
  [[nodiscard]] bool runs_any(const std::function<bool(const RowRef&)>& test) const;

  /// How long the last call has waited for transactions to begin.
  [[nodiscard]] SteadyDuration waited(SteadyTime now) const;

  /// How long the runner has been inside handlers.
  [[nodiscard]] SteadyDuration handler_time(SteadyTime now) const;

  /// Gives `outcome` to the jobs of the call in progress, releases all others, and ignores the
  /// runner from now on. With `only_since`, does nothing unless that very call is still running.
  bool abandon(const Outcome& outcome, SteadyTime now, std::optional<SteadyTime> only_since = {});

  /// Rolls back the abandoned handler's transaction. May block.
  void abort_transaction() { abort_.request_stop(); }
  /// Fires the handler's token once `abort_transaction` has begun, so that a handler which sees it
  /// can commit nothing. May block, as the handler's callbacks run here.
  void stop_handler(const Env& env);

 private:
  void conclude_locked(const Job& job, Outcome outcome);
  void release_unreached();
  [[nodiscard]] bool is_in_handler() const { return !running_.empty() && entry_ != Entry::awaited; }
  void charge_running_jobs(SteadyTime now);

  mutable std::mutex mutex_;
  std::vector<Job> jobs_;
  std::vector<bool> decided_;
  std::vector<bool> committed_;
  std::size_t next_ = 0;
  std::size_t end_;
  std::vector<Job*> running_;
  SteadyTime running_since_{};
  Entry entry_ = Entry::one_call;
  SteadyDuration waited_{};
  std::optional<SteadyTime> waiting_since_;
  SteadyDuration handler_time_{};
  std::vector<std::pair<std::size_t, Outcome>> concluded_;  ///< By their places in `jobs_`.
  std::vector<Job> started_;
  bool curtailed_ = false;
  bool abandoned_ = false;
  bool finished_ = false;
  std::shared_ptr<std::atomic<std::size_t>> stuck_;
  std::stop_source abort_;
  std::stop_source stop_;
};

}  // namespace onceward::detail
