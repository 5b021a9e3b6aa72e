#include "stores/sqlite/claim/lane_scan.hpp"

#include <spdlog/fmt/fmt.h>

#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::sqlite {
namespace {

// SQLite would compare a bare parameter with the '*' of the partial index, and so prepare the
// statement again for each value. The unary plus keeps it from that.
const std::string& select_due() {
  static const std::string select = fmt::format(R"(
    SELECT {} FROM outbox_events INDEXED BY outbox_events_lanes
    WHERE lane = +? AND suspect = ? AND {} = ? AND available_at <= ? AND (available_at, rowid) > (?, ?)
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    ORDER BY available_at, rowid)",
                                                Candidate::columns, sqlite_dialect::turn_of_row);
  return select;
}

const std::string& select_grouped() {
  static const std::string select = fmt::format(R"(
    SELECT {} FROM outbox_events INDEXED BY outbox_events_grouped
    WHERE lane = ? AND available_at <= ? AND (available_at, rowid) > (?, ?)
      AND group_key IS NOT NULL AND ordering_key IS NULL AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL
    ORDER BY available_at, rowid)",
                                                Candidate::columns);
  return select;
}

std::optional<Cursor> before_first(LaneScan& scan) {
  if (!scan.next()) return std::nullopt;
  const auto [available_at, rowid] = scan.place();
  return Cursor{available_at, std::max(rowid, std::numeric_limits<std::int64_t>::min() + 1) - 1};
}

}  // namespace

LaneScan::LaneScan(Leasing& leasing, std::string_view lane, const Share& share, Cursor after)
    : leasing_{&leasing},
      query_{leasing.sql.query(select_due(), lane, share.suspects, share.group, share.until,
                               after.available_at, after.rowid)} {}

LaneScan::LaneScan(Leasing& leasing, std::string_view lane, AnyGroup /*kind*/, Cursor after)
    : leasing_{&leasing},
      query_{leasing.sql.query(select_grouped(), lane, leasing.now, after.available_at,
                               after.rowid)} {}

bool LaneScan::next() {
  while (query_.next()) {
    if (leasing_->is_free(row())) return true;
  }
  return false;
}

Oldest oldest_of(Leasing& leasing, std::string_view lane, Cursor after) {
  LaneScan plain{leasing, lane, Share{leasing.now}, after};
  LaneScan grouped{leasing, lane, LaneScan::AnyGroup{}, after};
  const std::optional<Cursor> of_plain = before_first(plain);
  const std::optional<Cursor> of_groups = before_first(grouped);
  if (!of_groups) return {of_plain};
  return {std::min(*of_groups, of_plain.value_or(*of_groups)), true};
}

}  // namespace onceward::sqlite
