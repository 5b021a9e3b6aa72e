#include "stores/sqlite/operations/executor.hpp"

#include <sqlite3.h>

#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using namespace sqlite_dialect;

constexpr std::string_view outbox_bytes = R"(
  SELECT sum((SELECT pgsize FROM dbstat('main', 1) WHERE name = m.name)) FROM sqlite_master m
  WHERE tbl_name GLOB 'outbox_*' OR tbl_name IN (SELECT name || '_receipts' FROM outbox_slices))";

Cell cell_in(const Query& query, int column) {
  const int type = query.type(column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) return Cell{query.integer(column)};
  return Cell{std::string{query.text(column)}};
}

}  // namespace

std::vector<Cells> StatementReader::select(std::size_t columns, const Sql& sql) {
  std::vector<Cells> rows;
  for (Query query = sql_->query(sql.text, sql.values); query.next();) {
    Cells& row = rows.emplace_back();
    row.reserve(columns);
    while (row.size() < columns) row.push_back(cell_in(query, static_cast<int>(row.size())));
  }
  return rows;
}

std::int64_t execute(Statements& sql, std::span<const Sql> statements) {
  std::int64_t changed = 0;
  for (const Sql& statement : statements) changed = sql.execute(statement.text, statement.values);
  return changed;
}

std::vector<Cells> SqliteExecutor::select(std::size_t columns, const Sql& sql) {
  const SharedReader::Turn turn{*reader_};
  turn->check_in_place();
  return StatementReader{turn->sql()}.select(columns, sql);
}

Timestamp SqliteExecutor::now() { return settings_->env->store_time(); }

std::int64_t SqliteExecutor::write_unless(const std::stop_token& stop,
                                          std::span<const Sql> statements, Loss loss) {
  WriteTransaction transaction{*writer_,
                               {loss == Loss::harmless ? Durability::unsynced : Durability::synced,
                                Locking::at_once, stop, OnStop::run_on}};
  const std::int64_t changed = execute(transaction.sql(), statements);
  transaction.commit();
  return changed;
}

void SqliteExecutor::run_script(std::string_view script) {
  WriteTransaction transaction{*writer_};
  transaction.sql().script(std::string{script});
  transaction.commit();
}

// Busy writers can keep the lock among themselves, but then their commits show.
std::optional<Duration> SqliteExecutor::stays_locked(Duration time) {
  time = std::min(time, settings_->busy_timeout);
  const detail::Env& env = *settings_->env;
  const auto commits = [this] { return value(Sql{"PRAGMA data_version"}).integer(); };
  const std::int64_t before = commits();
  Connection probe{{settings_->file, time / 20, {}, settings_->env, settings_->wal}};
  for (const detail::SteadyTime end = env.now() + time; commits() == before;) {
    try {
      probe.begin(Durability::synced, Locking::at_once, {});
      break;
    } catch (const Contention&) {
      if (env.now() >= end) return time;
    } catch (const Unavailable&) {
      // Whoever may only read the file learns nothing of its lock.
      break;
    }
  }
  return std::nullopt;
}

void SqliteExecutor::describe(detail::StoreFacts& facts) {
  const auto number = [&](std::string_view statement) { return value(Sql{statement}).integer(); };
  facts.sqlite_version = sqlite3_libversion_number();
  constexpr std::int64_t full = 2;
  if (const std::int64_t synchronous = number("PRAGMA synchronous"); synchronous < full) {
    facts.unsafe_settings.push_back(
        {synchronous == 0 ? "synchronous is OFF" : "synchronous is NORMAL",
         "Do not lower `PRAGMA synchronous` in `on_connect`."});
  }
  facts.database_bytes = number("PRAGMA page_count") * number("PRAGMA page_size");
  if (sqlite3_compileoption_used("ENABLE_DBSTAT_VTAB") != 0) {
    facts.outbox_bytes = number(outbox_bytes);
  }
}

}  // namespace onceward::sqlite
