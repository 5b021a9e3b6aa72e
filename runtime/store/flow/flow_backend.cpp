#include "runtime/store/flow/flow_backend.hpp"

#include <onceward/error.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {

Gate change_gate(FlowBackend& backend, std::string_view subscriber, const Scope& scope,
                 const std::function<void(Gate& gate, Timestamp now)>& change) {
  constexpr int most_tries = 100;
  for (int tries = 0; tries < most_tries; ++tries) {
    const auto [now, stored] = backend.gates(subscriber, scope);
    const auto about = stored.empty() ? std::nullopt : std::optional{stored.front().about};
    Gate gate = stored.empty() ? Gate{} : stored.front().gate();
    change(gate, now);
    const bool is_same = gate == Gate{} ? !about : about == gate.json();
    if (is_same || backend.replace(subscriber, scope, about, gate)) return gate;
  }
  throw Contention{"the limits of " + excerpt(subscriber) + " kept changing; try again"};
}

}  // namespace onceward::detail
