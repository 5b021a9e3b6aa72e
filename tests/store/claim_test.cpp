#include <algorithm>
#include <onceward/operations.hpp>
#include <utility>

#include "tests/store/worker.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// An outbox under a manual clock, with one subscriber.
struct Claims : Outbox {
  using Outbox::Outbox;

  testing::ManualClock clock{store};
  Worker worker{store, "worker"};
};

TEST_CASE("a claim leases the oldest due rows, up to its limit, and counts the attempt") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1, {.delay = 2s});
  box.append(2, {.delay = 1h});
  box.append_all({3, 4});
  box.clock.advance(5s);
  box.append(5);
  box.worker.demand().rows = 3;

  const ClaimedRows rows = box.worker.claim();
  REQUIRE(sorted(numbers_of(rows)) == Numbers{1, 3, 4});
  CHECK(rows[0].event.attempt == 1);
  CHECK(rows[0].demand == 0U);
  CHECK(box.of(rows[0].ref.id, "subscriber") == "worker");
  CHECK(box.of(rows[0].ref.id, "claimed_until") ==
        std::to_string((box.clock.now() + Worker::lease).time_since_epoch().count()));
  CHECK(numbers_of(box.worker.claim()) == Numbers{5});
  CHECK(box.worker.claim().empty());
}

TEST_CASE("a claim of only new rows honours a pause, and leaves all others to a full claim") {
  ON_EACH_STORE_BUT_D1(kind, "every claim there is a full one");
  Claims box{kind};
  box.append(1);
  box.worker.settle(box.worker.claim(), Action::release);
  box.append(2, {.key = "k"});
  box.append(3);

  box.worker.request.only_new = true;
  CHECK(numbers_of(box.worker.claim()) == Numbers{3});
  box.db.sql("UPDATE outbox_subscribers SET paused = true");
  box.append(4);
  CHECK(box.worker.claim().empty());

  box.db.sql("UPDATE outbox_subscribers SET paused = false");
  box.worker.request.only_new = false;
  CHECK(sorted(numbers_of(box.worker.claim())) == Numbers{1, 2, 4});
}

TEST_CASE("a claim of only new rows leases and routes a row as a full claim does") {
  ON_EACH_STORE_BUT_D1(kind, "every claim there is a full one");
  Claims box{kind};
  box.worker.request.only_new = GENERATE(false, true);
  CAPTURE(box.worker.request.only_new);

  SECTION("with one subscriber") {
    box.append(1, {.headers = {{"trace", "t"}}});
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(numbers_of(rows) == Numbers{1});
    CHECK(rows[0].demand == 0U);
    CHECK(rows[0].event.attempt == 1);
    CHECK(rows[0].headers_json == R"({"trace":"t"})");
    CHECK(box.of(rows[0].ref.id, "subscriber") == "worker");
    CHECK(box.of(rows[0].ref.id, "claimed_until") ==
          std::to_string((box.clock.now() + Worker::lease).time_since_epoch().count()));
    CHECK(box.worker.claim().empty());
    box.worker.settle(rows, Action::processed);
    CHECK(box.state(rows[0].ref.id) == "processed/1");
  }
  SECTION("with a subscriber in another process") {
    Operations{box.store}.subscribe("zealous", {"P*"});
    box.append(1);
    CHECK(numbers_of(box.worker.claim()) == Numbers{1});
    CHECK(box.counts() == "1 pending, 1 running");
  }
  SECTION("that is not due") {
    box.append(1, {.delay = 1h});
    CHECK(box.worker.claim().empty());
  }
  SECTION("whose headers are past their limit") {
    box.db.sql(
        "INSERT INTO outbox_events (event_tag, payload, available_at, headers) VALUES ('Ping', "
        "'{}', 1, '" +
        std::string(limits::headers_bytes + 1, ' ') + "')");
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(rows.size() == 1);
    CHECK(rows[0].defect);
  }
}

