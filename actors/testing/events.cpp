#include <onceward/testing.hpp>

#include "runtime/transaction/store_core.hpp"

namespace onceward::testing {

std::vector<Event> appended(const AnyStore& store) {
  std::vector<Event> events;
  for (detail::ClaimedRow& row : detail::Access::core(store)->backend().appended()) {
    row.read();
    events.push_back(std::move(row.event));
  }
  return events;
}

Event make_event(const NewEvent& event) {
  validate(event);
  const AppendOptions& options = event.options;
  return {.id = options.id.value_or(EventId::generate()),
          .tag = event.tag,
          .payload = event.payload,
          .key = options.key,
          .headers = options.headers,
          .created_at = detail::make_system_env()->wall_time(),
          .group = options.group};
}

}  // namespace onceward::testing
