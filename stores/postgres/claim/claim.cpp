#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>
#include <map>
#include <onceward/json.hpp>
#include <set>
#include <unordered_map>

#include "runtime/event/event_format.hpp"
#include "runtime/event/names.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

/// Of the result of `outbox_claim`, which functions/claim/outbox_claim.sql explains.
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
    demand,
    group,
    available_at = demand,  ///< What `claim_plain_row` gives in that column.
  };
};

constexpr std::string_view select_appended = R"(
  SELECT ctid, id, origin_id, event_tag, ordering_key, created_at, attempts, payload, headers,
         NULL, NULL, NULL, group_key
  FROM {}.outbox_events WHERE origin_id IS NULL ORDER BY seq)";

// A claim that a crash loses is simply made again, so it need not wait for the disk. The lock has a
// statement of its own, so that the claim sees all that was committed before it got the lock.
// Without the timeout, a claim that waited for a lock could lease rows long after its relay
// stopped. The server keeps a claim's locks until it has sent the rows, so it gives up on a frozen
// worker that takes none.
constexpr std::string_view as_claim = R"(
  SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '2s'; SET LOCAL tcp_user_timeout = '10s';
  SELECT pg_advisory_xact_lock_shared({}); {})";

// Just after an append, the oldest new row mostly has had no attempt, and has no group and one
// subscriber with no gate. This leases such a row in half the time of `outbox_claim`, and changes
// nothing in any other case. $1 a test's time, $2 the fence, $3 and $4 the cursor. $5 lists tags,
// $6 the subscriber of each, $7 the length of its lease, and $8 the bytes that it can take.
constexpr std::string_view claim_plain_row = R"(
  UPDATE {0}.outbox_events
  SET subscriber = ($6::text[])[array_position($5::text[], event_tag)], fence = $2, attempts = 1,
      lease_ms = ($7::bigint[])[array_position($5, event_tag)],
      claimed_until = {0}.outbox_time($1) + $7[array_position($5, event_tag)]
  WHERE ctid = (
      SELECT ctid FROM {0}.outbox_events
      WHERE lane = '' AND NOT suspect AND {0}.outbox_turn(lane, suspect, group_key) = ''
        AND (available_at, seq) > ($3::bigint, $4::bigint)
        AND available_at <= {0}.outbox_time($1) AND claimed_until IS NULL
        AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
      ORDER BY available_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED)
    AND subscriber IS NULL AND attempts = 0
    AND octet_length(payload) <= {1} AND coalesce(octet_length(headers), 0) <= {2}
    AND octet_length(payload) + coalesce(octet_length(headers), 0) <= ($8::bigint[])[array_position($5, event_tag)]
    AND ARRAY(SELECT subscriber FROM {0}.outbox_subscriptions WHERE {0}.outbox_matches(tag, event_tag))
        = ARRAY[($6::text[])[array_position($5::text[], event_tag)]]
    AND NOT EXISTS (SELECT FROM {0}.outbox_subscribers WHERE paused OR rebuild > 0)
    AND NOT EXISTS (SELECT FROM {0}.outbox_limits l WHERE subscriber = ANY ($6) AND {0}.outbox_binds(l, {0}.outbox_time($1)))
    AND (SELECT true FROM {0}.outbox_events
         WHERE lane = '' AND NOT suspect AND group_key IS NOT NULL AND (available_at, seq) > ($3, $4)
           AND available_at <= {0}.outbox_time($1) AND claimed_until IS NULL
           AND processed_at IS NULL AND failed_at IS NULL AND ordering_key IS NULL
         ORDER BY available_at, seq LIMIT 1) IS NULL
  RETURNING ctid, id, origin_id, event_tag, ordering_key, created_at, attempts, payload, headers,
            NULL, seq, available_at, NULL)";

// The settings hold the plan to the indexes, whatever the statistics say.
constexpr std::string_view execute_plain_claim = R"(
  SET LOCAL synchronous_commit = off; SET LOCAL plan_cache_mode = force_generic_plan;
  SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL lock_timeout = '2s';
  SELECT pg_advisory_xact_lock_shared({});
  EXECUTE onceward_claim ({}, {}, {}, {}, {}, {}, {}, {}))";

std::int64_t bytes_of(const Demand& demand) {
  return static_cast<std::int64_t>(
      std::min<std::size_t>(demand.bytes, std::numeric_limits<std::int64_t>::max()));
}

