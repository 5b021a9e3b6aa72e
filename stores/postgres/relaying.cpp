#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>
#include <map>

#include "runtime/event_format.hpp"
#include "stores/postgres/outbox.hpp"
#include "stores/postgres/values.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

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
    payload,
    headers,
    notes,
    place,
    want,
  };
};

constexpr std::string_view select_appended = R"(
  SELECT ctid, id, origin_id, event_tag, ordering_key, created_at, attempts, payload, headers, NULL
  FROM {}.outbox_events WHERE origin_id IS NULL ORDER BY seq)";

// A lost claim is only made again, so it need not wait for the disk.
constexpr std::string_view claim_rows = R"(
  SET LOCAL synchronous_commit = off; SELECT * FROM {}.outbox_claim({}, {}, {}))";

/// As `outbox_want`.
Composite composite_of(const Want& want) {
  Array exact;
  Array prefixes;
  for (const std::string_view tag : want.tags) {
    if (tag.ends_with('*')) {
      prefixes.add(tag.substr(0, tag.size() - 1));
    } else {
      exact.add(tag);
    }
  }
  Composite fields;
  fields.add(want.subscriber).add(exact).add(prefixes).add(want.lease);
  fields.add(want.rows).add(want.keys).add(want.run).add(Array{});
  return fields;
}

std::string claim_statement(const Outbox& outbox, const ClaimRequest& request) {
  Array wants;
  Array names;
  Array oldest;
  const auto ask = [&](const Want& want) {
    wants.add(composite_of(want));
    names.add(want.subscriber);
    oldest.add(std::numeric_limits<std::int64_t>::min()).add(0);
  };
  std::size_t new_rows = request.route_ahead;
  for (const Want& want : request.wants) {
    ask(want);
    if (request.only_new) new_rows = std::max(new_rows, want.rows);
  }
  ask({"*", {"*"}, request.unmatched_lease, unmatched_rows_per_claim});

  Composite terms;
  terms.add(outbox.manual_ms()).add(request.fence).add(request.skip.first).add(request.skip.last);
  terms.add(request.payload_bytes).add(limits::payload_bytes).add(limits::headers_bytes);
  terms.add(new_rows).add(request.take_suspect).add(request.only_new).add(names);
  return fmt::format(claim_rows, outbox.schema, terms.literal(), wants.literal(),
                     request.cursor.empty() ? oldest.literal() : literal(request.cursor));
}

ClaimedRow read_row(const pqxx::row& found) {
  const auto text = [&](int column) { return text_of(found[column]); };
  ClaimedRow row;
  row.ref.id = EventId::parse(text(Column::id)).value();
  row.ref.hint = hint_of(text(Column::tid));
  row.event.id = EventId::parse(text(Column::origin_id)).value_or(row.ref.id);
  row.event.tag = text(Column::event_tag);
  row.event.payload = text(Column::payload);
  if (const std::string_view key = text(Column::ordering_key); !key.empty()) row.event.key = key;
  row.event.created_at = Timestamp{Duration{integer_of(found[int{Column::created_at}])}};
  row.event.attempt = static_cast<int>(integer_of(found[int{Column::attempts}]));
  row.headers_json = text(Column::headers);
  if (const std::vector<std::int64_t> notes = integers_in(text(Column::notes)); !notes.empty()) {
    row.expired = notes.at(0) != 0;
    row.suspect = notes.at(1) != 0;
    row.expiries = static_cast<int>(notes.at(2));
    row.put_offs = static_cast<int>(notes.at(3));
    row.defect = size_defect(notes.at(4), notes.at(5));
  }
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
  const pqxx::result result = lease.execute(claim_statement(outbox, request));
  const int rows = static_cast<int>(result.size()) - 1;
  const std::vector<std::int64_t> notes = integers_in(text_of(result[rows][int{Column::notes}]));
  Array cursors;
  for (const std::int64_t number : std::span{notes}.subspan(2)) cursors.add(number);
  Claim claim{.moved = notes[0] != 0, .cursor = cursors.text()};
  if (notes[1] > 0) claim.next_due = Duration{notes[1]};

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
    sql += fmt::format("SELECT {}.outbox_finish({}, true, {});", outbox.schema,
                       outbox.manual_ms().value_or("NULL"), processed.arguments());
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
