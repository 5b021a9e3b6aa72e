// What claims and settles do about the locks of other people's open transactions.

#include <future>

#include "tests/store/worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

const std::string begin_as_claim =
    "BEGIN; SELECT pg_advisory_xact_lock_shared(hashtext('onceward.claim'), hashtext('public'));";

struct OnPostgres : Outbox {
  OnPostgres() : Outbox{StoreKind::postgres} {}

  Worker worker{store, "worker"};
  Connection holder = db.connect();
};

TEST_CASE("PostgreSQL: a claim and a settle give up on a lock that stays taken") {
  OnPostgres box;
  box.append(1);
  const ClaimedRows rows = box.worker.claim();
  box.append(2);

  box.holder.sql("BEGIN; SELECT FROM outbox_events FOR UPDATE");
  CHECK_THROWS_AS(box.worker.settle(rows, Action::processed), Contention);
  box.holder.sql("LOCK outbox_events");
  CHECK_THROWS_AS(box.worker.claim(), Contention);
  box.holder.sql("COMMIT");

  CHECK(box.counts() == "1 pending, 1 running");
}

TEST_CASE("PostgreSQL: a settle waits longer for a row that another claim has locked") {
  const Action action = GENERATE(Action::processed, Action::retry);
  OnPostgres box;
  box.append(1);
  const ClaimedRows rows = box.worker.claim();
  box.holder.sql(begin_as_claim + "SELECT FROM outbox_events FOR UPDATE");

  auto settled = std::async(std::launch::async, [&] { box.worker.settle(rows, action); });
  CHECK(eventually([&] {
    return box.db.count(
               "pg_locks WHERE waitstart < now() - interval '100ms' AND pid IN "
               "(SELECT pid FROM pg_stat_activity WHERE datname = current_database())") == 1;
  }));
  box.holder.sql("COMMIT");

  CHECK_NOTHROW(settled.get());
  CHECK(box.db.count("outbox_events WHERE claimed_until IS NULL") == 1);
}

TEST_CASE("PostgreSQL: an open transaction holds back only the key that it has locked") {
  const std::string change = GENERATE(
      "UPDATE outbox_events SET failed_at = NULL, attempts = 0 WHERE failed_at IS NOT NULL",
      "DELETE FROM outbox_events WHERE failed_at IS NOT NULL",
      R"(SELECT FROM outbox_events WHERE payload = '{"n":2}' FOR KEY SHARE)");
  // The larger is more than a claim routes at once.
  const int behind = GENERATE(1, 6000);
  CAPTURE(change, behind);
  OnPostgres box;
  const AppendOptions locked{.key = "lo\"cked"};
  box.append(1, locked);
  box.worker.settle(box.worker.claim(), Action::dead);
  box.append(2, locked);
  box.append_all(Numbers(behind, 3), locked);
  box.append(4, {.key = "other"});
  box.holder.sql("BEGIN; " + change);

  const detail::Claim claim = box.worker.backend().claim(box.worker.request);
  CHECK(numbers_of(claim.rows) == Numbers{4});
  CHECK(claim.locked_keys == std::vector{*locked.key});
  CHECK(box.worker.claim().empty());

  box.holder.sql("ROLLBACK; UPDATE outbox_events SET failed_at = NULL");
  box.worker.demand().run = 3;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1, 2, 3});
  CHECK(box.worker.backend().claim(box.worker.request).locked_keys.empty());
}

TEST_CASE("PostgreSQL: an open transaction that revives a finished key holds back only that key") {
  OnPostgres box;
  box.append(1, {.key = "k"});
  box.worker.settle(box.worker.claim(), Action::processed);
  box.worker.claim();
  REQUIRE(box.db.count("outbox_keys") == 0);
  box.holder.sql("BEGIN; UPDATE outbox_events SET processed_at = NULL");
  box.append(2, {.key = "k"});
  box.append(3, {.key = "other"});

  const detail::Claim claim = box.worker.backend().claim(box.worker.request);
  CHECK(numbers_of(claim.rows) == Numbers{3});
  CHECK(claim.locked_keys == Row{"k"});

  box.holder.sql("COMMIT");
  box.worker.demand().run = 2;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1, 2});
}

/// Routes new keyed rows as a busy relay does, whose claims never start over.
struct Routing : OnPostgres {
  Routing() {
    worker.demand().rows = 0;
    worker.claim();
    worker.request.cursor = worker.last.cursor;
  }

