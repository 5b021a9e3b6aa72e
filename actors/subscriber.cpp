#include <algorithm>
#include <cassert>

#include "actors/common/runners.hpp"
#include "actors/common/unsettled.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/delivery/execution/flight.hpp"
#include "runtime/delivery/flow/slack.hpp"
#include "runtime/delivery/holding/flights.hpp"
#include "runtime/delivery/holding/followers.hpp"
#include "runtime/delivery/holding/job_queue.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// Holds one subscriber's jobs from their claim until a settler has stored their outcomes. It deals
/// them to runners, waits for their asynchronous calls, and has their leases renewed. It has no
/// task, so it is never blocked.
class SubscriberActor final : public ActorOf<SubscriberActor> {
 public:
  SubscriberActor(Context& context, Port& port, std::size_t index)
      : ActorOf{context, port},
        index_{index},
        settings_{context.config->subscribers()[index].settings},
        capacity_{context.subscribers[index].capacity},
        runners_{context, port, index},
        flights_{port.bell()},
        leases_{settings_.lease},
        unsettled_{context, port, index} {}

  void on(Peers peers, SteadyTime now) {
    claimer_ = peers.claimer;
    renewer_ = peers.renewer;
    sent_ = {};
    unsettled_.meet(std::move(peers.settlers));
    proceed(now);
  }

  void on(Claimed claimed, SteadyTime now) {
    last_claim_ = claimed.fence;
    if (claimed.haul.is_held) halt();
    for (Concluded& concluded : claimed.haul.concluded) unsettled_.add(std::move(concluded));
    for (Job& job : claimed.haul.jobs) {
      job.queued_at = handlers_ran_;
      is_paced_ = job.admitted_until != SteadyTime::max();
      held_bytes_ += job.row.bytes();
      if (job.row.suspect) ++held_suspects_;
      if (settings_.renews()) leases_.hold(job.row.ref, lease_end(job));
    }
    assert(held_suspects_ <= 1);
    queue_.push_back(followers_.hold_back(std::move(claimed.haul.jobs)));
    proceed(now);
  }

  void on(const Done& done, SteadyTime now) {
    runners_.note(done, now);
    proceed(now);
  }

  void on(Landed /*landed*/, SteadyTime now) { proceed(now); }

  void on(const Settled& settled, SteadyTime now) {
    unsettled_.note(settled);
    proceed(now);
  }

  void on(const Renewed& renewed, SteadyTime now) {
    leases_.note(renewed.leases, renewed.unrenewed, renewed.began);
    if (!queue_.any_of([&](const Job& job) { return leases_.has_lapsed(job.row.ref, now); }))
      return;
    // All of them, so that none passes a lost one of its key.
    release_waiting();
    proceed(now);
  }

  void on(Down down, SteadyTime now) {
    runners_.note(down, now);
    proceed(now);
  }

