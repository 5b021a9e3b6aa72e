#include <algorithm>

#include "actors/host.hpp"

namespace onceward::detail {
namespace {

/// Stores all settlements that have arrived in one transaction, and tries until that works.
class Settler {
 public:
  using Handle = SettlerActor;
  static constexpr const char* name = "settler";

  Settler(Handle::pointer self, SharedContext context)
      : self_{self}, context_{std::move(context)} {}

  Handle::behavior_type behavior() {
    return {
        [this](Settle& settle) {
          if (waiting_.empty()) self_->send(self_, Step{});
          waiting_.push_back(std::move(settle));
        },
        [this](Step) { store(); },
    };
  }

 private:
  void store() {
    std::vector<Settlement> all;
    for (const Settle& settle : waiting_) {
      all.insert(all.end(), settle.settlements->begin(), settle.settlements->end());
    }
    try {
      context_->reach(Failpoint::before_settle);
      context_->backend().settle(all);
      context_->reach(Failpoint::after_settle);
    } catch (const StoreError& error) {
      context_->store_failed(Context::Task::settle, error, ++failures_);
      // Sooner than a claim is tried again, as the leases are running out.
      const Duration delay = std::min<Duration>(recovery_delay(failures_), std::chrono::seconds{1});
      self_->delayed_send(self_, delay, Step{});
      return;
    }
    failures_ = 0;
    context_->store_worked(Context::Task::settle);
    for (const Settle& settle : std::exchange(waiting_, {})) {
      self_->send(caf::actor_cast<SubscriberActor>(settle.sender), Settled{settle.batch});
    }
    if (std::ranges::count(all, Settlement::Action::release, &Settlement::action) > 0) {
      context_->roster->core().nudge();
    }
  }

  Handle::pointer self_;
  SharedContext context_;
  std::vector<Settle> waiting_;
  int failures_ = 0;
};

}  // namespace

SettlerActor spawn_settler(caf::actor_system& system, const SharedContext& context) {
  return spawn_blocking<Settler>(system, context);
}

}  // namespace onceward::detail
