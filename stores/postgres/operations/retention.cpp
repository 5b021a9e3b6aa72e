#include <spdlog/fmt/fmt.h>

#include "runtime/event/names.hpp"
#include "runtime/store/cleanup.hpp"
#include "runtime/store/operations_backend.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/operations/operations.hpp"

namespace onceward::postgres {
namespace {

using detail::RetentionSettings;
using detail::RowPlace;
using detail::RowStretch;

constexpr std::int64_t pages_per_batch = 128;
/// A row's place is its `ctid` as one number.
constexpr std::int64_t places_per_page = 65'536;
/// The server logs each statement that it refuses.
constexpr std::int64_t spare_cleanup_statements = 1000;

// One row for each slice whose table exists.
constexpr std::string_view select_settings = R"(
  SELECT s.processed_ms, s.receipts_ms, slice.name, slice.receipts_ms, s.keep
  FROM {0}.outbox_settings s LEFT JOIN {0}.outbox_slices slice ON {1})";

constexpr std::string_view neither_kept_nor_held = R"(failed_at IS NULL
  AND NOT EXISTS (SELECT FROM unnest(ARRAY(SELECT jsonb_array_elements_text(keep) FROM {0}.outbox_settings)) AS pattern
                  WHERE {0}.outbox_matches(pattern, event_tag))
  AND (subscriber = ANY (ARRAY(SELECT name FROM {0}.outbox_subscribers WHERE rebuild > 0))) IS NOT TRUE)";

// In these, {rows} is the table with a condition for the expired rows of a stretch.
// The last row that fits in a batch, and whether any does not.
constexpr std::string_view measure_batch = R"(
  SELECT max(ctid) FILTER (WHERE fits), bool_or(NOT fits)
  FROM (SELECT ctid, sum({bytes}) OVER (ORDER BY ctid) - ({bytes}) < {most_bytes} AS fits FROM {rows}) expired)";

// SKIP LOCKED keeps the cleaners of several processes out of each other's way.
constexpr std::string_view delete_batch = R"(
  WITH gone AS (
    DELETE FROM {schema}.{table} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {rows} FOR UPDATE SKIP LOCKED))
    RETURNING {owner} AS name, created_at),
  noted AS (
    INSERT INTO {schema}.outbox_cleaned AS c (source, name, created_at)
    SELECT '{table}', name, max(created_at) FROM gone
    WHERE name IS NOT NULL AND created_at < {end_of_dates} GROUP BY name ORDER BY name
    ON CONFLICT (source, name) DO UPDATE SET created_at = greatest(c.created_at, excluded.created_at))
  SELECT count(*) FROM gone)";

std::string settings_query(const Outbox& outbox) {
  return fmt::format(select_settings, outbox.schema, outbox.has_table("slice.name || '_receipts'"));
}

RetentionSettings settings_of(const pqxx::result& result) {
  RetentionSettings settings;
  for (const auto& row : result) {
    settings.retention = {Duration{integer_of(row[0])}, Duration{integer_of(row[1])},
                          detail::kept_tags_in(text_of(row[4]))};
    if (!detail::is_slice(text_of(row[2]))) continue;
    auto& own = settings.slices[std::string{text_of(row[2])}];
    if (!row[3].is_null()) own = Duration{integer_of(row[3])};
  }
  return settings;
}

std::string ctid_of(RowPlace place) {
  return fmt::format("'({},{})'", place / places_per_page, place % places_per_page);
}

RowPlace place_of(std::string_view ctid) {
  const auto number_at = [&](std::size_t at) { return std::stoll(std::string{ctid.substr(at)}); };
  return number_at(1) * places_per_page + number_at(ctid.find(',') + 1);
}

struct ExpiringTable {
  std::string name;
  /// The column that names a row's subscriber. The newest deleted row of each is noted in
  /// `outbox_cleaned`, so that a replay knows what may be missing.
  std::string_view owner;
  std::string expired;
  /// What a row may hold outside its page.
  std::string_view bytes = "0";
};

// Walks the table's pages: an index on the time would cost every delivery more than this does.
class PageWalk final : public detail::TableWalk {
 public:
  PageWalk(Pool& pool, const Outbox& outbox, ExpiringTable table)
      : pool_{&pool}, outbox_{&outbox}, table_{std::move(table)} {}

  bool at_end() override {
    if (!pages_) {
      pages_ = integer_of(execute(
          fmt::format("SELECT pg_relation_size({}) / current_setting('block_size')::integer",
                      literal(outbox_->schema + '.' + table_.name)))[0][0]);
    }
    return next_ >= *pages_ * places_per_page;
  }

