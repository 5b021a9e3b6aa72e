// What the operator does about limits and holds.

#include <onceward/operations.hpp>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

std::optional<LimitChange> draw_change(const Plan& plan, Random& random) {
  LimitChange change{&plan.subscribers[random.below(plan.subscribers.size())]};
  // Until it is deployed, it cannot have limits.
  if (change.subscriber->late) return std::nullopt;
  if (plan.groups > 0 && random.chance(0.4)) change.group = group_name(random.below(plan.groups));
  if (random.chance(0.3)) return change;
  change.for_each_group = !change.group && random.chance(0.3);
  const bool of_group = change.group || change.for_each_group;
  for (change.limit.emplace(); change.limit == Limit{};) {
    change.limit = draw_limit(random, of_group);
  }
  return change;
}

}  // namespace

void change_limits(World& world, Operations& operations) {
  std::optional<LimitChange>& change = world.limit_change;
  if (change) {
    world.flow.note_change_failed(*change);
  } else {
    change = draw_change(world.plan, world.random);
    if (!change) return;
    world.flow.begin_change(*change);
  }
  world.trace.headline(change->describe());
  if (change->limit) {
    Limits overrides;
    change->apply_to(overrides);
    operations.limit(change->subscriber->name, overrides);
  } else {
    operations.clear_limits(change->subscriber->name, change->group);
  }
  world.flow.end_change(*change);
  change.reset();
}

void resume(World& world, Operations& operations, const SubscriberPlan& subscriber) {
  world.flow.begin_resume(subscriber);
  operations.resume(subscriber.name);
  world.flow.end_resume();
}

}  // namespace onceward::sim
