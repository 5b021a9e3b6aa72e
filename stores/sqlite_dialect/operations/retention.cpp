#include "stores/sqlite_dialect/operations/retention.hpp"

#include <spdlog/fmt/fmt.h>

#include "runtime/event/names.hpp"
#include "runtime/store/cleanup.hpp"
#include "runtime/store/operations_backend.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/schema.hpp"

namespace onceward::sqlite_dialect {
namespace {

using detail::RowPlace;
using detail::RowStretch;

// The next rows by count: the last of them, how many they are, whether any has expired, and the
// table's last row.
constexpr std::string_view look_ahead = R"(
  SELECT max(rowid), count(*), max(expired), (SELECT max(rowid) FROM {table})
  FROM (SELECT rowid, {expired} AS expired FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?))";

// In these, {rows} is the table with a condition for the expired rows of a stretch.
// The row that fills a batch. SQLite must read a value to measure it, and stops at that row.
constexpr std::string_view filling_row = R"(
  SELECT place FROM (SELECT rowid AS place, sum({bytes}) OVER (ORDER BY rowid ROWS UNBOUNDED PRECEDING) AS total FROM {rows})
  WHERE total >= ? LIMIT 1)";

constexpr std::string_view note_deletions = R"(
  INSERT INTO outbox_cleaned (source, name, created_at)
  SELECT '{table}', {owner}, max(created_at) FROM {rows} AND {owner} IS NOT NULL AND created_at < ?
  GROUP BY {owner} ON CONFLICT DO UPDATE SET created_at = max(created_at, excluded.created_at))";

struct ExpiringTable {
  std::string name;
  /// The column that names a row's subscriber, if any. The newest deleted row of each is noted in
  /// `outbox_cleaned`, so that a replay knows what may be missing.
  std::string_view owner;
  std::string_view expired;  ///< A condition whose one parameter is `before`.
  Timestamp before;
  /// The size of a row, if that can be large.
  std::string_view bytes{};
};

// Walks the whole table: an index on the time would cost every delivery more than this does.
class RowidWalk final : public detail::TableWalk {
 public:
  RowidWalk(Executor& executor, int batch_rows, ExpiringTable table)
      : executor_{&executor}, batch_rows_{batch_rows}, table_{std::move(table)} {}

  bool at_end() override { return at_end_; }

  std::optional<RowStretch> advance() override {
    const Cells ahead =
        executor_->select(4, Sql{text_of(look_ahead), table_.before, next_, batch_rows_}).at(0);
    if (!end_) end_ = ahead[3].integer();
    const RowPlace last_seen = ahead[0].integer();
    // Most rows have not expired, and a step over those leaves the write lock to others.
    const bool any_expired = ahead[2].integer() > 0;
    RowStretch batch{next_, last_seen};
    if (any_expired && !table_.bytes.empty()) {
      const Cell filling =
          executor_->value(sql_for(filling_row, batch, detail::cleanup_batch_bytes));
      if (!filling.is_null()) batch.last = filling.integer();
    }
    at_end_ = batch.last >= *end_ || (batch.last == last_seen && ahead[1].integer() < batch_rows_);
    if (!at_end_) next_ = batch.last + 1;
    return any_expired ? std::optional{batch} : std::nullopt;
  }

  std::vector<RowPlace> expired_in(RowStretch stretch) override {
    std::vector<RowPlace> places;
    for (const Cells& row :
         executor_->select(1, sql_for("SELECT rowid FROM {rows} ORDER BY rowid", stretch))) {
      places.push_back(row[0].integer());
    }
    return places;
  }

  std::int64_t delete_expired(RowStretch stretch) override {
    std::vector<Sql> statements;
    if (!table_.owner.empty()) {
      statements.push_back(sql_for(note_deletions, stretch, detail::end_of_dates));
    }
    statements.push_back(sql_for("DELETE FROM {rows}", stretch));
    return executor_->write(statements, Executor::Loss::harmless);
  }

