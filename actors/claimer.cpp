#include <algorithm>

#include "actors/common/actor.hpp"
#include "runtime/delivery/claim_planner.hpp"
#include "runtime/delivery/triage.hpp"

namespace onceward::detail {
namespace {

/// Claims rows for the subscribers that have room, until a claim from the oldest row finds nothing.
class ClaimerActor final : public ActorOf<ClaimerActor> {
 public:
  ClaimerActor(Context& context, Port& port)
      : ActorOf{context, port}, peers_(context.subscribers.size()) {}

  void on(const Readiness& readiness, SteadyTime /*now*/) {
    Peer& peer = peers_[readiness.subscriber];
    if (peer.readiness.sender != readiness.sender) {
      port_.monitor(readiness.sender.id);
      peer = {};
    }
    const bool has_room_again = peer.readiness.rows == 0 && readiness.rows > 0;
    const bool drained = context_.mode == Mode::drain && peer.readiness.busy && !readiness.busy;
    if (state_ == State::idle && (has_room_again || drained || readiness.unblocked)) {
      state_ = State::due;
    }
    if (!peer.awaited || *peer.awaited == readiness.answers) {
      peer.readiness = readiness;
      peer.awaited.reset();
    }
    plan();
  }

  void on(Down down, SteadyTime /*now*/) {
    for (Peer& peer : peers_) {
      if (peer.readiness.sender.id == down.actor) peer = {};
    }
    plan();
  }

  void on(Wake /*wake*/, SteadyTime /*now*/) {
    context_.waking = false;
    if (state_ == State::stopping) return;
    const bool new_rows_first = backlog_ == Backlog::empty && context_.mode == Mode::continuous &&
                                context_.config->tuning().partial_claims;
    state_ = new_rows_first ? State::woken : State::due;
    plan();
  }

  void on(Alarm /*alarm*/, SteadyTime /*now*/) {
    if (state_ == State::idle || state_ == State::backing_off) state_ = State::due;
    plan();
  }

  void on(Stop /*stop*/, SteadyTime /*now*/) {
    state_ = State::stopping;
    plan();
  }

  void on(Step /*step*/, SteadyTime now) {
    step_is_queued_ = false;
    // Subscribers answer at once, and one claim for them all routes a shared event most cheaply.
    if (any_peer([](const Peer& peer) { return peer.awaited.has_value(); })) return;
    const bool room = any_peer([](const Peer& peer) { return peer.readiness.rows > 0; });
    if (!room || (state_ != State::due && state_ != State::woken)) {
      end_run_if_done();
    } else if (context_.recorded) {
      claim(now);
    } else {
      state_ = State::recording;
      port_.perform(RecordSubscribers{});
    }
  }

  void on(Claim claim, SteadyTime now) {
    planner_.learn(claim);
    const bool found = claim.moved || !claim.rows.empty();
    if (claim_.reach == Reach::from_oldest) {
      rewound_at_ = claim_.began;
      rewind_cost_ = now - claim_.began;
    }
    if (claim_.reach == Reach::new_rows) {
      backlog_ = Backlog::unknown;
    } else {
      backlog_ = found ? Backlog::flowing : Backlog::empty;
    }

    state_ = State::due;
    if (backlog_ != Backlog::empty) {
      cursor_ = std::move(claim.cursor);
      hand_out(std::move(claim.rows));
    } else if (claim_.reach == Reach::from_oldest) {
      const Duration poll = context_.config->poll_interval();
      rest(State::idle, now + std::min(poll, claim.next_due.value_or(poll)));
    } else if (context_.mode == Mode::continuous) {
      rest(State::idle, next_rewind());
    }
    if (state_ != State::settling) note_success();
  }

  void on(TaskDone /*done*/, SteadyTime now) {
    if (std::exchange(state_, State::due) == State::recording) {
      context_.status.store_worked(StoreUse::subscribe);
      claim(now);
    } else {
      note_success();
    }
  }

  void on(const TaskFailed& failed, SteadyTime now) {
    if (context_.halt.stop_requested()) {
      state_ = State::stopping;
    } else {
      const StoreUse use = failed.refused ? StoreUse::subscribe : StoreUse::claim;
      context_.status.store_failed(use, failed, ++failures_);
      rest(State::backing_off, now + recovery_delay(failures_));
    }
    plan();
  }

 private:
  enum class State : std::uint8_t {
    idle,         ///< Nothing is worth a claim before a wake, a change of readiness or the poll.
    backing_off,  ///< The store failed. Only a wake or the timer brings the next try.
    due,          ///< It claims as soon as a subscriber has room.
    woken,        ///< As `due`, but for new rows alone. That is quick, and a full claim follows.
    recording,    ///< The store was down when the relay started, so it lacks the subscriptions.
    claiming,
    settling,  ///< It stores the outcomes of the rows that it gave to no subscriber.
    stopping,
  };

