// PostgreSQL servers that restart or fail over, and what stands between them and a worker.

#include <onceward/testing.hpp>

#include "ledger.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/servers.hpp"
#include "worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// A ledger, and a second way to its database that leads through a proxy.
struct Proxied {
  [[nodiscard]] std::string url() const {
    const std::string& server = direct.db.address();
    return server + (server.find('?') == std::string::npos ? '?' : '&') +
           "sslmode=disable&gssencmode=disable&host=127.0.0.1&port=" +
           std::to_string(static_cast<int>(proxy.port()));
  }

  [[nodiscard]] Store open(const OpenOptions& options = {}) const {
    return open_store(StoreKind::postgres, url(), options);
  }

  /// Silences the open connections when `point` is next reached. The counter says when that was.
  [[nodiscard]] Counter silence_at(testing::Failpoints& failpoints, Failpoint point) {
    Counter silenced;
    failpoints.once(point, [this, silenced] {
      proxy.silence();
      silenced.add();
    });
    return silenced;
  }

  Ledger direct{StoreKind::postgres};
  Proxy proxy{static_cast<Port>(direct.db.number("SHOW port"))};
};

/// The server processes that listen and look for a relay.
Row listeners(const Connection& db) {
  return db.column(
      "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
      "AND pid <> pg_backend_pid() AND query ~ 'outbox_first_timer|outbox_await_commit'");
}

/// Options under which only the relay's watch, and no poll, can explain a delivery.
RelayOptions without_polling(const Ledger& ledger) {
  RelayOptions options = ledger.one_attempt();
  options.poll_interval = 1h;
  return options;
}

/// Appends through another store than the relay's, and waits for each event before the next.
void append_from_afar(Ledger& ledger, int first, int last) {
  for (int number = first; number <= last; ++number) {
    ledger.append(std::to_string(number));
    REQUIRE(ledger.processes(number));
  }
}

TEST_CASE("a connection that drops during a handler's COMMIT leaves one effect") {
  WITH_EACH_KIND(kind);
  const Proxy::Lose lose = GENERATE(Proxy::Lose::request, Proxy::Lose::reply);
  CAPTURE(lose);
  Proxied network;
  Ledger& ledger = network.direct;
  network.proxy.cut_at_commit_after("INSERT INTO effects", lose);
  Relay relay{network.open(), ledger.options()};
  subscribe_ledger(relay, StoreKind::postgres, kind);
  ledger.append_numbers(1, 3, "order-1");

  relay.start();

  REQUIRE(ledger.processes(3));
  relay.stop();
  CHECK(network.proxy.cuts() == 1);
  CHECK(ledger.effects() == numbers(3));
}

TEST_CASE(
    "a producer whose COMMIT is cut off learns that the outcome is unknown and can repeat it") {
  const Proxy::Lose lose = GENERATE(Proxy::Lose::request, Proxy::Lose::reply);
  CAPTURE(lose);
  Proxied network;
  Store store = network.open();
  const auto place_order = [&] {
    return store.once("shop", "order-1", [](Transaction& tx) {
      write_effect(StoreKind::postgres, tx, "written");
      tx.append({order_tag, "1"});
    });
  };
  network.proxy.cut_at_commit_after("INSERT INTO effects", lose);

  CHECK_THROWS_AS(place_order(), CommitUnknown);
  CHECK(place_order() == (lose == Proxy::Lose::reply ? Verdict::duplicate : Verdict::applied));

  network.direct.drain();
  CHECK(network.direct.effects() == Effects{"written", "1"});
}

TEST_CASE("a relay notices connections that have gone silent and replaces them") {
  const Failpoint silent_from = GENERATE(Failpoint::before_claim, Failpoint::before_handler,
                                         Failpoint::before_effect_commit, Failpoint::before_settle);
  CAPTURE(silent_from);
  Proxied network;
  Ledger& ledger = network.direct;
  const Store store = network.open({.wait = 500ms});
  testing::Failpoints failpoints{store};
  const Counter silenced = network.silence_at(failpoints, silent_from);
  RelayOptions options = ledger.options();
  options.timeout = 1s;
  options.max_attempts = unlimited;
  Relay relay{store, options};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds, {.after = fail_once_at("1")});
  ledger.append("1");

  relay.start();

  REQUIRE(silenced.reaches(1));
  REQUIRE(ledger.processes(1));
  CHECK(ledger.effects() == numbers(1));
}

