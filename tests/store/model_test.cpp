// Random steps on a real store, each checked against the model.

#include "tests/store/model.hpp"

#include <rapidcheck.h>
#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <cstdlib>
#include <onceward/operations.hpp>
#include <sstream>

#include "runtime/store/upkeep_backend.hpp"
#include "runtime/transaction/store_core.hpp"
#include "tests/store/dice.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using detail::Claim;
using detail::ClaimedRow;
using detail::ClaimRequest;
using detail::Demand;
using detail::Fence;
using detail::Settlement;
using Action = Settlement::Action;

// The clock moves in whole minutes and these are not, so that nothing ends exactly now.
constexpr Duration lease = 90s;
constexpr Duration delay = 150s;
constexpr Duration retention = 210s;

const Row subscribers{"audit", "billing", "crm"};
const Row event_tags{"order.placed", "order.placed", "order.paid", "order.paid", "mail"};
const Rows tag_lists{{"*"}, {"order.*"}, {"order.paid"}, {"order.placed", "mail"}, {"mail"}};

/// Applies each step to a new store and to the model, and throws where they differ.
class Comparison {
 public:
  Comparison(StoreKind kind, bool has_groups) : box_{kind}, has_groups_{has_groups} {
    box_.store.set_retention({.processed = retention});
    subscribe_to("audit", {"order.*"});
    subscribe_to("billing", {"order.paid"});
    for (const Row& names : Rows{subscribers, {"billing", "audit"}, {"audit"}}) {
      ClaimRequest& worker = workers_.emplace_back(ClaimRequest{.unmatched_lease = lease});
      for (const std::string& name : names) {
        worker.demands.push_back({.subscriber = name, .tags = {"*"}, .lease = lease});
      }
    }
    workers_.back().demands.front().tags = {"order.paid"};
  }

  /// Every number is a step, so that any shrunk list of them is a valid run.
  void step(std::size_t seed) {
    dice_ = Dice{seed};
    using C = Comparison;
    const auto operate = dice_.among({&C::subscribe, &C::subscribe, &C::unsubscribe, &C::pause,
                                      &C::pause, &C::deploy, &C::deploy, &C::clean});
    (this->*dice_.among({&C::append, &C::append, &C::append, &C::claim, &C::claim, &C::claim,
                         &C::exhaust, &C::settle, &C::settle, &C::settle, &C::settle, &C::finish,
                         &C::advance, &C::mend, operate, operate}))();
    compare_rows();
  }

  /// With every obstacle removed, all must end processed.
  void converge() {
    RC_LOG() << "converge\n";
    for (const std::string& name : subscribers) {
      subscribe_to(name, {"*"});
      set_paused(name, false);
    }
    for (const int n : model_.dead_letters()) requeue(n, Model::Requeue::by_operations);
    advance_by(3min);
    ClaimRequest request{.unmatched_lease = lease, .payload_bytes = limits::payload_bytes};
    for (const std::string& name : subscribers) {
      request.demands.push_back({.subscriber = name,
                                 .tags = {"*"},
                                 .lease = lease,
                                 .rows = 100,
                                 .run = 100,
                                 .take_suspect = true});
    }
    for (held_.clear(); claim_all(request), !held_.empty(); held_.clear()) {
      std::vector<Settlement> settlements;
      settlements.reserve(held_.size());
      for (const Held& held : held_)
        settlements.push_back(note_settlement(held, {.ref = held.row.ref}));
      backend_.settle(settlements);
    }
    compare_rows();
    RC_ASSERT(model_.all_processed());
  }

 private:
  struct Held {
    std::string subscriber;  ///< Empty if no subscription matched.
    Fence claim;
    ClaimedRow row;
  };

  void append() {
    std::vector<NewEvent> events(1 + dice_.roll(3));
    for (int n = static_cast<int>(ids_.size()); NewEvent & event : events) {
      const std::string key = dice_.among({"", "", "a", "a", "a", "b", "c"});
      event = {dice_.among(event_tags),
               std::to_string(n) + std::string(dice_.among({0, 0, 40}), ' '),
               {.delay = dice_.one_in(8) ? delay : 0s}};
      if (dice_.one_in(5)) event.options.headers = {{"header", "of 24 bytes"}};
      if (!key.empty()) event.options.key = key;
      if (has_groups_ && !dice_.one_in(3)) event.options.group = dice_.among({"g", "h"});
      RC_LOG() << fmt::format("append {}: {}, key '{}', group '{}', {} bytes, after {}\n", n,
                              event.tag, key, event.options.group.value_or(""),
                              event.payload.size(), format_duration(event.options.delay));
      model_.append(n++, event);
    }
    for (const Appended& each :
         box_.store.transact([&](Transaction& tx) { return tx.append_all(events); })) {
      ids_.push_back(each.id);
    }
  }

