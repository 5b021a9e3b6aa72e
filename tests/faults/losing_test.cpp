// Situations in which an outbox loses an event.

#include <onceward/testing.hpp>
#include <stdexcept>

#include "ledger.hpp"
#include "tests/support/process.hpp"
#include "tests/support/servers.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

std::string output_of(std::vector<std::string> command, const std::string& input = {}) {
  const Finished finished = run(std::move(command), {.input = input});
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  return finished.out;
}

void dump_and_restore(const Connection& from, const Connection& to) {
  if (from.kind() == StoreKind::sqlite) {
    to.sql(output_of({"sqlite3", from.address(), ".dump"}));
  } else {
    output_of({postgres_tool("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", to.address()},
              output_of({postgres_tool("pg_dump"), from.address()}));
  }
}

void copy(const Connection& from, const Connection& to) {
  if (from.kind() == StoreKind::sqlite) {
    from.sql("VACUUM INTO " + literal(to.address()));
    return;
  }
  const std::string source = from.value("SELECT quote_ident(current_database())");
  from.sql(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
      "WHERE datname = current_database() AND pid <> pg_backend_pid()");
  from.disconnect();
  recreate(to, "TEMPLATE " + source);
}

TEST_CASE("an event that is appended first and committed last is delivered") {
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"order-1"});
  Ledger ledger{StoreKind::postgres};
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, StoreKind::postgres, Kind::adds);
  relay.start();

  ledger.db.own_transaction(TestDatabase::Ending::commit, [&](Driver::OwnTransaction& slow) {
    ledger.store.append(slow, {order_tag, "0", {.key = key}});
    ledger.append_numbers(1, 30, key);
    REQUIRE(ledger.processes(30));
  });

  REQUIRE(ledger.processes(31));
  CHECK(ledger.effects().back() == "0");
}

TEST_CASE("pending events survive a dump and restore or a copy and keep their order") {
  ON_EACH_STORE(store);
  Ledger original{store};
  const bool dumped = GENERATE(true, false);
  CAPTURE(dumped);

  // Deleted rows leave a gap in the sequence, which a restore may close.
  original.append_numbers(1, 20, "order-1");
  original.drain();
  original.db.sql("DELETE FROM outbox_events");
  original.append_numbers(21, 24, "order-1");
  {
    Relay relay{original.store, original.options()};
    subscribe_ledger(relay, store, Kind::adds, {.after = fail_once_at("22")});
    REQUIRE(relay.drain_once().retried == 1);
  }
  original.append_numbers(25, 26, "order-1");

  const TestDatabase db{store};
  (dumped ? dump_and_restore : copy)(original.db, db);
  Store restored = db.open();
  restored.transact([](Transaction& tx) { tx.append({order_tag, "27", {.key = "order-1"}}); });
  const testing::ManualClock after_the_backoff{restored};
  Relay relay{restored, original.options()};
  subscribe_ledger(relay, store, Kind::adds);

  CHECK(relay.drain_once().processed == 6);
  CHECK(db.column("SELECT effect FROM effects ORDER BY place") == numbers(27));
}

TEST_CASE("an event that a handler appends commits with its effect or not at all") {
  ON_EACH_STORE(store);
  WITH_EACH_KIND(kind);
  Ledger ledger{store};
  testing::ManualClock clock{ledger.store};
  testing::Failpoints failpoints{ledger.store};
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, store, kind, {.after = [](const Delivery& delivery, Transaction& tx) {
                     if (delivery.event().payload == "1") tx.append({order_tag, "2"});
                     fail_once_at("1")(delivery, tx);
                   }});
  ledger.append("1");

  INFO("the first attempt throws, and the database refuses the commit of the second");
  failpoints.on(Failpoint::before_effect_commit, [] { throw StoreError{"commit refused"}; });
  for (int attempt = 1; attempt <= 2; ++attempt) {
    CHECK(relay.drain_once().retried == 1);
    CHECK(ledger.db.count("outbox_events") == 1);
    CHECK(ledger.effects().empty());
    clock.advance(1h);
  }
  failpoints.clear(Failpoint::before_effect_commit);

  CHECK(relay.drain_once().processed == 2);
  CHECK(ledger.effects() == numbers(2));
}

