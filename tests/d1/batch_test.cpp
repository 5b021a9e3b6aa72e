#include <onceward/d1.hpp>
#include <onceward/operations.hpp>

#include "stores/d1/connection/request_budget.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/d1_server.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

struct OnD1 : Outbox {
  OnD1() : Outbox{StoreKind::d1} {}

  D1Server server{db.address()};
};

TEST_CASE("D1: append_statement commits with the user's batch, or not at all") {
  const OnD1 box;
  d1::Batch batch;
  batch.add("INSERT INTO effects (n) VALUES (?)", {1});
  batch.add(d1::append_statement(Ping{1}, {.key = "k", .delay = 5s}));
  d1::Batch failing = batch;
  failing.add("INSERT INTO effects (id) VALUES ('not a number')");

  CHECK_THROWS_WITH(box.server.query(failing.json()), contains("mismatch"));
  CHECK(box.effects().empty());
  CHECK(box.pings().empty());
  box.server.query(batch.json());
  CHECK(box.effects() == Numbers{1});
  CHECK(box.db.sql("SELECT payload, ordering_key, available_at - created_at FROM outbox_events") ==
        Rows{{R"({"n":1})", "k", "5000"}});
  CHECK_THROWS_AS(d1::append_statement(Ping{1}, {.operation_id = "op"}), InvalidInput);
}

TEST_CASE("D1: an operation id that is taken before the user's batch is sent fails all of it") {
  const OnD1 box;
  d1::Store store{detail::Access::core(box.store)};
  const auto make_batch = [&](int n) {
    d1::Batch batch;
    batch.add("INSERT INTO effects (n) VALUES (?)", {n});
    store.append(batch, Ping{n}, {.operation_id = "op"});
    return batch.json();
  };
  const std::string late = make_batch(2);
  box.server.query(make_batch(1));
  CHECK_THROWS_WITH(box.server.query(late), contains("onceward: another batch was first"));
  CHECK(box.effects() == Numbers{1});

  // Made again, it lacks only the event.
  box.server.query(make_batch(2));
  CHECK(box.effects() == Numbers{1, 2});
  CHECK(box.db.count("outbox_events") == 1);
}

TEST_CASE("D1: a transaction whose last statement fails leaves neither change nor event") {
  OnD1 box;
  const auto work = [&](Transaction& tx) {
    box.add_effect({1}, tx);
    tx.append(Ping{1}, {.operation_id = "op"});
    sql(StoreKind::d1, tx, "INSERT INTO no_such_table VALUES (1)");
  };
  CHECK_THROWS_WITH(box.store.once("inbox", "k", work), contains("no_such_table"));
  CHECK(box.effects().empty());
  for (const char* table : {"outbox_events", "outbox_receipts", "outbox_intents"}) {
    CHECK(box.db.count(table) == 0);
  }
}

TEST_CASE("D1: a receipt or another claim that comes just before the commit stops the batch") {
  const std::string rival =
      GENERATE("INSERT INTO outbox_receipts SELECT 'worker', id, 1 FROM outbox_events LIMIT 1",
               "UPDATE outbox_events SET fence = 7 WHERE rowid = 1");
  CAPTURE(rival);
  OnD1 box;
  box.append_all({1, 2, 3});
  testing::Failpoints failpoints{box.store};
  failpoints.once(Failpoint::before_effect_commit, [&] { box.db.sql(rival); });
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").adds(box.add_effect);
  testing::drain(relay);

  CHECK(box.effects() == Numbers{2, 3});
  CHECK(box.counts() == (rival.starts_with("INSERT") ? "3 processed" : "1 running, 2 processed"));
}

TEST_CASE("D1: one event whose statement fails is found in few requests, and harms no other") {
  OnD1 box;
  box.db.sql("CREATE UNIQUE INDEX once_each ON effects (n); INSERT INTO effects (n) VALUES (40)");
  box.append_all(up_to(100));
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").adds(box.add_effect);
  const std::int64_t before = box.server.usage("requests");
  CHECK(describe(testing::drain(relay)) == "99 processed, 1 retried");
  CHECK(box.server.usage("requests") - before < 40);
  CHECK(sorted(box.effects()) == up_to(100));
}

TEST_CASE("D1: values keep their types, though the API takes only text") {
  const OnD1 box;
  d1::Batch batch;
  batch.add(
      "SELECT typeof(?1) a, typeof(?2) b, typeof(?3) c, typeof(?4) d, hex(?5) e, ?6 || '' f,"
      " '?' /* ? */ g, 1-?7 h -- it's ?",
      {std::nullopt, 7, 2.0, "7", d1::Value::blob({"\0\xff", 2}),
       std::numeric_limits<std::int64_t>::max(), -1});
  CHECK(box.server.query(batch.json()) ==
        Rows{{"null", "integer", "real", "text", "00FF", "9223372036854775807", "?", "2"}});
}

