#include <algorithm>
#include <map>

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
    // After a failure each subscriber's go apart, so that a locked row holds back no other's.
    std::map<caf::actor, std::vector<Settle>> groups;
    for (Settle& settle : std::exchange(waiting_, {})) {
      groups[failures_ == 0 ? caf::actor{} : settle.sender].push_back(std::move(settle));
    }
    for (const auto& [sender, settles] : groups) {
      if (!store(settles)) waiting_.insert(waiting_.end(), settles.begin(), settles.end());
    }
    if (waiting_.empty()) {
      failures_ = 0;
      context_->store_worked(Context::Task::settle);
      return;
    }
    ++failures_;
    // Sooner than a claim is tried again, as the leases are running out.
    self_->delayed_send(
        self_, std::min<Duration>(recovery_delay(failures_), std::chrono::seconds{1}), Step{});
  }

  bool store(const std::vector<Settle>& settles) {
    std::vector<Settlement> all;
    for (const Settle& settle : settles) {
      all.insert(all.end(), settle.settlements->begin(), settle.settlements->end());
    }
    try {
      context_->reach(Failpoint::before_settle);
      context_->backend().settle(all);
      context_->reach(Failpoint::after_settle);
    } catch (const StoreError& error) {
      context_->store_failed(Context::Task::settle, error, failures_ + 1);
      return false;
    }
    for (const Settle& settle : settles) {
      self_->send(caf::actor_cast<SubscriberActor>(settle.sender), Settled{settle.batch});
    }

    if (std::ranges::count(all, Settlement::Action::release, &Settlement::action) > 0) {
      context_->roster->core().nudge();
    }
    return true;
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
