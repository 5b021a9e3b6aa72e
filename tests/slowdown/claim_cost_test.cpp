// What a claim and its settle cost does not depend on what else the table holds.

#include <algorithm>
#include <array>
#include <onceward/operations.hpp>

#include "meter.hpp"
#include "rows.hpp"
#include "runtime/delivery/claim_planner.hpp"
#include "runtime/operations/subscribers/subscribing.hpp"
#include "runtime/transaction/store_core.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using Action = detail::Settlement::Action;

constexpr int round_rows = 100;
constexpr const char* far_ahead = "9000000000000";

/// Claims and settles `Ping` events by hand, as a relay would, and counts what that costs.
struct Bench {
  explicit Bench(StoreKind kind, const std::vector<std::string>& subscribers = {"worker"})
      : box{kind} {
    // A vacuum or an analysis at a moment of the server's choice would change the counts.
    if (kind == StoreKind::postgres) {
      box.db.sql(
          "ALTER TABLE outbox_events SET (autovacuum_enabled = off);"
          "ALTER TABLE outbox_keys SET (autovacuum_enabled = off)");
    }
    for (const std::string& name : subscribers) {
      Operations{box.store}.subscribe(name, {"Ping"});
      request.demands.push_back({name, {"Ping"}, 1h, round_rows, 10, 10});
      request.demands.back().take_suspect = true;
    }
  }

  [[nodiscard]] detail::Backend& backend() const {
    return detail::Access::core(box.store)->backend();
  }

  detail::Claim claim() {
    request.fence = detail::Fence{++fences};
    detail::Claim claimed = backend().claim(request);
    request.cursor = claimed.cursor;
    return claimed;
  }

  void settle(const detail::Claim& claimed, Action action = Action::processed) const {
    std::vector<detail::Settlement> settlements;
    settlements.reserve(claimed.rows.size());
    for (const detail::ClaimedRow& row : claimed.rows) settlements.push_back({row.ref, action});
    backend().settle(settlements);
  }

  void settle_with_effect(const detail::ClaimedRow& row) const {
    const std::stop_source abort;
    const auto session = backend().begin({.abort = abort.get_token()});
    session->must_finish({&row.ref, 1}, detail::Session::Finish::processed);
    session->commit();
  }

  /// Claims from the oldest row until `rows` are processed.
  void deliver(std::size_t rows) {
    for (request.cursor.clear(); rows > 0;) {
      const detail::Claim claimed = claim();
      REQUIRE((claimed.moved || !claimed.rows.empty()));
      REQUIRE(claimed.rows.size() <= rows);
      settle(claimed);
      rows -= claimed.rows.size();
    }
  }

  /// Claims until nothing is left to route or to deliver.
  void exhaust() {
    request.route_ahead = 1000;
    request.cursor.clear();
    for (detail::Claim claimed; (claimed = claim()).moved || !claimed.rows.empty();)
      settle(claimed);
    request.route_ahead = 0;
  }

  void vacuum() const {
    if (box.db.kind() == StoreKind::postgres) box.db.sql("VACUUM (INDEX_CLEANUP ON)");
  }

  template <class Work>
  std::int64_t cost_of(const Work& work) {
    meter.lap(box.db);
    work();
    const std::int64_t cost = meter.lap(box.db);
    REQUIRE(cost > 0);
    return cost;
  }

  /// Of delivering one claim's worth of new events.
  std::int64_t cost_of_round(const Shape& shape = {}) {
    insert_events(box.db, round_rows, shape);
    return cost_of([&] { deliver(round_rows); });
  }

  Meter meter;
  Outbox box;
  detail::ClaimRequest request{.unmatched_lease = 1h, .payload_bytes = limits::payload_bytes};
  std::int64_t fences = 0;
};

const Shape keyed{.key = "'key-' || (n % 10)"};

TEST_CASE(
    "under a pinned snapshot, routing keyed events does not read all the earlier ones again") {
  Bench bench{StoreKind::postgres};
  const Connection holder = bench.box.db.connect();
  // The meter ends the store's connections, and not this one.
  holder.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()");
  const auto route = [&](int events) {
    insert_events(bench.box.db, events, keyed);
    bench.claim();
  };
  bench.request.demands.front().rows = 0;
  for (int round = 0; round < 3; ++round) route(1000);
  const std::int64_t early = bench.cost_of([&] { route(10); });
  for (int round = 0; round < 20; ++round) route(1000);
  CHECK(bench.cost_of([&] { route(10); }) < 2 * early);
  CHECK(bench.box.db.count("outbox_events WHERE position IS NULL") == 0);
}

