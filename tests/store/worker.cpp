#include "tests/store/worker.hpp"

#include <atomic>
#include <onceward/operations.hpp>
#include <stdexcept>

#include "runtime/transaction/store_core.hpp"

namespace onceward::test {

Worker::Worker(const AnyStore& store, std::string subscriber)
    : request{.demands = {{std::move(subscriber), {"Ping"}, lease, 100, 100, 1}},
              .unmatched_lease = lease,
              .payload_bytes = limits::payload_bytes},
      backend_{&detail::Access::core(store)->backend()} {
  Operations{store}.subscribe(demand().subscriber, demand().tags);
}

ClaimedRows Worker::claim() {
  static std::atomic<std::int64_t> last_fence = 0;
  for (int round = 0; round < 1000; ++round) {
    request.fence = detail::Fence{++last_fence};
    last = backend_->claim(request);
    for (std::size_t at = 0; at < last.turns.size(); ++at) {
      (at < request.demands.size() ? request.demands[at].turn : request.turn) = last.turns[at];
    }
    if (!last.rows.empty() || !last.moved) return std::exchange(last.rows, {});
  }
  throw std::runtime_error{"claims keep moving rows, and never give any"};
}

void Worker::settle(const detail::ClaimedRow& row, Action action, Duration delay) const {
  const bool refund = action == Action::postpone || action == Action::release;
  const std::string error = refund || action == Action::processed ? "" : "it failed";
  backend_->settle(std::vector{detail::Settlement{row.ref, action, delay, error, false, refund}});
}

void Worker::settle(const ClaimedRows& rows, Action action) const {
  for (const detail::ClaimedRow& row : rows) settle(row, action);
}

Numbers numbers_of(const ClaimedRows& rows) {
  Numbers numbers;
  for (const detail::ClaimedRow& row : rows)
    numbers.push_back(nlohmann::json::parse(row.event.payload).at("n"));
  return numbers;
}

}  // namespace onceward::test
