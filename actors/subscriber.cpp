#include <algorithm>
#include <cassert>

#include "actors/common/unsettled.hpp"
#include "runtime/delivery/job_queue.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// A row that has waited this long behind handlers is released, for any worker to take.
constexpr Duration patience = 1s;
/// An assignment is overdue when it has taken this much longer than it was sized for.
constexpr Duration overdue_margin = 80ms;

/// Deals one subscriber's jobs to its runners, enforces their deadlines, and keeps each outcome
/// until a settler has stored it. It has no task, so it is never blocked.
class SubscriberActor final : public ActorOf<SubscriberActor> {
 public:
  SubscriberActor(Context& context, Port& port, std::size_t index)
      : ActorOf{context, port},
        index_{index},
        subscriber_{context.config->subscribers()[index]},
        capacity_{context.subscribers[index].capacity},
        sizing_{capacity_.first},
        unsettled_{context, port, index} {}

  void on(Peers peers, SteadyTime now) {
    claimer_ = peers.claimer;
    sent_ = {};
    unsettled_.meet(std::move(peers.settlers));
    proceed(now);
  }

  void on(Claimed claimed, SteadyTime now) {
    last_claim_ = claimed.fence;
    for (Concluded& concluded : claimed.haul.concluded) unsettled_.add(std::move(concluded));
    for (Job& job : claimed.haul.jobs) {
      job.queued_at = handlers_ran_;
      held_bytes_ += job.row.bytes();
      if (job.row.suspect) ++held_suspects_;
    }
    assert(held_suspects_ <= 1);
    queue_.push_back(std::move(claimed.haul.jobs));
    proceed(now);
  }

  void on(const Done& done, SteadyTime now) {
    const auto slot = std::ranges::find(slots_, done.assignment, &Slot::assignment);
    if (slot != slots_.end()) {
      collect(*slot);
      assert(slot->open == 0);
      resize(*slot, slot->attempted, now);
      *slot = {.runner = slot->runner};
    }
    proceed(now);
  }

  void on(const Settled& settled, SteadyTime now) {
    unsettled_.note(settled);
    proceed(now);
  }

  void on(Down down, SteadyTime now) {
    for (Slot& slot : slots_) {
      if (slot.runner.id != down.actor) continue;
      ++context_.restarts;
      if (slot.in_use()) abandon(slot, {Outcome::Kind::failed, "the handler's actor crashed"}, now);
      slot = {};
    }
    proceed(now);
  }

  void on(Alarm /*alarm*/, SteadyTime now) {
    // A row that waits for the database, or for a thread, would gain nothing from its release.
    const auto runs_handler = [](const Slot& slot) {
      return slot.in_use() && slot.assignment->running();
    };
    if (std::ranges::any_of(slots_, runs_handler)) handlers_ran_ += now - sampled_at_;
    sampled_at_ = now;
    for (Slot& slot : slots_) {
      if (slot.in_use()) inspect(slot, now);
    }
    if (release(queue_.take_stale(handlers_ran_ - patience, now))) {
      sizing_.claims = Sizing::Claims::for_free_runners;
    }
    unsettled_.send();
    proceed(now);
  }

  void on(Stop stop, SteadyTime now) {
    grace_ends_ = stop.grace_ends;
    on(Alarm{}, now);
  }

  // After a crash, this spares the rows the wait for their leases.
  void exit(SteadyTime now) override {
    for (Slot& slot : slots_) {
      if (slot.in_use()) abandon(slot, {Outcome::Kind::not_started}, now);
      if (slot.runner) port_.end(slot.runner.id);
    }
    release_queue();
    unsettled_.send();
  }

 private:
  enum class State : std::uint8_t {
    working,
    stalled,   ///< Too many of its handlers are stuck, so it starts and claims nothing.
    pausing,   ///< The same, until the pause that a handler has asked for is stored.
    stopping,  ///< It lets running handlers finish until the grace period ends.
  };

  /// A place for one runner.
  struct Slot {
    enum class State : std::uint8_t {
      free,
      busy,
      overdue,  ///< The jobs that the runner had not reached were taken back.
    };

