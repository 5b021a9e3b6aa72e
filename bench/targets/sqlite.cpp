#include <filesystem>
#include <onceward/sqlite.hpp>
#include <stdexcept>

#include "bench/targets/target.hpp"

namespace onceward::bench {
namespace {

const char* text_of(Statement statement) {
  switch (statement) {
    case Statement::count_one:
      return "UPDATE onceward_bench_counters SET total = total + 1 WHERE org_id = ?";
    case Statement::count_many:
      return R"(
        UPDATE onceward_bench_counters SET total = total + batch.n
        FROM (SELECT value, count(*) AS n FROM json_each('[' || ? || ']') GROUP BY value) AS batch
        WHERE org_id = batch.value)";
    case Statement::add_row:
      return "INSERT INTO onceward_bench_rows VALUES (?, ?)";
    case Statement::add_baseline:
      return "INSERT INTO onceward_bench_baseline VALUES (?, ?, ?)";
    case Statement::log_effects:
      return "INSERT INTO onceward_bench_effects (page, numbers) VALUES (?, ?)";
  }
  throw std::logic_error{"unknown statement"};
}

constexpr const char* reset_sql = R"(
  BEGIN IMMEDIATE;
  DELETE FROM outbox_events;
  DELETE FROM outbox_timers;
  DELETE FROM outbox_keys;
  DELETE FROM outbox_subscriptions;
  DELETE FROM outbox_subscribers;
  DELETE FROM outbox_renames;
  DELETE FROM outbox_catch_ups;
  DELETE FROM outbox_discards;
  DELETE FROM outbox_limits;
  DELETE FROM outbox_permits;
  DELETE FROM outbox_starts;
  DELETE FROM outbox_turns;
  DELETE FROM onceward_bench_receipts;
  DROP TABLE IF EXISTS onceward_bench_counters;
  DROP TABLE IF EXISTS onceward_bench_rows;
  DROP TABLE IF EXISTS onceward_bench_baseline;
  DROP TABLE IF EXISTS onceward_bench_effects;
  DROP TABLE IF EXISTS onceward_bench_producers;
  CREATE TABLE onceward_bench_counters (org_id INTEGER PRIMARY KEY, total INTEGER NOT NULL);
  CREATE TABLE onceward_bench_rows (n INTEGER PRIMARY KEY, org_id INTEGER NOT NULL);
  CREATE TABLE onceward_bench_baseline (id TEXT PRIMARY KEY, tag TEXT NOT NULL, payload TEXT NOT NULL);
  CREATE TABLE onceward_bench_effects (seq INTEGER PRIMARY KEY, page INTEGER NOT NULL, numbers TEXT NOT NULL);
  CREATE TABLE onceward_bench_producers (producer INTEGER PRIMARY KEY, next_n INTEGER NOT NULL);
  WITH RECURSIVE organisation (id) AS (VALUES (0) UNION ALL SELECT id + 1 FROM organisation LIMIT 1000)
  INSERT INTO onceward_bench_counters SELECT id, 0 FROM organisation;
  COMMIT;
  -- Free pages from an earlier run would scatter this one's rows.
  VACUUM;
  PRAGMA wal_checkpoint(TRUNCATE))";
static_assert(organisations == 1000);

constexpr const char* sqlite_crowd = R"(
  WITH RECURSIVE crowd (third) AS (VALUES (0) UNION ALL SELECT (third + 1) % 3 FROM crowd LIMIT :rows)
  INSERT INTO outbox_events (event_tag, payload, subscriber, lane, available_at, attempts, processed_at)
  SELECT iif(third = 2, :other_tag, :tag), :payload, iif(third = 2, :absent, :present),
         iif(third = 2, :absent, ''), :now + iif(third = 1, 86400000, 0), third = 0,
         iif(third = 0, :now, NULL)
  FROM crowd)";

