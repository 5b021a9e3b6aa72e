#pragma once

#include <onceward/d1_store.hpp>
#include <onceward/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/env.hpp"
#include "stores/d1/connection/client.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"

namespace onceward::d1 {

/// One D1 database, and its clock. Thread-safe.
class Database final : public sqlite_dialect::Executor {
 public:
  Database(Endpoint endpoint, const Options& options, const detail::Env& env)
      : client_{std::move(endpoint), options, env}, env_{&env} {}

  /// Gives an answer for each statement. Throws as `Client::post` does.
  std::vector<Answer> send(const Batch& batch, const Sending& sending = {});

  /// The records of a statement that only reads.
  std::vector<Record> read(Statement statement, Sending sending = {});

  [[nodiscard]] const detail::Env& env() const { return *env_; }

  /// The present by D1's clock, or by a test's, plus `offset`.
  [[nodiscard]] Value time(Duration offset = {}) const;
  [[nodiscard]] std::optional<Timestamp> manual_time() const {
    return env_->instruments().manual_time();
  }

  std::vector<sqlite_dialect::Cells> select(std::size_t columns,
                                            const sqlite_dialect::Sql& sql) override;
  Timestamp now() override;
  std::optional<Timestamp> known_time() override { return manual_time(); }
  std::int64_t write_unless(const std::stop_token& stop,
                            std::span<const sqlite_dialect::Sql> statements, Loss loss) override;
  void run_script(std::string_view script) override;
  void describe(detail::StoreFacts& facts) override;

 private:
  Client client_;
  const detail::Env* env_;
};

/// Throws `StoreError`, with the way around it, if `error` says that the API has cut a trigger
/// short. The script was to migrate the database from version `from`.
void check_triggers_were_whole(const BatchRefused& error, int from);

Statement statement_of(const sqlite_dialect::Sql& sql);

/// A statement that fails its batch unless `condition` holds, with an error that names `alarm`.
Statement guard(std::string_view condition, std::vector<Value> values, std::string_view alarm);

/// Whether a guard with this `alarm` is why the batch failed.
bool rang(const BatchRefused& error, std::string_view alarm);

/// The alarm of a guard on something that was read before the batch was sent.
inline constexpr std::string_view outdated = "onceward: another batch was first";

/// Sends a batch that has such guards. Throws `Contention` if one of them fails it.
void send_guarded(Database& database, const Batch& batch, const Sending& sending = {});

using sqlite_dialect::json_list;

}  // namespace onceward::d1
