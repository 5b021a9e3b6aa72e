#include <spdlog/fmt/fmt.h>

#include "runtime/transaction/store_core.hpp"
#include "runtime/transaction/transaction_core.hpp"
#include "stores/d1/outbox.hpp"
#include "stores/sqlite_dialect/flow.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/operations/retention.hpp"
#include "stores/sqlite_dialect/timers.hpp"

namespace onceward::d1 {
namespace {

using namespace detail;

constexpr sqlite_dialect::CleanupBounds cleanup_bounds{.batch_rows = 10'000,
                                                       .spare_statements = 100};

constexpr std::string_view retention_as_text = R"(
  SELECT json_array(processed_ms, receipts_ms, keep,
    (SELECT json_group_object(name, receipts_ms) FROM outbox_slices WHERE receipts_ms IS NOT NULL)) || ''
  FROM outbox_settings)";

class D1Backend final : public Backend {
 public:
  D1Backend(Endpoint endpoint, const Options& options)
      : Backend{make_system_env()},
        database_{std::move(endpoint), options, env()},
        migrate_{options.migrate} {
    try {
      migrate(database_, upkeep_, migrate_);
    } catch (const Denied& error) {
      throw StoreError{error.what()};
    }
  }

  [[nodiscard]] Tuning tuning() const override {
    // Each call is a slow request, and there are few to be had. So claims and commits are few and
    // large.
    return {.poll_interval = std::chrono::seconds{10},
            .watches = false,
            .timer_gap = std::chrono::seconds{2},
            .has_limits = false,
            .shortest_renewed_lease = std::chrono::seconds{10},
            .beat_interval = std::chrono::minutes{2},
            .polls_per_round = 12,
            .rest_per_look = 3000,
            .shared_commit = true,
            .shared_commit_time = std::chrono::seconds{1},
            .first_shared_assignment = 100,
            .fails_at_commit = true,
            .partial_claims = false,
            .claims_ahead = false,
            .long_assignments = true,
            .always_gathers_settlements = true};
  }

  std::unique_ptr<Session> begin(const SessionOptions& options) override {
    return begin_session(database_, migrate_, options);
  }

  std::unique_ptr<Session> borrow(void* transaction, Errors /*errors*/) override {
    return borrow_session(database_, migrate_, *static_cast<Batch*>(transaction));
  }

  Claim claim(const ClaimRequest& request) override { return claims_.claim(request); }

  void settle(std::span<const Settlement> settlements) override {
    d1::settle(database_, settlements);
  }

  Unrenewed renew(std::span<const Renewal> renewals) override {
    return {d1::renew(database_, renewals)};
  }

  Cleaned clean(const std::stop_token& stop) override {
    return sqlite_dialect::clean(database_, cleanup_bounds, env(), stop);
  }

  void change_retention(const std::function<void(RetentionSettings&)>& change) override {
    retry_contention(env(), [&](bool& began) {
      began = true;
      const auto before = database_.value(sqlite_dialect::Sql{retention_as_text}).optional_text();
      RetentionSettings settings = sqlite_dialect::read_retention(database_);
      change(settings);
      Batch batch;
      batch.add(guard(fmt::format("({}) IS ?1", retention_as_text), {before}, outdated));
      for (const auto& sql : sqlite_dialect::write_retention(settings))
        batch.add(statement_of(sql));
      send_guarded(database_, batch, {.repeatable = true});
    });
  }

  Retention retention() override { return sqlite_dialect::read_retention(database_).retention; }

  FlowBackend& flow() override { return flow_; }

  OperationsBackend& operations() override { return operations_; }

  TimerBackend& timers() override { return timers_; }

  UpkeepBackend& upkeep() override { return upkeep_; }

  std::vector<ClaimedRow> appended() override { return claims_.appended(); }

  // D1 tells nobody of a change.
  void announce() override {}
  void watch(const std::function<void()>& /*changed*/, const std::stop_token& /*stop*/) override {}

 private:
  Database database_;
  Migrate migrate_;
  Claims claims_{database_};
  sqlite_dialect::SqlFlow flow_{database_};
  sqlite_dialect::SqlOperations operations_{database_};
  sqlite_dialect::SqlTimers timers_{database_, database_};
  sqlite_dialect::SqlUpkeep upkeep_{database_, migration_sql()};
};

}  // namespace

Store open(std::string_view address, const Options& options) {
  return Store{std::make_shared<StoreCore>(
      std::make_unique<D1Backend>(endpoint_of(address, options), options))};
}

}  // namespace onceward::d1