TEST_CASE("under a pinned snapshot a late claim costs what an early one did") {
  ON_EACH_STORE(kind);
  using Names = std::vector<std::string>;
  const Names subscribers = GENERATE(Names{"one"}, Names{"one", "two"});
  const std::string group = GENERATE("NULL", "'group-' || (n % 4)");
  CAPTURE(subscribers, group);
  Bench bench{kind, subscribers};
  constexpr int rounds = 50;
  insert_events(bench.box.db, rounds * round_rows, {.available_at = "n", .group = group});
  const Connection holder = bench.box.db.connect();
  holder.sql(kind == StoreKind::sqlite ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ");
  holder.sql("SELECT count(*) FROM outbox_subscribers");
  const auto round = [&] {
    const detail::Claim claimed = bench.claim();
    REQUIRE(claimed.rows.size() == subscribers.size() * round_rows);
    bench.settle(claimed);
  };

  round();
  const std::int64_t early = bench.cost_of(round);
  for (int done = 2; done < rounds - 1; ++done) round();

  CHECK(bench.cost_of(round) <= 2 * early);
}

TEST_CASE("rows that are processed, not due or paused add nothing to a claim's cost") {
  ON_EACH_STORE(kind);
  const Shape shape = GENERATE(Shape{}, Shape{keyed});
  CAPTURE(shape.key);
  Bench bench{kind};
  Operations operations{bench.box.store};
  operations.subscribe("paused", {"Other"});
  bench.request.demands.push_back({"paused", {"Other"}, 1h, round_rows, 10, 10});
  operations.pause("paused");
  const std::int64_t alone = bench.cost_of_round(shape);

  constexpr int crowd = 5000;
  const std::string own_key = shape.key + " || '-' || n";
  insert_events(bench.box.db, crowd, shape);
  insert_events(bench.box.db, crowd, {.key = own_key, .available_at = far_ahead});
  insert_events(bench.box.db, crowd, {.tag = "'Other'", .key = own_key});
  bench.exhaust();
  bench.vacuum();
  REQUIRE(bench.box.counts() == "10000 pending, 5100 processed");

  CHECK(bench.cost_of_round(shape) <= 2 * alone);
}

TEST_CASE("the backlog of a group that is at its limit adds nothing to another group's cost") {
  ON_EACH_STORE(kind);
  const std::string key = GENERATE("NULL", "'key-' || n");
  const std::string full = GENERATE("NULL", "'full'");
  CAPTURE(key, full);
  Bench bench{kind};
  Operations{bench.box.store}.limit("worker", {.each_group = {.rate = "100/1h"}});
  const auto cost_behind = [&](int backlog, const std::string& group) {
    insert_events(bench.box.db, backlog, {.key = key + " || " + group, .group = full});
    bench.exhaust();
    bench.vacuum();
    bench.box.db.sql("ANALYZE");
    return bench.cost_of_round({.key = key, .group = group});
  };
  const std::int64_t behind_few = cost_behind(300, "'first'");
  CHECK(cost_behind(8000, "'second'") <= 2 * behind_few);
}

TEST_CASE("groups whose events are not due add nothing to the cost of one that is") {
  ON_EACH_STORE(kind);
  const std::string key = GENERATE("NULL", "'key-' || n");
  CAPTURE(key);
  Bench bench{kind};
  const auto cost_of_one = [&] {
    bench.exhaust();
    bench.vacuum();
    insert_events(bench.box.db, 1, {.key = key, .group = "'shop'"});
    return bench.cost_of([&] { bench.exhaust(); });
  };
  const std::int64_t alone = cost_of_one();
  insert_events(bench.box.db, 5000,
                {.key = key + " || '-later'", .available_at = far_ahead, .group = "'group-' || n"});
  CHECK(cost_of_one() <= 2 * alone);
}

TEST_CASE("statistics of an empty table do not make claims and settles read a full one") {
  ON_EACH_STORE(kind);
  const Shape shape = GENERATE(Shape{}, Shape{keyed});
  CAPTURE(shape.key);
  Bench bench{kind};
  bench.vacuum();
  bench.box.db.sql("ANALYZE");
  const auto every_kind_of_settle = [&] {
    insert_events(bench.box.db, 2, shape);
    bench.request.cursor.clear();
    bench.settle(bench.claim(), Action::release);
    bench.request.cursor.clear();
    const detail::Claim claimed = bench.claim();
    REQUIRE(claimed.rows.size() == 2);
    bench.settle_with_effect(claimed.rows.front());
    bench.settle(claimed);
  };
  // PostgreSQL keeps a statement's plan from its sixth run.
  const auto runs_around = [&](int rows_not_due) {
    return bench.cost_of([&] {
      for (int run = 0; run < 7; ++run) every_kind_of_settle();
      Meter::leave_out(
          [&] { insert_events(bench.box.db, rows_not_due, {.available_at = far_ahead}); });
      every_kind_of_settle();
    });
  };

  const std::int64_t nearly_empty = runs_around(1);
  CHECK(runs_around(20'000) <= 3 * nearly_empty);
}

TEST_CASE("the claim after a wake reads little, with stale statistics and a pinned snapshot") {
  ON_EACH_STORE(kind);
  Bench bench{kind};
  bench.vacuum();
  bench.box.db.sql("ANALYZE");
  const Connection holder = bench.box.db.connect();
  if (kind == StoreKind::postgres) holder.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  bench.request.only_new = true;
  const auto wakes_around = [&](int wakes, int rows_not_due) {
    return bench.cost_of([&] {
      for (int wake = 0; wake < wakes; ++wake) {
        Meter::leave_out([&] {
          insert_events(bench.box.db, 1);
          if (wake == 1) insert_events(bench.box.db, rows_not_due, {.available_at = far_ahead});
        });
        const detail::Claim claimed = bench.claim();
        REQUIRE(claimed.rows.size() == 1);
        bench.settle(claimed);
      }
    }) / wakes;
  };

  const std::int64_t nearly_empty = wakes_around(10, 1);
  CHECK(wakes_around(200, 20'000) <= 2 * nearly_empty);
}

TEST_CASE("other keys flow at their usual cost beside a blocked key with 100,000 events") {
  ON_EACH_STORE(kind);
  Bench bench{kind};
  const std::int64_t alone = bench.cost_of_round(keyed);
  const Shape blocked{.key = "'blocked'"};
  insert_events(bench.box.db, 1, blocked);
  bench.settle(bench.claim(), Action::dead);

  insert_events(bench.box.db, 100'000, blocked);
  insert_events(bench.box.db, round_rows, keyed);
  bench.deliver(round_rows);
  bench.exhaust();
  bench.vacuum();

  CHECK(bench.cost_of_round(keyed) <= 2 * alone);
  CHECK(bench.box.counts() == "100000 pending, 300 processed, 1 failed");
}

TEST_CASE("the router waits for no appender in another database of the same template") {
  const Outbox box{StoreKind::postgres};
  const Outbox other{StoreKind::postgres};
  const std::string table = "SELECT 'outbox_events'::regclass::oid";
  REQUIRE(box.db.value(table) == other.db.value(table));
  const Connection appender = other.db.connect();
  appender.sql("BEGIN; INSERT INTO outbox_events (event_tag, payload) VALUES ('t', '{}')");
  const std::string appenders = "SELECT cardinality(outbox_appenders())";
  CHECK(other.db.number(appenders) >= 1);
  CHECK(box.db.number(appenders) == 0);
}

TEST_CASE("50,000 rows under a tag that the worker lacks add nothing to its other events' cost") {
  ON_EACH_STORE(kind);
  const Shape shape = GENERATE(Shape{}, Shape{keyed});
  CAPTURE(shape.key);
  Bench bench{kind};
  Operations{bench.box.store}.subscribe("worker", {"Newer"});
  const std::int64_t alone = bench.cost_of_round(shape);

  constexpr int pile = 50'000;
  insert_events(bench.box.db, pile, {.tag = "'Newer'", .key = shape.key + " || '-' || (n / 20)"});
  bench.exhaust();
  bench.vacuum();
  CHECK(bench.fences < 120);

  CHECK(4 * bench.cost_of_round(shape) <= 5 * alone);
  CHECK(bench.box.counts() == "50000 pending, 200 processed");
  bench.request.demands[0].tags.emplace_back("Newer");
  bench.request.demands[0].rows = 1000;
  bench.deliver(pile);
  CHECK(bench.box.counts() == "50200 processed");
}

struct MixedCost {
  std::int64_t work = 0;
  std::int64_t claims = 0;
};

/// Of delivering a backlog whose tags are shuffled, to subscribers that have one tag each.
MixedCost cost_of_mixed(StoreKind kind, int subscribers) {
  constexpr int events = 8000;
  Bench bench{kind, {}};
  for (int at = 0; at < subscribers; ++at) {
    const std::string name = "part" + std::to_string(at);
    Operations{bench.box.store}.subscribe(name, {name});
    bench.request.demands.push_back({name, {name}, 1h, 40, 10, 10});
  }
  insert_events(bench.box.db, events,
                {.tag = "'part' || (n * n % 10007 % " + std::to_string(subscribers) + ")"});
  const std::int64_t work = bench.cost_of([&] { bench.deliver(events); });
  return {work, bench.fences};
}

TEST_CASE("a backlog of mixed tags costs about the same for one, 20 or 200 subscribers") {
  ON_EACH_STORE(kind);
  const MixedCost one = cost_of_mixed(kind, 1);
  const MixedCost twenty = cost_of_mixed(kind, 20);
  const MixedCost two_hundred = cost_of_mixed(kind, 200);

  CHECK(twenty.work <= 2 * one.work);
  CHECK(two_hundred.work <= 2 * twenty.work);
  // A claim fills each subscriber's room to at least a third.
  CHECK(20 * twenty.claims <= 3 * one.claims);
  CHECK(200 * two_hundred.claims <= 3 * one.claims);
}

TEST_CASE("new subscribers read a backlog once between them") {
  ON_EACH_STORE(kind);
  const auto cost_of_start = [&](int subscribers) {
    Bench bench{kind, {}};
    insert_events(bench.box.db, 8000);
    std::vector<detail::SubscriberRequest> requests;
    for (const int n : up_to(subscribers)) {
      requests.push_back({"part" + std::to_string(n), {"part" + std::to_string(n)}});
    }
    return bench.cost_of(
        [&] { detail::subscribe(*detail::Access::core(bench.box.store), requests); });
  };

  CHECK(cost_of_start(20) <= 2 * cost_of_start(1));
}

TEST_CASE("a subscriber with little room does not shrink the others' claims of mixed tags") {
  ON_EACH_STORE(kind);
  Bench bench{kind, {}};
  for (int at = 0; at < 10; ++at) {
    const std::string name = "part" + std::to_string(at);
    Operations{bench.box.store}.subscribe(name, {name});
    bench.request.demands.push_back({name, {name}, 1h, at == 0 ? 2U : round_rows, 10, 10});
  }
  insert_events(bench.box.db, 20 * round_rows, {.tag = "'part' || (n % 10)"});

  CHECK(bench.claim().rows.size() > 8 * round_rows);
}

TEST_CASE("an idle subscriber makes a claim route no more rows than a busy one can take") {
  ON_EACH_STORE(kind);
  Bench bench{kind};
  Operations{bench.box.store}.subscribe("idle", {"Other"});
  bench.request.demands.push_back({"idle", {"Other"}, 1h, round_rows, 10, 10});
  insert_events(bench.box.db, 10 * round_rows);

  const detail::Claim claimed = bench.claim();

  CHECK(claimed.rows.size() == round_rows);
  CHECK_FALSE(claimed.moved);
}

TEST_CASE("a wanted event waits for no attempts of the 50,000 unmatched ones ahead of it") {
  ON_EACH_STORE(kind);
  Bench bench{kind};
  constexpr int pile = 50'000;
  const std::int64_t round = bench.cost_of_round();
  insert_events(bench.box.db, pile, {.tag = "'Stray'"});
  insert_events(bench.box.db, 1);
  detail::RelayConfig config{{}, bench.backend().tuning()};
  config.add("worker", {}, {.tags = {"Ping"}});
  detail::ClaimPlanner planner{config};
  int claims = 0;
  std::size_t attempts = 0;

  const std::int64_t cost = bench.cost_of([&] {
    std::string cursor;
    for (bool found = false; !found && claims < pile; ++claims) {
      bench.request = planner.plan(std::array{detail::Room{.rows = 10, .keys = 10, .run = 1}});
      bench.request.cursor = cursor;
      detail::Claim claimed = bench.claim();
      planner.learn(claimed);
      cursor = claimed.cursor;
      attempts += claimed.rows.size();
      found = std::ranges::any_of(claimed.rows, [](const auto& row) { return row.demand == 0U; });
    }
  });

  CHECK(claims <= 52);
  CHECK(attempts <= 1 + detail::unmatched_rows_per_claim);
  // Less than it takes to deliver as many.
  CHECK(cost < round * pile / round_rows);
}

TEST_CASE("a first subscription reads a backlog of keyed events only a few times") {
  constexpr int backlog = 2000;
  Bench bench{StoreKind::postgres, {}};
  insert_events(bench.box.db, backlog, {.key = "'k' || n"});
  bench.meter.lap(bench.box.db);
  Operations{bench.box.store}.subscribe("worker", {"Ping"});
  CHECK(bench.meter.lap(bench.box.db) < 20 * backlog);
}

}  // namespace
}  // namespace onceward::test
