#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "runtime/event/names.hpp"
#include "stores/d1/claim/due_sql.hpp"
#include "stores/d1/claim/lease_sql.hpp"
#include "stores/d1/claim/park_sql.hpp"
#include "stores/d1/claim/route_sql.hpp"
#include "stores/d1/claim/rows.hpp"
#include "stores/d1/outbox.hpp"
#include "stores/sqlite_dialect/parking.hpp"
#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::d1 {
namespace {

using namespace detail;

constexpr std::size_t most_lost_fences = 100;
/// D1 holds a whole reply in memory, so the demands share this.
constexpr std::size_t most_reply_payload_bytes = std::size_t{8} << 20U;

using Parameters = std::map<std::string_view, Value>;

/// Fills in the names that a statement has in braces.
std::string spelled_out(std::string_view sql, std::string_view slice) {
  static const std::string is_free =
      "(fence IS NULL OR fence NOT BETWEEN :skip_from AND :skip_to) AND NOT " +
      sqlite_dialect::is_leased(":now");
  static const std::string matches = sqlite_dialect::tag_matches("p.tag");
  static const std::string parked_lane = sqlite_dialect::parked_lane("subscriber", "event_tag");
  constexpr std::string_view bytes = "(octet_length(payload) + coalesce(octet_length(headers), 0))";
  const auto due_in = [&](std::string_view lane, std::string_view wanted) {
    return fmt::format(claim_sql::select_due, fmt::arg("lane", lane), fmt::arg("wanted", wanted),
                       fmt::arg("turn", sqlite_dialect::turn_of_row), fmt::arg("is_free", is_free),
                       fmt::arg("bytes", bytes));
  };
  static const std::string due_new = due_in("''", "true");
  static const std::string due_of_name = due_in("d.name", "true");
  static const std::string due_and_wanted =
      due_in(":subscriber", "EXISTS (SELECT 1 FROM patterns p WHERE " + matches + ")");
  return fmt::format(
      fmt::runtime(sql), fmt::arg("parked_lane", parked_lane), fmt::arg("is_free", is_free),
      fmt::arg("matches", matches), fmt::arg("row_columns", row_columns),
      fmt::arg("payload", payload_column), fmt::arg("slice", slice), fmt::arg("bytes", bytes),
      fmt::arg("turn", sqlite_dialect::turn_of_row), fmt::arg("due_new", due_new),
      fmt::arg("due_of_name", due_of_name), fmt::arg("due_and_wanted", due_and_wanted));
}

/// D1 has only numbered parameters, so this gives each `:name` its number.
Statement with_parameters(std::string_view sql, const Parameters& parameters) {
  std::string numbered;
  std::vector<std::string_view> names;
  std::vector<Value> values;
  for (std::size_t colon = 0; (colon = sql.find(':')) != std::string_view::npos;) {
    const std::size_t end = sql.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", colon + 1);
    const std::string_view name = sql.substr(colon + 1, end - colon - 1);
    const auto index = std::ranges::find(names, name) - names.begin();
    if (!name.empty() && index == std::ssize(names)) {
      names.push_back(name);
      values.push_back(parameters.at(name));
    }
    numbered += sql.substr(0, colon);
    numbered += name.empty() ? ":" : fmt::format("?{}", index + 1);
    sql.remove_prefix(end);
  }
  return Statement{numbered.append(sql), std::move(values)};
}

std::int64_t number(Fence fence) { return static_cast<std::int64_t>(fence); }

/// The batch of one claim, and how to read the answers to it.
class Plan {
 public:
  Plan(const Database& database, const ClaimRequest& request) : request_{&request} {
    const auto demanding = std::ranges::count_if(request.demands, &Demand::rows);
    common_ = {{"now", database.time()},
               {"fence", number(request.fence)},
               {"suspect", false},
               {"skip_from", number(request.skip.first)},
               {"skip_to", number(request.skip.last)},
               {"bytes", std::min(request.payload_bytes,
                                  most_reply_payload_bytes / std::max<std::size_t>(demanding, 1))}};
  }

  void undo(const std::deque<Fence>& lost) {
    std::vector<std::string> fences;
    fences.reserve(lost.size());
    for (const Fence fence : lost) fences.push_back(std::to_string(number(fence)));
    if (!fences.empty()) add(claim_sql::undo_lost, {{"fences", json_list(fences)}});
  }

  /// Gives the new rows that are due by `horizon` to their subscribers.
  void route(Timestamp horizon) {
    for (const std::string_view step : {claim_sql::reserve_positions, claim_sql::add_keys,
                                        claim_sql::copy_rows, claim_sql::move_rows}) {
      add(step, {{"now", horizon.time_since_epoch().count()}, {"bytes", request_->payload_bytes}});
    }
  }

  /// Parks what the demands do not handle, and brings back what they do.
  void park() {
    std::vector<std::string> subscribers;
    std::vector<std::string> patterns;
    std::size_t rows = 0;
    for (const Demand& demand : request_->demands) {
      if (demand.rows == 0) continue;
      subscribers.insert(subscribers.end(), demand.tags.size(), demand.subscriber);
      patterns.insert(patterns.end(), demand.tags.begin(), demand.tags.end());
      rows = std::max(rows, demand.rows);
    }
    for (const std::string_view step : std::array<std::string_view, 4>{
             sqlite_dialect::unpark_rows(), sqlite_dialect::unpark_keys(), claim_sql::park_rows,
             claim_sql::park_keys}) {
      add(step, {{"subscribers", json_list(subscribers)},
                 {"patterns", json_list(patterns)},
                 {"rows", rows},
                 {"most", std::max(rows, sqlite_dialect::parked_per_claim)}});
    }
  }