/// As a value of the type `outbox_want`.
Composite composite_of(const Demand& demand) {
  Array exact;
  Array prefixes;
  for (const std::string_view tag : demand.tags) {
    if (tag.ends_with('*')) {
      prefixes.add(tag.substr(0, tag.size() - 1));
    } else {
      exact.add(tag);
    }
  }
  Composite fields;
  fields.add(demand.subscriber).add(exact).add(prefixes).add(demand.lease);
  fields.add(demand.rows).add(demand.keys).add(demand.run).add(Array{}).add(demand.take_suspect);
  fields.add(bytes_of(demand)).add(0);
  return fields;
}

/// As a value of the type `outbox_taker`.
Composite taker_of(const Demand& demand) {
  Composite fields;
  fields.add(demand.turn).add(demand.places).add(demand.prompt_rows).add(demand.takes_batch);
  fields.add(demand.more_slack).add(demand.is_new).add(demand.skips_lane);
  for (int found = 0; found < 8; ++found) fields.add(std::nullopt);
  return fields;
}

std::string array_of(std::span<const std::int64_t> numbers) {
  Array array;
  for (const std::int64_t number : numbers) array.add(number);
  return array.text();
}

/// As `outbox_claim` takes them: two numbers for each demand's lane, and then two for the new rows.
std::vector<std::int64_t> cursors_of(const ClaimRequest& request) {
  if (!request.cursor.empty()) return integers_in(request.cursor);
  std::vector<std::int64_t> oldest;
  for (std::size_t lane = 0; lane <= request.demands.size(); ++lane) {
    oldest.insert(oldest.end(), {std::numeric_limits<std::int64_t>::min(), 0});
  }
  return oldest;
}

std::string claim_statement(const Outbox& outbox, const ClaimRequest& request,
                            Duration wait_timeout) {
  Array demands;
  Array takers;
  Array names;
  const auto ask = [&](const Demand& demand) {
    demands.add(composite_of(demand));
    takers.add(taker_of(demand));
    names.add(demand.subscriber);
  };
  std::size_t new_rows = request.route_ahead;
  for (const Demand& demand : request.demands) {
    ask(demand);
    if (request.only_new) new_rows = std::max(new_rows, demand.rows);
  }
  ask({.subscriber = "*",
       .tags = {std::string{on_dead_prefix} + '*', "*"},
       .lease = request.unmatched_lease,
       .rows = unmatched_rows_per_claim,
       .bytes = std::max(request.payload_bytes, largest_row_bytes),
       .turn = request.turn});

  Composite terms;
  terms.add(outbox.manual_ms()).add(request.fence).add(request.skip.first).add(request.skip.last);
  terms.add(request.payload_bytes).add(limits::payload_bytes).add(limits::headers_bytes);
  terms.add(new_rows).add(request.only_new).add(names).add(new_rows_per_claim);
  terms.add(wait_timeout).add(Array{}).add(Array{}).add(request.cursor.empty());
  return fmt::format(
      as_claim, outbox.claim_lock(),
      fmt::format("SELECT * FROM {}.outbox_claim({}, {}, {}, {})", outbox.schema, terms.literal(),
                  demands.literal(), takers.literal(), literal(array_of(cursors_of(request)))));
}

ClaimedRow read_row(Cells& found) {
  const auto text = [&](int column) { return found.text(column); };
  ClaimedRow row;
  row.ref.id = EventId::parse(text(Column::id)).value();
  row.ref.hint = hint_of(text(Column::tid));
  row.event.id = EventId::parse(text(Column::origin_id)).value_or(row.ref.id);
  row.event.tag = text(Column::event_tag);
  row.event.payload = text(Column::payload);
  if (const std::string_view key = text(Column::ordering_key); !key.empty()) row.event.key = key;
  if (const std::string_view group = text(Column::group); !group.empty()) row.event.group = group;
  row.event.created_at = Timestamp{Duration{integer_in(text(Column::created_at))}};
  row.event.attempt = static_cast<int>(integer_in(text(Column::attempts)));
  row.headers_json = text(Column::headers);
  if (const std::vector<std::int64_t> notes = integers_in(text(Column::notes)); !notes.empty()) {
    row.expired = notes.at(0) != 0;
    row.suspect = notes.at(1) != 0;
    row.expiries = static_cast<int>(notes.at(2));
    row.put_offs = static_cast<int>(notes.at(3));
    row.defect = size_defect(notes.at(4), notes.at(5));
    row.had_before = notes.at(6) != 0;
  }
  return row;
}

