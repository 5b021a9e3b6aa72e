#include <spdlog/fmt/fmt.h>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

using namespace detail;

void settle(PooledConnection& pooled, const Outbox& outbox,
            std::span<const Settlement> settlements) {
  RowList processed;
  RowList others;
  Array ids, fences, actions, delays, errors, suspects, refunds, put_offs;
  for (const Settlement& each : settlements) {
    if (each.action == Settlement::Action::processed) {
      processed.add(each.ref);
      continue;
    }
    others.add(each.ref);
    ids.add(each.ref.id);
    fences.add(each.ref.fence);
    actions.add(to_string(each.action));
    delays.add(each.delay);
    errors.add(each.recorded_error());
    suspects.add(each.suspect);
    refunds.add(each.refund);
    put_offs.add(each.put_offs);
  }
  std::string sql;
  if (!processed.empty()) {
    sql += fmt::format("SELECT {}.outbox_finish({}, true, {});", outbox.schema,
                       outbox.manual_ms().value_or("NULL"), processed.arguments());
  }
  if (!ids.empty()) {
    sql += fmt::format("SELECT {}.outbox_end_leases({}, {}, {}, {}, {}, {}, {}, {}, {});",
                       outbox.schema, outbox.now(), ids.literal(), fences.literal(),
                       actions.literal(), delays.literal(), errors.literal(), suspects.literal(),
                       refunds.literal(), put_offs.literal());
  }
  if (sql.empty()) return;
  // The first setting bounds the wait for the table, while the function looks at its rows.
  pooled.execute(fmt::format(R"(
    SET LOCAL lock_timeout = '50ms';
    SELECT set_config('lock_timeout', {}.outbox_settle_timeout({}::tid[] || {}::tid[]), true); {})",
                             outbox.schema, processed.ctids().literal(), others.ctids().literal(),
                             sql));
}

}  // namespace onceward::postgres