TEST_CASE("a settle whose hints point at other rows of its claim changes only its own") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all(up_to(4));
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 4);
  std::vector<detail::Settlement> moved{{rows[0].ref}, {rows[1].ref}};
  moved[0].ref.hint = rows[2].ref.hint;
  moved[1].ref.hint = rows[3].ref.hint;

  box.worker.backend().settle(moved);

  CHECK(box.counts() == "2 running, 2 processed");
  CHECK(box.state(rows[0].ref.id) == "processed/1");
  CHECK(box.state(rows[1].ref.id) == "processed/1");
}

/// An event whose payload and headers have that many bytes together, half of them in each.
NewEvent event_of(std::size_t bytes, std::optional<std::string> key = {}) {
  const std::string header(bytes / 2 - std::string_view{R"({"h":""})"}.size(), 'x');
  return {"Ping",
          '"' + std::string(bytes / 2 - 2, 'x') + '"',
          {.key = std::move(key), .headers = {{"h", header}}}};
}

TEST_CASE("a demand's bytes bound its payloads and headers, and the claim says what it lacks") {
  ON_EACH_STORE(kind);
  const std::string keys = GENERATE("none", "one", "each");
  const bool only_new = GENERATE(false, true);
  CAPTURE(keys, only_new);
  Claims box{kind};
  for (const int n : up_to(6)) {
    box.append(event_of(1000, keys == "none"
                                  ? std::nullopt
                                  : std::optional{keys == "one" ? "k" : std::to_string(n)}));
  }
  box.worker.demand().run = 100;
  box.worker.demand().bytes = 999;
  box.worker.request.only_new = only_new;
  CHECK(box.worker.claim().empty());
  box.worker.request.only_new = false;
  CHECK(box.worker.claim().empty());
  const detail::Claim short_of_bytes = box.worker.backend().claim(box.worker.request);
  CHECK(short_of_bytes.needed_bytes == std::map<std::size_t, std::size_t>{{0, 1000}});
  CHECK(box.db.count("outbox_events WHERE attempts > 0 OR claimed_until IS NOT NULL") == 0);

  box.worker.demand().bytes = 1000;
  const ClaimedRows first = box.worker.claim();
  REQUIRE(first.size() == 1);
  CHECK(first[0].bytes() == 1000);
  box.worker.settle(first, Action::processed);
  box.worker.demand().bytes = 3999;
  CHECK(box.worker.claim().size() == 3);
}

TEST_CASE("a demand's suspect, keys, waiting rows and new rows share its bytes") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(event_of(1000));
  box.worker.backend().settle(std::vector{detail::Settlement{
      .ref = box.worker.claim().at(0).ref, .action = Action::release, .suspect = true}});
  box.append(event_of(1000));
  box.append(event_of(1000, "k"));
  box.worker.settle(box.worker.claim(), Action::release);
  box.append(event_of(1000));
  box.append(event_of(1000));
  box.worker.request.demands.push_back(Worker{box.store, "a first"}.demand());

  const std::size_t rows = GENERATE(1, 2, 4);
  box.worker.demand().take_suspect = true;
  box.worker.demand().bytes = rows * 1000 + 500;

  CHECK(std::cmp_equal(std::ranges::count(box.worker.claim(), 0U, &detail::ClaimedRow::demand),
                       rows));
}

TEST_CASE("a claim routes new rows only until their payloads and headers pass its bound") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  for (int row = 0; row < 6; ++row) box.append(event_of(1000, key));
  box.worker.demand().run = 100;
  box.worker.request.payload_bytes = 2500;
  CHECK(box.worker.claim().size() == 3);
  CHECK(box.db.count("outbox_events WHERE subscriber IS NULL") == 3);
}

TEST_CASE("workers that claim at once never get the same row") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(400));
  const Journal<int> claimed;
  race(4, [&](int) {
    const Store store = box.db.open();
    Worker worker{store, "worker"};
    worker.demand().rows = 7;
    for (ClaimedRows rows; !(rows = worker.claim()).empty();) {
      for (const int n : numbers_of(rows)) claimed.add(n);
    }
  });
  CHECK(sorted(claimed.entries()) == up_to(400));
}