    State state = State::free;
    RunnerAddress runner{};
    std::shared_ptr<Assignment> assignment{};
    SteadyTime since{};
    SteadyTime start_by{};  ///< Of its first job.
    Fence fence{};
    std::size_t open = 0;       ///< Jobs with no outcome yet.
    std::size_t attempted = 0;  ///< Jobs that had their attempt.

    [[nodiscard]] bool in_use() const { return state != State::free; }
  };

  // Not stored, as a stall ends on the thread of a runner that comes back.
  [[nodiscard]] State state() const {
    if (grace_ends_) return State::stopping;
    if (unsettled_.has_pause()) return State::pausing;
    return context_.stalled(index_) ? State::stalled : State::working;
  }

  // Follows every message.
  void proceed(SteadyTime now) {
    if (state() != State::working) release_queue();
    for (const Slot& slot : slots_) {
      if (slot.in_use() && unsettled_.has_pause()) slot.assignment->curtail();
    }
    if (free_runners() == capacity_.runners) sampled_at_ = now;
    dispatch(now);
    if (!is_gathering()) unsettled_.send();
    const State announced = send_readiness();
    const bool running = free_runners() < capacity_.runners;
    assert(running || !queue_.empty() || (held_bytes_ == 0 && held_suspects_ == 0));
    // No message tells of a stall's end if the stuck runners were those of a crashed predecessor.
    if (running || announced == State::stalled) {
      port_.set_timer(now + std::clamp<Duration>(subscriber_.settings.timeout / 4, 1ms, 50ms));
    }
  }

  [[nodiscard]] std::size_t free_runners() const {
    return capacity_.runners - std::ranges::count_if(slots_, &Slot::in_use);
  }

  void dispatch(SteadyTime now) {
    for (std::size_t free = free_runners(); free > 0 && !queue_.empty(); --free) {
      context_.env->reach(Failpoint::before_dispatch);
      auto slot = std::ranges::find(slots_, Slot::State::free, &Slot::state);
      if (slot == slots_.end()) slot = slots_.emplace(slots_.end());
      if (!slot->runner) {
        slot->runner = {port_.spawn({Role::runner})};
        port_.monitor(slot->runner.id);
      }
      std::vector<Job> jobs = queue_.take_assignment(sizing_.assignment_events, free);
      slot->open = jobs.size();
      slot->fence = jobs.front().row.ref.fence;
      slot->since = now;
      slot->start_by = jobs.front().start_by;
      slot->assignment =
          std::make_shared<Assignment>(std::move(jobs), context_.subscribers[index_].stuck);
      slot->state = Slot::State::busy;
      port_.send(slot->runner, Assign{{port_.self()}, index_, slot->assignment});
    }
  }

  void inspect(Slot& slot, SteadyTime now) {
    const std::optional<Assignment::Running> call = slot.assignment->running();
    const Duration timeout = subscriber_.settings.timeout;
    if (call && now - call->since > timeout &&
        abandon(slot, timed_out(timeout, call->kind, call->jobs, slot.assignment->waited(now)), now,
                call->since)) {
      sizing_ = next_sizing(sizing_, call->jobs, now - call->since, capacity_);
      return;
    }
    const bool stopping = state() == State::stopping;
    if (stopping && now >= *grace_ends_) {
      if (call) ++context_.abandoned;
      abandon(slot, {Outcome::Kind::not_started}, now);
      return;
    }
    const SteadyDuration late_by =
        slot.assignment->handler_time(now) - assignment_time(sizing_, capacity_);
    const bool too_late = now >= slot.start_by;
    const bool newly_overdue =
        slot.state == Slot::State::busy && (late_by > overdue_margin || too_late);
    if (newly_overdue) {
      slot.state = Slot::State::overdue;
      std::vector<Job> jobs = slot.assignment->take_back();
      slot.open -= jobs.size();
      queue_.push_front(std::move(jobs));
    }
    if (stopping || late_by > patience || too_late) slot.assignment->curtail();
    if (stopping || slot.state == Slot::State::overdue) collect(slot);
    // A batch is sized by the whole of its time.
    if (newly_overdue && !capacity_.batch_timeout) {
      resize(slot, slot.attempted + (call ? call->jobs : 1), now);
    }
  }

