// Onceward's tools inside the application's own transaction.

#include <onceward/postgres_store.hpp>
#include <onceward/sqlite_store.hpp>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using Ending = TestDatabase::Ending;

constexpr auto append_ping = [](auto& tx) { tx.append(Ping{1}); };

TEST_CASE("what is joined commits with the application's transaction, or not at all") {
  ON_EACH_STORE_BUT_D1(kind, "A batch cannot read.");
  Outbox box{kind};
  std::vector<std::string_view> verdicts;
  const auto use_each_tool = [&](auto& mine) {
    const auto tx = box.store.join(mine);
    const auto text = [](auto& inner) { return inner.append(Ping{1}).str(); };
    const std::string id = "0198c0de-0000-7000-8000-000000000001";
    verdicts = {to_string(tx.once("shop.inbox", "m1", append_ping)),
                to_string(tx.at_version("order-1", Version{0}, append_ping).verdict),
                to_string(tx.if_newer("shop.view", "order-1", Version{1}, append_ping).verdict),
                to_string(tx.create({"acme", id}, "{}", text).verdict),
                to_string(tx.respond({"acme", "k"}, "POST", [&](auto& inner) {
                              return Response{201, text(inner)};
                            }).verdict)};
  };
  using Verdicts = std::vector<std::string_view>;

  box.db.own_transaction(Ending::rollback, use_each_tool);
  CHECK(box.counts() == "nothing");
  box.db.own_transaction(Ending::commit, use_each_tool);
  CHECK(verdicts == Verdicts(5, "applied"));
  box.db.own_transaction(Ending::commit, use_each_tool);
  CHECK(verdicts == Verdicts{"duplicate", "stale", "stale", "duplicate", "duplicate"});
  CHECK(box.counts() == "5 pending");
  CHECK(box.store.once("shop.inbox", "m1", append_ping) == Verdict::duplicate);
}

TEST_CASE("a joined effect that throws leaves nothing, and the application's transaction goes on") {
  ON_EACH_STORE_BUT_D1(kind, "A batch cannot read.");
  Outbox box{kind};
  box.db.own_transaction(Ending::commit, [&](auto& mine) {
    auto tx = box.store.join(mine);
    tx.append(Ping{2});
    const auto halfway = [](auto& inner) {
      append_ping(inner);
      throw std::domain_error{"out of stock"};
    };
    CHECK_THROWS_AS(tx.once("shop.inbox", "m1", halfway), std::domain_error);
  });
  CHECK(box.pings() == Numbers{2});
  CHECK(box.store.once("shop.inbox", "m1", append_ping) == Verdict::applied);
}

TEST_CASE("a joined transaction's signals run when the application says that it has committed") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  int signals = 0;
  box.db.own_transaction(Ending::commit, [&](auto& mine) {
    auto tx = box.store.join(mine);
    tx.append(Ping{1});
    tx.after_commit([&] { ++signals; });
    CHECK(signals == 0);
    tx.committed();
    tx.committed();
  });
  CHECK(signals == 1);
  CHECK(box.pings() == Numbers{1});
}

TEST_CASE("joining where no transaction is open is an error") {
  ON_EACH_STORE_BUT_D1(kind, "A batch is always atomic.");
  Outbox box{kind};
  box.db.own_transaction(Ending::never_begun,
                         [&](auto& mine) { CHECK_THROWS_AS(box.store.join(mine), InvalidInput); });
}

TEST_CASE(
    "SQLite: a join refuses to write once its transaction has ended, and errors are SQLite's") {
  const TestDatabase db{StoreKind::sqlite};
  const auto store = sqlite::open(db.address());
  SQLite::Database mine{db.address(), SQLite::OPEN_READWRITE};
  mine.exec("BEGIN");
  auto tx = store.join(mine);
  CHECK(&tx.db() == &mine);

  db.sql("BEGIN IMMEDIATE");
  CHECK_THROWS_AS(tx.append(Ping{1}), SQLite::Exception);
  db.sql("COMMIT");
  mine.exec("ROLLBACK");
  CHECK_THROWS_AS(tx.append(Ping{2}), InvalidInput);
  CHECK_THROWS_AS(tx.once("shop.inbox", "m1", [](auto&) {}), InvalidInput);
  CHECK(db.count("outbox_events") == 0);
}

TEST_CASE("PostgreSQL: pqxx::perform retries a joined transaction that meets a rival's receipt") {
  const TestDatabase db{StoreKind::postgres, Tables::none_or_all};
  auto store = postgres::open(db.address());
  const bool has_slice = GENERATE(true, false);
  if (has_slice) store.add_slice("shop");
  pqxx::connection connection{db.address()};
  int tries = 0;

  const Verdict verdict = pqxx::perform([&] {
    pqxx::transaction<pqxx::isolation_level::serializable> mine{connection};
    mine.exec("SELECT 1");
    if (++tries == 1) postgres::open(db.address()).once("shop.inbox", "m1", append_ping);
    const Verdict joined = store.join(mine).once("shop.inbox", "m1", append_ping);
    mine.commit();
    return joined;
  });
  CHECK(tries == 2);
  CHECK(verdict == Verdict::duplicate);
  CHECK(db.count("outbox_events") == 1);
}

TEST_CASE("a slice whose first use the application has rolled back is made again") {
  const TestDatabase db{StoreKind::sqlite};
  const auto store = sqlite::open(db.address());
  SQLite::Database mine{db.address(), SQLite::OPEN_READWRITE};
  mine.exec("BEGIN IMMEDIATE; SAVEPOINT mine");
  auto tx = store.join(mine);
  tx.once("shop.inbox", "m1", append_ping);
  mine.exec("ROLLBACK TO mine; COMMIT");
  tx.committed();
  CHECK(store.once("shop.inbox", "m1", append_ping) == Verdict::applied);
}

TEST_CASE("PostgreSQL: a join leaves the settings of the application's transaction as they were") {
  const TestDatabase db{StoreKind::postgres};
  const auto store = postgres::open(db.address(), {.schema = "events"});
  pqxx::connection connection{db.address()};
  pqxx::work mine{connection};
  mine.exec("CREATE TABLE orders (tenant text); SET LOCAL app.tenant = 'acme'");
  const auto value = [&](const char* query) { return mine.exec(query)[0][0].as<std::string>(); };
  const char* const settings = "SELECT string_agg(name || setting, ',') FROM pg_settings";
  const std::string before = value(settings);

  store.join(mine).once("shop.inbox", "m1", [](postgres::Transaction& tx) {
    tx.append(Ping{1});
    tx.db().exec("INSERT INTO orders VALUES (current_setting('app.tenant'))");
  });
  CHECK(value(settings) == before);
  CHECK(value("SELECT current_setting('app.tenant')") == "acme");
  mine.commit();
  CHECK(db.value("SELECT tenant FROM orders") == "acme");
  CHECK(db.count("events.outbox_events") == 1);
}

}  // namespace
}  // namespace onceward::test
