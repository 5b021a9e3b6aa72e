#include <spdlog/fmt/fmt.h>

#include <onceward/postgres_store.hpp>

#include "runtime/transaction/store_core.hpp"
#include "stores/postgres/connection/notifier.hpp"
#include "stores/postgres/operations/flow.hpp"
#include "stores/postgres/operations/operations.hpp"
#include "stores/postgres/operations/timers.hpp"
#include "stores/postgres/outbox.hpp"
#include "stores/postgres/session/delegation.hpp"
#include "stores/postgres/upkeep/upkeep.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

class PostgresBackend final : public Backend {
 public:
  PostgresBackend(PoolSettings settings, const Options& options)
      : Backend{settings.env},
        pool_{std::move(settings)},
        outbox_{open_outbox(pool_, options.schema, options.migrate, env())},
        notifier_{pool_, outbox_.schema_name} {}

  [[nodiscard]] Tuning tuning() const override {
    return {.transactions_per_subscriber = std::max<std::size_t>(pool_.application_share() / 2, 1),
            .settlers = 2,
            .beat_interval = std::chrono::seconds{15},
            .batches_sql = true};
  }

  std::unique_ptr<Session> begin(const SessionOptions& options) override {
    return begin_session(pool_, outbox_, options);
  }

  std::unique_ptr<Session> borrow(void* transaction, Errors errors) override {
    return borrow_session(*static_cast<pqxx::transaction_base*>(transaction), outbox_, errors);
  }

  Claim claim(const ClaimRequest& request) override {
    PooledConnection pooled{pool_, Pool::Use::relay};
    return postgres::claim(pooled, outbox_, request);
  }

  bool route_keyed(std::size_t payload_bytes) override {
    PooledConnection pooled{pool_, Pool::Use::relay};
    return postgres::route_keyed(pooled, outbox_, payload_bytes);
  }

  void settle(std::span<const Settlement> settlements) override {
    PooledConnection pooled{pool_, Pool::Use::relay};
    postgres::settle(pooled, outbox_, settlements);
  }

  Unrenewed renew(std::span<const Renewal> renewals) override {
    PooledConnection pooled{pool_, Pool::Use::relay};
    return postgres::renew(pooled, outbox_, renewals);
  }

  Cleaned clean(const std::stop_token& stop) override {
    return postgres::clean(pool_, outbox_, stop);
  }

  void change_retention(const std::function<void(RetentionSettings&)>& change) override {
    PooledConnection pooled{pool_, Pool::Use::application};
    postgres::change_retention(pooled, outbox_, change);
  }

  Retention retention() override {
    PooledConnection pooled{pool_, Pool::Use::application};
    return read_retention(pooled, outbox_).retention;
  }

  FlowBackend& flow() override { return flow_; }

  OperationsBackend& operations() override { return operations_; }

  TimerBackend& timers() override { return timers_; }

  UpkeepBackend& upkeep() override { return upkeep_; }

  DelegationBackend* delegation() override { return &delegation_; }

  std::vector<ClaimedRow> appended() override {
    PooledConnection pooled{pool_, Pool::Use::application};
    return postgres::appended(pooled, outbox_);
  }

  void announce() override { notifier_.announce(); }

  void watch(const std::function<void()>& changed, const std::stop_token& stop) override {
    notifier_.watch(changed, stop);
  }

 private:
  Pool pool_;
  Outbox outbox_;
  Notifier notifier_;
  PostgresFlow flow_{pool_, outbox_};
  PostgresOperations operations_{pool_, outbox_};
  PostgresTimers timers_{pool_, outbox_};
  PostgresUpkeep upkeep_{pool_, outbox_};
  PostgresDelegation delegation_{pool_, outbox_};
};

}  // namespace

Store open(std::string url, Options options) {
  return open([url = std::move(url)] { return url; }, std::move(options));
}

Store open(std::function<std::string()> url, Options options) {
  return open(std::move(url), std::move(options), make_system_env());
}

Store open(std::function<std::string()> url, Options options, SharedEnv env) {
  check_max_connections(options.max_connections);
  if (options.wait_timeout <= Duration::zero() || options.wait_timeout > std::chrono::days{365}) {
    throw InvalidInput{fmt::format("wait_timeout is {}; it must be from 1ms to 365d",
                                   format_duration(options.wait_timeout))};
  }
  PoolSettings settings{std::move(url), static_cast<std::size_t>(options.max_connections),
                        options.wait_timeout, std::move(options.on_connect), std::move(env)};
  try {
    return Store{std::make_shared<StoreCore>(
        std::make_unique<PostgresBackend>(std::move(settings), options))};
  } catch (const LoginRefused& error) {
    // Once the store is open this is an outage, as a password may be rotating. Here it is a
    // mistake.
    throw StoreError{std::string{error.what()} +
                     "; check the user, the password and the database's name"};
  }
}

}  // namespace onceward::postgres
