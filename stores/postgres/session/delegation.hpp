#pragma once

#include <mutex>

#include "runtime/store/delegation_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

/// Its statements have no values, so that a client can send several in one round trip.
class PostgresDelegation final : public detail::DelegationBackend {
 public:
  PostgresDelegation(Pool& pool, const Outbox& outbox) : pool_{&pool}, outbox_{&outbox} {}

  [[nodiscard]] std::string schema() const override { return outbox_->schema_name; }
  [[nodiscard]] std::size_t connections() const override { return pool_->application_share(); }

  detail::EffectScript script_for(const detail::EffectTerms& terms) override;
  [[nodiscard]] detail::SqlFault fault_of(const detail::ForeignError& error) const override;
  std::vector<detail::RowFate> fates_of(std::span<const detail::RowRef> rows) override;

 private:
  std::vector<detail::ForeignSql> optional_settings();

  Pool* pool_;
  const Outbox* outbox_;
  std::mutex mutex_;
  std::optional<std::vector<detail::ForeignSql>> optional_settings_;
};

}  // namespace onceward::postgres
