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
    const bool stored = failures_ == 0 ? store(waiting_.size()) : store_apart();
    if (stored) {
      failures_ = 0;
      context_->store_worked(Context::Task::settle);
      return;
    }
    ++failures_;
    // Sooner than a claim is tried again, as the leases are running out.
    self_->delayed_send(
        self_, std::min<Duration>(recovery_delay(failures_), std::chrono::seconds{1}), Step{});
  }

  // One subscriber at a time, so that a row which is locked or refused holds back no other's.
  bool store_apart() {
    std::vector<Settle> failed;
    while (!waiting_.empty()) {
      const caf::actor sender = waiting_.front().sender;
      const auto others = std::ranges::stable_partition(waiting_, [&](const Settle& settle) {
                            return settle.sender == sender;
                          }).begin();
      if (store(others - waiting_.begin())) continue;
      failed.insert(failed.end(), waiting_.begin(), others);
      waiting_.erase(waiting_.begin(), others);
    }
    waiting_ = std::move(failed);
    return waiting_.empty();
  }

  // Stores the first `count` of those that wait, or none.
  bool store(std::size_t count) {
    const std::span<const Settle> settles{waiting_.data(), count};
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
    waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(settles));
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
