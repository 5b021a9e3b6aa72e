#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/event_format.hpp"
#include "stores/postgres/outbox.hpp"
#include "stores/postgres/values.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;
using Json = nlohmann::json;

/// Of `outbox_claimed`.
struct Column {
  enum : int {
    tid,
    id,
    origin_id,
    event_tag,
    ordering_key,
    created_at,
    attempts,
    lapsed,
    suspect,
    expiries,
    put_offs,
    payload,
    headers,
    payload_bytes,
    headers_bytes,
    place,
    want,
    summary,
  };
};

constexpr std::string_view select_appended = R"(
  SELECT ctid, id, origin_id, event_tag, ordering_key, created_at, attempts, lapsed, suspect, expiries,
         put_offs, payload, headers, octet_length(payload), octet_length(headers)
  FROM {}.outbox_events WHERE origin_id IS NULL ORDER BY seq)";

Json to_json(const Want& want, const Json& cursor) {
  Json exact = Json::array();
  Json prefixes = Json::array();
  for (const std::string& tag : want.tags) {
    if (tag.ends_with('*')) {
      prefixes.push_back(tag.substr(0, tag.size() - 1));
    } else {
      exact.push_back(tag);
    }
  }
  return {{"subscriber", want.subscriber},
          {"exact", exact},
          {"prefixes", prefixes},
          {"lease_ms", want.lease.count()},
          {"room", want.rows},
          {"keys", want.keys},
          {"run", want.run},
          {"after", cursor}};
}

Json to_json(const ClaimRequest& request) {
  // One for each want's lane, and the last for new rows.
  Json cursors = request.cursor.empty() ? Json::array() : Json::parse(request.cursor);
  Json wants = Json::array();
  for (const Want& want : request.wants) wants.push_back(to_json(want, cursors[wants.size()]));
  wants.push_back(
      to_json({"*", {"*"}, request.unmatched_lease, unmatched_rows_per_claim}, nullptr));
  return {{"wants", wants},
          {"after", cursors[request.wants.size()]},
          {"fence", request.fence},
          {"skip_first", request.skip.first},
          {"skip_last", request.skip.last},
          {"route_ahead", request.route_ahead},
          {"take_suspect", request.take_suspect},
          {"payload_bytes", request.payload_bytes},
          {"payload_limit_bytes", limits::payload_bytes},
          {"headers_limit_bytes", limits::headers_bytes}};
}

ClaimedRow read_row(const pqxx::row& found) {
  const auto text = [&](int column) { return text_of(found[column]); };
  const auto integer = [&](int column) { return integer_of(found[column]); };
  ClaimedRow row;
  row.ref.id = EventId::parse(text(Column::id)).value();
  row.ref.hint = hint_of(text(Column::tid));
  row.event.id = EventId::parse(text(Column::origin_id)).value_or(row.ref.id);
  row.event.tag = text(Column::event_tag);
  row.event.payload = text(Column::payload);
  if (const pqxx::field key = found[int{Column::ordering_key}]; !key.is_null())
    row.event.key = text_of(key);
  row.event.created_at = Timestamp{Duration{integer(Column::created_at)}};
  row.event.attempt = static_cast<int>(integer(Column::attempts));
  row.headers_json = text(Column::headers);
  row.defect = size_defect(integer(Column::payload_bytes), integer(Column::headers_bytes));
  row.expired = text(Column::lapsed) == "t";
  row.suspect = text(Column::suspect) == "t";
  row.expiries = static_cast<int>(integer(Column::expiries));
  row.put_offs = static_cast<int>(integer(Column::put_offs));
  return row;
}

// The server gives rows in the order of its pages. Returns the rows' numbers, oldest first, with
// each key's rows together.
std::vector<int> delivery_order(const pqxx::result& result, int rows) {
  struct Entry {
    std::int64_t first_of_key;
    std::string_view key;
    std::int64_t place;
    int row;

    auto operator<=>(const Entry&) const = default;
  };
  std::vector<Entry> entries;
  std::map<std::string_view, std::int64_t> firsts;
  for (int at = 0; at < rows; ++at) {
    const pqxx::row row = result[at];
    const std::int64_t place = integer_of(row[int{Column::place}]);
    const std::string_view key = text_of(row[int{Column::ordering_key}]);
    entries.push_back({place, key, place, at});
    if (key.empty()) continue;
    std::int64_t& first = firsts.try_emplace(key, place).first->second;
    first = std::min(first, place);
  }
  for (Entry& entry : entries) {
    if (!entry.key.empty()) entry.first_of_key = firsts[entry.key];
  }
  std::ranges::sort(entries);
  std::vector<int> order(entries.size());
  std::ranges::transform(entries, order.begin(), &Entry::row);
  return order;
}

}  // namespace

void subscribe(Lease& lease, const Outbox& outbox, std::span<const Subscriber> subscribers) {
  Array names;
  Array tags;
  for (const Subscriber& subscriber : subscribers) {
    for (const std::string& tag : subscriber.tags) {
      names.add(subscriber.name);
      tags.add(tag);
    }
  }
  lease.execute(fmt::format("SELECT {}.outbox_subscribe({}, {}, {})", outbox.schema, outbox.now(),
                            names.literal(), tags.literal()));
}

Claim claim(Lease& lease, const Outbox& outbox, const ClaimRequest& request) {
  const pqxx::result result =
      lease.execute(fmt::format("SELECT * FROM {}.outbox_claim({}, {})", outbox.schema,
                                outbox.now(), literal(to_json(request).dump())));
  const int rows = static_cast<int>(result.size()) - 1;
  const Json summary = Json::parse(text_of(result[rows][int{Column::summary}]));
  Claim claim{.moved = summary["moved"], .cursor = summary["cursors"].dump()};
  if (summary["next_due_ms"].is_number())
    claim.next_due = Duration{summary["next_due_ms"].get<Duration::rep>()};

  claim.rows.reserve(rows);
  for (const int at : delivery_order(result, rows)) {
    ClaimedRow& row = claim.rows.emplace_back(read_row(result[at]));
    row.ref.fence = request.fence;
    const std::size_t want = integer_of(result[at][int{Column::want}]) - 1;
    if (want < request.wants.size()) row.want = want;
  }
  return claim;
}

void settle(Lease& lease, const Outbox& outbox, std::span<const Settlement> settlements) {
  RowList processed;
  Array ids, fences, actions, delays, errors, suspects, refunds, put_offs;
  for (const Settlement& each : settlements) {
    if (each.action == Settlement::Action::processed) {
      processed.add(each.ref);
      continue;
    }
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
    sql += fmt::format("SELECT {}.outbox_finish({}, {});", outbox.schema, outbox.now(),
                       processed.arguments());
  }
  if (!ids.empty()) {
    sql += fmt::format("SELECT {}.outbox_end_leases({}, {}, {}, {}, {}, {}, {}, {}, {});",
                       outbox.schema, outbox.now(), ids.literal(), fences.literal(),
                       actions.literal(), delays.literal(), errors.literal(), suspects.literal(),
                       refunds.literal(), put_offs.literal());
  }
  // Someone's open transaction may hold one of the rows, and other settles are waiting.
  if (!sql.empty()) lease.execute("SET LOCAL lock_timeout = '250ms'; " + sql);
}

std::vector<ClaimedRow> appended(Lease& lease, const Outbox& outbox) {
  std::vector<ClaimedRow> rows;
  for (const auto& row : lease.execute(fmt::format(select_appended, outbox.schema))) {
    rows.push_back(read_row(row));
  }
  return rows;
}

}  // namespace onceward::postgres
