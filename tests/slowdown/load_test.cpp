// What is slow, large or busy holds up nothing else, and what a relay holds stays bounded.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>

#include "rows.hpp"
#include "runtime/delivery/claim_planner.hpp"
#include "runtime/delivery/sizing.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/servers.hpp"
#include "tests/support/stores.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("the events that were claimed with a slow one are delivered while it runs") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Gate slow;
  const Counter others;
  Relay relay{box.store, box.logged({.timeout = 5min})};
  relay.on<Ping>("worker").calls([=](const Ping& ping) {
    if (ping.n == 1500) {
      slow.pass();
    } else {
      others.add();
    }
  });
  insert_events(box.db, 3000);

  relay.start();

  CHECK(box.counts_when("1 running, 2999 processed") == "1 running, 2999 processed");
  slow.open();
  CHECK(box.counts_when("3000 processed") == "3000 processed");
  CHECK(others.count() == 2999);
}

TEST_CASE("between two batches of a cleanup, a producer and another cleaner do all their work") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.store.set_retention({.processed = 0s});
  constexpr int expired = 10'000;
  insert_events(box.db, expired);
  box.db.sql("UPDATE outbox_events SET processed_at = 1");
  Store first = box.db.open();
  Store second = box.db.open();
  testing::Failpoints failpoints{first};
  Cleaned by_second;
  failpoints.once(Failpoint::after_cleanup, [&] {
    box.append(1);
    by_second = second.cleanup();
  });

  const Cleaned by_first = first.cleanup();

  CHECK(by_first.events <= expired / 2);
  CHECK(by_first.events + by_second.events == expired);
  CHECK(box.counts() == "1 pending");
}

TEST_CASE(
    "two cleaners beside producers and a relay delete each row once, and none of them fails") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.store.set_retention({.processed = 0s});
  Relay relay{box.store, box.logged({.max_attempts = 1})};
  relay.on<Ping>("worker").adds(box.add_effect);
  constexpr int transactions = 15;
  constexpr int events = 2 * transactions * 20;
  std::atomic<std::int64_t> cleaned = 0;
  relay.start();

  std::atomic<bool> all_cleaned = true;
  race(4, [&](int racer) {
    Store own = box.db.open();
    if (racer >= 2) {
      if (!eventually([&] { return (cleaned += own.cleanup().events) >= events; }))
        all_cleaned = false;
      return;
    }
    for (int made = 0; made < transactions; ++made) {
      own.transact([](Transaction& tx) {
        for (const int n : up_to(20)) tx.append(Ping{n});
      });
    }
  });

  CHECK(all_cleaned);
  CHECK(cleaned == events);
  CHECK(box.effects().size() == events);
  if (kind == StoreKind::postgres) {
    CHECK(box.db.number(
              "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == 0);
  }
}

TEST_CASE("a cleanup ends although producers add rows faster than it reads them") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  constexpr int most_additions = 10;
  insert_events(box.db, 2000);
  const Counter batches;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_cleanup, [&] {
    if (batches.add() <= most_additions) insert_events(box.db, 2000);
  });

  box.store.cleanup();

  CHECK(batches.count() < most_additions);
}

TEST_CASE("producers commit while someone holds the lock that NOTIFY needs") {
  // A commit that notifies keeps the lock while it waits for a standby, and this one never comes.
  const Cluster cluster;
  cluster.set("synchronous_commit", "local");
  cluster.set("synchronous_standby_names", "absent");
  const TestDatabase db{cluster.url()};
  Store store = db.open();
  const auto sessions = [&](const std::string& wait) {
    return db.count("pg_stat_activity WHERE wait_event = '" + wait + "'");
  };
  std::future<void> holder;
  // The server takes a moment to act on its new setting.
  REQUIRE(eventually([&] {
    if (!holder.valid() || holder.wait_for(0s) == std::future_status::ready) {
      holder = std::async(std::launch::async, [&] {
        cluster.connect().sql(
            "SET synchronous_commit = on; CREATE TABLE IF NOT EXISTS notes (); "
            "INSERT INTO notes DEFAULT VALUES; NOTIFY other");
      });
    }
    return sessions("SyncRep") == 1;
  }));

  CHECK_NOTHROW(race(8, [&](int) {
    for (const int n : up_to(10)) store.transact([&](Transaction& tx) { tx.append(Ping{n}); });
  }));

  CHECK(db.count("outbox_events") == 80);
  // Only the store's one notifier waits.
  CHECK(eventually([&] { return sessions("object") == 1; }));
  db.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
}

