#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <onceward/sqlite_store.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/transaction/store_core.hpp"
#include "stores/sqlite/claim/candidate.hpp"
#include "stores/sqlite/operations/executor.hpp"
#include "stores/sqlite/outbox.hpp"
#include "stores/sqlite/session/delegation.hpp"
#include "stores/sqlite/upgrade.hpp"
#include "stores/sqlite_dialect/flow.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/operations/retention.hpp"
#include "stores/sqlite_dialect/schema.hpp"
#include "stores/sqlite_dialect/timers.hpp"
#include "stores/sqlite_dialect/upkeep/upkeep.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;
using namespace sqlite_dialect;

/// How often `watch` looks for another connection's commits.
constexpr std::chrono::milliseconds watch_interval{20};

constexpr CleanupBounds cleanup_bounds{.batch_rows = 1000, .spare_statements = 1000};

class SqliteBackend final : public Backend {
 public:
  SqliteBackend(const ConnectionSettings& settings, Migrate migrate)
      : Backend{settings.env}, settings_{settings}, migrate_{migrate}, writer_{settings} {
    const bool behind = !pending_script(executor_).empty();
    const int version = behind ? schema_state(executor_).version : 0;
    const SharedReader::Turn turn{reader_};
    turn->use_wal();
    // Counting sorts every row, which must not take memory in proportion.
    turn->sort_in_files();
    if (version > 0) {
      upgrade(writer_, version, env());
    } else if (behind) {
      WriteTransaction transaction{writer_};
      StatementReader within{transaction.sql()};
      // Another process may have been first.
      transaction.sql().script(pending_script(within));
      transaction.commit();
    }
    // A read keeps the WAL open from now on, and the check notes which file that is.
    turn->sql().script("PRAGMA schema_version");
    turn->check_in_place();
  }

  [[nodiscard]] Tuning tuning() const override {
    return {.has_one_write_lock = true, .shared_commit = true};
  }

  std::unique_ptr<Session> begin(const SessionOptions& options) override {
    return begin_session(writer_, migrate_, env(), options.abort);
  }

  std::unique_ptr<Session> borrow(void* transaction, Errors errors) override {
    return borrow_session(*static_cast<SQLite::Database*>(transaction), migrate_, env(), errors);
  }

  // A claim that finds nothing only reads, so an idle worker leaves the write lock to others.
  Claim claim(const ClaimRequest& request) override {
    if (writer_.manners().take_pause(env().now())) env().sleep(Manners::pause, request.stop);
    for (Locking locking = Locking::at_first_write;; locking = Locking::at_once) {
      WriteTransaction transaction{writer_,
                                   {.durability = Durability::unsynced,
                                    .locking = locking,
                                    .abort = request.stop,
                                    .on_stop = OnStop::run_on,
                                    .is_relays = true}};
      try {
        if (Query version = transaction.sql().query("PRAGMA data_version"); version.next()) {
          writer_.manners().note_data_version(version.integer(0), env().now());
        }
        Claim claimed = sqlite::claim(transaction.sql(), request, env());
        transaction.commit();
        return claimed;
      } catch (const Contention&) {
        if (locking == Locking::at_once) throw;
      }
    }
  }

  void settle(std::span<const Settlement> settlements) override {
    WriteTransaction transaction{writer_, {.is_relays = true}};
    sqlite::settle(transaction.sql(), settlements, env().store_time());
    transaction.commit();
  }

  Unrenewed renew(std::span<const Renewal> renewals) override {
    WriteTransaction transaction{
        writer_, {.durability = Durability::unsynced, .turn = Semaphore::Turn::first}};
    std::vector<RowRef> lost = sqlite::renew(transaction.sql(), renewals, env().store_time());
    transaction.commit();
    return {std::move(lost)};
  }

  Cleaned clean(const std::stop_token& stop) override {
    return sqlite_dialect::clean(executor_, cleanup_bounds, env(), stop);
  }

