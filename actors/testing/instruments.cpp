// The clock, the failpoints and the mishaps that a test puts on a store.

#include <onceward/testing.hpp>

#include "runtime/transaction/store_core.hpp"

namespace onceward::testing {

ManualClock::ManualClock(const AnyStore& store)
    : ManualClock{store, detail::Access::core(store)->env().wall_time() + std::chrono::days{1}} {}

ManualClock::ManualClock(const AnyStore& store, Timestamp start)
    : core_{detail::Access::core(store)} {
  core_->env().instruments().set_manual_time(start);
}

ManualClock::~ManualClock() { core_->env().instruments().set_manual_time({}); }

Timestamp ManualClock::now() const { return core_->env().instruments().manual_time().value(); }

void ManualClock::advance(Duration by) {
  core_->env().instruments().set_manual_time(now() + by);
  core_->nudge(detail::any_news);
}

Failpoints::Failpoints(const AnyStore& store) : core_{detail::Access::core(store)} {}

Failpoints::~Failpoints() { core_->env().instruments().disarm_all(); }

void Failpoints::on(Failpoint point, std::function<void()> action) {
  core_->env().instruments().arm(point, std::move(action));
}

void Failpoints::once(Failpoint point, std::function<void()> action) {
  on(point, [action = std::move(action), spent = std::make_shared<std::atomic<bool>>(false)] {
    if (!spent->exchange(true)) action();
  });
}

void Failpoints::clear(Failpoint point) { on(point, {}); }

Mishaps::Mishaps(const AnyStore& store) : core_{detail::Access::core(store)} {}

Mishaps::~Mishaps() { core_->env().instruments().clear_mishaps(); }

void Mishaps::pass_deadline(const std::string& subscriber, int times) {
  core_->env().instruments().plan_mishap(subscriber, Mishap::deadline, times);
}

void Mishaps::crash(const std::string& subscriber, int times) {
  core_->env().instruments().plan_mishap(subscriber, Mishap::crash, times);
}

}  // namespace onceward::testing
