#include <algorithm>
#include <onceward/operations.hpp>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/delivery/config/settings.hpp"
#include "runtime/operations/flow/gates.hpp"
#include "runtime/operations/selection.hpp"

namespace onceward {
namespace {

using namespace detail;

void require_subscriber(OperationsBackend& backend, std::string_view name) {
  check_name("subscriber name", name);
  if (std::ranges::count(backend.subscriptions(), name, &Census::Subscription::subscriber) == 0) {
    refuse_unknown_subscriber(backend, name);
  }
}

}  // namespace

void Operations::limit(std::string_view subscriber, const Limits& overrides) {
  Backend& backend = backend_of(store_);
  require_limits(backend.tuning(), "limit");
  validate(overrides);
  require_subscriber(backend.operations(), subscriber);
  const auto set = [&](const Scope& scope, const Limit& limit) {
    if (limit == Limit{}) return;
    change_limits(backend, subscriber, scope,
                  [&](Gate& gate) { gate.overridden = overlaid(gate.overridden, limit); });
  };
  set(Scope::all(), overrides.all);
  set(Scope::each_group(), overrides.each_group);
  for (const auto& [group, own] : overrides.groups) set(Scope::of_group(group), own);
  store_.nudge();
}

void Operations::clear_limits(std::string_view subscriber,
                              const std::optional<std::string>& group) {
  if (group) check_name("group", *group);
  Backend& backend = backend_of(store_);
  require_subscriber(backend.operations(), subscriber);
  for (const Scope& scope : group ? std::vector{Scope::of_group(*group)}
                                  : std::vector{Scope::all(), Scope::each_group()}) {
    change_limits(backend, subscriber, scope, [](Gate& gate) { gate.overridden = {}; });
  }
  store_.nudge();
}

LimitsInForce Operations::limits(std::string_view subscriber) const {
  Backend& backend = backend_of(store_);
  require_subscriber(backend.operations(), subscriber);
  return Gates{backend.flow(), subscriber}.of(subscriber).limits();
}

}  // namespace onceward
