#include <unistd.h>

#include <array>
#include <future>
#include <iostream>
#include <onceward/postgres.hpp>

#include "bench/targets/target.hpp"
#include "stores/postgres/connection/pqxx/lists.hpp"

namespace onceward::bench {
namespace {

struct Prepared {
  Statement statement;
  const char* name;
  const char* text;
};

constexpr std::array<Prepared, 5> statements{{
    {Statement::count_one, "count_one",
     "UPDATE onceward_bench_counters SET total = total + 1 WHERE org_id = $1"},
    // Locking in one order keeps batches from deadlocking.
    {Statement::count_many, "count_many", R"(
      WITH batch AS (
        SELECT org_id, count(*) AS n FROM unnest(string_to_array($1, ',')::int[]) AS org_id
        GROUP BY org_id),
      locked AS (
        SELECT org_id, n FROM onceward_bench_counters AS counters JOIN batch USING (org_id)
        ORDER BY org_id FOR UPDATE OF counters)
      UPDATE onceward_bench_counters AS counters SET total = total + n
      FROM locked WHERE counters.org_id = locked.org_id)"},
    {Statement::add_row, "add_row", "INSERT INTO onceward_bench_rows VALUES ($1, $2)"},
    {Statement::add_baseline, "add_baseline",
     "INSERT INTO onceward_bench_baseline VALUES ($1, $2, $3)"},
    {Statement::log_effects, "log_effects",
     "INSERT INTO onceward_bench_effects (page, numbers) VALUES ($1, $2)"},
}};

constexpr const char* tables_sql = R"(
  DROP TABLE IF EXISTS onceward_bench_counters, onceward_bench_rows, onceward_bench_baseline,
    onceward_bench_effects, onceward_bench_producers;
  CREATE TABLE onceward_bench_counters (org_id integer PRIMARY KEY, total bigint NOT NULL);
  CREATE TABLE onceward_bench_rows (n bigint PRIMARY KEY, org_id integer NOT NULL);
  CREATE TABLE onceward_bench_baseline (id uuid PRIMARY KEY, tag text NOT NULL, payload text NOT NULL);
  CREATE TABLE onceward_bench_effects (seq bigserial PRIMARY KEY, page integer NOT NULL, numbers text NOT NULL);
  CREATE TABLE onceward_bench_producers (producer integer PRIMARY KEY, next_n bigint NOT NULL);
  INSERT INTO onceward_bench_counters SELECT generate_series(0, 999), 0)";
static_assert(organisations == 1000);

constexpr const char* clear_sql = R"(
  TRUNCATE outbox_events, outbox_timers, outbox_keys, outbox_subscriptions, outbox_subscribers,
    outbox_renames, outbox_catch_ups, outbox_discards, outbox_limits, outbox_permits, outbox_starts,
    outbox_turns, onceward_bench_receipts)";

// The bench's own queries must use the indexes of pending rows, whatever the statistics say.
constexpr const char* plan_sql = R"(
  SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off)";

constexpr const char* postgres_crowd = R"(
  INSERT INTO outbox_events (event_tag, payload, subscriber, lane, available_at, attempts, processed_at)
  SELECT CASE n % 3 WHEN 2 THEN $3 ELSE $2 END, $4, CASE n % 3 WHEN 2 THEN $6 ELSE $5 END,
         CASE n % 3 WHEN 2 THEN $6 ELSE '' END, now_ms + CASE n % 3 WHEN 1 THEN 86400000 ELSE 0 END,
         (n % 3 = 0)::int, CASE n % 3 WHEN 0 THEN now_ms END
  FROM generate_series(1, $1::bigint) AS n,
       (SELECT (extract(epoch FROM now()) * 1000)::bigint) AS clock (now_ms))";

constexpr const char* postgres_unsettled = R"(
  SELECT 1 FROM outbox_events
  WHERE processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    AND lane = ANY (''::text || ARRAY(SELECT name FROM outbox_subscribers WHERE name <> $1))
    AND suspect = ANY ('{false,true}') AND outbox_turn(lane, suspect, group_key) = ''
    AND available_at < (SELECT (extract(epoch FROM now()) * 1000)::bigint + 3600000)
  UNION ALL
  SELECT 1 FROM outbox_events
  WHERE group_key IS NOT NULL AND ordering_key IS NULL AND NOT suspect AND processed_at IS NULL AND failed_at IS NULL
    AND lane = ANY (''::text || ARRAY(SELECT name FROM outbox_subscribers WHERE name <> $1))
    AND available_at < (SELECT (extract(epoch FROM now()) * 1000)::bigint + 3600000)
  UNION ALL
  SELECT 1 FROM outbox_events
  WHERE ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL
  UNION ALL
  SELECT 1 FROM outbox_events WHERE position IS NOT NULL AND processed_at IS NULL AND failed_at IS NULL
  LIMIT 1)";

