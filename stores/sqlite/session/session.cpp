#include <SQLiteCpp/Statement.h>
#include <spdlog/fmt/fmt.h>
#include <sqlite3.h>

#include <algorithm>

#include "runtime/event/event_format.hpp"
#include "stores/sqlite/operations/executor.hpp"
#include "stores/sqlite/outbox.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/schema.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite {
namespace {

// Newer versions of SQLite take a `--` comment for unfinished until its line ends.
bool ends_a_statement(const std::string& sql) {
  return sqlite3_complete((sql + '\n').c_str()) != 0;
}

// SQLite would prepare the first, and pass over the rest.
bool has_several_statements(const std::string& sql) {
  for (std::size_t end = sql.find(';'); end != std::string::npos; end = sql.find(';', end + 1)) {
    if (!ends_a_statement(sql.substr(0, end + 1))) continue;
    return ends_a_statement(sql.substr(end + 1)) || !ends_a_statement(sql);
  }
  return false;
}

using namespace detail;
using namespace sqlite_dialect;

constexpr std::size_t rows_per_insert = 6;
constexpr std::size_t small_payload_bytes = 4096;

constexpr std::string_view insert_six_events = R"(
  INSERT INTO outbox_events (id, event_tag, payload, created_at, available_at, ordering_key, group_key, headers)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?, ?, ?),
         (?, ?, ?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?, ?, ?))";

constexpr std::string_view insert_receipt = R"(
  INSERT INTO {}_receipts (consumer, event_id, created_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING)";

/// The statements of a session, on a transaction that someone else begins and ends.
class SqlSession : public Session {
 public:
  SqlSession(Migrate migrate, const Env& env) : migrate_{migrate}, env_{&env} {}

  void insert(std::span<const NewRow> rows) override {
    const Timestamp time = env_->store_time();
    if (rows.size() == 1) {
      insert_one(rows.front(), time);
      return;
    }
    savepoint();
    try {
      while (!rows.empty()) rows = rows.subspan(insert_some(rows, time));
    } catch (const std::runtime_error&) {
      if (sqlite3_get_autocommit(db().getHandle()) == 0) undo_savepoint();
      throw;
    }
    release_savepoint();
  }

  std::vector<Insertion> insert_if_absent(std::span<const NewRow> rows) override {
    const Timestamp time = env_->store_time();
    std::vector<Insertion> insertions;
    for (const NewRow& row : rows) {
      insertions.push_back(compare(row));
      if (insertions.back() == Insertion::inserted) insert_one(row, time);
    }
    return insertions;
  }

  void bury(const detail::Settlement& death, std::string_view payload) override {
    sql().execute(sqlite_dialect::lease_for_burial, death.ref.id, death.ref.fence, payload);
    settle(sql(), {&death, 1}, env_->store_time());
  }

  void set_timers(std::span<const NewRow> rows) override {
    const Timestamp time = env_->store_time();
    for (const NewRow& row : rows) {
      const auto& [tag, payload, options] = *row.event;
      sql().execute(upsert_timer, row.id, tag, payload, time, time + first_delay(options),
                    options.key, options.group, headers_column(options.headers), options.timer,
                    options.max_delay);
    }
  }

  bool cancel_timer(std::string_view name) override {
    return sql().execute(delete_timer, name) > 0;
  }

  void ensure_slice(std::string_view slice) override {
    StatementReader reader{sql()};
    if (must_create_slice(reader, slice, migrate_)) sql().script(slice_sql(slice));
  }

  std::vector<bool> add_receipts(Consumer consumer, std::span<const std::string> keys) override {
    const std::string statement = fmt::format(insert_receipt, consumer.slice);
    const Timestamp time = env_->store_time();
    std::vector<bool> fresh;
    for (const std::string& key : keys) {
      fresh.push_back(sql().execute(statement, consumer.name, key, time) > 0);
    }
    return fresh;
  }

  std::vector<std::optional<Intent>> add_intents(std::string_view kind, std::string_view scope,
                                                 std::span<const NewIntent> intents) override {
    std::vector<std::optional<Intent>> firsts;
    firsts.reserve(intents.size());
    for (const auto& [key, intent] : intents)
      firsts.push_back(add_intent({kind, scope, key}, intent));
    return firsts;
  }

  void set_intent_result(ScopedKey key, std::string_view result) override {
    sql().execute(update_intent, Blob{result}, key.kind, key.scope, key.key);
  }

  std::optional<Version> advance_version(ScopedKey key, Version next, Advance rule) override {
    std::optional<Version> current;
    if (Query found = sql().query(
            "SELECT version FROM outbox_versions WHERE kind = ? AND scope = ? AND key = ?",
            key.kind, key.scope, key.key);
        found.next()) {
      current = Version{found.integer(0)};
    }
    if (!may_advance(current, next, rule)) return current.value_or(Version{0});
    sql().execute(upsert_version, key.kind, key.scope, key.key, next);
    return std::nullopt;
  }

  std::vector<EventId> finish(std::span<const RowRef> rows, Finish how) override {
    return sqlite::finish(sql(), {rows.begin(), rows.end()}, how, env_->store_time());
  }

  void require_rows(std::span<const EventId> rows) override {
    std::vector<EventId> missing;
    const std::string ids = id_list(rows);
    for (Query query = sql().query(select_missing_rows, ids); query.next();) {
      missing.push_back(EventId::parse(query.text(0)).value());
    }
    if (!missing.empty()) throw TakenOver{std::move(missing)};
  }

