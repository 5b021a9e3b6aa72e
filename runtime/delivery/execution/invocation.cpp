#include "runtime/delivery/execution/invocation.hpp"

#include "runtime/transaction/cause.hpp"
#include "runtime/transaction/middleware.hpp"

namespace onceward::detail {

void invoke_wrapped(const RelayConfig& config, const Invocation& invocation, const Next& body) {
  const CauseScope cause{invocation.deliveries, config.options().inherit_headers};
  run_through(config.middleware(), invocation, body);
}

void invoke_commit(const RelayConfig& config, const Delivery& delivery,
                   TransactionCore& transaction, const Work& effect) {
  invoke_wrapped(config,
                 {.deliveries = {&delivery, 1}, .transaction = &transaction, .is_commit = true},
                 [&] { effect(transaction); });
}

}  // namespace onceward::detail
