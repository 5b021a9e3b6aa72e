#pragma once

#include <atomic>
#include <mutex>

#include "runtime/store/delegation_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

/// Its statements have no values, so that a client can send several in one round trip.
class PostgresDelegation final : public detail::DelegationBackend {
 public:
  PostgresDelegation(Pool& pool, const Outbox& outbox)
      : pool_{&pool}, outbox_{&outbox}, shares_{pool.application_share(), pool.env()} {}

  [[nodiscard]] std::string schema() const override { return outbox_->schema_name; }
  [[nodiscard]] std::size_t connections() const override { return pool_->application_share(); }
  std::shared_ptr<const void> reserve_connection(const detail::SessionOptions& session) override;

  std::size_t most_shared_scripts() override;
  detail::EffectScript script_for(const detail::EffectTerms& terms) override;
  detail::SqlFault fault_of(const detail::ForeignError& error) override;
  std::vector<detail::RowFate> fates_of(std::span<const detail::RowRef> rows) override;

 private:
  struct Server {
    std::vector<detail::ForeignSql> settings{};  ///< Those that only some servers take.
    bool is_behind_pooler = false;
  };

  const Server& server();
  void add_sharing(detail::EffectScript& script, const detail::EffectTerms& terms) const;
  void add_plain(detail::EffectScript& script, const detail::EffectTerms& terms) const;
  void add_prepared(detail::EffectScript& script, const detail::EffectTerms& terms) const;

  Pool* pool_;
  const Outbox* outbox_;
  HandlerShares shares_;
  std::mutex mutex_;
  std::optional<Server> server_;
  std::atomic<bool> defers_{false};        ///< The constraints were last seen to start deferred.
  std::atomic<bool> deallocates_ = false;  ///< The client has lost a prepared statement.
};

}  // namespace onceward::postgres