TEST_CASE("an expired lease is handed over as a crash, and its old fence then changes nothing") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  const EventId id = box.append(1, {.key = key});
  const ClaimedRows lost = box.worker.claim();
  box.clock.advance(Worker::lease - 1ms);
  REQUIRE(box.worker.claim().empty());
  box.clock.advance(2ms);

  const ClaimedRows expired = box.worker.claim();
  REQUIRE(expired.size() == 1);
  CHECK(expired[0].expired);
  CHECK(expired[0].event.attempt == 1);
  box.worker.settle(expired, Action::recover);
  const ClaimedRows fresh = box.worker.claim();
  REQUIRE(fresh.size() == 1);
  CHECK_FALSE(fresh[0].expired);
  CHECK(fresh[0].expiries == 1);

  const Rows before = box.db.sql("SELECT * FROM outbox_events");
  for (const Action action : {Action::processed, Action::retry, Action::dead, Action::postpone,
                              Action::release, Action::recover}) {
    box.worker.settle(lost, action);
  }
  CHECK(box.db.sql("SELECT * FROM outbox_events") == before);
  CHECK(box.worker.claim().empty());
  box.worker.settle(fresh, Action::processed);
  CHECK(box.state(id) == "processed/2");
}

TEST_CASE("a lease that ends more than twice its length from now is reclaimable") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  box.append(1, {.key = key});
  box.clock.advance(24h);
  REQUIRE(box.worker.claim().size() == 1);
  box.clock.advance(-Worker::lease);
  CHECK(box.worker.claim().empty());
  box.clock.advance(-1h);
  CHECK(box.worker.claim().size() == 1);
}

TEST_CASE("a settle that is repeated changes nothing more") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all(up_to(6));
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 6);
  const auto settle_each_way = [&] {
    for (int at = 0; at < 6; ++at) box.worker.settle(rows[at], static_cast<Action>(at), 1min);
    return box.db.sql("SELECT * FROM outbox_events ORDER BY id");
  };

  const Rows settled = settle_each_way();
  CHECK(box.db.column("SELECT attempts FROM outbox_events ORDER BY id") ==
        Row{"1", "1", "1", "0", "0", "1"});
  box.clock.advance(1s);
  CHECK(settle_each_way() == settled);
}

TEST_CASE("a settle finds a row that another client has updated") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const EventId id = box.append(1);
  const ClaimedRows rows = box.worker.claim();
  box.db.sql("UPDATE outbox_events SET headers = '{}'");
  if (kind != StoreKind::d1) box.db.sql("VACUUM");
  box.worker.settle(rows, Action::processed);
  CHECK(box.state(id) == "processed/1");
}

TEST_CASE("a transaction's settle names the rows whose fence is stale") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 2);
  box.worker.settle(rows[1], Action::release);
  REQUIRE(box.worker.claim().size() == 1);

  const std::stop_source deadline;
  auto session = box.worker.backend().begin({.abort = deadline.get_token()});
  CHECK(session->finish(std::vector{rows[0].ref, rows[1].ref},
                        detail::Session::Finish::processed) == std::vector{rows[1].ref.id});
  session.reset();
  CHECK(box.counts() == "2 running");
}

TEST_CASE("a released row keeps its place, and a retried one goes behind") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 2);
  box.append(3);
  box.clock.advance(1s);
  box.worker.settle(rows[0], Action::retry);
  box.worker.settle(rows[1], Action::release);

  Numbers order;
  box.worker.demand().rows = 1;
  for (int round = 0; round < 3; ++round) order.push_back(numbers_of(box.worker.claim()).at(0));
  CHECK(order == Numbers{2, 3, 1});
}

TEST_CASE("a suspect row is claimed only on request, and one at a time") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  box.append(3, {.key = "k"});
  std::vector<detail::Settlement> crashes;
  for (const auto& row : box.worker.claim()) {
    crashes.push_back(
        {.ref = row.ref, .action = Action::recover, .error = "lost", .suspect = true});
  }
  REQUIRE(crashes.size() == 3);
  box.worker.backend().settle(crashes);
  box.append(4);

  CHECK(numbers_of(box.worker.claim()) == Numbers{4});
  box.worker.demand().take_suspect = true;
  for (int round = 0; round < 3; ++round) {
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(rows.size() == 1);
    CHECK(rows[0].suspect);
  }
}