 private:
  [[nodiscard]] std::string text_of(std::string_view statement) const {
    const std::string rows =
        fmt::format("{} WHERE rowid >= ? AND rowid <= ? AND {}", table_.name, table_.expired);
    return fmt::format(fmt::runtime(statement), fmt::arg("table", table_.name),
                       fmt::arg("rows", rows), fmt::arg("expired", table_.expired),
                       fmt::arg("owner", table_.owner), fmt::arg("bytes", table_.bytes));
  }

  template <class... Values>
  [[nodiscard]] Sql sql_for(std::string_view statement, RowStretch stretch,
                            const Values&... more) const {
    return Sql{text_of(statement), stretch.first, stretch.last, table_.before, more...};
  }

  Executor* executor_;
  int batch_rows_;
  ExpiringTable table_;
  RowPlace next_ = std::numeric_limits<RowPlace>::min();
  /// The last row as the walk began. To follow busy producers further would never end.
  std::optional<RowPlace> end_;
  bool at_end_ = false;
};

}  // namespace

detail::RetentionSettings read_retention(Reader& reader) {
  detail::RetentionSettings settings;
  for (const Cells& row : reader.select(
           3, Sql{"SELECT processed_ms, receipts_ms, keep FROM outbox_settings LIMIT 1"})) {
    settings.retention = {Duration{row[0].integer()}, Duration{row[1].integer()},
                          detail::kept_tags_in(row[2].text())};
  }
  for (const Cells& row : reader.select(2, Sql{"SELECT name, receipts_ms FROM outbox_slices"})) {
    auto& own = settings.slices[row[0].text()];
    if (!row[1].is_null()) own = Duration{row[1].integer()};
  }
  return settings;
}

detail::RetentionSettings read_retained(Reader& reader) {
  detail::RetentionSettings settings = read_retention(reader);
  std::erase_if(settings.slices, [&](const auto& slice) {
    return !detail::is_slice(slice.first) || !has_table(reader, slice.first + "_receipts");
  });
  return settings;
}

std::vector<Sql> write_retention(const detail::RetentionSettings& settings) {
  std::vector<Sql> statements;
  statements.emplace_back("UPDATE outbox_settings SET processed_ms = ?, receipts_ms = ?, keep = ?",
                          settings.retention.processed, settings.retention.receipts,
                          json_list(settings.retention.keep));
  for (const auto& [slice, receipts] : settings.slices) {
    statements.emplace_back("UPDATE outbox_slices SET receipts_ms = ? WHERE name = ?", receipts,
                            slice);
  }
  return statements;
}

Cleaned clean(Executor& executor, CleanupBounds bounds, const detail::Env& env,
              const std::stop_token& stop) {
  const detail::RetentionSettings settings = read_retained(executor);
  const Retention& retention = settings.retention;
  const Timestamp now = executor.now();
  detail::CleanupPass pass{env, stop, bounds.spare_statements};
  const auto sweep = [&](const ExpiringTable& table) {
    RowidWalk walk{executor, bounds.batch_rows, table};
    return pass.sweep(table.name, walk);
  };
  Cleaned cleaned;
  const std::string is_expired = "processed_at < ? AND " + is_disposable();
  cleaned.events = sweep({"outbox_events", "subscriber", is_expired, now - retention.processed,
                          "length(CAST(payload AS BLOB)) + coalesce(length(headers), 0)"});
  for (const auto& [slice, own] : settings.slices) {
    cleaned.receipts += sweep({slice + "_receipts", "consumer", "created_at < ?",
                               now - own.value_or(retention.receipts)});
  }
  // A rebuild must know of a discard for as long as the event is kept.
  if (retention.keep.empty()) {
    cleaned.receipts +=
        sweep({"outbox_discards", "subscriber", "created_at < ?", now - retention.receipts});
  }
  cleaned.operations = sweep({"outbox_intents", "", "created_at < ? AND kind <> 'client_id'",
                              now - retention.receipts, "length(result)"});
  pass.finish();
  return cleaned;
}

}  // namespace onceward::sqlite_dialect