  /// What the last claim showed.
  enum class Backlog : std::uint8_t { unknown, flowing, empty };

  enum class Reach : std::uint8_t { new_rows, from_cursor, from_oldest };

  struct LastClaim {
    Fence fence{};
    Reach reach = Reach::from_oldest;
    SteadyTime began{};
  };

  struct Peer {
    Readiness readiness{};
    /// Its readiness is out of date until it has answered this claim.
    std::optional<Fence> awaited{};
    /// The last claim asked nothing for it, as it was catching up.
    bool left_out = false;
  };

  template <class Test>
  [[nodiscard]] bool any_peer(const Test& test) const {
    return std::ranges::any_of(peers_, test);
  }

  void plan() {
    if (!std::exchange(step_is_queued_, true)) port_.step();
  }

  void rest(State state, SteadyTime until) {
    state_ = state;
    port_.set_timer(until);
  }

  void note_success() {
    failures_ = 0;
    context_.status.store_worked(StoreUse::claim);
    plan();
  }

  void end_run_if_done() {
    if (any_peer([](const Peer& peer) { return peer.readiness.busy || !peer.readiness.sender; })) {
      return;
    }
    if (state_ == State::stopping) context_.status.enter(Phase::quiet);
    if (context_.mode == Mode::drain && failures_ == 0 && !any_peer(&Peer::left_out)) {
      context_.status.enter(Phase::ending);
    }
  }

  // A cursor saves reading past finished rows again, but passes rows that commit late. So claims
  // start over every second, and whenever they run dry. While an old transaction keeps dead rows
  // from being vacuumed, starting over is slow, and then it gets at most a tenth of the time.
  [[nodiscard]] SteadyTime next_rewind() const {
    constexpr std::chrono::seconds interval{1};
    if (backlog_ == Backlog::flowing) return rewound_at_ + interval;
    if (context_.mode == Mode::drain) return rewound_at_;
    return rewound_at_ + std::min<SteadyDuration>(interval, 10 * rewind_cost_);
  }

  void claim(SteadyTime now) {
    const RelayConfig& config = *context_.config;
    const bool rewind = !config.tuning().partial_claims || now >= next_rewind();
    ClaimRequest request = planner_.plan(rooms());
    request.only_new = state_ == State::woken;
    request.skip = context_.mode == Mode::drain ? context_.fences.issued() : FenceRange{};
    request.cursor = rewind ? "" : cursor_;
    request.stop = context_.halt.get_token();
    request.fence = context_.fences.next();
    claim_ = {request.fence, rewind ? Reach::from_oldest : Reach::from_cursor, now};
    if (request.only_new) claim_.reach = Reach::new_rows;
    state_ = State::claiming;
    port_.perform(MakeClaim{std::move(request)});
  }

  std::vector<Room> rooms() {
    std::vector<Room> all;
    all.reserve(peers_.size());
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      Peer& peer = peers_[at];
      peer.left_out = context_.subscribers[at].behind;
      all.push_back({.rows = peer.left_out ? 0 : peer.readiness.rows,
                     .keys = peer.readiness.keys,
                     .run = peer.readiness.run,
                     .take_suspect = !peer.readiness.holds_suspect});
    }
    return all;
  }

  void hand_out(std::vector<ClaimedRow> rows) {
    Triage sorted = triage(std::move(rows), context_.config->subscribers(), claim_.began);
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      if (sorted.jobs[at].empty()) continue;
      Peer& peer = peers_[at];
      peer.awaited = claim_.fence;
      port_.send(peer.readiness.sender, Claimed{claim_.fence, std::move(sorted.jobs[at])});
    }
    if (!sorted.decided.empty()) settle(sorted.decided);
  }

  void settle(const std::vector<Triage::Decided>& decided) {
    StoreSettlements task;
    std::size_t expired = 0;
    for (const auto& [subscriber, row, outcome] : decided) {
      task.settlements.push_back(context_.conclude(subscriber, row, outcome).value());
      if (outcome.kind == Outcome::Kind::lease_expired) ++expired;
    }
    if (expired > 0) {
      context_.config->log().warning("reclaimed " + std::to_string(expired) +
                                     " events whose leases had expired");
    }
    state_ = State::settling;
    port_.perform(std::move(task));
  }

  State state_ = State::due;
  Backlog backlog_ = Backlog::unknown;
  int failures_ = 0;
  bool step_is_queued_ = false;
  std::vector<Peer> peers_;  ///< One for each subscriber.

  LastClaim claim_;
  ClaimPlanner planner_{*context_.config};
  std::string cursor_;
  SteadyTime rewound_at_ = SteadyTime::min();
  SteadyDuration rewind_cost_{};
};

}  // namespace

std::unique_ptr<Actor> make_claimer(Context& context, Port& port) {
  return std::make_unique<ClaimerActor>(context, port);
}

}  // namespace onceward::detail