TEST_CASE("events with equal payloads are each delivered and settled by themselves") {
  ON_EACH_STORE(store);
  WITH_EACH_KIND(kind);
  Ledger ledger{store};
  const EventId first = ledger.append("7");
  const EventId refused = ledger.append("7");
  const EventId last = ledger.append("7");
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, store, kind, {.before = [refused](const Delivery& delivery) {
                     if (delivery.event().id == refused) throw PermanentError{"refused"};
                   }});

  relay.drain_once();

  CHECK(ledger.effects() == Effects{"7", "7"});
  CHECK(ledger.field(first, "processed_at") != "NULL");
  CHECK(ledger.field(last, "processed_at") != "NULL");
  CHECK(ledger.field(refused, "processed_at") == "NULL");
  CHECK(ledger.field(refused, "failed_at") != "NULL");
}

TEST_CASE("a handler that swallows an SQL error on PostgreSQL fails its attempt") {
  WITH_EACH_KIND(kind);
  const bool shared_commit = GENERATE(false, true);
  CAPTURE(shared_commit);
  Ledger ledger{StoreKind::postgres};
  testing::ManualClock clock{ledger.store};
  const Counter swallowed;
  const auto swallow = [swallowed](const Delivery&, Transaction& tx) {
    try {
      sql(StoreKind::postgres, tx, "SELECT 1 / 0");
    } catch (const std::exception&) {
      swallowed.add();
    }
  };
  Relay relay{ledger.store, ledger.options()};
  subscribe_ledger(relay, StoreKind::postgres, kind, {.after = swallow},
                   {.shared_commit = shared_commit});
  const EventId id = ledger.append("1");

  CHECK(relay.drain_once().retried == 1);
  CHECK(swallowed.count() == 1);
  CHECK(ledger.processed() == 0);
  CHECK(ledger.field(id, "attempts") == "1");
  CHECK(ledger.field(id, "last_error") != "NULL");

  clock.advance(1h);
  ledger.drain(kind);
  CHECK(ledger.effects() == numbers(1));
}

TEST_CASE("one subscriber's receipt does not stop another subscriber") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  testing::ManualClock clock{ledger.store};
  Relay relay{ledger.store, ledger.options()};
  // Two share a slice's receipts table, and two share the table of those that have no slice.
  for (const std::string name : {"shop.a", "shop.b", "x", "y"}) {
    relay.on(name, {order_tag}).adds([name, store](const Event& event, Transaction& tx) {
      const bool late = name == "shop.b" || name == "y";
      if (late && event.attempt == 1) throw std::runtime_error{"not yet"};
      write_effect(store, tx, name);
    });
  }
  ledger.append("1");

  relay.drain_once();
  REQUIRE(ledger.sorted_effects() == Effects{"x", "shop.a"});
  clock.advance(1h);
  relay.drain_once();

  CHECK(ledger.sorted_effects() == Effects{"x", "y", "shop.a", "shop.b"});
}

TEST_CASE("an old worker leaves alone a tag that only the new release subscribes to") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const std::string subscriber = GENERATE("ledger", "refunds");
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"order-1"});
  CAPTURE(subscriber, key.has_value());
  const Journal<int> attempts;
  Relay new_release{ledger.db.open(), ledger.options()};
  new_release.on(subscriber, {"OrderRefunded"}).calls([attempts](const Event& event) {
    attempts.add(event.attempt);
  });
  new_release.drain_once();
  const EventId refund = ledger.store.transact(
      [&](Transaction& tx) { return tx.append({"OrderRefunded", "0", {.key = key}}); });
  ledger.append("1");

  Relay old_release{ledger.store, ledger.one_attempt()};
  subscribe_ledger(old_release, store, Kind::adds);
  old_release.drain_once();

  CHECK(ledger.effects() == numbers(1));
  CHECK(ledger.field(refund, "attempts") == "0");
  CHECK(ledger.field(refund, "coalesce(claimed_until, processed_at, failed_at)") == "NULL");
  new_release.drain_once();
  CHECK(attempts.entries() == std::vector{1});
}

}  // namespace
}  // namespace onceward::test
