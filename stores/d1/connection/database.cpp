#include "stores/d1/connection/database.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

namespace onceward::d1 {

using sqlite_dialect::Cell;
using sqlite_dialect::Cells;
using sqlite_dialect::Sql;

std::vector<Answer> Database::send(const Batch& batch, const Sending& sending) {
  const std::size_t statements = batch.statements().size();
  if (statements == 0) return {};
  std::vector<Answer> answers = client_.post(batch.json(), sending);
  if (answers.size() < statements) {
    throw CommitUnknown{
        fmt::format("D1 answered only {} of a batch's {} statements; check "
                    "CLOUDFLARE_API_BASE_URL",
                    answers.size(), statements)};
  }
  return answers;
}

void Database::run_script(std::string_view script) {
  client_.post(R"({"sql":)" + json::quote(script) + '}', {.repeatable = true});
}

std::vector<Record> Database::read(Statement statement, Sending sending) {
  Batch batch;
  batch.add(std::move(statement));
  sending.repeatable = true;
  return std::move(send(batch, sending).front().records);
}

Value Database::time(Duration offset) const {
  if (const auto manual = manual_time()) return (*manual + offset).time_since_epoch().count();
  return Value::now(offset);
}

// The API gives a row as an object, so each column needs a name of its own.
std::vector<Cells> Database::select(std::size_t columns, const Sql& sql) {
  std::vector<std::string> names;
  while (names.size() < columns) names.push_back(fmt::format("c{}", names.size()));
  Sql named = sql;
  named.text = fmt::format("WITH result ({}) AS ({}) SELECT * FROM result", fmt::join(names, ", "),
                           sql.text);
  std::vector<Cells> rows;
  for (Record& record : read(statement_of(named))) {
    Cells& row = rows.emplace_back();
    for (const std::string& name : names) row.push_back(std::move(record[name]));
  }
  return rows;
}

Timestamp Database::now() {
  if (const auto manual = manual_time()) return *manual;
  return read(Statement{"SELECT ? AS now", {Value::now()}}).at(0)["now"].time().value();
}

// The API's own count of changes includes those of triggers.
std::int64_t Database::write_unless(const std::stop_token& stop, std::span<const Sql> statements,
                                    Loss loss) {
  Batch batch;
  for (Sql sql : statements) {
    if (batch.statements().size() + 1 == statements.size()) sql.text += " RETURNING 1 AS changed";
    batch.add(statement_of(sql));
  }
  return std::ssize(
      send(batch, {.repeatable = loss == Loss::harmless, .give_up = stop}).back().records);
}

void Database::describe(detail::StoreFacts& facts) {
  Batch batch;
  batch.add("SELECT 1");
  facts.database_bytes = send(batch, {.repeatable = true}).front().database_bytes;
}

// The hosted API is reported to split a script at the semicolons inside a trigger. Wrangler uploads
// a file by another route.
void check_triggers_were_whole(const BatchRefused& error, int from) {
  if (std::string_view{error.what()}.find("incomplete input") == std::string_view::npos) return;
  throw StoreError{fmt::format(
      "{}; D1's API did not take the migration's triggers, so run `onceward migrate --db d1:// "
      "--print --from {} > onceward.sql` and then `wrangler d1 execute NAME --remote --file "
      "onceward.sql`",
      error.what(), from)};
}

Statement statement_of(const Sql& sql) {
  std::vector<Value> values;
  for (const Cell& cell : sql.values) {
    values.push_back(cell.is_integer() ? Value(cell.integer()) : Value(cell.optional_text()));
  }
  return Statement{sql.text, std::move(values)};
}

// RAISE works only in a trigger. But SQLite quotes a malformed JSON path in its error.
Statement guard(std::string_view condition, std::vector<Value> values, std::string_view alarm) {
  return Statement{
      fmt::format("SELECT json_extract('0', iif({}, '$', '{}')) AS guard", condition, alarm),
      std::move(values)};
}

bool rang(const BatchRefused& error, std::string_view alarm) {
  return std::string_view{error.what()}.find(alarm) != std::string_view::npos;
}

void send_guarded(Database& database, const Batch& batch, const Sending& sending) {
  try {
    database.send(batch, sending);
  } catch (const BatchRefused& error) {
    if (!rang(error, outdated)) throw;
    throw Contention{"another batch changed what this one had read, so it had no effect"};
  }
}

}  // namespace onceward::d1