  void route_others(int rounds) {
    for (; rounds > 0; --rounds) {
      db.sql(
          "INSERT INTO outbox_events (event_tag, payload, ordering_key) SELECT 'Ping', '{}', "
          "'other' FROM generate_series(1, 1000)");
      worker.claim();
    }
  }

  [[nodiscard]] Row line_of(const std::string& key) const {
    return db.column(
        "SELECT payload FROM outbox_events WHERE position IS NOT NULL AND ordering_key = " +
        literal(key) + " ORDER BY position");
  }
};

TEST_CASE("PostgreSQL: the router never passes a keyed row that commits late") {
  Routing box;
  box.holder.sql(
      "BEGIN; INSERT INTO outbox_events (event_tag, payload, ordering_key) VALUES ('Ping', '0', "
      "'k')");
  box.route_others(4);
  box.holder.sql("COMMIT");
  box.append({"Ping", "1", {.key = "k"}});
  box.worker.claim();
  CHECK(box.line_of("k") == Row{"0", "1"});

  box.route_others(2);
  CHECK(box.db.number("SELECT start_seq FROM outbox_router") > 1);
}

TEST_CASE("PostgreSQL: the router comes back for the rows of a key that was locked") {
  Routing box;
  box.append({"Ping", "0", {.key = "k"}});
  box.holder.sql("BEGIN; SELECT FROM outbox_events FOR UPDATE");
  box.route_others(4);
  box.holder.sql("COMMIT");
  box.append({"Ping", "1", {.key = "k"}});
  box.worker.claim();
  CHECK(box.line_of("k") == Row{"0", "1"});
}

TEST_CASE("PostgreSQL: a claim that starts over routes an old row that has been given a key") {
  Routing box;
  const EventId old = box.append({"Ping", "0"});
  box.route_others(4);
  box.db.sql("UPDATE outbox_events SET ordering_key = 'k' WHERE id = " + literal(old.str()));
  box.worker.request.cursor.clear();
  box.worker.claim();
  CHECK(box.line_of("k") == Row{"0"});
}

TEST_CASE(
    "PostgreSQL: a claim tells of keyed rows that it has left, which can be routed beside it") {
  OnPostgres box;
  box.db.sql(R"(INSERT INTO outbox_events (event_tag, payload, ordering_key)
                SELECT 'Ping', json_build_object('n', n), n % 7 FROM generate_series(1, 12000) n)");
  box.worker.claim();
  REQUIRE(box.worker.last.has_more_keyed);
  CHECK(box.worker.backend().route_keyed(limits::payload_bytes));
  CHECK_FALSE(box.worker.backend().route_keyed(limits::payload_bytes));
  CHECK(box.db.count("outbox_events WHERE position IS DISTINCT FROM seq") == 0);
}

TEST_CASE("PostgreSQL: keys whose first rows are locked do not stay ahead of the other keys") {
  OnPostgres box;
  testing::ManualClock clock{box.store};
  for (const int n : up_to(30)) box.append(n, {.key = std::to_string(n)});
  box.worker.demand().rows = 30;
  box.worker.settle(box.worker.claim(), Action::release);
  box.holder.sql("BEGIN; UPDATE outbox_events SET attempts = 0");
  clock.advance(Duration{1});
  box.append(31, {.key = "free"});
  box.worker.demand().rows = 1;

  CHECK(numbers_of(box.worker.claim()) == Numbers{31});

  box.holder.sql("COMMIT");
  clock.advance(std::chrono::seconds{1});
  box.worker.demand().rows = 30;
  CHECK(sorted(numbers_of(box.worker.claim())) == up_to(30));
}

TEST_CASE("PostgreSQL: a key that another claim holds is not reported as locked") {
  OnPostgres box;
  box.append(1, {.key = "k"});
  box.worker.settle(box.worker.claim(), Action::release);
  box.append(2, {.key = "k"});
  box.holder.sql(begin_as_claim + "SELECT FROM outbox_keys FOR UPDATE");

  CHECK(box.worker.backend().claim(box.worker.request).locked_keys.empty());

  box.holder.sql("COMMIT");
  box.worker.demand().run = 2;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1, 2});
}

}  // namespace
}  // namespace onceward::test
