#include "stores/sqlite/claim/lane_scan.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::sqlite {
namespace {

// SQLite would compare a bare parameter with the '*' of the partial index, and so prepare the
// statement again for each value. The unary plus keeps it from that.
const std::string& select_due() {
  static const std::string select = fmt::format(R"(
    SELECT {} FROM outbox_events INDEXED BY outbox_events_due
    WHERE lane = +? AND suspect = ? AND available_at <= ? AND (available_at, rowid) > (?, ?)
      AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
    ORDER BY available_at, rowid)",
                                                Candidate::columns);
  return select;
}

}  // namespace

LaneScan::LaneScan(Leasing& leasing, std::string_view lane, Timestamp until, Cursor after,
                   bool suspects)
    : leasing_{&leasing},
      query_{leasing.sql.query(select_due(), lane, suspects, until, after.available_at,
                               after.rowid)} {}

bool LaneScan::next() {
  while (query_.next()) {
    if (leasing_->is_free(row())) return true;
  }
  return false;
}

}  // namespace onceward::sqlite
