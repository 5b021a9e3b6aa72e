#include <algorithm>

#include "runtime/delivery/claim_planner.hpp"
#include "runtime/delivery/policy.hpp"
#include "runtime/delivery/sizing.hpp"
#include "tests/sim/app/world.hpp"
#include "tests/sim/forwarding.hpp"

namespace onceward::sim {
namespace {

using namespace detail;

class WatchedBackend final : public ForwardingBackend {
 public:
  WatchedBackend(World& world, Program::Life& life, const AnyStore& store)
      : ForwardingBackend{store}, world_{&world}, life_{&life} {}

  Claim claim(const ClaimRequest& request) override {
    ++world_->claims;
    const SteadyTime began = world_->scheduler.now();
    const int disturbances = life_->process->disturbances;
    Claim claim = inner().claim(request);
    if (life_->stopped && !claim.rows.empty()) {
      world_->trace.fail("rows were leased after the relay had stopped");
    }
    std::vector<std::size_t> rows(request.demands.size());
    check_memory(claim);
    if (claim.rows.empty())
      world_->trace.note("claims nothing{}", claim.moved ? ", but moves rows" : "");
    bool is_ambushed = false;
    for (const ClaimedRow& row : claim.rows) {
      const Number number = number_of(row.event);
      const Demand* demand = row.demand ? &request.demands.at(*row.demand) : nullptr;
      const std::string subscriber = demand != nullptr ? demand->subscriber : "nobody";
      const std::string& name = names_[row.ref.id] = name_of(number) + " for " + subscriber;
      world_->trace.note("claims {}, attempt {}{}{}", name, row.event.attempt,
                         row.expired ? ", expired" : "", row.suspect ? ", suspect" : "");
      if (demand == nullptr) continue;
      if (++rows[*row.demand] > std::min(demand->rows, bounds::claim_rows)) {
        world_->trace.fail("a claim has too many rows for " + subscriber);
      }
      const SubscriberPlan* plan = world_->plan.subscriber(subscriber);
      if (plan == nullptr) continue;
      // After a jump of the clock, a handler may get the row from an earlier claim, at any time.
      if (!held_.insert(row.ref.id).second) claimed_twice_.insert(row.ref.id);
      const bool suspect = row.suspect && !claimed_twice_.contains(row.ref.id);
      const bool on_trial =
          suspect && is_on_trial(row, {.max_attempts = plan->options.max_attempts.value()});
      const auto lease = std::make_shared<Lease>(
          Lease{suspect, on_trial, began + demand->lease - delay_of_news, disturbances});
      // An expired row is only recovered, and no handler gets it under this lease.
      if (!row.expired) {
        lease->rival = std::exchange(life_->leases[{subscriber, number}], lease);
        while (lease->rival && lease->rival->is_settled) lease->rival = lease->rival->rival;
      }
      if (plan->renews()) renewable_[row.ref.lease()] = lease;
      LongCall& long_call = world_->long_call;
      if (long_call.subscriber == plan && long_call.number == number)
        long_call.lease = demand->lease;
      is_ambushed = is_ambushed || plan == world_->ambush.projection;
    }
    if (is_ambushed) hold_back_for_reset();
    return claim;
  }

  Unrenewed renew(std::span<const Renewal> renewals) override {
    const SteadyTime began = world_->scheduler.now();
    Unrenewed unrenewed = inner().renew(renewals);
    for (const auto& [row, length] : renewals) {
      const bool is_lost = std::ranges::count(unrenewed.lost, row.lease(), &RowRef::lease) > 0;
      world_->trace.note("{} the lease of {}", is_lost ? "has lost" : "renews", names_[row.id]);
      SteadyTime& sure_until = renewable_.at(row.lease())->sure_until;
      const bool stands = !is_lost && world_->scheduler.now() < sure_until;
      sure_until = stands ? began + length - delay_of_news : SteadyTime{};
    }
    return unrenewed;
  }

  void settle(std::span<const Settlement> settlements) override {
    try {
      inner().settle(settlements);
    } catch (const StoreError& error) {
      world_->trace.note("cannot settle {} rows: {}", settlements.size(), error.what());
      throw;
    }
    for (const Settlement& each : settlements) {
      held_.erase(each.ref.id);
      const auto lease = renewable_.find(each.ref.lease());
      if (lease != renewable_.end()) lease->second->is_settled = true;
      world_->trace.note("settles {} as {} {}", names_[each.ref.id], to_string(each.action),
                         each.error.substr(0, 80));
    }
  }

 private:
  using Lease = Program::Life::Lease;

  /// More than a message takes between an actor and the store, in a process that is not disturbed.
  static constexpr std::chrono::milliseconds delay_of_news{10};

  void hold_back_for_reset() const {
    Ambush& ambush = world_->ambush;
    if (!world_->storm || std::exchange(ambush.is_sprung, true)) return;
    ++life_->process->disturbances;
    world_->scheduler.wait(world_->scheduler.now() + std::chrono::milliseconds{300},
                           [&] { return ambush.projection == nullptr; });
  }

  void check_memory(const Claim& claim) const {
    std::size_t bytes = 0;
    for (const ClaimedRow& row : claim.rows) bytes += row.demand ? row.bytes() : 0;
    if (life_->relay != nullptr && life_->relay->health().restarts == 0) {
      for (const Program::Life::Call& call : life_->calls) {
        if (life_->counts(call, world_->scheduler.now())) bytes += call.bytes;
      }
    }
    if (bytes > bounds::relay_bytes) world_->trace.fail(fmt::format("it holds {} bytes", bytes));
  }

  World* world_;
  Program::Life* life_;
  std::map<EventId, std::string> names_;  ///< Of the rows that it has claimed.
  std::set<EventId> held_;  ///< The rows that it has claimed since it last settled them.
  std::set<EventId> claimed_twice_;
  std::map<std::pair<EventId, Fence>, std::shared_ptr<Lease>> renewable_;
};

}  // namespace

std::unique_ptr<Backend> watch_over(World& world, Program::Life& life, const AnyStore& store) {
  return std::make_unique<WatchedBackend>(world, life, store);
}

}  // namespace onceward::sim
