#include <algorithm>

#include "stores/sqlite/claim/row_run.hpp"
#include "stores/sqlite/operations/executor.hpp"
#include "stores/sqlite/outbox.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite {
namespace {

using detail::Settlement;
using Action = Settlement::Action;

constexpr std::string_view process_by_rowid = R"(
  UPDATE outbox_events SET processed_at = ?, claimed_until = NULL
  WHERE rowid = ? AND id = ? AND fence = ? AND claimed_until IS NOT NULL)";

// A VACUUM may renumber rows, but keeps their order. So a run whose ends are in place is whole.
// With ?7 it changes all of the run or none, so that the rows which were taken over can be told.
constexpr std::string_view process_run = R"(
  UPDATE outbox_events SET processed_at = ?1, claimed_until = NULL
  WHERE rowid BETWEEN ?2 AND ?3 AND fence = ?4 AND claimed_until IS NOT NULL
    AND (NOT ?7 OR (SELECT count(*) FROM outbox_events
                    WHERE rowid BETWEEN ?2 AND ?3 AND fence = ?4 AND claimed_until IS NOT NULL) = ?3 - ?2 + 1)
    AND (SELECT id FROM outbox_events WHERE rowid = ?2) = ?5
    AND (SELECT id FROM outbox_events WHERE rowid = ?3) = ?6)";

constexpr std::string_view find_leased = R"(
  SELECT rowid FROM outbox_events WHERE id = ? AND fence = ? AND claimed_until IS NOT NULL)";

constexpr std::string_view extend_lease = R"(
  UPDATE outbox_events SET claimed_until = ?3 + ?4, lease_ms = ?4
  WHERE id = ?1 AND fence = ?2 AND claimed_until IS NOT NULL)";

/// False if the fence is stale.
bool finish_one(Statements& sql, const detail::RowRef& row, detail::Session::Finish how,
                Timestamp now) {
  const bool process = how == detail::Session::Finish::processed;
  if (process && sql.execute(process_by_rowid, now, row.hint, row.id, row.fence) > 0) return true;
  std::int64_t rowid = 0;
  if (Query leased = sql.query(find_leased, row.id, row.fence); leased.next()) {
    rowid = leased.integer(0);
  } else {
    return false;
  }
  return !process || sql.execute(process_by_rowid, now, rowid, row.id, row.fence) > 0;
}

/// Which of the rows whose fence is stale are returned. It is quicker to return only some.
enum class Stale : std::uint8_t { all, some };

std::vector<EventId> finish_rows(Statements& sql, std::vector<detail::RowRef> rows,
                                 detail::Session::Finish how, Timestamp now, Stale stale) {
  std::vector<EventId> lost;
  std::ranges::sort(rows, {}, &detail::RowRef::hint);
  for (auto first = rows.begin(), end = first; first != rows.end(); first = end) {
    RowRun run{first->hint};
    end = std::find_if(first + 1, rows.end(), [&](const detail::RowRef& row) {
      return row.fence != first->fence || !run.extend(row.hint);
    });
    if (how == detail::Session::Finish::processed && run.size() > 1 &&
        sql.execute(process_run, now, run.first, run.last, first->fence, first->id,
                    std::prev(end)->id, stale == Stale::all) > 0) {
      continue;
    }
    for (const detail::RowRef& row : std::span{first, end}) {
      if (!finish_one(sql, row, how, now)) lost.push_back(row.id);
    }
  }
  return lost;
}

}  // namespace

std::vector<EventId> finish(Statements& sql, std::vector<detail::RowRef> rows,
                            detail::Session::Finish how, Timestamp now) {
  return finish_rows(sql, std::move(rows), how, now, Stale::all);
}

void settle(Statements& sql, std::span<const Settlement> settlements, Timestamp now) {
  std::vector<detail::RowRef> processed;
  for (const Settlement& each : settlements) {
    if (each.action == Action::processed) {
      processed.push_back(each.ref);
      continue;
    }
    for (const detail::DeathNotice& notice : each.notices) {
      execute(sql, sqlite_dialect::append_notice(each.ref, notice, now));
    }
    sql.execute(sqlite_dialect::end_lease, each.ref.id, each.ref.fence, now, to_string(each.action),
                each.delay, each.recorded_error(), each.suspect, each.refund, each.put_offs);
  }
  finish_rows(sql, std::move(processed), detail::Session::Finish::processed, now, Stale::some);
}

std::vector<detail::RowRef> renew(Statements& sql, std::span<const detail::Renewal> renewals,
                                  Timestamp now) {
  std::vector<detail::RowRef> lost;
  for (const auto& [row, length] : renewals) {
    if (sql.execute(extend_lease, row.id, row.fence, now, length) == 0 &&
        !sql.query("SELECT 1 FROM outbox_events WHERE id = ? AND fence = ?", row.id, row.fence)
             .next()) {
      lost.push_back(row);
    }
  }
  return lost;
}

}  // namespace onceward::sqlite
