#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

using namespace detail;

namespace {

/// The call of `outbox_append_notices`, if there are any.
std::string notices_sql(const Outbox& outbox, std::span<const Settlement> settlements) {
  Array rows, fences, ids, tags, payloads, headers, takers;
  for (const Settlement& each : settlements) {
    for (const DeathNotice& notice : each.notices) {
      rows.add(each.ref.id);
      fences.add(each.ref.fence);
      ids.add(notice.id);
      tags.add(notice.tag);
      payloads.add(notice.payload);
      headers.add(notice.headers);
      takers.add(notice.subscriber);
    }
  }
  if (ids.empty()) return {};
  return fmt::format("SELECT {}.outbox_append_notices({}, {}, {}, {}, {}, {}, {}, {});",
                     outbox.schema, outbox.now(), rows.literal(), fences.literal(), ids.literal(),
                     tags.literal(), payloads.literal(), headers.literal(), takers.literal());
}

}  // namespace

std::string end_leases_sql(const Outbox& outbox, std::span<const Settlement> settlements) {
  Array ids, fences, actions, delays, errors, suspects, refunds, put_offs;
  for (const Settlement& each : settlements) {
    if (each.action == Settlement::Action::processed) continue;
    ids.add(each.ref.id);
    fences.add(each.ref.fence);
    actions.add(to_string(each.action));
    delays.add(each.delay);
    errors.add(each.recorded_error());
    suspects.add(each.suspect);
    refunds.add(each.refund);
    put_offs.add(each.put_offs);
  }
  if (ids.empty()) return {};
  return notices_sql(outbox, settlements) +
         fmt::format("SELECT {}.outbox_end_leases({}, {}, {}, {}, {}, {}, {}, {}, {});",
                     outbox.schema, outbox.now(), ids.literal(), fences.literal(),
                     actions.literal(), delays.literal(), errors.literal(), suspects.literal(),
                     refunds.literal(), put_offs.literal());
}

void settle(PooledConnection& pooled, const Outbox& outbox,
            std::span<const Settlement> settlements) {
  RowList processed;
  RowList others;
  for (const Settlement& each : settlements) {
    (each.action == Settlement::Action::processed ? processed : others).add(each.ref);
  }
  std::string sql;
  if (!processed.empty()) {
    sql = fmt::format("SELECT {}.outbox_finish({}, true, {});", outbox.schema,
                      outbox.manual_ms().value_or("NULL"), processed.arguments());
  }
  sql += end_leases_sql(outbox, settlements);
  if (sql.empty()) return;
  // Other settles are waiting, so it soon gives up on a row that someone has locked.
  constexpr std::string_view briefly = "SET LOCAL lock_timeout = '50ms';";
  try {
    pooled.execute(fmt::format("{} {}", briefly, sql));
  } catch (const Contention&) {
    const pqxx::result is_by_claim = pooled.execute(
        fmt::format("{} SELECT {}.outbox_is_locked_by_claim({}::tid[] || {}::tid[])", briefly,
                    outbox.schema, processed.ctids().literal(), others.ctids().literal()));
    if (!is_by_claim[0][0].as<bool>()) throw;
    pooled.execute("SET LOCAL lock_timeout = '2s';" + sql);
  }
}

std::vector<RowFate> fates_of(PooledConnection& pooled, const Outbox& outbox,
                              std::span<const RowRef> rows) {
  Array ids;
  Array fences;
  for (const RowRef& row : rows) {
    ids.add(row.id);
    fences.add(row.fence);
  }
  std::vector<RowFate> fates;
  for (const auto& row : pooled.execute(fmt::format("SELECT {}.outbox_fates({}, {})", outbox.schema,
                                                    ids.literal(), fences.literal()))) {
    const std::string_view fate = text_of(row[0]);
    fates.push_back(fate == "processed" ? RowFate::processed
                    : fate == "leased"  ? RowFate::leased
                                        : RowFate::taken_over);
  }
  return fates;
}

Unrenewed renew(PooledConnection& pooled, const Outbox& outbox, std::span<const Renewal> renewals) {
  // A settle waits only briefly for a row's lock, so each transaction is kept short.
  constexpr std::size_t per_transaction = 500;
  Unrenewed unrenewed;
  for (std::size_t at = 0; at < renewals.size(); at += per_transaction) {
    const auto some = renewals.subspan(at, std::min(per_transaction, renewals.size() - at));
    Array ids, fences, lengths;
    for (const auto& [row, length] : some) {
      ids.add(row.id);
      fences.add(row.fence);
      lengths.add(length);
    }
    const pqxx::result result = pooled.execute(fmt::format(
        "SET LOCAL synchronous_commit = off; SELECT {}.outbox_renew({}, {}, {}, {})", outbox.schema,
        outbox.now(), ids.literal(), fences.literal(), lengths.literal()));
    for (const std::int64_t place : integers_in(text_of(result[0][0]))) {
      (place > 0 ? unrenewed.lost : unrenewed.locked).push_back(some[std::abs(place) - 1].ref);
    }
  }
  return unrenewed;
}

}  // namespace onceward::postgres
