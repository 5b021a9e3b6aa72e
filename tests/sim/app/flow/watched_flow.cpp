// Tells the flow's ledger what a store does.

#include "runtime/store/flow/flow_backend.hpp"
#include "tests/sim/app/flow/turn_watch.hpp"
#include "tests/sim/forwarding.hpp"

namespace onceward::sim {
namespace {

using namespace detail;

class WatchedGates final : public FlowBackend {
 public:
  WatchedGates(FlowLedger& ledger, FlowBackend& inner) : ledger_{&ledger}, inner_{&inner} {}

  bool replace(std::string_view subscriber, const Scope& scope,
               const std::optional<std::string>& about, const Gate& gate) override {
    if (scope != Scope::all()) return inner_->replace(subscriber, scope, about, gate);
    ledger_->note_gate_write(subscriber, gate.is_open);
    const FlowLedger::Moment began = ledger_->now();
    const bool is_stored = inner_->replace(subscriber, scope, about, gate);
    if (is_stored) ledger_->note_gate_written(began, subscriber, gate.is_open);
    return is_stored;
  }

  Reading gates(std::optional<std::string_view> subscriber,
                const std::optional<Scope>& scope) override {
    return inner_->gates(subscriber, scope);
  }
  Usage usage(std::string_view subscriber, const Scope& scope, const std::optional<Pace>& pace,
              Timestamp now) override {
    return inner_->usage(subscriber, scope, pace, now);
  }
  void count_running(std::string_view subscriber) override { inner_->count_running(subscriber); }
  void pass_on_starts(std::string_view former, std::string_view heir) override {
    inner_->pass_on_starts(former, heir);
  }
  void forget(std::string_view subscriber) override { inner_->forget(subscriber); }

 private:
  FlowLedger* ledger_;
  FlowBackend* inner_;
};

class WatchedFlow final : public ForwardingBackend {
 public:
  WatchedFlow(World& world, const Program::Life* life, const AnyStore& store)
      : ForwardingBackend{store}, world_{&world}, life_{life}, gates_{world.flow, inner().flow()} {}

  Claim claim(const ClaimRequest& request) override {
    const FlowLedger::Moment began = world_->flow.now();
    Claim claim = inner().claim(request);
    world_->flow.note_claim(began, request, claim);
    for (std::size_t at = 0; at < request.demands.size() && world_->plan.groups > 0; ++at) {
      const SubscriberPlan* subscriber = world_->plan.subscriber(request.demands[at].subscriber);
      if (subscriber == nullptr) continue;
      turns_.try_emplace(at, *world_, *life_, *subscriber).first->second.note(request, claim, at);
    }
    return claim;
  }

  Unrenewed renew(std::span<const Renewal> renewals) override {
    const FlowLedger::Moment began = world_->flow.now();
    Unrenewed unrenewed = inner().renew(renewals);
    for (const Renewal& each : renewals) world_->flow.note_renewal(began, each);
    return unrenewed;
  }

  void settle(std::span<const Settlement> settlements) override {
    for (const Settlement& each : settlements) world_->flow.note_settlement(each);
    inner().settle(settlements);
  }

  FlowBackend& flow() override { return gates_; }

 private:
  World* world_;
  const Program::Life* life_;
  WatchedGates gates_;
  std::map<std::size_t, TurnWatch> turns_;
};

void tell_of_ended_lease(sqlite3_context* call, int /*count*/, sqlite3_value** values) {
  static_cast<FlowLedger*>(sqlite3_user_data(call))
      ->note_lease_ends(EventId::parse(text_of(values[0])).value(),
                        Fence{sqlite3_value_int64(values[1])});
}

}  // namespace

std::unique_ptr<Backend> watch_flow(World& world, const Program::Life* life,
                                    const AnyStore& store) {
  return std::make_unique<WatchedFlow>(world, life, store);
}

void connect_flow_ledger(World& world, SQLite::Database& db) {
  db.createFunction("lease_ends", 2, false, &world.flow, tell_of_ended_lease);
}

// It tells of that before the commit, so the ledger never counts a lease that the store does not.
void create_lease_trigger(SQLite::Database& db) {
  db.exec(R"(
    CREATE TRIGGER end_lease AFTER UPDATE OF claimed_until, fence ON outbox_events
    WHEN OLD.claimed_until IS NOT NULL AND (NEW.claimed_until IS NULL OR NEW.fence IS NOT OLD.fence)
    BEGIN SELECT lease_ends(OLD.id, OLD.fence); END;
    CREATE TRIGGER delete_lease AFTER DELETE ON outbox_events WHEN OLD.claimed_until IS NOT NULL
    BEGIN SELECT lease_ends(OLD.id, OLD.fence); END)");
}

}  // namespace onceward::sim
