#include "tests/sim/app/erasure/erasure_ledger.hpp"

#include <algorithm>

namespace onceward::sim {
namespace {

std::set<Number> read_erased(SQLite::Database& db) {
  std::set<Number> erased;
  for (SQLite::Statement rows{db, "SELECT number FROM erased"}; rows.executeStep();) {
    erased.insert(Number{rows.getColumn(0).getInt64()});
  }
  return erased;
}

}  // namespace

void ErasureLedger::create_tables(SQLite::Database& db) {
  db.exec(R"(
    CREATE TABLE erased (number INTEGER PRIMARY KEY);
    CREATE TABLE late_writes (number, how);
    CREATE TRIGGER note_erased_row AFTER DELETE ON outbox_events WHEN is_erasing()
    BEGIN REPLACE INTO erased VALUES (erases(OLD.headers, OLD.id)); END;
    CREATE TRIGGER note_erased_timer AFTER DELETE ON outbox_timers WHEN is_erasing()
    BEGIN
      REPLACE INTO erased VALUES (erases(OLD.headers, OLD.id));
      DELETE FROM timers WHERE name = OLD.name;
    END;
    CREATE TRIGGER note_erased_receipt AFTER DELETE ON outbox_receipts WHEN is_erasing()
    BEGIN SELECT erases('', ''); END)");
}

void ErasureLedger::connect(SQLite::Database& db) {
  static constexpr auto self = [](sqlite3_context* call) {
    return static_cast<const ErasureLedger*>(sqlite3_user_data(call));
  };
  db.createFunction("is_erasing", 0, false, this, [](sqlite3_context* call, int, sqlite3_value**) {
    const bool is_eraser = self(call)->eraser_ == &self(call)->machine_->scheduler.process();
    sqlite3_result_int(call, is_eraser ? 1 : 0);
  });
  db.createFunction("erases", 2, false, this, [](sqlite3_context* call, int, sqlite3_value** row) {
    const Number number = self(call)->check_deletion(text_of(row[0]), text_of(row[1]));
    sqlite3_result_int64(call, static_cast<std::int64_t>(number));
  });
}

void ErasureLedger::open(SQLite::Database& db, Erasure erasure) {
  std::vector<std::pair<Number, std::string>> all;
  SQLite::Statement rows{db,
                         "SELECT number, id FROM orders UNION ALL SELECT number, id FROM timers"};
  while (rows.executeStep()) {
    all.emplace_back(Number{rows.getColumn(0).getInt64()}, rows.getColumn(1).getString());
  }
  open_ = std::move(erasure);
  for (const auto& [number, id] : all) {
    if (selects(number, id)) doomed_.insert(number);
  }
}

void ErasureLedger::carry_out(const sqlite::Store& store) {
  eraser_ = &machine_->scheduler.process();
  machine_->trace.headline("erases " + open_->key.value_or(open_->group.value_or("by id")));
  const Erased erased = Operations{store}.erase(*open_);
  machine_->trace.headline(fmt::format("has erased {} rows and {} timers{}", erased.rows,
                                       erased.timers, erased.outrun ? ", and is outrun" : ""));
  gone_.merge(std::exchange(doomed_, {}));
  store.transact([&](sqlite::Transaction& tx) {
    // What it has met of the events that came while it worked, it has erased as a whole.
    if (!erased.outrun) gone_.merge(read_erased(tx.db()));
    check_no_trace(tx.db());
  });
  if (!erased.outrun) open_.reset();
}

void ErasureLedger::note_write(SQLite::Database& db, Number number, std::string_view how) const {
  if (!is_gone(number)) return;
  machine_->trace.note("writes {} for {} after its erasure", how, name_of(number));
  db.exec(fmt::format("INSERT INTO late_writes VALUES ({}, '{}')",
                      static_cast<std::int64_t>(number), how));
}

std::set<Number> ErasureLedger::judge(SQLite::Database& db) const {
  if (SQLite::Statement late{db, "SELECT * FROM late_writes"}; late.executeStep()) {
    const std::string name = name_of(Number{late.getColumn(0).getInt64()});
    machine_->trace.fail(fmt::format("a handler has committed {} for {} after its erasure",
                                     late.getColumn(1).getString(), name),
                         {name});
  }
  if (!gone_.empty()) check_no_trace(db);
  return read_erased(db);
}

// `id` is that of a timer or of a row. A copy or a notice has another one than its event.
bool ErasureLedger::selects(Number number, std::string_view id) const {
  if (open_->key) return ledger_->given(number).key == open_->key;
  if (open_->group) return ledger_->given(number).group == open_->group;
  return std::ranges::any_of(open_->ids.only.value(), [&](const EventId& each) {
    return ledger_->number_with(each) == number || each == EventId::parse(id);
  });
}

Number ErasureLedger::check_deletion(std::string_view headers, std::string_view id) const {
  const std::vector<Number> marked = marked_in(headers);
  if (marked.empty()) machine_->trace.fail("erase deletes a receipt, or a row of no known event");
  const std::string name = name_of(marked.front());
  machine_->trace.note("deletes a row of {}", name);
  if (!selects(marked.front(), id)) {
    machine_->trace.fail("erase deletes " + name + " though it is not selected", {name});
  }
  return marked.front();
}

// It reads every table that the store has, so a new one needs no change here.
void ErasureLedger::check_no_trace(SQLite::Database& db) const {
  SQLite::Statement tables{
      db, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'outbox_*'"};
  while (tables.executeStep()) {
    const std::string table = tables.getColumn(0).getString();
    for (SQLite::Statement rows{db, "SELECT * FROM " + table}; rows.executeStep();) {
      for (int at = 0; at < rows.getColumnCount(); ++at) {
        const SQLite::Column cell = rows.getColumn(at);
        if (!cell.isText()) continue;
        for (const Number number : marked_in(cell.getText())) {
          // An echo has the headers of its cause, and is another event.
          if (!is_gone(number) || ledger_->may_have_echo(number)) continue;
          const std::string name = name_of(number);
          machine_->trace.fail(fmt::format("{} is erased, but {}.{} still has {:.200}", name, table,
                                           cell.getName(), cell.getString()),
                               {name});
        }
      }
    }
  }
}

}  // namespace onceward::sim
