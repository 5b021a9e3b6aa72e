#include "tests/sim/app/flow/limit_history.hpp"

#include <algorithm>

namespace onceward::sim {
namespace {

void overlay(Limit& under, const Limit& over) {
  if (over.max_running) under.max_running = over.max_running;
  if (over.rate) under.rate = over.rate;
}

}  // namespace

void LimitChange::apply_to(Limits& overrides) const {
  if (group && limit) {
    overlay(overrides.groups[*group], *limit);
  } else if (group) {
    overrides.groups.erase(*group);
  } else if (limit) {
    overlay(for_each_group ? overrides.each_group : overrides.all, *limit);
  } else {
    overrides.all = overrides.each_group = {};
  }
}

std::string LimitChange::describe() const {
  std::string whose = subscriber->name;
  if (group) whose = fmt::format("the group {} of {}", *group, whose);
  if (for_each_group) whose = "each group of " + whose;
  return limit ? fmt::format("limits {}{}", whose, describe_limit(*limit, ""))
               : "clears the limits of " + whose;
}

LimitHistory::LimitHistory(const SubscriberOptions& options)
    : configured_{{options.max_running, options.rate},
                  {options.group_max_running, options.group_rate}} {}

void LimitHistory::begin_change(const LimitChange& change) {
  Limits overrides = versions_.back().overrides;
  change.apply_to(overrides);
  versions_.push_back({std::move(overrides)});
}

void LimitHistory::end_change(Tick now) { versions_.at(versions_.size() - 2).until = now; }

std::optional<int> LimitHistory::max_running(const GroupOrAll& scope, Tick since) const {
  int highest = 0;
  for (const Version& version : versions_) {
    if (version.until < since) continue;
    const std::optional<int> most = in_force(version, scope).max_running;
    if (!most) return std::nullopt;
    highest = std::max(highest, *most);
  }
  return highest;
}

std::optional<LimitHistory::Spell> LimitHistory::rate(const GroupOrAll& scope, Tick since) const {
  const std::optional<Rate> last = in_force(versions_.back(), scope).rate;
  if (!last) return std::nullopt;
  std::size_t first = versions_.size() - 1;
  while (first > 0 && in_force(versions_[first - 1], scope).rate == last) --first;
  if (first > 0 && versions_[first - 1].until > since) return std::nullopt;
  return Spell{*last, first};
}

Limit LimitHistory::in_force(const Version& version, const GroupOrAll& scope) const {
  const Limits& overrides = version.overrides;
  Limit limit = scope ? configured_.each_group : configured_.all;
  overlay(limit, scope ? overrides.each_group : overrides.all);
  if (scope && overrides.groups.contains(*scope)) overlay(limit, overrides.groups.at(*scope));
  return limit;
}

}  // namespace onceward::sim