  /// One of the workers, with a new choice of all that a relay decides for each claim.
  ClaimRequest& any_worker() {
    ClaimRequest& request = workers_.at(dice_.roll(workers_.size()));
    for (Demand& demand : request.demands) {
      demand.rows = dice_.among({0, 1, 2, 3, 5, 30});
      demand.keys = dice_.among({1, 2, 10});
      demand.run = dice_.among({1, 2, 10});
      demand.bytes = dice_.one_in(3) ? dice_.among<std::size_t>({10, 50, 100}) : Demand{}.bytes;
      demand.take_suspect = !dice_.one_in(3);
    }
    request.payload_bytes = dice_.one_in(4) ? 50 : limits::payload_bytes;
    request.route_ahead = dice_.among({0, 0, 2, 100});
    request.skip = {};
    if (dice_.one_in(4)) request.skip = {Fence{std::max(1, last_fence_ - 10)}, Fence{last_fence_}};
    request.only_new = false;
    return request;
  }

  void claim() {
    ClaimRequest& request = any_worker();
    const bool partial = backend_.tuning().partial_claims;
    request.only_new = dice_.one_in(4) && partial;
    if (dice_.one_in(3) || !partial) request.cursor.clear();
    request.cursor = claim_once(request).cursor;
  }

  void exhaust() { claim_all(any_worker()); }

  /// Claims from the oldest row until a claim does nothing, at which the model demands that nothing
  /// is left.
  void claim_all(ClaimRequest request) {
    request.cursor.clear();
    for (int claims = 0; claims < 1000; ++claims) {
      const Claim claim = claim_once(request);
      if (claim.rows.empty() && !claim.moved) return;
    }
    throw Breach{"the claims never come to an end"};
  }

  Claim claim_once(ClaimRequest request) {
    request.fence = Fence{++last_fence_};
    log(request);
    Claim claim = backend_.claim(request);
    for (const ClaimedRow& row : claim.rows) {
      held_.push_back(
          {row.demand ? request.demands.at(*row.demand).subscriber : "", request.fence, row});
      RC_LOG() << fmt::format("  got {} for '{}'\n", Model::number_of(row),
                              held_.back().subscriber);
      RC_ASSERT(row.event.id == ids_.at(Model::number_of(row)));
    }
    note_routing();
    model_.note_claim(request, claim);
    return claim;
  }

  static void log(const ClaimRequest& request) {
    const auto number = [](Fence fence) { return static_cast<std::int64_t>(fence); };
    RC_LOG() << fmt::format(
        "claim {}: {} bytes, route_ahead {}, only_new {}, skip {} to {}, cursor '{}'\n",
        number(request.fence), request.payload_bytes, request.route_ahead, request.only_new,
        number(request.skip.first), number(request.skip.last), request.cursor);
    for (const Demand& demand : request.demands) {
      RC_LOG() << fmt::format("  {} of {}: rows {}, keys {}, run {}, take_suspect {}, bytes {}\n",
                              demand.subscriber, fmt::join(demand.tags, " "), demand.rows,
                              demand.keys, demand.run, demand.take_suspect, demand.bytes);
    }
  }

  /// Some rows stay held after their settle, to be settled again or under a stale fence.
  Held take_held() {
    // Mostly the oldest, as a relay does, so that keys move on.
    const auto place =
        held_.begin() + static_cast<std::ptrdiff_t>(dice_.one_in(2) ? 0 : dice_.roll(held_.size()));
    Held held = *place;
    if (!dice_.one_in(6)) held_.erase(place);
    return held;
  }

