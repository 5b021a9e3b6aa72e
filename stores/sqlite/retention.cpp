#include <spdlog/fmt/fmt.h>

#include "runtime/names.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

using detail::Instruments;

constexpr int rows_per_batch = 1000;

// {0} the table, {1} its column that names a subscriber, {2} the condition.
constexpr std::string_view note_deletions = R"(
  INSERT INTO outbox_cleaned (source, name, created_at)
  SELECT '{0}', {1}, max(created_at) FROM {0} WHERE rowid > ? AND rowid <= ? AND {2} AND {1} IS NOT NULL
  GROUP BY {1} ON CONFLICT DO UPDATE SET created_at = max(created_at, excluded.created_at))";

// Walks the whole table: an index on the time would cost every delivery more than this does.
class Sweeper {
 public:
  Sweeper(Writer& writer, const Instruments& instruments, std::stop_token stop)
      : writer_{&writer}, instruments_{&instruments}, stop_{std::move(stop)} {}

  /// Deletes the rows where `expired` holds, whose one parameter is the time `age` ago.
  /// With an `owner`, the column that names a subscriber, it notes how far it went for replays.
  std::int64_t sweep(const std::string& table, std::string_view owner, std::string_view expired,
                     Duration age) {
    const std::string note_batch = fmt::format(note_deletions, table, owner, expired);
    const std::string next_batch = fmt::format(
        "SELECT max(rowid), count(*) FROM (SELECT rowid FROM {} WHERE rowid > ? ORDER BY rowid "
        "LIMIT ?)",
        table);
    const std::string delete_batch =
        fmt::format("DELETE FROM {} WHERE rowid > ? AND rowid <= ? AND {}", table, expired);
    const Timestamp before = now(*instruments_) - age;
    std::int64_t deleted = 0;
    std::int64_t after = std::numeric_limits<std::int64_t>::min();
    for (bool more = true; more && !stop_.stop_requested();) {
      instruments_->reach(Failpoint::before_cleanup);
      {
        WriteTransaction transaction{*writer_, Durability::unsynced};
        std::int64_t last = 0;
        if (Query batch = transaction.sql().query(next_batch, after, rows_per_batch);
            batch.next()) {
          last = batch.integer(0);
          more = batch.integer(1) == rows_per_batch;
        }
        if (!owner.empty()) transaction.sql().execute(note_batch, after, last, before);
        deleted += transaction.sql().execute(delete_batch, after, last, before);
        transaction.commit();
        after = last;
      }
      instruments_->reach(Failpoint::after_cleanup);
    }
    return deleted;
  }

 private:
  Writer* writer_;
  const Instruments* instruments_;
  std::stop_token stop_;
};

}  // namespace

detail::RetentionSettings read_retention(Statements& sql) {
  detail::RetentionSettings settings;
  if (Query query = sql.query("SELECT processed_ms, receipts_ms FROM outbox_settings");
      query.next()) {
    settings.retention = {Duration{query.integer(0)}, Duration{query.integer(1)}};
  }
  for (Query query = sql.query("SELECT name, receipts_ms FROM outbox_slices"); query.next();) {
    auto& own = settings.slices[std::string{query.text(0)}];
    if (!query.is_null(1)) own = Duration{query.integer(1)};
  }
  return settings;
}

void write_retention(Statements& sql, const detail::RetentionSettings& settings) {
  sql.execute("UPDATE outbox_settings SET processed_ms = ?, receipts_ms = ?",
              settings.retention.processed, settings.retention.receipts);
  for (const auto& [slice, receipts] : settings.slices) {
    sql.execute("UPDATE outbox_slices SET receipts_ms = ? WHERE name = ?", receipts, slice);
  }
}

Cleaned clean(Writer& writer, const Instruments& instruments, const std::stop_token& stop) {
  detail::RetentionSettings settings;
  {
    const WriteTransaction transaction{writer};
    settings = read_retention(transaction.sql());
    std::erase_if(settings.slices, [&](const auto& slice) {
      return !detail::is_slice(slice.first) ||
             !transaction.sql().has_table(slice.first + "_receipts");
    });
  }
  const Retention& retention = settings.retention;
  Sweeper sweeper{writer, instruments, stop};
  Cleaned cleaned;
  cleaned.events = sweeper.sweep("outbox_events", "subscriber",
                                 "processed_at < ? AND failed_at IS NULL", retention.processed);
  for (const auto& [slice, own] : settings.slices) {
    cleaned.receipts += sweeper.sweep(slice + "_receipts", "consumer", "created_at < ?",
                                      own.value_or(retention.receipts));
  }
  cleaned.operations = sweeper.sweep("outbox_intents", {}, "created_at < ? AND kind <> 'client_id'",
                                     retention.receipts);
  return cleaned;
}

}  // namespace onceward::sqlite
