#pragma once

#include "runtime/store/timer_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

class PostgresTimers final : public detail::TimerBackend {
 public:
  PostgresTimers(Pool& pool, const Outbox& outbox) : pool_{&pool}, outbox_{&outbox} {}

  TimerPage list(const detail::TimerPlace& after, std::size_t timers,
                 detail::TimerReader reader) override;
  std::size_t fire(const detail::Firing& firing) override;
  std::int64_t erase(const Erasure& erasure, std::size_t timers) override;

 private:
  Pool* pool_;
  const Outbox* outbox_;
};

}  // namespace onceward::postgres
