// Workers that claim and settle at the same time, which on PostgreSQL do not take turns.

#include <spdlog/fmt/fmt.h>

#include <map>
#include <mutex>
#include <onceward/operations.hpp>
#include <set>

#include "runtime/transaction/store_core.hpp"
#include "tests/store/dice.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Knows who holds which row. Workers tell it of a row after they get it, and before they give it
/// up, so it never takes a row to be held that is not. Thread-safe.
class Referee {
 public:
  /// An event's number, and a subscriber.
  using Delivery = std::pair<int, std::string>;

  /// Before the append. A key's events are appended by one thread, in the order of their numbers.
  void expect(const Delivery& delivery, const std::optional<std::string>& key) {
    const std::scoped_lock lock{mutex_};
    unfinished_[delivery] = key;
  }

  void note_claim(const std::vector<Delivery>& claimed) {
    const std::scoped_lock lock{mutex_};
    std::set<Delivery> before;
    for (const Delivery& delivery : claimed) {
      const auto own = unfinished_.find(delivery);
      if (own == unfinished_.end())
        return blame(delivery, "is not the subscriber's, or is processed");
      if (!held_.insert(delivery).second) blame(delivery, "was leased twice");
      for (auto earlier = unfinished_.begin(); earlier != own; ++earlier) {
        const bool in_line = own->second && earlier->second == own->second &&
                             earlier->first.second == delivery.second;
        if (in_line && !before.contains(earlier->first))
          blame(delivery, "overtook its key's earlier row");
      }
      before.insert(delivery);
    }
  }

  void give_up(const Delivery& delivery, bool processed) {
    const std::scoped_lock lock{mutex_};
    held_.erase(delivery);
    if (processed) unfinished_.erase(delivery);
  }

  [[nodiscard]] std::size_t unfinished() const {
    const std::scoped_lock lock{mutex_};
    return unfinished_.size();
  }

  const Journal<std::string> breaches;

 private:
  void blame(const Delivery& delivery, std::string_view what) const {
    breaches.add(fmt::format("{} for {} {}", delivery.first, delivery.second, what));
  }

  mutable std::mutex mutex_;
  std::map<Delivery, std::optional<std::string>> unfinished_;  ///< With their keys.
  std::set<Delivery> held_;
};

/// Claims as a relay might, and ends each lease in any way, a crash included.
class RacingWorker {
 public:
  RacingWorker(const TestDatabase& db, Referee& referee, int index, std::size_t seed,
               const Row& tags)
      : store_{db.open()},
        db_{db.connect()},
        referee_{&referee},
        dice_{seed},
        last_fence_{index * 1'000'000} {
    for (const char* name : {"all", "paid"}) {
      request_.demands.push_back({.subscriber = name, .tags = tags, .lease = 10min});
    }
  }

  /// Says whether there was anything to do.
  bool work() {
    const detail::Claim claim = claim_any();
    std::vector<Referee::Delivery> deliveries;
    deliveries.reserve(claim.rows.size());
    for (const detail::ClaimedRow& row : claim.rows) {
      deliveries.emplace_back(std::stoi(row.event.payload),
                              request_.demands.at(row.demand.value()).subscriber);
    }
    referee_->note_claim(deliveries);
    if (claim.rows.empty()) return claim.moved;
    dice_.one_in(12) ? crash(deliveries) : settle(claim.rows, deliveries);
    return true;
  }

 private:
  detail::Backend& backend() { return detail::Access::core(store_)->backend(); }

  detail::Claim claim_any() {
    for (detail::Demand& demand : request_.demands) {
      demand.rows = dice_.among({0, 1, 4, 12});
      demand.keys = dice_.among({1, 3});
      demand.run = dice_.among({1, 3, 10});
      demand.take_suspect = dice_.one_in(2);
    }
    request_.route_ahead = dice_.among({0, 20});
    request_.only_new = dice_.one_in(5);
    if (dice_.one_in(3)) request_.cursor.clear();
    request_.fence = detail::Fence{++last_fence_};
    detail::Claim claim = backend().claim(request_);
    request_.cursor = claim.cursor;
    return claim;
  }

