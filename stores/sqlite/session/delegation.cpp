#include "stores/sqlite/session/delegation.hpp"

#include <spdlog/fmt/fmt.h>
#include <sqlite3.h>

#include <charconv>
#include <onceward/json.hpp>

#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

// These travel with every event, so they have no indentation.
constexpr std::string_view add_new_receipts =
    "INSERT INTO {}_receipts (consumer, event_id, created_at) SELECT ?, value, ? FROM json_each(?) "
    "WHERE true ON CONFLICT DO NOTHING RETURNING event_id";

// Outside a trigger SQLite has no RAISE, but it refuses a bad path.
constexpr const char* require_leases =
    "SELECT json_extract('{}', iif(EXISTS (SELECT 1 FROM json_each(?) r WHERE NOT EXISTS ("
    "SELECT 1 FROM outbox_events e WHERE e.id = r.key AND e.fence = r.value AND e.claimed_until IS "
    "NOT NULL)) OR EXISTS (SELECT 1 FROM outbox_events WHERE id = ? AND processed_at IS NULL), "
    "'the event is not leased to this handler, or it is not its turn', '$'))";

constexpr const char* process_listed =
    "UPDATE outbox_events SET processed_at = ?, claimed_until = NULL "
    "WHERE id IN (SELECT key FROM json_each(?))";

constexpr std::string_view select_fate = R"(
  SELECT claimed_until IS NOT NULL FROM outbox_events
  WHERE id = ? AND fence = ? AND (claimed_until IS NOT NULL OR processed_at IS NOT NULL))";

/// An object from each row's id to its fence.
std::string leases_of(std::span<const RowRef> rows) {
  std::string leases;
  for (const RowRef& row : rows) {
    leases += fmt::format(R"({}"{}":{})", leases.empty() ? '{' : ',', row.id.str(),
                          static_cast<std::int64_t>(row.fence));
  }
  return leases + '}';
}

std::string array_of(std::span<const std::string> texts) {
  std::string array;
  for (const std::string& text : texts) (array += array.empty() ? '[' : ',') += json::quote(text);
  return array + ']';
}

}  // namespace

// The inner savepoint is there to be released before the settle. That fails if the transaction has
// ended, where the settle would commit by itself.
EffectScript SqliteDelegation::script_for(const EffectTerms& terms) {
  const std::string now = std::to_string(env_->store_time().time_since_epoch().count());
  const std::string leases = leases_of(terms.rows);
  EffectScript script{.first = {{"SAVEPOINT onceward_step"}, {"SAVEPOINT onceward_guard"}},
                      .last = {{"RELEASE onceward_guard"}},
                      .undo = {{"ROLLBACK TO onceward_step"}, {"RELEASE onceward_step"}}};
  if (terms.drops_appends) {
    script.first.push_back({std::string{sqlite_dialect::begin_dropping}});
    for (const std::string_view statement : sqlite_dialect::end_dropping) {
      script.last.push_back({std::string{statement}});
    }
  }
  if (terms.consumer) {
    script.receipts = {fmt::format(add_new_receipts, terms.consumer->slice),
                       {std::string{terms.consumer->name}, now, array_of(terms.receipt_keys)}};
  }
  script.last.push_back({require_leases, {leases, terms.follows ? terms.follows->str() : ""}});
  if (terms.how == Session::Finish::processed)
    script.last.push_back({process_listed, {now, leases}});
  script.last.push_back({"RELEASE onceward_step"});
  return script;
}

SqlFault SqliteDelegation::fault_of(const ForeignError& error) {
  if (error.text.find("no such savepoint: onceward_") != std::string::npos) {
    return SqlFault::ended_early;
  }
  unsigned code = 0;
  std::from_chars(error.code.data(), error.code.data() + error.code.size(), code);
  code &= 0xFFU;
  if (code == SQLITE_BUSY) return SqlFault::contention;
  return code == SQLITE_FULL || code == SQLITE_IOERR ? SqlFault::outage : SqlFault::other;
}

std::vector<RowFate> SqliteDelegation::fates_of(std::span<const RowRef> rows) {
  const SharedReader::Turn turn{reader_};
  // While a query is open, the others share its snapshot, and so take no lock of their own.
  Query snapshot = turn->sql().query("SELECT 1 FROM outbox_migrations");
  snapshot.next();
  std::vector<RowFate> fates;
  for (const RowRef& row : rows) {
    Query is_leased = turn->sql().query(select_fate, row.id, row.fence);
    fates.push_back(!is_leased.next()           ? RowFate::taken_over
                    : is_leased.integer(0) == 1 ? RowFate::leased
                                                : RowFate::processed);
  }
  return fates;
}

}  // namespace onceward::sqlite