TEST_CASE("SQLite's WAL stays small while far more than that passes through it") {
  Outbox box{StoreKind::sqlite};
  const Counter delivered;
  Relay relay{box.store, box.logged()};
  relay.on("worker", {"Bulk"}).calls([=](const Event&) { delivered.add(); });
  constexpr int transactions = 100;
  constexpr int rows = 40;
  const std::vector<NewEvent> events(rows, {"Bulk", '"' + std::string(10'000, 'x') + '"'});
  std::uintmax_t largest_bytes = 0;
  relay.start();

  for (int made = 0; made < transactions; ++made) {
    box.store.transact([&](Transaction& tx) { tx.append_all(events); });
    REQUIRE(delivered.reaches(made * rows));
    largest_bytes = std::max(largest_bytes, std::filesystem::file_size(box.db.address() + "-wal"));
  }

  // The appends alone are 40 MB, and each claim and settle writes its rows again.
  CHECK(largest_bytes < 32'000'000);
}

TEST_CASE("with every connection in a handler, settles go on and asking for another ends") {
  Outbox box{StoreKind::postgres};
  // One connection each for the relay and for listening, and two for handlers.
  Store store = box.db.open({.wait = 2s, .max_connections = 4});
  const Gate full;
  const Gate asked;
  const Counter refused;
  const auto greedy = [=, add = box.add_effect](const Ping& ping, Transaction&) mutable {
    full.pass();
    store.transact([&](Transaction& joined) { add(ping, joined); });
    try {
      std::ignore = store.retention();
    } catch (const Contention&) {
      refused.add();
    }
    asked.pass();
  };
  Relay relay{store, box.logged({.timeout = 5min})};
  relay.on<Ping>("first").adds(greedy);
  relay.on<Ping>("second").adds(greedy);
  relay.on("caller", {"Call"}).calls([](const Event&) {});
  box.append(1);
  relay.start();
  REQUIRE(full.reached(2));

  box.append({"Call", "{}"});
  CHECK(box.counts_when("2 running, 1 processed") == "2 running, 1 processed");
  full.open();
  CHECK(refused.reaches(2));
  asked.open();

  CHECK(box.counts_when("3 processed") == "3 processed");
  CHECK(box.effects() == Numbers{1, 1});
}

TEST_CASE("a relay holds one of a backlog of 20 MiB payloads at a time") {
  ON_EACH_STORE(kind);
  const std::string key = GENERATE("NULL", "'key-' || n");
  CAPTURE(key);
  Outbox box{kind};
  const std::string filler =
      kind == StoreKind::sqlite ? "hex(zeroblob(10 << 20))" : "repeat('0', 20 << 20)";
  insert_events(box.db, 3,
                {.tag = "'Large'", .key = key, .payload = "'\"' || " + filler + " || '\"'"});
  const Gate handling;
  const Counter pings;
  Relay relay{box.store, box.logged({.timeout = 5min})};
  relay.on("large", {"Large"}).calls([=](const Event&) { handling.pass(); });
  relay.on<Ping>("small").calls([=](const Ping&) { pings.add(); });
  relay.start();
  REQUIRE(handling.reached());

  // Each of these shows that a claim was made while nine of the ten runners were free.
  for (const int n : up_to(3)) {
    box.append(n);
    REQUIRE(pings.reaches(n));
  }

  CHECK(box.db.count("outbox_events WHERE event_tag = 'Large' AND attempts > 0") == 1);
  handling.open();
  CHECK(box.counts_when("6 processed") == "6 processed");
}

TEST_CASE("a large event for many subscribers is held for a few at a time, and others go on") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  constexpr int subscribers = 10;
  constexpr std::size_t payload_bytes = std::size_t{12} << 20U;
  const Gate handling;
  const Counter pings;
  // No poll comes to the rescue: only memory that comes free brings the next claim.
  Relay relay{box.store, box.logged({.timeout = 5min, .poll_interval = 1h})};
  for (const int n : up_to(subscribers)) {
    relay.on("large" + std::to_string(n), {"Large"}).calls([=](const Event&) { handling.pass(); });
  }
  relay.on<Ping>("small").calls([=](const Ping&) { pings.add(); });
  relay.start();
  box.append({"Large", '"' + std::string(payload_bytes - 2, 'x') + '"'});
  REQUIRE(handling.reached());

  for (const int n : up_to(3)) {
    box.append(n);
    REQUIRE(pings.reaches(n));
  }

  const std::size_t held = box.db.count("outbox_events WHERE event_tag = 'Large' AND attempts > 0");
  CHECK(held * payload_bytes <= detail::bounds::relay_bytes);
  handling.open();
  CHECK(box.counts_when("13 processed") == "13 processed");
}

TEST_CASE("large headers bound a relay's claims as large payloads do") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  constexpr std::size_t header_bytes = 60'000;
  insert_events(box.db, 1000);
  box.db.sql(R"(UPDATE outbox_events SET headers = '{"h":")" + std::string(header_bytes, 'x') +
             R"("}')");
  const Journal<std::size_t> batches;
  Relay relay{box.store, box.logged({.timeout = 5min})};
  relay.on("worker", {"Ping"}, {.max_batch = 1000}).calls_batch([=](std::span<const Event> events) {
    batches.add(events.size());
  });

  relay.drain_once();

  CHECK(box.counts() == "1000 processed");
  CHECK(std::ranges::max(batches.entries()) * header_bytes <= detail::bounds::claim_bytes);
}

}  // namespace
}  // namespace onceward::test
