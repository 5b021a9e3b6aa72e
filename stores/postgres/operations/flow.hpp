#pragma once

#include "runtime/store/flow/flow_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

/// Settlers wait for it, so it reads and writes gates on the relay's share of the pool.
class PostgresFlow final : public detail::FlowBackend {
 public:
  PostgresFlow(Pool& pool, const Outbox& outbox) : pool_{&pool}, outbox_{&outbox} {}

  Reading gates(std::optional<std::string_view> subscriber,
                const std::optional<detail::Scope>& scope) override;
  bool replace(std::string_view subscriber, const detail::Scope& scope,
               const std::optional<std::string>& about, const detail::Gate& gate) override;
  detail::Usage usage(std::string_view subscriber, const detail::Scope& scope,
                      const std::optional<detail::Pace>& pace, Timestamp now) override;
  void count_running(std::string_view subscriber) override;
  void pass_on_starts(std::string_view former, std::string_view heir) override;
  void forget(std::string_view subscriber) override;

 private:
  pqxx::result execute(const std::string& sql, Pool::Use use = Pool::Use::application);

  Pool* pool_;
  const Outbox* outbox_;
};

}  // namespace onceward::postgres
