#include <spdlog/fmt/fmt.h>

#include "stores/sqlite_dialect/rules.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite_dialect {
namespace {

// ?1 id and ?2 fence of the row that dies, ?3 now. Of the notice: ?4 id, ?5 tag, ?6 payload,
// ?7 headers, ?8 subscriber.
constexpr std::string_view insert_notice = R"(
  INSERT INTO outbox_events (id, event_tag, payload, headers, created_at, available_at, subscriber, lane, group_key)
  SELECT ?4, ?5, coalesce(?6, payload), ?7, ?3, ?3, taker, coalesce(taker, ''), group_key
  FROM (SELECT coalesce((SELECT name FROM outbox_renames WHERE former = ?8), ?8) AS taker), outbox_events
  WHERE id = ?1 AND fence = ?2 AND claimed_until IS NOT NULL AND (taker IS NULL OR compensated IS NOT 1)
    AND EXISTS (SELECT 1 FROM outbox_subscriptions p WHERE p.subscriber = coalesce(taker, p.subscriber) AND {})
  ON CONFLICT DO NOTHING)";

constexpr std::string_view mark_compensated = R"(
  UPDATE outbox_events SET compensated = 1
  WHERE id = ?1 AND EXISTS (SELECT 1 FROM outbox_events notice WHERE notice.id = ?2))";

}  // namespace

std::vector<Sql> append_notice(const detail::RowRef& row, const detail::DeathNotice& notice,
                               Timestamp now) {
  static const std::string insert = fmt::format(insert_notice, tag_matches("p.tag", "?5"));
  std::vector<Sql> steps{Sql{insert, row.id, static_cast<std::int64_t>(row.fence), now, notice.id,
                             notice.tag, notice.payload, notice.headers, notice.subscriber}};
  if (notice.subscriber) steps.emplace_back(mark_compensated, row.id, notice.id);
  return steps;
}

}  // namespace onceward::sqlite_dialect