  Settlement any_settlement(const Held& held) {
    using enum Action;
    const Action action = held.subscriber.empty()
                              ? dice_.among({retry, retry, dead})
                              : dice_.among({processed, processed, processed, retry, dead, postpone,
                                             release, recover});
    if (action == processed) return {.ref = held.row.ref};
    const bool had_no_attempt = action == postpone || action == release;
    return {.ref = held.row.ref,
            .action = action,
            .delay = dice_.one_in(3) ? delay : 0s,
            .error = had_no_attempt ? "" : "it failed",
            .suspect = !held.subscriber.empty() &&
                       dice_.one_in(had_no_attempt || action == recover ? 2 : 8),
            .refund = had_no_attempt || (action == recover && dice_.one_in(2)),
            .put_offs = had_no_attempt ? static_cast<int>(dice_.roll(3)) : 0};
  }

  Settlement note_settlement(const Held& held, Settlement settlement) {
    const int n = Model::number_of(held.row);
    RC_LOG() << fmt::format("settle {} for '{}' of claim {}: {} after {}, suspect {}, refund {}\n",
                            n, held.subscriber, static_cast<std::int64_t>(held.claim),
                            to_string(settlement.action), format_duration(settlement.delay),
                            settlement.suspect, settlement.refund);
    model_.settle(n, held.subscriber, held.claim, settlement);
    return settlement;
  }

  void settle() {
    std::vector<Settlement> batch;
    for (std::size_t left = 1 + dice_.roll(5); left > 0 && !held_.empty(); --left) {
      const Held held = take_held();
      const auto is_same = [&](const Settlement& other) { return other.ref.id == held.row.ref.id; };
      if (std::ranges::none_of(batch, is_same))
        batch.push_back(note_settlement(held, any_settlement(held)));
    }
    if (!batch.empty()) backend_.settle(batch);
  }

  /// Settles in a handler's transaction, which must not commit under a stale fence.
  void finish() {
    if (held_.empty()) return;
    const Held held = take_held();
    if (held.subscriber.empty()) return;
    const int n = Model::number_of(held.row);
    RC_LOG() << fmt::format("finish {} for '{}' of claim {}\n", n, held.subscriber,
                            static_cast<std::int64_t>(held.claim));
    bool committed = true;
    try {
      const std::stop_source deadline;
      const auto session = backend_.begin({.abort = deadline.get_token()});
      session->must_finish({&held.row.ref, 1}, detail::Session::Finish::processed);
      session->commit();
    } catch (const detail::TakenOver&) {
      committed = false;
    }
    const bool may_commit = model_.settle(n, held.subscriber, held.claim, {.ref = held.row.ref});
    RC_ASSERT(committed == may_commit);
  }

  void advance() { advance_by(dice_.among({1min, 1min, 2min, 3min})); }

  void advance_by(Duration time) {
    RC_LOG() << "advance " << format_duration(time) << '\n';
    clock_.advance(time);
    model_.advance(time);
  }

  void mend() {
    const std::vector<int> dead = model_.dead_letters();
    if (dead.empty()) return;
    const int n = dice_.among(dead);
    if (!dice_.one_in(3))
      return requeue(n, dice_.among({Model::Requeue::by_sql, Model::Requeue::by_operations}));
    RC_LOG() << "discard " << n << '\n';
    box_.db.sql("DELETE FROM outbox_events" + dead_letters_of(n));
    model_.discard(n);
  }

  void requeue(int n, Model::Requeue how) {
    const bool by_sql = how == Model::Requeue::by_sql;
    RC_LOG() << "requeue " << n << (by_sql ? " by SQL\n" : "\n");
    if (by_sql) {
      box_.db.sql("UPDATE outbox_events SET failed_at = NULL, attempts = 0" + dead_letters_of(n));
    } else {
      operations_.requeue({.ids = {ids_.at(n)}});
    }
    model_.requeue(n, how);
  }

  [[nodiscard]] std::string dead_letters_of(int n) const {
    return " WHERE failed_at IS NOT NULL AND " + literal(ids_.at(n).str()) + " IN (id, origin_id)";
  }

  void subscribe() {
    const std::string name = dice_.among(subscribers);
    subscribe_to(name, dice_.among(tag_lists));
  }

  void subscribe_to(const std::string& name, const Row& tags) {
    RC_LOG() << fmt::format("subscribe {} to {}\n", name, fmt::join(tags, " "));
    operations_.subscribe(name, tags);
    model_.subscribe(name, tags);
    note_routing();
  }

