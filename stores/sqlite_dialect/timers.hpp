#pragma once

#include "runtime/store/timer_backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite_dialect {

class SqlTimers final : public detail::TimerBackend {
 public:
  SqlTimers(Executor& executor, Reader& for_relay) : executor_{&executor}, for_relay_{&for_relay} {}

  TimerPage list(const detail::TimerPlace& after, std::size_t timers,
                 detail::TimerReader reader) override;
  std::size_t fire(const detail::Firing& firing) override;
  std::int64_t erase(const Erasure& erasure, std::size_t timers) override;

 private:
  Executor* executor_;
  Reader* for_relay_;
};

}  // namespace onceward::sqlite_dialect
