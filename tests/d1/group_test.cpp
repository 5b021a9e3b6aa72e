// D1 stores groups but takes no turns, and of the gates it heeds only a subscriber's hold.

#include <onceward/d1.hpp>

#include "tests/store/claims.hpp"
#include "tests/support/d1_server.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using MaybeKey = std::optional<std::string>;

TEST_CASE("D1: append_statement stores the group") {
  const Outbox box{StoreKind::d1};
  d1::Batch batch;
  batch.add(d1::append_statement(Ping{1}, {.group = "acme"}));
  D1Server{box.db.address()}.query(batch.json());
  CHECK(box.db.value("SELECT group_key FROM outbox_events") == "acme");
}

TEST_CASE("D1: rows are claimed oldest first, whatever their groups") {
  Claims box{StoreKind::d1};
  const std::vector<std::optional<std::string>> groups{"zenith", std::nullopt, "acme"};
  for (const int n : up_to(12)) {
    box.append(
        n, {.key = n % 4 == 0 ? MaybeKey{std::to_string(n)} : MaybeKey{}, .group = groups[n % 3]});
    if (n % 2 == 0) box.clock.advance(1ms);
  }
  box.worker.demand().rows = 5;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1, 2, 3, 4, 5});
  CHECK(numbers_of(box.worker.claim()) == Numbers{6, 7, 8, 9, 10});
  CHECK(numbers_of(box.worker.claim()) == Numbers{11, 12});
}

TEST_CASE("D1: a claim reads no more of a long backlog than of a short one, with groups or none") {
  const std::string group = GENERATE("NULL", "'acme'", "iif(n % 2, 'group-' || n, NULL)");
  const std::string lane = GENERATE("''", "'worker'");
  const std::string key = GENERATE("NULL", "'key-' || n");
  CAPTURE(group, lane, key);
  const auto rows_read_of = [&](int backlog) {
    Claims box{StoreKind::d1};
    const D1Server server{box.db.address()};
    box.worker.demand().rows = 10;
    box.worker.demand().take_suspect = true;
    // The second half is not due.
    box.db.sql(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < " +
        std::to_string(2 * backlog) + "), fresh AS (SELECT n, " + group + " AS whose, " + lane +
        " AS lane, " + key +
        " AS key FROM numbers) "
        "INSERT INTO outbox_events (event_tag, payload, available_at, group_key, ordering_key, "
        "lane, subscriber, position) "
        "SELECT 'Ping', '1', iif(n <= " +
        std::to_string(backlog) +
        ", n, 9e12), whose, key, lane, nullif(lane, ''), "
        "iif(key IS NULL OR lane = '', NULL, n) FROM fresh");
    box.db.sql(
        "INSERT INTO outbox_keys (lane, ordering_key, ready_at) SELECT lane, ordering_key, "
        "available_at FROM outbox_events WHERE position IS NOT NULL");
    const std::int64_t before = server.usage("rows_read");
    CHECK(box.worker.claim().size() == 10);
    return server.usage("rows_read") - before;
  };
  CHECK(rows_read_of(3000) < rows_read_of(1200) + 50);
}

TEST_CASE("D1: a key that came from a SQLite file with a group is delivered") {
  Claims box{StoreKind::d1};
  box.append_all(up_to(2), {.key = "k", .group = "acme"});
  box.worker.settle(box.worker.claim(), Action::processed);
  box.db.sql("UPDATE outbox_keys SET group_key = 'acme'");
  CHECK(numbers_of(box.worker.claim()) == Numbers{2});
}

TEST_CASE("D1: a subscriber gets no rows while it is held, and is told when that ends") {
  const auto key = GENERATE(MaybeKey{}, MaybeKey{"k"});
  Claims box{StoreKind::d1};
  Worker other{box.store, "other"};
  box.append(1, {.key = key});
  box.db.sql(
      "INSERT INTO outbox_limits (subscriber, scope, held_until, about) VALUES ('worker', '', " +
      std::to_string((box.clock.now() + 5s).time_since_epoch().count()) + ", '{}')");
  CHECK(box.worker.claim().empty());
  CHECK(box.worker.backend().claim(box.worker.request).next_due == 5s);
  CHECK(numbers_of(other.claim()) == Numbers{1});
  box.clock.advance(5s);
  CHECK(numbers_of(box.worker.claim()) == Numbers{1});
}

}  // namespace
}  // namespace onceward::test
