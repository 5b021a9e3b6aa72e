#include "tests/store/model.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

namespace onceward::test {
namespace {

using detail::Claim;
using detail::ClaimedRow;
using detail::ClaimRequest;
using detail::Demand;

template <class Patterns>
bool any_matches(const Patterns& patterns, const std::string& tag) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern.ends_with('*') ? tag.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : tag == pattern;
  });
}

void demand_that(bool holds, const std::string& otherwise) {
  if (!holds) throw Breach{otherwise};
}

bool is_skipped(std::optional<detail::Fence> fence, const ClaimRequest& request) {
  return fence && request.skip.contains(*fence);
}

void check_bounds(const ClaimRequest& request, const Claim& claim) {
  for (std::size_t at = 0; at < request.demands.size(); ++at) {
    const Demand& demand = request.demands[at];
    std::size_t rows = 0;
    std::size_t bytes = 0;
    std::size_t suspects = 0;
    std::map<std::string, std::size_t> runs;
    for (const ClaimedRow& row : claim.rows) {
      if (row.demand != at) continue;
      demand_that(++rows <= demand.rows, demand.subscriber + " got more rows than it asked for");
      bytes += row.bytes();
      demand_that(bytes <= demand.bytes, demand.subscriber + " got more bytes than it asked for");
      demand_that(!row.suspect || ++suspects == 1, demand.subscriber + " got two suspects");
      demand_that(!row.event.key || ++runs[*row.event.key] <= demand.run,
                  demand.subscriber + " got a longer run than it asked for");
    }
  }
}

}  // namespace

std::string Model::Delivery::name() const {
  return std::to_string(n) + " for " + (subscriber.empty() ? "nobody" : subscriber);
}

void Model::append(int n, const NewEvent& event) {
  const Headers& headers = event.options.headers;
  const std::size_t header_bytes = headers.empty() ? 0 : nlohmann::json(headers).dump().size();
  deliveries_.push_back({.n = n,
                         .tag = event.tag,
                         .key = event.options.key,
                         .bytes = event.payload.size() + header_bytes,
                         .due = now_ + event.options.delay,
                         .place = n});
}

// Events with a key that have failed for want of a subscription start afresh, so that none of the
// key's later events overtakes them.
void Model::subscribe(const std::string& subscriber, const std::vector<std::string>& tags) {
  std::vector<std::string> added;
  for (const std::string& tag : tags) {
    if (subscriptions_[subscriber].insert(tag).second) added.push_back(tag);
  }
  for (Delivery& each : deliveries_) {
    if (!each.subscriber.empty() || !each.key || !any_matches(added, each.tag)) continue;
    if (each.attempts > 0) each.due = now_;
    each.dead = false;
    each.leased_until.reset();
    each.fence.reset();
  }
}

void Model::unsubscribe(const std::string& subscriber) {
  std::erase_if(deliveries_, [&](const Delivery& each) {
    if (!each.subscriber.empty()) return each.subscriber == subscriber && !each.processed_at;
    return !each.dead && subscribers_of(each.tag) == std::vector{subscriber};
  });
  subscriptions_.erase(subscriber);
  paused_.erase(subscriber);
}

void Model::set_paused(const std::string& subscriber, bool paused) {
  paused_.erase(subscriber);
  if (paused) paused_.insert(subscriber);
}

void Model::note_routed(int n) {
  const Delivery* const unrouted = find(n, "");
  if (unrouted == nullptr) return;
  const Delivery event = *unrouted;
  demand_that(!event.dead && !is_running(event), event.name() + " was routed while dead or leased");
  deliveries_.erase(deliveries_.begin() + (unrouted - deliveries_.data()));
  // Attempts that were made for want of a subscription are nobody's.
  for (const std::string& subscriber : subscribers_of(event.tag)) {
    if (event.key) keep_running_first(subscriber, *event.key, n);
    deliveries_.push_back({.n = n,
                           .tag = event.tag,
                           .key = event.key,
                           .bytes = event.bytes,
                           .due = event.due,
                           .subscriber = subscriber,
                           .place = n,
                           .unmatched_fence = event.unmatched_fence});
  }
}

// An event that joins a line late goes before the later ones, but not before a run that has begun.
void Model::keep_running_first(const std::string& subscriber, const std::string& key, int place) {
  std::vector<Delivery*> line;
  for (Delivery& each : deliveries_) {
    if (each.key == key && each.subscriber == subscriber && !each.processed_at)
      line.push_back(&each);
  }
  std::ranges::sort(line, {}, &Delivery::place);
  if (line.empty() || !is_running(*line.front())) return;
  while (!is_running(*line.back())) line.pop_back();
  if (line.back()->place < place) return;
  constexpr int before_all_events = 1'000'000;
  for (Delivery* each : line) each->place = std::min(each->place, each->n - before_all_events);
}