// The server gives rows in the order of its pages. This puts the groups in the order of their
// turns, and each group's rows oldest first, with each key's rows together.
void sort_for_delivery(std::vector<ClaimedRow>& rows, std::span<const std::int64_t> places,
                       const ClaimRequest& request) {
  struct Rank {
    bool comes_round;  ///< Its group's turn comes after the last name.
    std::string_view group;
    std::int64_t place;

    auto operator<=>(const Rank&) const = default;
  };
  struct Entry {
    Rank first_of_key;
    std::string_view key;
    std::int64_t place;
    std::size_t row;

    auto operator<=>(const Entry&) const = default;
  };
  std::vector<Entry> entries;
  entries.reserve(rows.size());
  std::unordered_map<std::string_view, Rank> firsts;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const ClaimedRow& row = rows[at];
    const std::int64_t place = places[at];
    const std::string_view key = row.event.key ? *row.event.key : std::string_view{};
    const std::string_view group = row.event.group ? *row.event.group : std::string_view{};
    const Rank rank{row.demand && group <= request.demands[*row.demand].turn, group, place};
    entries.push_back({rank, key, place, at});
    if (key.empty()) continue;
    Rank& first = firsts.try_emplace(key, rank).first->second;
    if (place < first.place) first = rank;
  }
  for (Entry& entry : entries) {
    if (!entry.key.empty()) entry.first_of_key = firsts[entry.key];
  }
  if (std::ranges::is_sorted(entries)) return;
  std::ranges::sort(entries);
  std::vector<ClaimedRow> sorted;
  sorted.reserve(rows.size());
  for (const Entry& entry : entries) sorted.push_back(std::move(rows[entry.row]));
  rows = std::move(sorted);
}

/// For each exact tag that only one demand names, the index of that demand, if it has room.
std::map<std::string_view, std::size_t> sole_demands(const ClaimRequest& request) {
  std::map<std::string_view, std::size_t> demands;
  std::set<std::string_view> others;
  for (std::size_t at = 0; at < request.demands.size(); ++at) {
    for (const std::string_view tag : request.demands[at].tags) {
      if (!demands.emplace(tag, at).second || tag.ends_with('*') || request.demands[at].rows == 0) {
        others.insert(tag);
      }
    }
  }
  for (const std::string_view tag : others) demands.erase(tag);
  return demands;
}

std::optional<Claim> claim_if_plain(PooledConnection& pooled, const Outbox& outbox,
                                    const ClaimRequest& request) {
  const std::map<std::string_view, std::size_t> demands = sole_demands(request);
  const auto sql = [&] {
    return fmt::format(claim_plain_row, outbox.schema, limits::payload_bytes,
                       limits::headers_bytes);
  };
  if (demands.empty() || !pooled.run([&] { return pooled.prepare("onceward_claim", sql); }))
    return {};

  Array tags, subscribers, leases, bytes;
  for (const auto& [tag, at] : demands) {
    tags.add(tag);
    subscribers.add(request.demands[at].subscriber);
    leases.add(request.demands[at].lease);
    bytes.add(bytes_of(request.demands[at]));
  }
  std::vector<std::int64_t> cursors = cursors_of(request);
  const std::span after = std::span{cursors}.last<2>();
  const pqxx::result result = pooled.execute(
      fmt::format(execute_plain_claim, outbox.claim_lock(), outbox.manual_ms().value_or("NULL"),
                  static_cast<std::int64_t>(request.fence), after[0], after[1], tags.literal(),
                  subscribers.literal(), leases.literal(), bytes.literal()));
  if (result.empty()) return {};

  Cells cells{result, 0};
  ClaimedRow row = read_row(cells);
  row.ref.fence = request.fence;
  row.demand = demands.at(row.event.tag);
  after[0] = integer_of(result[0][int{Column::available_at}]);
  after[1] = integer_of(result[0][int{Column::place}]);
  Claim claim{.cursor = array_of(cursors)};
  claim.rows.push_back(std::move(row));
  return claim;
}