  std::optional<RowStretch> advance() override {
    const RowStretch pages{next_, next_ + pages_per_batch * places_per_page - 1};
    const pqxx::result found = execute(fmt::format(
        measure_batch, fmt::arg("rows", rows_in(pages)), fmt::arg("bytes", table_.bytes),
        fmt::arg("most_bytes", detail::cleanup_batch_bytes)));
    next_ = pages.last + 1;
    if (found[0][0].is_null()) return std::nullopt;
    const RowPlace last = place_of(text_of(found[0][0]));
    if (found[0][1].as<bool>()) next_ = last + 1;
    return RowStretch{pages.first, last};
  }

  std::vector<RowPlace> expired_in(RowStretch stretch) override {
    std::vector<RowPlace> places;
    for (const auto& row : execute("SELECT ctid FROM " + rows_in(stretch) + " ORDER BY ctid")) {
      places.push_back(place_of(text_of(row[0])));
    }
    return places;
  }

  std::int64_t delete_expired(RowStretch stretch) override {
    return integer_of(execute(fmt::format(
        delete_batch, fmt::arg("schema", outbox_->schema), fmt::arg("table", table_.name),
        fmt::arg("rows", rows_in(stretch)), fmt::arg("owner", table_.owner),
        fmt::arg("end_of_dates", detail::end_of_dates.time_since_epoch().count())))[0][0]);
  }

 private:
  [[nodiscard]] std::string rows_in(RowStretch stretch) const {
    return fmt::format("{}.{} WHERE ctid >= {} AND ctid <= {} AND {}", outbox_->schema, table_.name,
                       ctid_of(stretch.first), ctid_of(stretch.last), table_.expired);
  }

  pqxx::result execute(const std::string& sql) {
    return PooledConnection{*pool_, Pool::Use::relay}.execute(sql);
  }

  Pool* pool_;
  const Outbox* outbox_;
  ExpiringTable table_;
  std::optional<std::int64_t> pages_;  ///< As the walk began.
  RowPlace next_ = 0;
};

}  // namespace

std::string is_disposable(const Outbox& outbox) {
  return fmt::format(neither_kept_nor_held, outbox.schema);
}

RetentionSettings read_retention(PooledConnection& pooled, const Outbox& outbox) {
  return settings_of(pooled.execute(settings_query(outbox)));
}

void change_retention(PooledConnection& pooled, const Outbox& outbox,
                      const std::function<void(RetentionSettings&)>& change) {
  pooled.run([&] {
    pqxx::work transaction{pooled.connection()};
    transaction.exec(fmt::format(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT FROM {}.outbox_settings FOR UPDATE",
        outbox.schema));
    RetentionSettings settings = settings_of(transaction.exec(settings_query(outbox)));
    change(settings);
    transaction.exec(fmt::format(
        "UPDATE {}.outbox_settings SET processed_ms = {}, receipts_ms = {}, keep = to_jsonb({})",
        outbox.schema, settings.retention.processed.count(), settings.retention.receipts.count(),
        text_array(settings.retention.keep)));
    for (const auto& [slice, receipts] : settings.slices) {
      if (!receipts) continue;
      transaction.exec(fmt::format("UPDATE {}.outbox_slices SET receipts_ms = {} WHERE name = {}",
                                   outbox.schema, receipts->count(), literal(slice)));
    }
    transaction.commit();
  });
}

Cleaned clean(Pool& pool, const Outbox& outbox, const std::stop_token& stop) {
  const RetentionSettings settings = [&] {
    PooledConnection pooled{pool, Pool::Use::relay};
    return read_retention(pooled, outbox);
  }();
  const auto ago = [&](Duration age) { return fmt::format("{} - {}", outbox.now(), age.count()); };
  const Retention& retention = settings.retention;
  detail::CleanupPass pass{*outbox.env, stop, spare_cleanup_statements};
  const auto sweep = [&](const ExpiringTable& table) {
    PageWalk walk{pool, outbox, table};
    return pass.sweep(table.name, walk);
  };
  Cleaned cleaned;
  cleaned.events =
      sweep({"outbox_events", "subscriber",
             "processed_at < " + ago(retention.processed) + " AND " + is_disposable(outbox),
             "pg_column_size(payload) + coalesce(pg_column_size(headers), 0)"});
  for (const auto& [slice, own] : settings.slices) {
    cleaned.receipts += sweep(
        {slice + "_receipts", "consumer", "created_at < " + ago(own.value_or(retention.receipts))});
  }
  // A rebuild must know of a discard for as long as the event is kept.
  if (retention.keep.empty()) {
    cleaned.receipts +=
        sweep({"outbox_discards", "subscriber", "created_at < " + ago(retention.receipts)});
  }
  cleaned.operations = sweep({"outbox_intents", "NULL::text",
                              "kind <> 'client_id' AND created_at < " + ago(retention.receipts),
                              "pg_column_size(result)"});
  pass.finish();
  return cleaned;
}

}  // namespace onceward::postgres