  void begin_dropping_appends() override { sql().execute(begin_dropping); }
  void end_dropping_appends() override {
    for (const std::string_view statement : end_dropping) sql().execute(statement);
  }

  void reset_subscriber(const Recipient& recipient, Registry::Version version) override {
    execute(sql(), reset_statements(recipient, version, env_->store_time()));
  }

  void savepoint() override { sql().execute("SAVEPOINT onceward"); }
  void release_savepoint() override { sql().execute("RELEASE onceward"); }
  void undo_savepoint() override {
    sql().execute("ROLLBACK TO onceward");
    release_savepoint();
  }

  void* native() override { return &db(); }

  void run_user_sql(const std::string& sql,
                    std::span<const std::optional<std::string>> values) override {
    if (has_several_statements(sql)) {
      throw InvalidInput{"the SQL has several statements; execute each by itself"};
    }
    SQLite::Statement query{db(), sql};
    for (int number = 1; const auto& value : values) {
      value ? query.bindNoCopy(number, *value) : query.bind(number);
      ++number;
    }
    while (query.executeStep()) {
    }
  }

  [[noreturn]] void rethrow() override {
    try {
      throw;
    } catch (const SQLite::Exception& error) {
      const int code = error.getErrorCode() & 0xFF;
      if (code != SQLITE_BUSY && code != SQLITE_FULL && code != SQLITE_IOERR) throw;
      fail(error, db().getFilename());
    }
  }

 protected:
  /// Throws if the transaction has ended.
  virtual Statements& sql() = 0;
  virtual SQLite::Database& db() = 0;

 private:
  std::optional<Intent> add_intent(ScopedKey key, const Intent& intent) {
    if (sql().execute(insert_intent, key.kind, key.scope, key.key, intent.fingerprint,
                      Blob{intent.result}, env_->store_time()) > 0) {
      return std::nullopt;
    }
    Query first = sql().query(
        "SELECT fingerprint, result FROM outbox_intents WHERE kind = ? AND scope = ? AND key = ?",
        key.kind, key.scope, key.key);
    first.next();
    return Intent{std::string{first.text(0)}, std::string{first.text(1)}};
  }

  void insert_one(const NewRow& row, Timestamp time) {
    const auto& [tag, payload, options] = *row.event;
    sql().execute(insert_event, row.id, tag, payload, time, time + options.delay, options.key,
                  options.group, headers_column(options.headers));
  }

  // The table's triggers make each statement copy the pages that it changes, so small rows share
  // one. Says how many it inserted.
  std::size_t insert_some(std::span<const NewRow> rows, Timestamp time) {
    const auto is_small = [](const NewRow& row) {
      return row.event->payload.size() <= small_payload_bytes;
    };
    if (rows.size() < rows_per_insert ||
        !std::ranges::all_of(rows.first(rows_per_insert), is_small)) {
      insert_one(rows.front(), time);
      return 1;
    }
    Cells values;
    values.reserve(rows_per_insert * 8);
    for (const NewRow& row : rows.first(rows_per_insert)) {
      const auto& [tag, payload, options] = *row.event;
      const auto add = [&](const auto&... each) { (values.emplace_back(each), ...); };
      add(row.id, tag, payload, time, time + options.delay, options.key, options.group,
          headers_column(options.headers));
    }
    sql().execute(insert_six_events, values);
    return rows_per_insert;
  }

  Insertion compare(const NewRow& row) {
    Query known = sql().query("SELECT event_tag, payload FROM outbox_events WHERE id = ?", row.id);
    if (!known.next()) return Insertion::inserted;
    const bool same = known.text(0) == row.event->tag && known.text(1) == row.event->payload;
    return same ? Insertion::duplicate : Insertion::conflict;
  }

  Migrate migrate_;
  const Env* env_;
};

class OwnedSession final : public SqlSession {
 public:
  OwnedSession(Writer& writer, Migrate migrate, const Env& env, const std::stop_token& abort)
      : SqlSession{migrate, env},
        transaction_{writer, {.abort = abort, .is_relays = abort.stop_possible()}} {}

  void end_handler() override { transaction_.end_handler(); }
  bool prepare_next_handler() override { return transaction_.is_reusable(); }
  void commit() override { transaction_.commit(); }

 private:
  Statements& sql() override { return transaction_.sql(); }
  SQLite::Database& db() override { return transaction_.db(); }

  WriteTransaction transaction_;
};

class BorrowedSession final : public SqlSession {
 public:
  BorrowedSession(SQLite::Database& db, Migrate migrate, const Env& env, Errors errors)
      : SqlSession{migrate, env}, sql_{db, errors} {
    check_open();
  }

  void commit() override {}

 private:
  void check_open() const {
    if (sqlite3_get_autocommit(sql_.db().getHandle()) != 0) refuse_append_outside_transaction();
  }

  Statements& sql() override {
    check_open();
    return sql_;
  }
  SQLite::Database& db() override { return sql_.db(); }

  Statements sql_;
};

}  // namespace

std::unique_ptr<Session> begin_session(Writer& writer, Migrate migrate, const Env& env,
                                       const std::stop_token& abort) {
  return std::make_unique<OwnedSession>(writer, migrate, env, abort);
}

std::unique_ptr<Session> borrow_session(SQLite::Database& db, Migrate migrate, const Env& env,
                                        Errors errors) {
  return std::make_unique<BorrowedSession>(db, migrate, env, errors);
}

}  // namespace onceward::sqlite
