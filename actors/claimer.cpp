#include <algorithm>

#include "actors/common/unsettled.hpp"
#include "runtime/delivery/report/claim_log.hpp"
#include "runtime/delivery/suspect_turns.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// For how long from a claim's start the next ones leave a subscriber's lane out. To pass over many
/// shut groups takes time, and all of a relay's subscribers share its claims.
SteadyDuration rest_after(const Passage& passage, SteadyDuration claim_time) {
  constexpr std::size_t many_groups = 200;
  if (passage.shut_groups < many_groups) return {};
  return claim_time + static_cast<std::int64_t>(passage.shut_groups) * 100us;
}

/// Claims rows for the subscribers that have room, until a claim from the oldest row finds nothing.
class ClaimerActor final : public ActorOf<ClaimerActor> {
 public:
  ClaimerActor(Context& context, Port& port)
      : ActorOf{context, port}, peers_(context.subscribers.size()) {}

  void on(Peers peers, SteadyTime /*now*/) { unmatched_.meet(std::move(peers.settlers)); }

  void on(const Settled& settled, SteadyTime /*now*/) {
    unmatched_.note(settled);
    if (unmatched_.take_unblocked() && state_ == State::idle) state_ = State::due;
    plan();
  }

  void on(const Readiness& readiness, SteadyTime now) {
    Peer& peer = peers_[readiness.subscriber];
    if (peer.readiness.sender != readiness.sender) {
      port_.monitor(readiness.sender.id);
      peer = {};
    }
    const Room& before = peer.readiness.room;
    const bool has_room_again =
        (before.rows == 0 && readiness.room.rows > 0) ||
        (planner_.is_short_of_bytes() && readiness.room.held_bytes < before.held_bytes);
    const bool drained = context_.mode == Mode::drain && peer.readiness.busy && !readiness.busy;
    if (state_ == State::idle && (has_room_again || drained || readiness.unblocked)) {
      state_ = State::due;
    }
    if (!peer.awaited || *peer.awaited == readiness.answers) {
      peer.readiness = readiness;
      peer.awaited.reset();
      std::atomic<SteadyTime>& idle_since = context_.subscribers[readiness.subscriber].idle_since;
      idle_since = readiness.busy ? SteadyTime::max() : std::min(idle_since.load(), now);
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
    const bool room = any_peer([](const Peer& peer) { return peer.readiness.room.rows > 0; });
    if (!room || awaits_settler() || (state_ != State::due && state_ != State::woken)) {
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
    // Routing keyed rows takes longer than leasing them, so a backlog is routed beside the claims.
    if (claim.has_more_keyed && !context_.routing.exchange(true)) port_.launch(RouteKeyed{});
    const bool found = claim.moved || !claim.rows.empty() || suspects_.is_a_turn();
    const bool run_suspects = suspects_.admit(claim.rows, now);
    log_.note(claim, planner_.denied(), now);
    if (!claim.rows.empty()) claim_time_ = now - claim_.terms.began;
    // First, so that the lookout never learns of an empty claim without its reason.
    note_passages(claim, now);
    if (claim_.reach == Reach::from_oldest) {
      rewound_at_ = claim_.terms.began;
      rewind_cost_ = now - claim_.terms.began;
      note_who_found_nothing(claim);
    }
    if (claim_.reach == Reach::new_rows) {
      backlog_ = Backlog::unknown;
    } else {
      backlog_ = found ? Backlog::flowing : Backlog::empty;
    }

    state_ = State::due;
    if (backlog_ != Backlog::empty ||
        (claim_.reach == Reach::from_oldest && may_have_left_rows())) {
      cursor_ = std::move(claim.cursor);
    }
    if (backlog_ == Backlog::empty) rest_after_empty_claim(claim.next_due, now);
    hand_out(std::move(claim.rows), run_suspects);
    failures_ = 0;
    context_.status.store_worked({StoreUse::subscribe});
    context_.status.store_worked({StoreUse::claim});
    plan();
  }

  void on(TaskDone /*recorded*/, SteadyTime now) { claim(now); }

  void on(const TaskFailed& failed, SteadyTime now) {
    if (context_.halt.stop_requested()) {
      state_ = State::stopping;
    } else {
      const StoreUse use = failed.refused ? StoreUse::subscribe : StoreUse::claim;
      context_.status.store_failed({use}, failed, ++failures_);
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
    stopping,
  };

  /// What the last claim showed.
  enum class Backlog : std::uint8_t { unknown, flowing, empty };

  enum class Reach : std::uint8_t { new_rows, from_cursor, from_oldest };

  struct LastClaim {
    Fence fence{};
    Reach reach = Reach::from_oldest;
    ClaimTerms terms{};
    /// For each subscriber, whether it could have taken a row of any kind.
    std::vector<bool> had_room{};
    std::vector<std::size_t> rows{};  ///< How many it asked for.
  };

  struct Peer {
    Readiness readiness{};
    /// Its readiness is out of date until it has answered this claim.
    std::optional<Fence> awaited{};
    /// The last claim asked nothing for it, as it was catching up.
    bool left_out = false;
    /// A rate keeps rows from it, for so short a time that a drain waits.
    bool awaits_rate = false;
    SteadyTime lane_rests_until = SteadyTime::min();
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

  void rest_after_empty_claim(std::optional<Duration> next_due, SteadyTime now) {
    if (claim_.reach == Reach::from_oldest) {
      const Duration poll = context_.config->poll_interval();
      SteadyTime due = now + std::min(poll, next_due.value_or(poll));
      for (const Peer& peer : peers_) {
        if (peer.lane_rests_until > claim_.terms.began) due = std::min(due, peer.lane_rests_until);
      }
      rest(State::idle, std::min(due, suspects_.held_back_until().value_or(due)));
    } else if (context_.mode == Mode::continuous) {
      rest(State::idle, std::min(next_rewind(), now + next_due.value_or(1s)));
    }
  }

  // While the store fails, further rows with no subscription are left to their leases instead.
  [[nodiscard]] bool awaits_settler() const {
    return unmatched_.rows() >= bounds::unsettled_rows && !context_.status.store_error();
  }

  void end_run_if_done() {
    const auto is_busy = [](const Peer& peer) {
      return peer.readiness.busy || !peer.readiness.sender;
    };
    if (unmatched_.rows() > 0 || any_peer(is_busy)) return;
    if (state_ == State::stopping) context_.status.enter(Phase::quiet);
    if (context_.mode == Mode::drain && failures_ == 0 && !any_peer(&Peer::left_out) &&
        !any_peer(&Peer::awaits_rate)) {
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
    std::vector<Room> all = rooms();
    suspects_.restrict(all, now);
    const bool turn = suspects_.is_a_turn();
    const bool rewind = !config.tuning().partial_claims || now >= next_rewind() || turn;
    ClaimRequest request = planner_.plan(all);
    request.only_new = state_ == State::woken && !turn;
    request.skip = context_.mode == Mode::drain ? context_.fences.issued() : FenceRange{};
    request.cursor = rewind ? "" : cursor_;
    request.stop = context_.halt.get_token();
    request.fence = context_.fences.next();
    claim_ = {request.fence, rewind ? Reach::from_oldest : Reach::from_cursor, {now}};
    if (request.only_new) claim_.reach = Reach::new_rows;
    for (std::size_t at = 0; at < all.size(); ++at) {
      request.demands[at].lease = lease_for(config.subscribers()[at].settings, claim_time_);
      request.demands[at].skips_lane = now < peers_[at].lane_rests_until;
      claim_.rows.push_back(request.demands[at].rows);
      claim_.terms.leases.push_back(request.demands[at].lease);
      claim_.had_room.push_back(request.demands[at].rows > 0 && request.demands[at].take_suspect);
    }
    state_ = State::claiming;
    // A drain has no timekeeper. It ends with such a claim, and so leaves no timer that is due.
    port_.perform(MakeClaim{std::move(request), rewind && context_.mode == Mode::drain});
  }

  /// For want of room, or at a gate. Such rows may lie before the cursor of an earlier claim.
  [[nodiscard]] bool may_have_left_rows() const {
    const auto kept_back = [](const auto& each) { return each.second.kept_back; };
    return std::ranges::count(claim_.rows, std::size_t{0}) > 0 ||
           std::ranges::any_of(claim_.terms.passages, kept_back);
  }

  void note_who_found_nothing(const Claim& claim) {
    std::vector<bool> found_nothing = claim_.had_room;
    for (const ClaimedRow& row : claim.rows) {
      if (row.demand) found_nothing[*row.demand] = false;
    }
    for (std::size_t at = 0; at < found_nothing.size(); ++at) {
      if (!found_nothing[at] || claim.needed_bytes.contains(at)) continue;
      context_.subscribers[at].found_nothing_at = claim_.terms.began;
    }
  }

  void note_passages(Claim& claim, SteadyTime now) {
    constexpr Duration longest_wait_of_drain = 65s;
    std::vector<std::size_t> unfilled = claim_.rows;
    for (const ClaimedRow& row : claim.rows) {
      if (row.demand) --unfilled[*row.demand];
    }
    for (Peer& peer : peers_) peer.awaits_rate = false;
    for (auto& [at, passage] : claim.passages) {
      Peer& peer = peers_[at];
      if (passage.kept_back || claim_.terms.began < peer.lane_rests_until) {
        context_.subscribers[at].kept_back_at = claim_.terms.began;
      }
      peer.awaits_rate = passage.rate_wait && *passage.rate_wait <= longest_wait_of_drain;
      if (unfilled[at] > 0 && context_.mode == Mode::continuous) {
        peer.lane_rests_until =
            std::max(peer.lane_rests_until,
                     claim_.terms.began + rest_after(passage, now - claim_.terms.began));
      }
      // One that holds no row has none to give back.
      passage.held = passage.held && peer.readiness.busy;
    }
    claim_.terms.passages = std::move(claim.passages);
  }

  std::vector<Room> rooms() {
    std::vector<Room> all;
    all.reserve(peers_.size());
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      Peer& peer = peers_[at];
      peer.left_out = context_.subscribers[at].is_behind();
      all.push_back(peer.readiness.sender ? peer.readiness.room : Room{.take_suspect = true});
      if (peer.left_out) all.back().rows = 0;
    }
    return all;
  }

  void hand_out(std::vector<ClaimedRow> rows, bool run_suspects) {
    Triage sorted =
        triage(std::move(rows), context_.config->subscribers(), claim_.terms, run_suspects);
    for (std::size_t at = 0; at < peers_.size(); ++at) {
      if (sorted.hauls[at].empty()) continue;
      Peer& peer = peers_[at];
      peer.awaited = claim_.fence;
      port_.send(peer.readiness.sender, Claimed{claim_.fence, std::move(sorted.hauls[at])});
    }
    if (unmatched_.rows() >= bounds::unsettled_rows) return;
    for (Concluded& row : sorted.unmatched) unmatched_.add(std::move(row));
    unmatched_.send();
  }

  State state_ = State::due;
  Backlog backlog_ = Backlog::unknown;
  int failures_ = 0;
  bool step_is_queued_ = false;
  std::vector<Peer> peers_;  ///< One for each subscriber.

  LastClaim claim_;
  /// Of the last claim that brought rows.
  SteadyDuration claim_time_{};
  ClaimPlanner planner_{*context_.config};
  SuspectTurns suspects_{context_.config->subscribers()};
  Unsettled unmatched_{context_, port_, std::nullopt};
  ClaimLog log_{*context_.config};
  std::string cursor_;
  SteadyTime rewound_at_ = SteadyTime::min();
  SteadyDuration rewind_cost_{};
};

}  // namespace

std::unique_ptr<Actor> make_claimer(Context& context, Port& port) {
  return std::make_unique<ClaimerActor>(context, port);
}

}  // namespace onceward::detail
