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