  void change_retention(const std::function<void(RetentionSettings&)>& change) override {
    WriteTransaction transaction{writer_};
    StatementReader within{transaction.sql()};
    RetentionSettings settings = read_retention(within);
    change(settings);
    execute(transaction.sql(), write_retention(settings));
    transaction.commit();
  }

  Retention retention() override { return read_retention(executor_).retention; }

  FlowBackend& flow() override { return flow_; }

  OperationsBackend& operations() override { return operations_; }

  TimerBackend& timers() override { return timers_; }

  UpkeepBackend& upkeep() override { return upkeep_; }

  DelegationBackend* delegation() override { return &delegation_; }

  std::vector<ClaimedRow> appended() override {
    const SharedReader::Turn turn{reader_};
    std::vector<ClaimedRow> rows;
    const std::string select = fmt::format(
        "SELECT {} FROM outbox_events WHERE origin_id IS NULL ORDER BY rowid", Candidate::columns);
    for (Query query = turn->sql().query(select); query.next();) {
      rows.push_back(Candidate{query}.read().row);
    }
    return rows;
  }

  // Every commit shows in `data_version`.
  void announce() override {}

  void watch(const std::function<void()>& changed, const std::stop_token& stop) override {
    Connection connection{settings_};
    std::optional<std::int64_t> seen;
    while (!stop.stop_requested()) {
      if (Query query = connection.sql().query("PRAGMA data_version");
          query.next() && std::exchange(seen, query.integer(0)) != query.integer(0)) {
        changed();
      }
      env().sleep(watch_interval, stop);
    }
  }

 private:
  /// What brings the tables up to date. Empty if they are.
  std::string pending_script(Reader& reader) const {
    return script_to_migrate(reader, upkeep_, migrate_,
                             [](int from) { return migration_sql(from); });
  }

  ConnectionSettings settings_;
  Migrate migrate_;
  Writer writer_;
  SharedReader reader_{settings_};
  SqliteExecutor executor_{reader_, writer_, settings_};
  SqlFlow flow_{executor_};
  SqlOperations operations_{executor_};
  /// So that no long read of an operator's makes a timer late.
  SharedReader timer_reader_{settings_};
  SqliteExecutor timer_executor_{timer_reader_, writer_, settings_};
  SqlTimers timers_{executor_, timer_executor_};
  SqlUpkeep upkeep_{executor_, migration_sql()};
  SqliteDelegation delegation_{settings_};
};

// SQLite would let every user read the file. It gives the -wal and the -shm the file's own mode.
// If this fails, opening the file says so.
void create_if_missing(const std::filesystem::path& file) {
  // Closing a descriptor drops every lock that this process has on the file, so no other store may
  // have opened it yet.
  static std::mutex creating;
  const std::scoped_lock lock{creating};
  if (std::error_code ignored; std::filesystem::exists(file, ignored)) return;
  const int made =
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR | S_IRGRP);
  if (made >= 0) close(made);
}

}  // namespace

Store open(const std::filesystem::path& file, Options options) {
  return open(file, std::move(options), make_system_env());
}

Store open(const std::filesystem::path& file, Options options, SharedEnv env) {
  if (file.empty() || file == ":memory:") {
    throw InvalidInput{
        "the store needs the path of a file; for a test, use one in a temporary folder"};
  }
  if (options.migrate == Migrate::automatically) {
    create_if_missing(file);
  } else if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    throw StoreError{
        fmt::format("{}: there is no such database; run `onceward migrate` to create it",
                    excerpt(file.string(), limits::error_bytes))};
  }
  check_shares_its_folder(file);
  // Later connections must reach the same file, wherever the process has moved by then.
  const ConnectionSettings settings{std::filesystem::absolute(file).string(), options.busy_timeout,
                                    std::move(options.on_connect), std::move(env)};
  return Store{
      std::make_shared<StoreCore>(std::make_unique<SqliteBackend>(settings, options.migrate))};
}

std::string migration_sql(int from, const std::vector<std::string>& slices) {
  return migration_script(migrations(), from, slices, slice_sql);
}

}  // namespace onceward::sqlite