// $3 and $4 are a cursor, which passes the index entries of settled rows.
constexpr const char* claim_sql = R"(
  UPDATE outbox_events
  SET subscriber = $1, fence = $2, attempts = attempts + 1,
      claimed_until = (SELECT (extract(epoch FROM now()) * 1000)::bigint + 120000)
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM outbox_events
    WHERE lane = '' AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
      AND NOT suspect AND outbox_turn(lane, suspect, group_key) = '' AND (available_at, seq) > ($3, $4)
      AND available_at <= (SELECT (extract(epoch FROM now()) * 1000)::bigint)
      AND coalesce(claimed_until, 0) < (SELECT (extract(epoch FROM now()) * 1000)::bigint)
    ORDER BY available_at, seq LIMIT 1000 FOR UPDATE SKIP LOCKED))
  RETURNING ctid, available_at, seq, payload, id, event_tag, created_at, attempts, headers)";

constexpr const char* postgres_settle = R"(
  UPDATE outbox_events SET processed_at = (SELECT (extract(epoch FROM now()) * 1000)::bigint)
  WHERE ctid = ANY ($1::tid[]) AND fence = $2)";

constexpr const char* postgres_expire = R"(
  UPDATE outbox_events SET claimed_until = (extract(epoch FROM now()) * 1000)::bigint - 1
  WHERE id = ANY (ARRAY(
    SELECT id FROM outbox_events
    WHERE processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
      AND claimed_until > (extract(epoch FROM now()) * 1000)::bigint
    ORDER BY random() LIMIT 200 FOR UPDATE SKIP LOCKED)))";

void prepare_statements(pqxx::connection& connection) {
  for (const Prepared& prepared : statements) connection.prepare(prepared.name, prepared.text);
}

/// What the connections of that process's children are called.
std::string application_name(pid_t parent) { return "onceward-bench " + std::to_string(parent); }

class PostgresSql : public Sql {
 public:
  explicit PostgresSql(pqxx::transaction_base& tx) : tx_{tx} {}

  void execute(const std::string& text) override { tx_.exec(text); }

  Rows query(const std::string& statement) override {
    Rows rows;
    for (const auto& found : tx_.exec(statement)) {
      auto& row = rows.emplace_back();
      for (const auto& field : found) row.emplace_back(field.c_str());
    }
    return rows;
  }

  void run(Statement statement, std::initializer_list<std::string> parameters) override {
    const auto prepared = std::ranges::find(statements, statement, &Prepared::statement);
    pqxx_lists::exec_prepared<std::string>(tx_, prepared->name, parameters);
  }

 private:
  pqxx::transaction_base& tx_;
};

struct OwnConnection {
  explicit OwnConnection(const std::string& url) : connection{url} {}

  pqxx::connection connection;
  pqxx::nontransaction autocommit{connection};
};

class PostgresConnection final : public OwnConnection, public PostgresSql {
 public:
  explicit PostgresConnection(const std::string& url)
      : OwnConnection{url}, PostgresSql{autocommit} {
    autocommit.exec("SET client_min_messages = error");
  }

  /// Runs one statement that has parameters, in the transaction that is open, if any.
  pqxx::result run_once(const char* text, std::initializer_list<std::string> parameters) {
    return pqxx_lists::exec_params<std::string>(autocommit, text, parameters);
  }
};

/// Claims and settles until no row is left. Its fences are `first_fence` and every other after it.
void drain_on(PostgresConnection& own, const std::string& subscriber, std::int64_t first_fence,
              const std::function<void(std::string_view)>& delivered) {
  std::pair<std::int64_t, std::int64_t> cursor{0, 0};
  for (std::int64_t fence = first_fence;; fence += 2) {
    own.execute(std::string{"BEGIN; SET LOCAL synchronous_commit = off;"} + plan_sql);
    const pqxx::result claimed =
        own.run_once(claim_sql, {subscriber, std::to_string(fence), std::to_string(cursor.first),
                                 std::to_string(cursor.second)});
    own.execute("COMMIT");
    if (claimed.empty()) return;
    std::string places;
    for (const auto& row : claimed) {
      places.append(places.empty() ? "{\"" : ",\"").append(row[0].c_str()).append("\"");
      cursor = std::max(cursor, {std::stoll(row[1].c_str()), std::stoll(row[2].c_str())});
      delivered({row[3].c_str(), row[3].size()});
    }
    own.execute(std::string{"BEGIN;"} + plan_sql);
    own.run_once(postgres_settle, {places + "}", std::to_string(fence)});
    own.execute("COMMIT");
  }
}