TEST_CASE("each subscriber that asks for a suspect gets one, within its limit of rows") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  std::vector<detail::Demand>& demands = box.worker.request.demands;
  for (const char* name : {"second", "third"}) demands.push_back(Worker{box.store, name}.demand());
  box.append(1, {.key = key});
  box.append(2);
  std::vector<detail::Settlement> crashes;
  for (const auto& row : box.worker.claim()) {
    crashes.push_back({.ref = row.ref, .action = Action::release, .suspect = true});
  }
  REQUIRE(crashes.size() == 6);
  box.worker.backend().settle(crashes);
  box.append_all({3, 4, 5});

  for (detail::Demand& demand : demands) demand.rows = 3;
  demands[0].take_suspect = demands[2].take_suspect = true;
  Numbers rows(3);
  Numbers suspects(3);
  for (const auto& row : box.worker.claim()) {
    ++rows.at(row.demand.value());
    if (row.suspect) ++suspects.at(*row.demand);
  }
  CHECK(suspects == Numbers{1, 0, 1});
  CHECK(rows == Numbers{3, 3, 3});
}

TEST_CASE("a claim leases nothing once its relay has stopped") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1);
  std::stop_source halt;
  box.worker.request.stop = halt.get_token();
  halt.request_stop();
  CHECK_THROWS_AS(box.worker.claim(), StoreError);
  CHECK(box.counts() == "1 pending");
}

TEST_CASE("an event is routed once, to the subscriptions recorded at that moment") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  const EventId id = box.append(1, {.key = key});
  Worker second{box.store, "second"};
  const ClaimedRows own = box.worker.claim();
  Worker late{box.store, "late"};
  const ClaimedRows copy = second.claim();

  CHECK(late.claim().empty());
  REQUIRE(own.size() == 1);
  REQUIRE(copy.size() == 1);
  CHECK(own[0].event.id == id);
  CHECK(copy[0].event.id == id);
  CHECK(own[0].ref.id != copy[0].ref.id);
  CHECK(box.db.count("outbox_events") == 2);
  CHECK(box.db.count("outbox_events WHERE origin_id = " + literal(id.str())) == 1);
}

TEST_CASE("a worker leaves the tags of its subscriber that only another release handles") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  Operations{box.store}.subscribe("worker", {"Newer"});
  box.append({"Newer", R"({"n":1})", {.key = key}});
  box.append(2, {.key = key});
  CHECK(numbers_of(box.worker.claim()) == (key ? Numbers{} : Numbers{2}));

  box.worker.demand().tags.emplace_back("Newer");
  CHECK(numbers_of(box.worker.claim()) == Numbers{1});
}

TEST_CASE("a row that no subscription matches is claimed for nobody") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const EventId id = box.append({"Stray", "{}"});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 1);
  CHECK_FALSE(rows[0].demand.has_value());
  CHECK(box.of(id, "subscriber") == "NULL");
}

TEST_CASE("a crash while a row was claimed for nobody uses no attempt of its later subscriber") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append({"Stray", "{}", {.key = GENERATE(std::optional<std::string>{}, "k")}});
  REQUIRE(box.worker.claim().size() == 1);
  box.db.sql("UPDATE outbox_events SET claimed_until = 1");

  Operations{box.store}.subscribe("worker", {"Stray"});
  const bool routed_first = GENERATE(false, true);
  box.worker.request.route_ahead = 10;
  if (routed_first) REQUIRE(box.worker.claim().empty());
  box.worker.demand().tags.emplace_back("Stray");
  const ClaimedRows rows = box.worker.claim();

  REQUIRE(rows.size() == 1);
  CHECK(rows[0].event.attempt == 1);
  CHECK_FALSE(rows[0].expired);
}

