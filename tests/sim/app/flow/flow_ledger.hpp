#pragma once

#include <list>
#include <map>
#include <span>
#include <tuple>

#include "runtime/store/claim.hpp"
#include "tests/sim/app/flow/limit_history.hpp"
#include "tests/sim/app/ledger.hpp"

namespace onceward::sim {

/// The simulator's own record of leases, starts, holds and breakers, and the judge of the limits.
/// It never reads the store's permits or its notes of starts. Where it cannot know which of two
/// things came first, it assumes the order that allows more.
class FlowLedger {
 public:
  FlowLedger(const Plan& plan, Machine& machine);

  /// When a call of the store began.
  struct Moment {
    Tick tick = 0;
    Timestamp store_time{};
    Duration skipped{};  ///< By the jumps of the clock so far.
  };
  Moment now();

  // What the store has done. These fail the run if a hold or an open breaker forbids it.
  void note_claim(const Moment& began, const detail::ClaimRequest& request,
                  const detail::Claim& claim);
  void note_renewal(const Moment& began, const detail::Renewal& renewal);
  void note_lease_ends(const EventId& row, detail::Fence fence);
  /// It is about to be stored, so what it tells the gates has been.
  void note_settlement(const detail::Settlement& settlement);
  /// Call these before a write of a subscriber's gate, and after one that has worked.
  void note_gate_write(std::string_view subscriber, bool is_open);
  void note_gate_written(const Moment& began, std::string_view subscriber, bool is_open);

  struct Lease;
  struct Handler {
    const SubscriberPlan* subscriber;
    const Process* process;
    SteadyTime deadline;
    std::vector<const Lease*> leases{};
  };
  using Running = std::list<Handler>::iterator;
  /// Fails the run if that passes a rate or a `max_running`.
  Running note_start(const SubscriberPlan& subscriber, std::span<const Delivery* const> deliveries);
  void note_end(Running handler) { running_.erase(handler); }
  /// A handler is about to fail, and may ask for a hold. Gives the text that its error must have.
  std::string note_failure(const Event& event, std::string_view mark, Hold hold = Hold::event,
                           Duration hold_for = {});

  /// A change that fails is to be tried again, and to end only when it has worked.
  void begin_change(const LimitChange& change);
  void note_change_failed(const LimitChange& change);
  void end_change(const LimitChange& change);
  /// One runs at a time. It ends whether or not it has worked.
  void begin_resume(const SubscriberPlan& subscriber);
  void end_resume();

  void note_clock_jump(Duration jump);
  /// The claims that were made since `synced_at` may be lost.
  void note_power_loss(SteadyTime synced_at);

  /// When a claim last leased a row of the group.
  [[nodiscard]] Tick served_at(std::string_view subscriber, const std::string& group) const;
  /// When a handler last started under a rate.
  [[nodiscard]] SteadyTime paced_at() const { return paced_at_; }
  [[nodiscard]] Tick clock_set_back_at() const { return set_back_at_; }

  struct Lease {
    const SubscriberPlan* subscriber = nullptr;
    Number number{};
    std::string group{};
    Moment asked{};  ///< Its claim lies between this and `granted`.
    Moment granted{};
    SteadyTime granted_at{};
    /// By the store's clock, it lives at least until then, unless it has ended.
    Timestamp until{};
    bool has_ended = false;
    bool has_started = false;

    /// What was in force for its claim: on all events, and on its group.
    struct Terms {
      GroupOrAll scope{};
      std::optional<int> max_running{};
      std::optional<LimitHistory::Spell> rate{};
    };
    std::vector<Terms> terms{};
  };

 private:
  struct Failure {
    Number number;
    Tick thrown;
    GroupOrAll holds{};
    std::optional<Timestamp> held_until{};
    Tick stored = never;
  };
  struct Start {
    SteadyTime at;  ///< With what the clock had skipped before its claim.
    const Lease* lease;
  };
  struct Account {
    LimitHistory limits;
    /// The leases from before this may be unknown to a limit on handlers.
    Tick counted_since = 0;
    Tick resumed_at = 0;
    std::vector<const Failure*> holds{};
    Tick open_since = never;  ///< Its breaker.
    Tick closed_at = 0;
    const Lease* probe = nullptr;
    /// In order, for each scope and each spell of its rate.
    std::map<std::pair<GroupOrAll, std::size_t>, std::vector<Start>> starts{};
    std::map<std::string, Tick> served_at{};
  };

  [[nodiscard]] bool is_live(const Lease& lease) const;
  void check_holds(const Lease& lease);
  void check_probe(const Lease& lease);
  void check_rate(const Lease& lease, const Lease::Terms& terms, SteadyTime start);
  void check_running(const SubscriberPlan& subscriber) const;
  [[noreturn]] void fail(const Lease& lease, const GroupOrAll& scope, std::string_view what,
                         const Lease* other = nullptr) const;

  const Plan* plan_;
  Machine* machine_;
  Tick ticks_ = 0;
  Duration skipped_{};
  SteadyTime paced_at_{};
  Tick set_back_at_ = 0;
  Tick power_lost_at_ = 0;
  std::map<std::string, Account, std::less<>> accounts_;
  std::map<std::pair<EventId, detail::Fence>, Lease> leases_;
  /// The lease under which each process may run each subscriber's events.
  std::map<std::tuple<const Process*, const SubscriberPlan*, Number>, Lease*> to_run_;
  std::list<Handler> running_;
  std::map<std::string, Failure, std::less<>> failures_;  ///< By their errors.
};

}  // namespace onceward::sim