  void crash(const std::vector<Referee::Delivery>& deliveries) {
    for (const Referee::Delivery& each : deliveries) referee_->give_up(each, false);
    db_.sql(
        fmt::format("UPDATE outbox_events SET claimed_until = 1 WHERE fence = {}", last_fence_));
  }

  void settle(const std::vector<detail::ClaimedRow>& rows,
              const std::vector<Referee::Delivery>& deliveries) {
    using enum detail::Settlement::Action;
    std::vector<detail::Settlement> settlements;
    std::set<std::pair<std::size_t, std::string>> broken_runs;
    bool any_dead = false;
    for (std::size_t at = 0; const detail::ClaimedRow& row : rows) {
      const std::pair run{*row.demand, row.event.key.value_or("")};
      auto action = dice_.one_in(6) ? dice_.among({retry, postpone, release, dead}) : processed;
      if (broken_runs.contains(run)) action = release;
      if (row.expired) action = recover;
      if (action != processed && row.event.key) broken_runs.insert(run);
      any_dead |= action == dead;
      settlements.push_back(
          {.ref = row.ref, .action = action, .suspect = row.expired && dice_.one_in(3)});
      referee_->give_up(deliveries[at++], action == processed);
    }
    backend().settle(settlements);
    if (any_dead) Operations{store_}.requeue({});
  }

  Store store_;
  Connection db_;
  Referee* referee_;
  Dice dice_;
  std::int64_t last_fence_;
  detail::ClaimRequest request_{.unmatched_lease = 10min, .payload_bytes = limits::payload_bytes};
};

void produce(const Store& store, Referee& referee, int producer, int events, bool has_groups,
             Dice dice) {
  for (int made = 0; made < events;) {
    std::vector<NewEvent> batch;
    for (std::size_t left = 1 + dice.roll(5); left > 0; --left) {
      const int n = producer * 1'000'000 + made++;
      NewEvent& event =
          batch.emplace_back(NewEvent{dice.among({"placed", "paid"}), std::to_string(n)});
      if (!dice.one_in(3)) event.options.key = fmt::format("{}-{}", producer, dice.roll(4));
      if (has_groups && !dice.one_in(4)) event.options.group = dice.among({"g", "h", "i"});
      referee.expect({n, "all"}, event.options.key);
      if (event.tag == "paid") referee.expect({n, "paid"}, event.options.key);
    }
    store.transact([&](Transaction& tx) { tx.append_all(batch); });
  }
}

TEST_CASE("workers that race on PostgreSQL lease no row twice, keep each key in order, and end") {
  const std::size_t seed = GENERATE(1, 2, 3, 4);
  CAPTURE(seed);
  constexpr int producers = 2;
  constexpr int workers = 5;
  Outbox box{StoreKind::postgres};
  Operations{box.store}.subscribe("all", {"*"});
  Operations{box.store}.subscribe("paid", {"paid"});
  if (seed == 4) Operations{box.store}.limit("all", {.each_group = {.max_running = 5}});
  Referee referee;
  const Counter produced;
  const auto is_over = [&] {
    return (produced.count() == producers && referee.unfinished() == 0) ||
           referee.breaches.size() > 0;
  };

  race(producers + workers, [&](int thread) {
    if (thread < producers) {
      produce(box.store, referee, thread, 400, seed > 2, Dice{100 * seed + thread});
      produced.add();
      return;
    }
    RacingWorker worker{
        box.db, referee, thread, 100 * seed + thread, {thread == producers ? "paid" : "*"}};
    std::ignore = eventually([&] {
      while (!is_over() && worker.work()) continue;
      return is_over();
    });
  });

  CAPTURE(referee.breaches.entries());
  REQUIRE(referee.breaches.size() == 0);
  CHECK(referee.unfinished() == 0);
  CHECK(box.db.count("outbox_events WHERE processed_at IS NULL") == 0);
}

}  // namespace
}  // namespace onceward::test