  void resize(const Slot& slot, std::size_t events, SteadyTime now) {
    const SteadyDuration elapsed =
        capacity_.sized_by_handlers ? slot.assignment->handler_time(now) : now - slot.since;
    sizing_ = next_sizing(sizing_, events, elapsed, capacity_);
  }

  // Leaves the runner behind, as `Assignment::abandon` describes, and frees its slot.
  bool abandon(Slot& slot, const Outcome& outcome, SteadyTime now,
               std::optional<SteadyTime> only_since = {}) {
    if (!slot.assignment->abandon(outcome, now, only_since)) return false;
    collect(slot);
    port_.launch(Interrupt{Interrupt::Whom::store, slot.assignment});
    port_.launch(Interrupt{Interrupt::Whom::handler, slot.assignment});
    port_.end(slot.runner.id);
    slot = {};
    return true;
  }

  void collect(Slot& slot) {
    for (Concluded& concluded : slot.assignment->collect()) {
      assert(slot.open > 0);
      --slot.open;
      if (concluded.outcome.kind != Outcome::Kind::not_started) ++slot.attempted;
      conclude(std::move(concluded));
    }
  }

  // Says whether there were any.
  bool release(std::vector<Job> jobs) {
    for (Job& job : jobs) conclude({std::move(job.row), {Outcome::Kind::not_started}});
    return !jobs.empty();
  }

  void release_queue() { release(queue_.take_stale({}, SteadyTime::max())); }

  void conclude(Concluded concluded) {
    assert(held_bytes_ >= concluded.row.bytes());
    held_bytes_ -= concluded.row.bytes();
    if (concluded.row.suspect) --held_suspects_;
    unsettled_.add(std::move(concluded));
  }

  // Settlements wait for the runners that still work on their claim, until the next `Alarm` at
  // most.
  [[nodiscard]] bool is_gathering() const {
    return gathers_settlements(sizing_, capacity_) &&
           std::ranges::any_of(slots_, [fence = unsettled_.unsent_fence()](const Slot& slot) {
             return slot.state == Slot::State::busy && slot.fence == fence;
           });
  }

  // Gives the state that it went by.
  State send_readiness() {
    const State present = state();
    Load load{.free_runners = free_runners(),
              .queued = queue_.size(),
              .bytes = held_bytes_ + unsettled_.bytes(),
              .unsettled = unsettled_.rows()};
    for (const Slot& slot : slots_) load.running += slot.state == Slot::State::busy ? slot.open : 0;
    Readiness readiness{
        .sender = {port_.self()},
        .subscriber = index_,
        .answers = last_claim_,
        .room = {.rows = present == State::working ? claim_size(sizing_, load, capacity_) : 0,
                 .keys = capacity_.runners,
                 .run = sizing_.assignment_events,
                 .take_suspect = held_suspects_ == 0 && !unsettled_.has_suspect(),
                 .held_bytes = load.bytes},
        .busy = load.queued > 0 || load.free_runners < capacity_.runners || load.unsettled > 0};
    // The first one says so too, as a crashed predecessor released its rows.
    const bool unblocked = unsettled_.take_unblocked() || !sent_.sender;
    if (readiness == sent_ && !unblocked) return present;
    sent_ = readiness;
    readiness.unblocked = unblocked;
    port_.send(claimer_, readiness);
    return present;
  }

  std::size_t index_;
  const Subscriber& subscriber_;
  Capacity capacity_;
  Sizing sizing_;
  ClaimerAddress claimer_;
  std::optional<SteadyTime> grace_ends_;

  JobQueue queue_;
  std::vector<Slot> slots_;
  /// Of the jobs that are queued or with a runner.
  std::size_t held_bytes_ = 0;
  std::size_t held_suspects_ = 0;
  Unsettled unsettled_;
  /// The clock for waiting rows. It runs while any handler does, as sampled at each `Alarm`.
  SteadyDuration handlers_ran_{};
  SteadyTime sampled_at_{};

  Fence last_claim_{};
  Readiness sent_;
};

}  // namespace

std::unique_ptr<Actor> make_subscriber(Context& context, Port& port, std::size_t subscriber) {
  return std::make_unique<SubscriberActor>(context, port, subscriber);
}

}  // namespace onceward::detail