  void on(Alarm /*alarm*/, SteadyTime now) {
    // A row that waits for the database, or for a thread, would gain nothing from its release.
    if (runners_.any_in_handler() || flights_.size() > 0) handlers_ran_ += now - sampled_at_;
    sampled_at_ = now;
    runners_.inspect(leases_, grace_ends_, now);
    take_in();
    inspect_flights(now);
    release_stale(now);
    if (std::vector<Renewal> due = leases_.take_due(now); !due.empty()) {
      port_.send(renewer_, Renew{{port_.self()}, std::move(due)});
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
    runners_.dismiss(now);
    take_in();
    give_up_flights([](const Job&) { return true; }, {Outcome::Kind::not_started});
    release(commits_.take_stale({}, SteadyTime::max()));
    release_waiting();
    unsettled_.send();
  }

 private:
  enum class State : std::uint8_t {
    working,
    stalled,  ///< Too many of its handlers are stuck, so it starts and claims nothing.
    halting,  ///< The same, until a pause, a hold or a failure that may open its breaker is stored.
    stopping,  ///< It lets running handlers finish until the grace period ends.
  };

  // Not stored, as a stall ends on the thread of a runner that comes back.
  [[nodiscard]] State state() const {
    if (grace_ends_) return State::stopping;
    if (unsettled_.has_halt()) return State::halting;
    return context_.stalled(index_) ? State::stalled : State::working;
  }

  /// By which it claims.
  Sizing& sizing() { return runners_.sizing(Errand::handle); }

  /// As it was claimed.
  [[nodiscard]] SteadyTime lease_end(const Job& job) const {
    return job.start_by + settings_.cover();
  }

  [[nodiscard]] std::size_t unfinished() const {
    return runners_.occupied() + flights_.size() + commits_.size();
  }

  [[nodiscard]] std::size_t free_places() const {
    return capacity_.runners - std::min(capacity_.runners, unfinished());
  }

  // Follows every message.
  void proceed(SteadyTime now) {
    take_in();
    if (state() != State::working) release_waiting();
    if (unsettled_.has_halt()) runners_.curtail();
    if (unfinished() == 0) sampled_at_ = now;
    dispatch(now);
    if (!is_gathering()) unsettled_.send();
    const State announced = send_readiness();
    const bool running = unfinished() > 0;
    assert(running || !queue_.empty() || (held_bytes_ == 0 && held_suspects_ == 0));
    // No message tells of a stall's end if the stuck runners were those of a crashed predecessor.
    if (running || announced == State::stalled) {
      const Duration pace = std::min(settings_.timeout / 4, settings_.lease / 8);
      port_.set_timer(now + std::clamp<Duration>(pace, 1ms, 50ms));
    }
  }

  void take_in() {
    Runners::Returns returns = runners_.take_returns();
    for (std::vector<Job>& jobs : returns.unreached) {
      if (!jobs.empty()) (jobs.front().effect ? commits_ : queue_).push_front(std::move(jobs));
    }
    for (Concluded& concluded : returns.concluded) conclude(std::move(concluded));
    for (Job& job : returns.started) flights_.add(std::move(job));
    for (Job& job : flights_.take_ended()) land(std::move(job), {});
  }

  void dispatch(SteadyTime now) {
    const auto assign = [&](JobQueue& from, Errand errand, std::size_t most, std::size_t sharers) {
      context_.env->reach(Failpoint::before_dispatch);
      most = std::min(most, runners_.sizing(errand).assignment_events);
      runners_.assign(from.take_assignment(most, sharers), now);
    };
    const bool has_threads = *context_.subscribers[index_].stuck < capacity_.stuck_limit;
    while (has_threads && !commits_.empty() && runners_.free_for(Errand::commit) > 0) {
      assign(commits_, Errand::commit, commits_.size(), runners_.free_for(Errand::commit));
    }
    while (!queue_.empty()) {
      const Errand errand = errand_of(queue_.front());
      const std::size_t places = free_places();
      const std::size_t free = std::min(places, runners_.free_for(errand));
      if (free == 0) break;
      // What one claim has brought through a gate counts there as one handler.
      if (capacity_.batch_timeout && queue_.front().row.gated) {
        if (runners_.any_has(queue_.front().row.ref.fence)) break;
        runners_.assign(queue_.take_gated_batch(), now);
        continue;
      }
      // To start calls takes so little time that one runner does it best.
      errand == Errand::start ? assign(queue_, errand, places, 1)
                              : assign(queue_, errand, bounds::claim_rows, free);
    }
  }

  void inspect_flights(SteadyTime now) {
    if (flights_.size() == 0) return;
    give_up_flights([&](const Job& job) { return now > job.flight->deadline(); },
                    timed_out(settings_.timeout, HandlerKind::calls_async, 1, {}));
    give_up_flights([&](const Job& job) { return leases_.has_lapsed(job.row.ref, now); },
                    lost_lease());
    if (!grace_ends_ || now < *grace_ends_) return;
    context_.abandoned += flights_.size();
    give_up_flights([](const Job&) { return true; }, {Outcome::Kind::not_started});
  }

  void give_up_flights(const std::function<bool(const Job&)>& test, const Outcome& outcome) {
    for (Job& job : flights_.take_if(test)) land(std::move(job), outcome);
  }

  // The call's own ending counts if it has one, and else `otherwise`.
  void land(Job job, const Outcome& otherwise) {
    const std::shared_ptr<Flight> flight = std::move(job.flight);
    std::optional<Flight::Ending> ending =
        flight->close(context_.subscribers[index_].overdue_bytes,
                      std::max(job.row.bytes(), bounds::least_pending_bytes));
    if (!ending) {
      ending = {otherwise};
      ending->outcome.handler_time = flight->age();
      port_.launch(StopFlight{flight});
    }
    job.handler_time = ending->outcome.handler_time;
    learn_call_time(job.handler_time.value_or(0ns));
    if (!ending->effect) tell_end(job, ending->outcome);
    if (!ending->outcome.succeeded()) return conclude({std::move(job.row), ending->outcome});
    if (context_.config->options().deliver_twice && !std::exchange(job.is_repeat, true)) {
      job.queued_at = handlers_ran_;
      if (settings_.renews()) job.start_by = context_.env->now() + settings_.cover();
      return queue_.push_front(std::move(job));
    }
    if (!ending->effect) return conclude({std::move(job.row), ending->outcome});
    // The call has been made, so its result is worth a try for as long as the lease may stand.
    const SteadyTime start_by =
        settings_.renews() ? context_.env->now() + settings_.timeout : lease_end(job);
    job.returned_ahead = unsettled_.returned(job.row.event.key);
    commits_.push_back(commit_of(std::move(job), std::move(ending->effect), start_by));
  }

  void learn_call_time(std::chrono::nanoseconds time) {
    call_time_ = (7 * call_time_.value_or(time) + time) / 8;
    sizing() = sizing_for_calls(*call_time_, capacity_);
  }

  void release_stale(SteadyTime now) {
    const SteadyDuration queued_before = handlers_ran_ - capacity_.patience;
    const bool any_queued = release(queue_.take_stale(queued_before, now));
    if (release(followers_.take_stale(queued_before, now)) || any_queued) {
      sizing().claims = Sizing::Claims::for_free_runners;
      if (call_time_) learn_call_time(capacity_.patience);
    }
    const bool is_over = grace_ends_ && now >= *grace_ends_;
    release(commits_.take_stale({}, is_over ? SteadyTime::max() : now));
  }

  void release_waiting() {
    release(queue_.take_stale({}, SteadyTime::max()));
    release(followers_.take_stale({}, SteadyTime::max()));
  }

  // What it has claimed and not started goes back, to wait at the gate.
  void halt() {
    release_waiting();
    runners_.curtail();
  }

  // Says whether there were any.
  bool release(std::vector<Job> jobs) {
    for (Job& job : jobs) conclude({std::move(job.row), {Outcome::Kind::not_started}});
    return !jobs.empty();
  }

  void conclude(Concluded concluded) {
    const RowRef row = concluded.row.ref;
    const bool succeeded = concluded.outcome.succeeded();
    let_go(std::move(concluded));
    if (followers_.size() == 0) return;
    if (!succeeded) {
      for (Job& job : followers_.take_all_behind(row)) {
        let_go({std::move(job.row), {Outcome::Kind::not_started}});
      }
    } else if (std::vector<Job> next = followers_.take_next(row); !next.empty()) {
      Job& first = next.front();
      if (!first.is_async()) first.returned_ahead = unsettled_.returned(first.row.event.key);
      queue_.push_front(std::move(next));
    }
  }

  void let_go(Concluded concluded) {
    assert(held_bytes_ >= concluded.row.bytes());
    held_bytes_ -= concluded.row.bytes();
    if (concluded.row.suspect) --held_suspects_;
    leases_.forget(concluded.row.ref);
    slack_.note(concluded);
    unsettled_.add(std::move(concluded));
  }

  // Settlements wait for the rest of their claim, until the next `Alarm` at most.
  [[nodiscard]] bool is_gathering() {
    // Asynchronous calls end a few at a time, and so have no assignment to wait for.
    if (!queue_.empty() && queue_.front().is_async()) {
      return unsettled_.unsent() < bounds::claim_rows / 2;
    }
    return gathers_settlements(sizing(), capacity_) &&
           (runners_.any_works_on(unsettled_.unsent_fence()) || flights_.size() > 0);
  }

  // Gives the state that it went by.
  State send_readiness() {
    const State present = state();
    const Load load{
        .free_runners = free_places(),
        .queued = queue_.size(),
        .running = runners_.progressing() + flights_.size() + commits_.size() + followers_.size(),
        .bytes = held_bytes_ + unsettled_.bytes(),
        .unsettled = unsettled_.rows()};
    Readiness readiness{
        .sender = {port_.self()},
        .subscriber = index_,
        .answers = last_claim_,
        .room = {.rows = present == State::working ? claim_size(sizing(), load, capacity_) : 0,
                 .keys = capacity_.runners,
                 .run = sizing().assignment_events,
                 .take_suspect = held_suspects_ == 0 && !unsettled_.has_suspect(),
                 .held_bytes = load.bytes,
                 .places = load.free_runners - std::min(load.free_runners, load.queued),
                 .prompt_rows = prompt_rows(sizing(), load),
                 .more_slack = slack_.more()},
        .busy = load.queued > 0 || unfinished() > 0 || load.unsettled > 0};
    // A claim would give it no more, so it saves those that could give it nothing.
    if (is_paced_) readiness.room.rows = std::min(readiness.room.rows, readiness.room.prompt_rows);
    // The first one says so too, as a crashed predecessor released its rows.
    const bool unblocked = unsettled_.take_unblocked() || !sent_.sender;
    if (readiness == sent_ && !unblocked) return present;
    sent_ = readiness;
    readiness.unblocked = unblocked;
    port_.send(claimer_, readiness);
    return present;
  }

  std::size_t index_;
  Settings settings_;
  Capacity capacity_;
  ClaimerAddress claimer_;
  RenewerAddress renewer_;
  std::optional<SteadyTime> grace_ends_;

  // Each job that it holds is in one of these five.
  Followers followers_;
  JobQueue queue_;
  Runners runners_;
  Flights flights_;
  JobQueue commits_;

  Leases leases_;
  std::size_t held_bytes_ = 0;
  std::size_t held_suspects_ = 0;
  Unsettled unsettled_;
  Slack slack_;
  bool is_paced_ = false;  ///< Its last job came under a rate.
  /// The clock for waiting rows. It runs while any handler does, as sampled at each `Alarm`.
  SteadyDuration handlers_ran_{};
  SteadyTime sampled_at_{};
  /// A moving average over its asynchronous calls.
  std::optional<std::chrono::nanoseconds> call_time_;

  Fence last_claim_{};
  Readiness sent_;
};

}  // namespace

std::unique_ptr<Actor> make_subscriber(Context& context, Port& port, std::size_t subscriber) {
  return std::make_unique<SubscriberActor>(context, port, subscriber);
}

}  // namespace onceward::detail
