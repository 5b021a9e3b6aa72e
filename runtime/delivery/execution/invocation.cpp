#include "runtime/delivery/execution/invocation.hpp"

#include "runtime/delivery/execution/assignment.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/transaction/cause.hpp"
#include "runtime/transaction/middleware.hpp"

namespace onceward {
namespace detail {

void invoke_wrapped(const RelayConfig& config, const Invocation& invocation, const Next& body) {
  const CauseScope cause{invocation.deliveries, config.options().inherit_headers};
  run_through(config.middleware(), invocation, body);
}

void invoke_commit(const RelayConfig& config, const Delivery& delivery,
                   TransactionCore& transaction, const Work& effect, const AttemptState& state) {
  invoke_wrapped(config,
                 {.deliveries = {&delivery, 1},
                  .transaction = &transaction,
                  .is_commit = true,
                  .state = &state},
                 [&] { effect(transaction); });
}

}  // namespace detail

// The events are changed in place, as a copy would have to copy their payloads.
void AnyAttempt::set_header(std::string_view name, std::optional<std::string_view> value) const {
  const auto change = [&] {
    for (const Delivery& delivery : deliveries()) {
      auto& headers = const_cast<Headers&>(delivery.event().headers);
      if (value) {
        headers.insert_or_assign(std::string{name}, std::string{*value});
      } else if (const auto found = headers.find(name); found != headers.end()) {
        headers.erase(found);
      }
    }
  };
  detail::Assignment* const assignment = invocation_->state->assignment;
  assignment != nullptr ? assignment->change_jobs(std::cref(change)) : change();
}

void AnyAttempt::on_end(std::function<void(const AttemptEnd&)> ended) const {
  invocation_->state->epilogue->add(std::move(ended));
}

}  // namespace onceward