TEST_CASE("rows that were set aside for want of a subscription are routed once they have one") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  for (const int n : up_to(150)) box.append({"Stray", R"({"n":)" + std::to_string(n) + "}"});
  box.worker.request.route_ahead = 1000;
  const ClaimedRows tried = box.worker.claim();
  REQUIRE(tried.size() == detail::unmatched_rows_per_claim);
  box.worker.settle(tried, Action::retry);

  Operations{box.store}.subscribe("worker", {"Stray"});
  box.worker.demand().tags.emplace_back("Stray");
  box.worker.demand().rows = 1000;
  const ClaimedRows rows = box.worker.claim();

  CHECK(sorted(numbers_of(rows)) == up_to(150));
  for (const auto& row : rows) REQUIRE((row.demand == 0U && row.event.attempt == 1));
}

TEST_CASE("PostgreSQL: a row that is set aside just as it gets a subscription is still routed") {
  Claims box{StoreKind::postgres};
  box.append(1);
  box.db.sql("UPDATE outbox_events SET lane = '*'");
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].demand == 0U);
}

TEST_CASE("a key is claimed a run at a time, by one worker, from its first unfinished row") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all(up_to(5), {.key = "k"});
  box.worker.demand().run = 3;
  const ClaimedRows run = box.worker.claim();
  REQUIRE(numbers_of(run) == Numbers{1, 2, 3});
  box.append(6, {.key = "k"});
  CHECK(box.worker.claim().empty());

  box.worker.settle(run[0], Action::processed);
  CHECK(box.worker.claim().empty());
  box.worker.settle(run[1], Action::retry, 1s);
  box.worker.settle(run[2], Action::release);
  CHECK(box.worker.claim().empty());
  box.clock.advance(1s);
  CHECK(numbers_of(box.worker.claim()) == Numbers{2, 3, 4});
}

TEST_CASE("a run ends before a row that is not due") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(1, {.key = "k"});
  box.append(2, {.key = "k", .delay = 1h});
  box.append(3, {.key = "k"});
  box.worker.demand().run = 10;
  CHECK(numbers_of(box.worker.claim()) == Numbers{1});
}

TEST_CASE("a paused subscriber's rows wait, and those of others do not") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  Worker second{box.store, "second"};
  box.append(1);
  box.append(2, {.key = "k"});
  box.db.sql("UPDATE outbox_subscribers SET paused = true WHERE name = 'worker'");
  CHECK(box.worker.claim().empty());
  CHECK(sorted(numbers_of(second.claim())) == Numbers{1, 2});
  CHECK(box.store.status().subscribers.at(1).paused);

  box.db.sql("UPDATE outbox_subscribers SET paused = false");
  CHECK(sorted(numbers_of(box.worker.claim())) == Numbers{1, 2});
}

TEST_CASE("status counts rows by state, in all and for each subscriber") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const Worker absent{box.store, "absent"};
  box.append_all(up_to(4));
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 4);
  box.worker.settle(rows[0], Action::processed);
  box.worker.settle(rows[1], Action::dead);
  box.worker.settle(rows[2], Action::retry, 1h);
  const Worker idle{box.store, "idle"};
  box.append(5);

  const Status status = box.store.status();
  CHECK(describe(status.counts) == "6 pending, 1 running, 1 processed, 1 failed");
  Row subscribers;
  for (const auto& each : status.subscribers) {
    subscribers.push_back(each.name + ": " + describe(each.counts));
  }
  CHECK(subscribers == Row{"absent: 5 pending", "idle: 1 pending",
                           "worker: 2 pending, 1 running, 1 processed, 1 failed"});

  box.clock.advance(Worker::lease + 1ms);
  CHECK(box.counts() == "7 pending, 1 processed, 1 failed");
}

TEST_CASE("the age of the oldest pending row leaves out a deliberate delay") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const auto oldest = [&] { return box.store.status().counts.oldest_pending; };
  CHECK(oldest() == 0s);
  box.append(1, {.delay = 1h});
  box.clock.advance(10min);
  CHECK(oldest() == 0s);
  box.clock.advance(53min);
  box.append(2);
  CHECK(oldest() == 3min);
}

}  // namespace
}  // namespace onceward::test