constexpr const char* sqlite_unsettled = R"(
  SELECT 1 FROM outbox_events INDEXED BY outbox_events_lanes
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    AND lane IN (SELECT '' UNION ALL SELECT name FROM outbox_subscribers WHERE name <> :absent)
    AND suspect IN (0, 1) AND iif(group_key IS NULL OR suspect OR lane GLOB '[*]*', '', group_key) = ''
    AND available_at < :soon
  UNION ALL
  SELECT 1 FROM outbox_events INDEXED BY outbox_events_grouped
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL
    AND lane IN (SELECT '' UNION ALL SELECT name FROM outbox_subscribers WHERE name <> :absent)
    AND available_at < :soon
  UNION ALL
  SELECT 1 FROM outbox_events INDEXED BY outbox_events_new_keyed
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
  UNION ALL
  SELECT 1 FROM outbox_events INDEXED BY outbox_events_keyed
  WHERE position IS NOT NULL AND processed_at IS NULL AND failed_at IS NULL
  LIMIT 1)";

constexpr const char* due_sql = R"(
  SELECT rowid, payload, id, event_tag, created_at, attempts, headers
  FROM outbox_events INDEXED BY outbox_events_lanes
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    AND lane = '' AND suspect = 0 AND iif(group_key IS NULL OR suspect OR lane GLOB '[*]*', '', group_key) = ''
    AND available_at <= :now AND coalesce(claimed_until, 0) < :now
  ORDER BY available_at LIMIT 2000)";

constexpr const char* lease_sql = R"(
  UPDATE outbox_events
  SET subscriber = :subscriber, claimed_until = :now + 120000, fence = :fence, attempts = attempts + 1
  WHERE rowid BETWEEN :first AND :last)";

constexpr const char* sqlite_settle = R"(
  UPDATE outbox_events SET processed_at = :now WHERE rowid BETWEEN :first AND :last AND fence = :fence)";

constexpr const char* sqlite_expire = R"(
  UPDATE outbox_events SET claimed_until = :now - 1
  WHERE rowid IN (
    SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      AND claimed_until > :now
    ORDER BY random() LIMIT 200))";

class SqliteSql : public Sql {
 public:
  explicit SqliteSql(SQLite::Database& db) : db_{db} {}

  void execute(const std::string& statements) override { db_.exec(statements); }

  Rows query(const std::string& statement) override {
    SQLite::Statement select{db_, statement};
    Rows rows;
    while (select.executeStep()) {
      auto& row = rows.emplace_back();
      for (int i = 0; i < select.getColumnCount(); ++i)
        row.push_back(select.getColumn(i).getString());
    }
    return rows;
  }

  void run(Statement statement, std::initializer_list<std::string> parameters) override {
    SQLite::Statement prepared{db_, text_of(statement)};
    int index = 0;
    for (const std::string& parameter : parameters) prepared.bindNoCopy(++index, parameter);
    prepared.exec();
  }

 private:
  SQLite::Database& db_;
};

struct OwnDatabase {
  SQLite::Database db;
};

class SqliteConnection final : public OwnDatabase, public SqliteSql {
 public:
  explicit SqliteConnection(const std::string& file) try
      : OwnDatabase{{file, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, 60'000}}, SqliteSql{db} {
    db.exec("PRAGMA synchronous = FULL");
  } catch (const SQLite::Exception& error) {
    throw StoreError{"cannot open " + file + ": " + error.what()};
  }
};

class SqliteTarget final : public TargetOn<sqlite::Driver, SqliteSql> {
 public:
  explicit SqliteTarget(const Settings& settings) : settings_{settings} {}

  SqliteConnection& sql() override {
    if (!connection_) connection_.emplace(settings_.db);
    return *connection_;
  }

  bool has_outbox() override { return sql().db.tableExists("outbox_events"); }

  void reset() override {
    store().add_slice(own_slice);
    sql().execute(reset_sql);
  }