TEST_CASE("a deadline fires and the relay recovers when new connections are silent too") {
  Proxied network;
  Ledger& ledger = network.direct;
  const Counter runs;
  const Gate writing;
  const Counter told_to_stop;
  const auto write_into_silence = [=](const Delivery& delivery, Transaction& tx) {
    if (runs.add() > 1) return;
    const std::stop_callback on_stop{delivery.stop_token(), [=] { told_to_stop.add(); }};
    writing.pass();
    write_effect(StoreKind::postgres, tx, "never sent");
  };
  // The smallest pool has one connection for handlers, so it cannot afford to lose that one.
  Relay relay{open_store(StoreKind::postgres, network.url() + "&connect_timeout=2",
                         {.wait = 2s, .max_connections = 3}),
              ledger.options()};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds, {.after = write_into_silence},
                   {.timeout = 1s, .max_attempts = unlimited, .concurrency = 1});
  ledger.append("1");
  relay.start();
  REQUIRE(writing.reached());

  network.proxy.begin_blackout();
  writing.open();
  CHECK(told_to_stop.reaches(1));
  CHECK(eventually([&] { return network.proxy.lost_cancels() > 0; }));
  network.proxy.end_blackout();

  REQUIRE(ledger.processes(1));
  CHECK(ledger.effects() == numbers(1));
}

TEST_CASE("a shutdown ends while PostgreSQL answers nothing") {
  Proxied network;
  network.direct.append("1");
  Worker worker{network.url(), {"work", "timeout=1h", "grace=100ms", "fault=pause", "at=effect"}};
  REQUIRE(worker.says("pause"));
  network.proxy.begin_blackout();
  worker.resume();

  CHECK(worker.stop().status == 0);

  CHECK(network.direct.effects().empty());
}

TEST_CASE("a relay listens again when its listening connection has gone silent") {
  Proxied network;
  Ledger& ledger = network.direct;
  const Store store = network.open({.wait = 500ms});
  testing::Failpoints failpoints{store};
  Relay relay{store, without_polling(ledger)};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds, {}, {.max_attempts = unlimited});
  relay.start();
  append_from_afar(ledger, 1, 1);
  REQUIRE(eventually([&] { return listeners(ledger.db).size() == 1; }));

  // The silence begins between two claims. A claim that is under way could still lease the next
  // event, and with its reply lost, that event would wait for the lease to end.
  const Counter silenced = network.silence_at(failpoints, Failpoint::before_claim);
  ledger.db.sql("NOTIFY onceward");
  REQUIRE(silenced.reaches(1));

  append_from_afar(ledger, 2, 4);
  CHECK(ledger.effects() == numbers(4));
}

TEST_CASE("a producer does not wait for ever on a connection that has gone silent") {
  Proxied network;
  Store store = network.open({.wait = 500ms});
  const auto append = [](Transaction& tx) { tx.append({order_tag, "1"}); };

  CHECK_THROWS_AS(store.transact([&](Transaction& tx) {
    append(tx);
    network.proxy.silence();
  }),
                  StoreError);

  CHECK(eventually([&] {
    try {
      store.transact(append);
      return true;
    } catch (const Unavailable&) {
      return false;
    }
  }));
  CHECK(network.direct.db.count("outbox_events") == 1);
}

TEST_CASE("a relay reconnects and listens again after PostgreSQL restarts") {
  Cluster cluster;
  Ledger ledger{cluster.url()};
  const Gate interrupted;
  Relay relay{ledger.db.open(), without_polling(ledger)};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds,
                   {.after = [interrupted](const Delivery&, Transaction&) { interrupted.pass(); }});
  relay.start();
  ledger.append("1");
  REQUIRE(interrupted.reached());

  cluster.stop();
  interrupted.open();
  CHECK(eventually([&] { return relay.health().store_error.has_value(); }));
  cluster.start();

  REQUIRE(ledger.processes(1));
  REQUIRE(eventually([&] { return !listeners(ledger.db).empty(); }));
  append_from_afar(ledger, 2, 4);
  CHECK(ledger.effects() == numbers(4));
  CHECK(eventually([&] { return relay.health().ok(); }));
}