void Model::note_claim(const ClaimRequest& request, const Claim& claim) {
  check_bounds(request, claim);
  for (std::size_t at = 0; at < claim.rows.size(); ++at) check_and_lease(request, claim, at);
  // Any other claim may leave rows, as its caller asks again.
  if (claim.rows.empty() && !claim.moved && !request.only_new && request.cursor.empty()) {
    check_nothing_is_left(request, claim);
  }
}

Model::Obstacle Model::obstacle_to(const Delivery& delivery, const ClaimRequest& request,
                                   const Demand* demand) const {
  if (delivery.processed_at || delivery.dead) return "it is finished";
  if (is_running(delivery)) return "it is leased";
  if (!delivery.reclaimed && is_skipped(delivery.fence, request)) return "it is to be skipped";
  if (request.only_new && delivery.key) return "it has a key";
  if (demand == nullptr) {
    return subscribers_of(delivery.tag).empty() ? Obstacle{} : "a subscription matches it";
  }
  if (paused_.contains(demand->subscriber)) return "its subscriber is paused";
  if (!any_matches(demand->tags, delivery.tag)) return "the worker does not handle its tag";
  if (delivery.suspect && !demand->take_suspect) return "it is a suspect";
  return {};
}

void Model::check_and_lease(const ClaimRequest& request, const Claim& claim, std::size_t at) {
  const ClaimedRow& row = claim.rows[at];
  const Demand* const demand = row.demand ? &request.demands.at(*row.demand) : nullptr;
  Delivery* const delivery = find(number_of(row), demand != nullptr ? demand->subscriber : "");
  demand_that(delivery != nullptr,
              std::to_string(number_of(row)) + " went to the wrong subscriber");
  const auto unless = [&](bool holds, const std::string& cause) {
    demand_that(holds, delivery->name() + " was claimed, but " + cause);
  };
  const Obstacle obstacle = obstacle_to(*delivery, request, demand);
  unless(!obstacle, obstacle.value_or(""));
  unless(delivery->due <= now_, "it is not due");

  if (demand != nullptr) {
    const std::vector<const Delivery*> ahead = ahead_of(*delivery, demand->subscriber);
    std::vector<ClaimedRow> earlier;
    std::ranges::copy_if(std::span{claim.rows}.first(at), std::back_inserter(earlier),
                         [&](const ClaimedRow& other) { return other.demand == row.demand; });
    unless(ahead.size() <= earlier.size(), "an earlier row of its key is unfinished");
    for (const ClaimedRow& before : std::span{earlier}.last(ahead.size())) {
      unless(std::ranges::count(ahead, number_of(before), &Delivery::n) == 1,
             "the unfinished earlier rows of its key do not come just before it");
      unless(before.expired == row.expired,
             "its run has rows that are to run and rows that are not");
      unless(!before.suspect && !row.suspect, "its run has more than a suspect");
    }
  }

  // A lease that ran out is handed over to be settled as a crash, which is no new attempt.
  const bool expired = demand != nullptr && delivery->leased_until;
  if (!expired) ++delivery->attempts;
  unless(row.expired == expired, "is wrong about its last lease");
  unless(row.event.attempt == delivery->attempts,
         "for attempt " + std::to_string(row.event.attempt));
  unless(row.suspect == delivery->suspect && row.expiries == delivery->expiries &&
             row.put_offs == delivery->put_offs,
         "is wrong about its earlier attempts");
  unless(row.event.tag == delivery->tag && row.event.key == delivery->key,
         "with another tag or key");
  unless(row.bytes() == delivery->bytes, "with another size");
  delivery->leased_until = now_ + (demand != nullptr ? demand->lease : request.unmatched_lease);
  delivery->fence = request.fence;
  if (demand == nullptr) delivery->unmatched_fence = request.fence;
  delivery->reclaimed = expired;
}

bool Model::may_be_left(const Delivery& delivery, const ClaimRequest& request) {
  // A store may count as a row's last attempt a lease that gave its subscriber none.
  return is_skipped(delivery.fence, request) || is_skipped(delivery.unmatched_fence, request);
}