  void add_crowd(std::int64_t rows, const std::string& present,
                 const std::string& absent) override {
    const NewEvent event = make_sample(settings_, forbidden);
    SQLite::Statement insert{sql().db, sqlite_crowd};
    insert.bind(":rows", rows);
    insert.bind(":tag", event.tag);
    insert.bind(":other_tag", own("other"));
    insert.bind(":payload", event.payload);
    insert.bind(":present", present);
    insert.bind(":absent", absent);
    insert.bind(":now", epoch_ms_in({}));
    insert.exec();
    sql().execute("VACUUM");
  }

  void analyze_and_checkpoint() override {
    // With its usual cache, this connection's pages would count as the worker's memory.
    sql().execute(
        "PRAGMA cache_size = 10; ANALYZE; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA cache_size = "
        "-2000");
  }

  std::unique_ptr<Sql> pin_snapshot() override {
    auto holder = std::make_unique<SqliteConnection>(settings_.db);
    holder->execute("BEGIN; SELECT 1 FROM outbox_events LIMIT 1");
    return holder;
  }

  bool unsettled(const std::string& absent) override {
    SQLite::Statement select{sql().db, sqlite_unsettled};
    select.bind(":absent", absent);
    select.bind(":soon", epoch_ms_in({}) + 3'600'000);
    return select.executeStep();
  }

  // One commit settles a batch and claims the next.
  Clock::duration drain_by_hand(const std::string& subscriber,
                                const std::function<void(std::string_view)>& delivered) override {
    SQLite::Database& db = sql().db;
    const Clock::time_point began = Clock::now();
    SQLite::Statement due{db, due_sql};
    SQLite::Statement lease{db, lease_sql};
    SQLite::Statement settle{db, sqlite_settle};
    lease.bind(":subscriber", subscriber);
    std::vector<std::pair<std::int64_t, std::string>> batch;
    const auto update_batch = [&](SQLite::Statement& update, std::int64_t fence) {
      update.bind(":now", epoch_ms_in({}));
      update.bind(":fence", fence);
      // One statement for each run of consecutive rows.
      for (auto row = batch.begin(); row != batch.end(); ++row) {
        update.bind(":first", row->first);
        while (row + 1 != batch.end() && (row + 1)->first == row->first + 1) ++row;
        update.bind(":last", row->first);
        update.exec();
        update.reset();
      }
    };
    for (std::int64_t fence = 1; fence == 1 || !batch.empty(); ++fence) {
      db.exec("BEGIN IMMEDIATE");
      update_batch(settle, fence - 1);
      batch.clear();
      due.bind(":now", epoch_ms_in({}));
      while (due.executeStep()) {
        batch.emplace_back(due.getColumn(0).getInt64(), due.getColumn(1).getString());
      }
      due.reset();
      update_batch(lease, fence);
      db.exec("COMMIT");
      for (const auto& [row, payload] : batch) delivered(payload);
    }
    return Clock::now() - began;
  }

  std::int64_t expire_leases() override {
    SQLite::Statement update{sql().db, sqlite_expire};
    update.bind(":now", epoch_ms_in({}));
    return update.exec();
  }

  std::int64_t cut_connections() override { return 0; }

  // Telling tables from indexes takes a scan of the whole file, which would disturb the run.
  Figures sizes() override {
    const auto megabytes = [](const std::string& file) {
      return static_cast<double>(std::filesystem::file_size(file)) / (1024 * 1024);
    };
    const std::string file = sql().query("PRAGMA database_list")[0][2];
    return {{"file_mb", megabytes(file), 1}, {"wal_mb", megabytes(file + "-wal"), 1}};
  }

 private:
  sqlite::Store open() override { return sqlite::open(settings_.db); }

  const Settings& settings_;
  std::optional<SqliteConnection> connection_;
};

}  // namespace

std::unique_ptr<Target> sqlite_target(const Settings& settings) {
  return std::make_unique<SqliteTarget>(settings);
}

}  // namespace onceward::bench