TEST_CASE("a relay that starts while PostgreSQL is down backs off and then delivers") {
  Cluster cluster;
  Ledger ledger{cluster.url()};
  ledger.append("1");
  cluster.stop();
  CHECK_THROWS_AS(ledger.db.open(), Unavailable);
  testing::Failpoints failpoints{ledger.store};
  const Journal<std::chrono::steady_clock::time_point> tries;
  failpoints.on(Failpoint::before_subscribe,
                [tries] { tries.add(std::chrono::steady_clock::now()); });
  const RelayOptions options = ledger.one_attempt();
  Relay relay{ledger.store, options};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds);

  relay.start();
  REQUIRE(tries.reaches(6));
  CHECK(relay.health().store_error.has_value());
  CHECK(tries.entries()[5] - tries.entries()[4] > 2 * options.poll_interval.value());
  cluster.start();

  REQUIRE(ledger.processes(1));
  CHECK(eventually([&] { return !listeners(ledger.db).empty() && relay.health().ok(); }));
}

TEST_CASE("a relay leaves a server that has turned read-only and uses no attempt") {
  const Cluster old_primary;
  const Cluster standby{Cluster::StandbyOf{old_primary}};
  const std::string both = url_of({old_primary.port(), standby.port()});
  Ledger ledger{both};
  const Gate calling;
  Relay relay{ledger.store, ledger.one_attempt()};
  subscribe_ledger(relay, StoreKind::postgres, Kind::calls,
                   {.before = [calling](const Delivery&) { calling.pass(); }});
  ledger.append("1");
  relay.start();
  REQUIRE(calling.reached());
  // A claim does not wait for the standby. This later commit does, and takes the claim along.
  ledger.db.sql("CREATE TABLE replicated ()");

  // The old server keeps all its connections open.
  old_primary.set("default_transaction_read_only", "on");
  standby.promote();
  calling.open();

  const Connection promoted = standby.connect();
  REQUIRE(eventually([&] {
    return promoted.count("outbox_events WHERE coalesce(processed_at, failed_at) IS NOT NULL") == 1;
  }));
  CHECK(promoted.sql("SELECT attempts, last_error FROM outbox_events") == Rows{{"1", "NULL"}});
  CHECK(promoted.column("SELECT effect FROM effects") == numbers(1));
  CHECK(ledger.effects().empty());
}

TEST_CASE("a worker that was given both hosts goes on when the standby replaces a killed primary") {
  Cluster primary;
  const Cluster standby{Cluster::StandbyOf{primary}};
  const std::string both = url_of({primary.port(), standby.port()});
  Ledger ledger{both};
  ledger.append_numbers(1, 40, "order-1");
  Worker worker{both, {"work", "fault=pause", "at=effect", "only=20"}};
  REQUIRE(worker.says("pause"));

  primary.kill();
  standby.promote();
  worker.resume();
  ledger.append_numbers(41, 50, "order-1");

  REQUIRE(ledger.processes(50));
  CHECK(ledger.effects() == numbers(50));
  CHECK(worker.stop().status == 0);
}

TEST_CASE("everything works through PgBouncer in transaction mode") {
  const Cluster cluster;
  const Bouncer bouncer{cluster};
  Ledger ledger{bouncer.url()};
  int events = 0;

  for (const Kind kind : {Kind::sets, Kind::adds, Kind::calls}) {
    CAPTURE(to_string(kind));
    const int first = events + 1;
    Relay relay{ledger.db.open(), ledger.options()};
    subscribe_ledger(relay, StoreKind::postgres, kind,
                     {.after = fail_once_at(std::to_string(first))});
    relay.start();
    ledger.append_numbers(first, first + 9, "order-1");
    ledger.append_numbers(first + 10, first + 29);
    REQUIRE(ledger.processes(events += 30));

    INFO("no notification gets through, so the poll must find this one");
    ledger.append(std::to_string(++events));
    REQUIRE(ledger.processes(events));
    CHECK(relay.health().ok());
  }
  CHECK(ledger.sorted_effects() == numbers(events));

  const auto nothing = [](Transaction&) {};
  CHECK(ledger.store.once("shop.inbox", "message-1", nothing) == Verdict::applied);
  CHECK(ledger.store.once("shop.inbox", "message-1", nothing) == Verdict::duplicate);
  CHECK(ledger.store.status().counts.processed == events);
  testing::ManualClock clock{ledger.store};
  clock.advance(24h * 365);
  CHECK(ledger.store.cleanup().events == events);
}

}  // namespace
}  // namespace onceward::test