TEST_CASE("D1: a statement that does not fit its values or D1's limits is refused") {
  using d1::Statement;
  std::string many = "SELECT ?";
  for (int more = 0; more < 100; ++more) many += ", ?";
  CHECK_THROWS_WITH(Statement(many, std::vector<d1::Value>(101, "x")), contains("limit is 100"));
  CHECK_THROWS_WITH(Statement("SELECT ?", {~std::uint64_t{0}}), contains("beyond the range"));
  CHECK_THROWS_WITH(Statement("SELECT 1" + std::string(100'000, ' ')), contains("100000"));
  CHECK_THROWS_WITH(Statement("SELECT ?", {std::string(2'000'001, 'x')}), contains("2000000"));
  CHECK_THROWS_WITH(Statement("SELECT ?", {"\xff"}), contains("UTF-8"));
  CHECK_THROWS_WITH(Statement("SELECT ?, ?", {1}), contains("parameter 2"));
  CHECK_THROWS_WITH(Statement("SELECT :name", {1}), contains("?N"));
  CHECK_THROWS_WITH(Statement(" ;"), contains("empty"));
}

TEST_CASE("D1: an oversized event is refused before it is sent, and by the table") {
  OnD1 box;
  const std::int64_t before = box.server.usage("requests");
  const NewEvent large{"Ping", '"' + std::string(d1::limits::event_bytes - 5, 'x') + '"'};
  CHECK_THROWS_AS(box.append(large), InvalidInput);
  CHECK_THROWS_WITH(d1::append_statement(large), contains("1900000"));
  CHECK(box.server.usage("requests") == before);
  CHECK_THROWS_WITH(box.db.sql("INSERT INTO outbox_events (event_tag, payload)"
                               " VALUES ('Ping', hex(zeroblob(950000)))"),
                    contains("limit of 1900000"));
}

TEST_CASE("D1: the largest event has room for its failures") {
  OnD1 box;
  const EventId id =
      box.append({"Ping", '"' + std::string(d1::limits::event_bytes - 6, 'x') + '"'});
  Worker worker{box.store, "worker"};
  const ClaimedRows rows = worker.claim();
  REQUIRE(rows.size() == 1);
  const std::string error(limits::error_bytes, '\x01');
  worker.backend().settle(std::vector{detail::Settlement{rows[0].ref, Action::retry, {}, error}});
  const std::int64_t one_failure = std::stoll(box.of(id, "length(failures)"));
  CHECK(std::cmp_less(d1::limits::event_bytes + 21 * one_failure, d1::limits::value_bytes));
}

/// What it costs to deliver ten new events, and to find that there are no more.
std::int64_t rows_read_for_ten(OnD1& box, Worker& worker, const std::optional<std::string>& key) {
  worker.demand().rows = worker.demand().run = 10;
  box.append_all(up_to(10), {.key = key});
  const std::int64_t before = box.server.usage("rows_read");
  const ClaimedRows rows = worker.claim();
  CHECK(rows.size() == 10);
  worker.settle(rows, Action::processed);
  CHECK(worker.claim().empty());
  return box.server.usage("rows_read") - before;
}

TEST_CASE("D1: a claim reads as many rows beside a long history and backlog as without them") {
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  OnD1 box;
  Worker worker{box.store, "worker"};
  worker.demand().take_suspect = true;
  const std::int64_t alone = rows_read_for_ten(box, worker, key);
  // Processed rows, dead letters, rows that are not due, and another subscriber's, keyed or not.
  box.db.sql(R"(
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
    INSERT INTO outbox_events (event_tag, payload, subscriber, lane, processed_at, failed_at,
                               available_at, ordering_key, position)
    SELECT 'Ping', '1', iif(n % 5 < 3, 'worker', 'other'), iif(n % 5 < 3, 'worker', 'other'),
      iif(n % 5 = 0, 1, NULL), iif(n % 5 = 1, 1, NULL), iif(n % 5 = 2, 9e12, 1),
      iif(n % 5 = 4, 'k', NULL), iif(n % 5 = 4, n, NULL) FROM numbers)");
  CHECK(alone > 0);
  CHECK(rows_read_for_ten(box, worker, key) < alone + 50);
}

TEST_CASE("D1: a claim reads no more beside rows that wait for a tag which its worker lacks") {
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  OnD1 box;
  Worker worker{box.store, "worker"};
  Operations{box.store}.subscribe("worker", {"Newer"});
  const std::int64_t alone = rows_read_for_ten(box, worker, key);
  box.db.sql(R"(
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4000)
    INSERT INTO outbox_events (event_tag, payload, ordering_key)
    SELECT 'Newer', '1', iif(n % 2, 'key-' || n, NULL) FROM numbers)");
  REQUIRE(worker.claim().empty());
  CHECK(rows_read_for_ten(box, worker, key) < alone + 50);

  worker.demand().tags = {"New*"};
  const std::int64_t before = box.server.usage("rows_read");
  CHECK(worker.claim().size() == 10);
  CHECK(box.server.usage("rows_read") - before < 2000);
}

TEST_CASE("D1: no five minutes hold more requests than their share") {
  d1::RequestBudget budget{1000};
  std::vector<d1::RequestBudget::Time> times;
  for (d1::RequestBudget::Time now{1h}; times.size() < 3000;) {
    now = budget.turn(now);
    budget.take(now);
    times.push_back(now);
  }
  CHECK(times[199] == times[0]);
  CHECK(times[999] - times[0] <= 5min);
  for (std::size_t at = 1000; at < times.size(); ++at) REQUIRE(times[at] - times[at - 1000] > 5min);
  CHECK_THROWS_AS(d1::RequestBudget{9}, InvalidInput);
}

TEST_CASE("D1: a store that has used up its requests sends no more") {
  const OnD1 box;
  const std::int64_t before = box.server.usage("requests");
  const d1::Store store =
      d1::open(box.db.address(),
               {.base_url = D1Server::base_url(), .requests_per_window = 10, .wait_timeout = 0s});
  CHECK_THROWS_AS(store.status(), Unavailable);
  CHECK(box.server.usage("requests") - before == 2);
}

}  // namespace
}  // namespace onceward::test
