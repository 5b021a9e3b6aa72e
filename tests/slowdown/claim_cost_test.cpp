// What a claim and its settle cost does not depend on what else the table holds.

#include <onceward/operations.hpp>

#include "meter.hpp"
#include "rows.hpp"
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

TEST_CASE("under a pinned snapshot a late claim costs what an early one did") {
  ON_EACH_STORE(kind);
  using Names = std::vector<std::string>;
  const Names subscribers = GENERATE(Names{"one"}, Names{"one", "two"});
  CAPTURE(subscribers);
  Bench bench{kind, subscribers};
  constexpr int rounds = 50;
  insert_events(bench.box.db, rounds * round_rows, {.available_at = "n"});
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

}  // namespace
}  // namespace onceward::test