class PostgresTarget final : public TargetOn<postgres::Driver, PostgresSql> {
 public:
  explicit PostgresTarget(const Settings& settings) : settings_{settings} {}

  PostgresConnection& sql() override {
    if (!connection_) connection_ = connect();
    return *connection_;
  }

  bool has_outbox() override {
    return sql().number("SELECT count(to_regclass('outbox_events'))") == 1;
  }

  void reset() override {
    sql().execute(tables_sql);
    store().add_slice(own_slice);
    sql().execute(clear_sql);
    connection_ = connect();
    prepare_statements(connection_->connection);
  }

  void add_crowd(std::int64_t rows, const std::string& present,
                 const std::string& absent) override {
    const NewEvent event = make_sample(settings_, forbidden);
    sql().run_once(postgres_crowd,
                   {std::to_string(rows), event.tag, own("other"), event.payload, present, absent});
    sql().execute("VACUUM outbox_events");
  }

  void analyze_and_checkpoint() override {
    sql().execute("ANALYZE");
    try {
      sql().execute("CHECKPOINT");
    } catch (const pqxx::insufficient_privilege&) {
      std::cerr << "onceward-bench: this role may not run CHECKPOINT, so one may slow the run\n";
    }
  }

  std::unique_ptr<Sql> pin_snapshot() override {
    std::unique_ptr<Sql> holder = connect();
    holder->execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()");
    return holder;
  }

  bool unsettled(const std::string& absent) override {
    return !by_index(postgres_unsettled, {absent}).empty();
  }

  Clock::duration drain_by_hand(const std::string& subscriber,
                                const std::function<void(std::string_view)>& delivered) override {
    const auto second = connect();
    const Clock::time_point began = Clock::now();
    auto other =
        std::async(std::launch::async, [&] { drain_on(*second, subscriber, 2, delivered); });
    drain_on(sql(), subscriber, 1, delivered);
    other.get();
    return Clock::now() - began;
  }

  std::int64_t expire_leases() override {
    return static_cast<std::int64_t>(by_index(postgres_expire, {}).affected_rows());
  }

  std::int64_t cut_connections() override {
    return sql().number(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = '" +
        application_name(getpid()) + "'");
  }

  Figures sizes() override {
    const auto megabytes = [&](const char* name, const std::string& bytes) {
      return Figure{name, static_cast<double>(sql().number("SELECT " + bytes)) / (1024 * 1024), 1};
    };
    Figures figures{megabytes("table_mb", "pg_table_size('outbox_events')"),
                    megabytes("indexes_mb", "pg_indexes_size('outbox_events')")};
    if (sql().number("SELECT has_function_privilege('pg_ls_waldir()', 'execute')::int") == 1) {
      figures.push_back(megabytes("wal_mb", "sum(size) FROM pg_ls_waldir()"));
    }
    return figures;
  }

 private:
  postgres::Store open() override {
    postgres::Options options{.on_connect = prepare_statements};
    if (settings_.child && settings_.workload == Workload::chaos) {
      // The connections of a killed process linger for a moment, and count against the server's.
      options.max_connections = 12;
      options.on_connect = [](pqxx::connection& connection) {
        pqxx::nontransaction{connection}.exec("SET application_name = '" +
                                              application_name(getppid()) + "'");
        prepare_statements(connection);
      };
    }
    return postgres::open(settings_.db, std::move(options));
  }

  [[nodiscard]] std::unique_ptr<PostgresConnection> connect() const {
    try {
      return std::make_unique<PostgresConnection>(settings_.db);
    } catch (const pqxx::broken_connection&) {
      // libpq may quote the password in its message. The store gives the reason without it.
      postgres::open(settings_.db, {.migrate = Migrate::never});
      throw Unavailable{"cannot connect to the database"};
    }
  }

  pqxx::result by_index(const char* text, std::initializer_list<std::string> parameters) {
    sql().execute(std::string{"BEGIN;"} + plan_sql);
    pqxx::result result = sql().run_once(text, parameters);
    sql().execute("COMMIT");
    return result;
  }

  const Settings& settings_;
  std::unique_ptr<PostgresConnection> connection_;
};

}  // namespace

std::unique_ptr<Target> postgres_target(const Settings& settings) {
  return std::make_unique<PostgresTarget>(settings);
}

}  // namespace onceward::bench