void Model::check_nothing_is_left(const ClaimRequest& request, const Claim& claim) const {
  const auto check = [&](const Delivery& delivery, const Demand* demand) {
    if (obstacle_to(delivery, request, demand) || may_be_left(delivery, request)) return;
    demand_that(delivery.due > now_, delivery.name() + " is ready, but the claim did nothing");
    demand_that(delivery.suspect || claim.next_due.value_or(Duration::max()) <= delivery.due - now_,
                delivery.name() + " is due before the claim says that any row is");
  };
  for (std::size_t at = 0; at < request.demands.size(); ++at) {
    const Demand& demand = request.demands[at];
    if (demand.rows == 0 || paused_.contains(demand.subscriber)) continue;
    if (const auto needed = claim.needed_bytes.find(at); needed != claim.needed_bytes.end()) {
      const auto is_cause = [&](const Delivery& each) {
        return each.bytes == needed->second && each.bytes > demand.bytes && each.due <= now_ &&
               is_for(each, demand.subscriber) && !obstacle_to(each, request, &demand);
      };
      demand_that(std::ranges::any_of(deliveries_, is_cause),
                  demand.subscriber + " is told to wait for bytes that no row needs");
      continue;
    }
    for (const Delivery& each : deliveries_) {
      if (each.subscriber.empty()) check(each, nullptr);
      if (is_for(each, demand.subscriber) && ahead_of(each, demand.subscriber).empty())
        check(each, &demand);
    }
  }
}

bool Model::settle(int n, const std::string& subscriber, detail::Fence claim,
                   const detail::Settlement& settlement) {
  using enum detail::Settlement::Action;
  Delivery* const row = find(n, subscriber);
  if (row == nullptr || !row->leased_until || row->fence != claim) return false;
  const detail::Settlement::Action action = settlement.action;
  row->leased_until.reset();
  if (action == processed) row->processed_at = now_;
  row->dead = action == dead;
  if (action == retry || action == postpone) row->due = now_ + settlement.delay;
  if (action == release || action == recover) row->fence.reset();
  if (action != release) row->expiries = action == recover ? row->expiries + 1 : 0;
  if (settlement.refund && row->attempts > 0) --row->attempts;
  row->suspect = settlement.suspect;
  row->put_offs = settlement.put_offs;
  return true;
}

void Model::requeue(int n, Requeue how) {
  for (Delivery& each : deliveries_) {
    if (each.n != n || !each.dead) continue;
    each.dead = false;
    each.attempts = 0;
    if (how == Requeue::by_sql) continue;
    each.due = now_;
    each.fence.reset();
    each.put_offs = 0;
  }
}

void Model::discard(int n) {
  std::erase_if(deliveries_, [&](const Delivery& each) { return each.n == n && each.dead; });
}

std::vector<int> Model::dead_letters() const {
  std::set<int> numbers;
  for (const Delivery& each : deliveries_) {
    if (each.dead) numbers.insert(each.n);
  }
  return {numbers.begin(), numbers.end()};
}

std::size_t Model::clean(Duration retention) {
  return std::erase_if(deliveries_, [&](const Delivery& each) {
    return each.processed_at && *each.processed_at + retention < now_;
  });
}

bool Model::all_processed() const {
  return std::ranges::all_of(deliveries_,
                             [](const Delivery& each) { return each.processed_at.has_value(); });
}

std::multiset<Row> Model::rows() const {
  std::multiset<Row> rows;
  for (const Delivery& each : deliveries_) {
    const char* const state = each.processed_at  ? "processed"
                              : each.dead        ? "dead"
                              : is_running(each) ? "running"
                                                 : "pending";
    rows.insert({std::to_string(each.n), each.subscriber, std::to_string(each.attempts), state});
  }
  return rows;
}

std::vector<std::string> Model::subscribers_of(const std::string& tag) const {
  std::vector<std::string> names;
  for (const auto& [name, patterns] : subscriptions_) {
    if (any_matches(patterns, tag)) names.push_back(name);
  }
  return names;
}

bool Model::is_running(const Delivery& delivery) const { return delivery.leased_until > now_; }

bool Model::is_for(const Delivery& delivery, const std::string& subscriber) const {
  if (!delivery.subscriber.empty()) return delivery.subscriber == subscriber;
  return std::ranges::count(subscribers_of(delivery.tag), subscriber) > 0;
}

std::vector<const Model::Delivery*> Model::ahead_of(const Delivery& delivery,
                                                    const std::string& subscriber) const {
  std::vector<const Delivery*> ahead;
  for (const Delivery& each : deliveries_) {
    if (delivery.key && each.key == delivery.key && each.place < delivery.place &&
        !each.processed_at && is_for(each, subscriber)) {
      ahead.push_back(&each);
    }
  }
  return ahead;
}

Model::Delivery* Model::find(int n, const std::string& subscriber) {
  const auto found = std::ranges::find_if(deliveries_, [&](const Delivery& each) {
    return each.n == n && each.subscriber == subscriber;
  });
  return found == deliveries_.end() ? nullptr : &*found;
}

}  // namespace onceward::test