  /// `earliest` is not ahead of D1's clock.
  void lease(Timestamp earliest) {
    const std::vector<Demand>& demands = request_->demands;
    for (std::size_t demand = 0; demand < demands.size(); ++demand) {
      if (demands[demand].rows == 0) continue;
      correct_keys(demands[demand]);
      if (demands[demand].take_suspect) lease_demanded(demand, true);
      lease_demanded(demand, false);
    }
    leases_[batch_.statements().size()] = std::nullopt;
    add(claim_sql::lease_unmatched,
        {{"rows", unmatched_rows_per_claim}, {"lease_ms", request_->unmatched_lease.count()}});

    std::vector<std::string> lanes{"", "*"};
    for (const Demand& demand : demands) lanes.push_back(demand.subscriber);
    add(claim_sql::select_times,
        {{"lanes", json_list(lanes)}, {"earliest", earliest.time_since_epoch().count()}});
  }

  [[nodiscard]] const Batch& batch() const { return batch_; }

  [[nodiscard]] Claim read(std::vector<Answer>& answers) const {
    Claim claim;
    for (std::size_t at = 0; at + 1 < batch_.statements().size(); ++at) {
      std::vector<Record>& records = answers[at].records;
      const auto leased = leases_.find(at);
      if (leased == leases_.end()) {
        claim.moved = claim.moved || !records.empty();
        continue;
      }
      sort_oldest_first(records);
      for (Record& record : records) {
        if (const std::size_t bytes = record["needed_bytes"].integer(); bytes > 0) {
          std::size_t& needed = claim.needed_bytes[leased->second.value()];
          needed = std::max(needed, bytes);
          continue;
        }
        ClaimedRow& row = claim.rows.emplace_back(read_row(record));
        row.demand = leased->second;
        row.ref.fence = row.expired ? Fence{-number(request_->fence)} : request_->fence;
      }
    }
    return claim;
  }

 private:
  void correct_keys(const Demand& demand) {
    // Those that it can use, and as many again that other workers may hold.
    const std::size_t keys = 2 * demand.rows + 100;
    for (const std::string_view step : {claim_sql::delete_keys, claim_sql::correct_keys}) {
      add(step, {{"subscriber", demand.subscriber}, {"keys", keys}});
    }
  }

  void lease_demanded(std::size_t index, bool suspect) {
    const Demand& demand = request_->demands[index];
    leases_[batch_.statements().size()] = index;
    add(claim_sql::lease_demanded,
        {{"subscriber", demand.subscriber},
         {"patterns", json_list(demand.tags)},
         {"consumer", demand.consumer},
         {"rows", suspect ? 1 : demand.rows},
         {"demand_bytes",
          std::min<std::size_t>(demand.bytes, std::numeric_limits<std::int64_t>::max())},
         {"run", std::max<std::size_t>(demand.run, 1)},
         {"lease_ms", demand.lease.count()},
         {"suspect", suspect}},
        slice_of(demand.consumer.value_or("")));
  }

  /// A statement's `own` parameters win over the common ones.
  void add(std::string_view sql, Parameters own, std::string_view slice = default_slice) {
    own.insert(common_.begin(), common_.end());
    batch_.add(with_parameters(spelled_out(sql, slice), own));
  }

  const ClaimRequest* request_;
  Parameters common_;
  Batch batch_;
  /// For each statement that leases, the demand that it is for.
  std::map<std::size_t, std::optional<std::size_t>> leases_;
};

}  // namespace

Claim Claims::claim(const ClaimRequest& request) {
  request.check_not_stopped();
  std::unique_lock lock{mutex_};
  const std::deque<Fence> lost = lost_;
  lock.unlock();

  Plan plan{*database_, request};
  plan.undo(lost);
  const auto [earliest, latest] = present();
  plan.route(latest);
  plan.park();
  plan.lease(earliest);
  const auto asked = database_->env().now();
  std::vector<Answer> answers;
  try {
    answers = database_->send(plan.batch(), {.yields = true, .give_up = request.stop});
  } catch (const CommitUnknown& error) {
    // Left to expire, its leases would cost their rows an attempt. The next claim undoes them.
    lock.lock();
    if (lost_.size() < most_lost_fences) lost_.push_back(request.fence);
    const std::string_view message = error.what();
    throw Unavailable{std::string{message.substr(0, message.rfind(';'))}};
  }

  Claim claim = plan.read(answers);
  Record& times = answers.back().records.at(0);
  const Timestamp now = times["now"].time().value();
  if (const auto due = times["next_due"].time()) claim.next_due = std::max(*due - now, Duration{1});
  lock.lock();
  if (!database_->manual_time()) clock_ = {now, asked, database_->env().now()};
  std::erase_if(lost_, [&](Fence fence) { return std::ranges::count(lost, fence) > 0; });
  return claim;
}

// A row that is routed a moment early is still leased on time.
std::pair<Timestamp, Timestamp> Claims::present() {
  if (const auto manual = database_->manual_time()) return {*manual, *manual};
  std::unique_lock lock{mutex_};
  std::optional<Reading> reading = clock_;
  lock.unlock();
  if (!reading) {
    const auto asked = database_->env().now();
    reading = {database_->now(), asked, database_->env().now()};
  }
  const auto now = database_->env().now();
  return {reading->time + std::chrono::floor<Duration>(now - reading->answered) - Duration{1},
          reading->time + std::chrono::ceil<Duration>(now - reading->asked) + Duration{1}};
}

std::vector<ClaimedRow> Claims::appended() {
  const Statement select{
      fmt::format("SELECT {}, {} FROM outbox_events WHERE origin_id IS NULL ORDER BY rowid",
                  payload_column, row_columns)};
  std::vector<ClaimedRow> rows;
  for (Record& record : database_->read(select)) rows.push_back(read_row(record));
  return rows;
}

}  // namespace onceward::d1