/// `began` is no later than the start of the statement.
void read_takers(std::string_view json, SteadyTime began, Claim& claim) {
  for (const std::string_view taker : json::elements(json)) {
    std::map<std::string, std::string_view> members;
    for (const auto& [name, value] : json::members(taker)) members.emplace(name, value);
    const auto time = [&](const char* name) -> std::optional<Duration> {
      const std::string value{members.at(name)};
      return value == "null" ? std::nullopt : std::optional{Duration{std::stoll(value)}};
    };
    if (members.at("gated") == "true") {
      Passage& passage = claim.passages[claim.turns.size()];
      passage = {.kept_back = members.at("kept_back") == "true",
                 .held = members.at("held") == "true",
                 .rate_wait = time("rate_wait"),
                 .shut_groups = std::stoul(std::string{members.at("shut_groups")}),
                 .on_ramp = members.at("on_ramp") == "true"};
      if (const auto start_by = time("start_by")) passage.start_by = began + *start_by;
    }
    claim.turns.push_back(json::unquote(members.at("turn")));
  }
}

Claim claim_any(PooledConnection& pooled, const Outbox& outbox, const ClaimRequest& request) {
  const std::string statement = claim_statement(outbox, request, pooled.wait_timeout());
  const SteadyTime began = outbox.env->now();
  const pqxx::result result = pooled.execute(statement);
  const int rows = static_cast<int>(result.size()) - 1;
  const std::vector<std::int64_t> notes = integers_in(text_of(result[rows][int{Column::notes}]));
  const std::span needs = std::span{notes}.subspan(3, request.demands.size() + 1);
  Claim claim{.moved = notes[0] != 0,
              .cursor = array_of(std::span{notes}.subspan(3 + needs.size()))};
  claim.has_more_keyed = notes[2] != 0;
  for (std::size_t demand = 0; demand < request.demands.size(); ++demand) {
    if (needs[demand] > 0) claim.needed_bytes[demand] = needs[demand];
  }
  if (notes[1] > 0) claim.next_due = Duration{notes[1]};
  if (const std::string_view keys = text_of(result[rows][int{Column::payload}]); !keys.empty()) {
    for (const std::string_view key : json::elements(keys))
      claim.locked_keys.push_back(json::unquote(key));
  }
  if (const std::string_view takers = text_of(result[rows][int{Column::headers}]);
      !takers.empty()) {
    read_takers(takers, began, claim);
  }

  claim.rows.reserve(rows);
  std::vector<std::int64_t> places;
  for (int at = 0; at < rows; ++at) {
    Cells cells{result, at};
    ClaimedRow& row = claim.rows.emplace_back(read_row(cells));
    row.ref.fence = request.fence;
    const std::size_t demand = integer_in(cells.text(Column::demand)) - 1;
    if (demand < request.demands.size()) row.demand = demand;
    places.push_back(integer_in(cells.text(Column::place)));
  }
  sort_for_delivery(claim.rows, places, request);
  return claim;
}

}  // namespace

Claim claim(PooledConnection& pooled, const Outbox& outbox, const ClaimRequest& request) {
  request.check_not_stopped();
  std::optional<Claim> claim =
      request.only_new ? claim_if_plain(pooled, outbox, request) : std::nullopt;
  if (!claim) claim = claim_any(pooled, outbox, request);
  // libpq's buffer grows to twice the longest row, and never shrinks.
  const auto is_long = [](const ClaimedRow& row) { return row.bytes() > std::size_t{8} << 20U; };
  if (std::ranges::any_of(claim->rows, is_long)) pooled.retire();
  return std::move(*claim);
}

bool route_keyed(PooledConnection& pooled, const Outbox& outbox, std::size_t payload_bytes) {
  const std::string route =
      fmt::format("SELECT {}.outbox_route_more({})", outbox.schema, payload_bytes);
  return pooled.execute(fmt::format(as_claim, outbox.claim_lock(), route))[0][0].as<bool>();
}

std::vector<ClaimedRow> appended(PooledConnection& pooled, const Outbox& outbox) {
  std::vector<ClaimedRow> rows;
  const pqxx::result result = pooled.execute(fmt::format(select_appended, outbox.schema));
  for (int at = 0; std::cmp_less(at, result.size()); ++at) {
    Cells cells{result, at};
    rows.push_back(read_row(cells));
  }
  return rows;
}

}  // namespace onceward::postgres