  /// A tag is retired by subscribing again without it.
  void unsubscribe() {
    const std::string name = dice_.among(subscribers);
    if (!model_.is_subscribed(name)) return;
    RC_LOG() << "unsubscribe " << name << '\n';
    operations_.unsubscribe(name, OnBacklog::discard);
    model_.unsubscribe(name);
    if (dice_.one_in(2)) subscribe_to(name, dice_.among(tag_lists));
  }

  void pause() {
    const std::string name = dice_.among(subscribers);
    if (model_.is_subscribed(name)) set_paused(name, dice_.one_in(2));
  }

  void set_paused(const std::string& name, bool paused) {
    RC_LOG() << (paused ? "pause " : "resume ") << name << '\n';
    paused ? operations_.pause(name) : operations_.resume(name);
    model_.set_paused(name, paused);
  }

  /// A worker starts again, with other handlers.
  void deploy() {
    ClaimRequest& worker = workers_.at(dice_.roll(workers_.size()));
    for (Demand& demand : worker.demands)
      demand.tags = dice_.one_in(2) ? Row{"*"} : dice_.among(tag_lists);
    worker.cursor.clear();
  }

  void clean() {
    RC_LOG() << "clean\n";
    const auto expected = static_cast<std::int64_t>(model_.clean(retention));
    const std::int64_t cleaned = box_.store.cleanup().events;
    RC_ASSERT(cleaned == expected);
  }

  void note_routing() {
    std::set<int> routed;
    for (const std::string& payload :
         box_.db.column("SELECT payload FROM outbox_events WHERE subscriber IS NOT NULL")) {
      routed.insert(std::stoi(payload));
    }
    for (const int n : routed) model_.note_routed(n);
  }

  void compare_rows() const {
    RC_ASSERT(backend_.upkeep().drift(detail::Depth::all_rows).empty());
    const Rows rows = box_.db.sql(fmt::format(R"(
      SELECT trim(payload), coalesce(subscriber, ''), attempts,
        CASE WHEN processed_at IS NOT NULL THEN 'processed' WHEN failed_at IS NOT NULL THEN 'dead'
             WHEN claimed_until > {} THEN 'running' ELSE 'pending' END
      FROM outbox_events)",
                                              clock_.now().time_since_epoch().count()));
    const std::multiset<Row> stored{rows.begin(), rows.end()};
    const std::multiset<Row> expected = model_.rows();
    Rows unexpected;
    Rows missing;
    std::ranges::set_difference(stored, expected, std::back_inserter(unexpected));
    std::ranges::set_difference(expected, stored, std::back_inserter(missing));
    if (stored != expected)
      throw Breach{fmt::format("the store has {} in place of {}", unexpected, missing)};
  }

  Outbox box_;
  testing::ManualClock clock_{box_.store};
  detail::Backend& backend_ = detail::Access::core(box_.store)->backend();
  Operations operations_{box_.store};
  Model model_;
  std::vector<ClaimRequest> workers_;  ///< What each last asked for, and its cursor.
  std::vector<EventId> ids_;
  std::vector<Held> held_;
  int last_fence_ = 0;
  Dice dice_{0};
  bool has_groups_;
};

TEST_CASE(
    "any sequence of claims, settles, repairs and changes of subscribers keeps the contract") {
  ON_EACH_STORE(kind);
  const auto property = [&] {
    const auto seed =
        rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 1'000'000'000)));
    const auto seeds = *rc::gen::container<std::vector<int>>(seed);
    Comparison comparison{kind, *rc::gen::element(false, true)};
    for (const int each : seeds) comparison.step(each);
    comparison.converge();
  };

  // RC_PARAMS, as in "seed=7 max_success=1000 max_size=200", takes the place of the quick, fixed
  // run.
  rc::detail::TestParams params = rc::detail::configuration().testParams;
  if (std::getenv("RC_PARAMS") == nullptr) {
    params.seed = 1;
    // On D1 each step takes several requests.
    params.maxSuccess = kind == StoreKind::d1 ? 6 : kind == StoreKind::postgres ? 25 : 50;
    params.maxSize = 200;
  }
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  INFO(report.str());
  CHECK(result.is<rc::detail::SuccessResult>());
}

}  // namespace
}  // namespace onceward::test
