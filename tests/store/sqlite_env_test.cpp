#include <sqlite3.h>

#include <filesystem>
#include <onceward/operations.hpp>

#include "runtime/base/env.hpp"
#include "stores/sqlite/outbox.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"

namespace onceward::test {
namespace {

/// For one thread. Its time passes only by waits, which end at once.
class HurriedEnv final : public detail::Env {
 public:
  mutable detail::SteadyDuration elapsed{};
  std::function<void()> during_wait = [] {};

  [[nodiscard]] detail::SteadyTime now() const override { return detail::SteadyTime{elapsed}; }
  [[nodiscard]] Timestamp wall_time() const override { return Timestamp{Duration{1234}}; }
  [[nodiscard]] std::uint64_t random_bits() const override { return 0; }
  [[nodiscard]] EventId new_event_id() const override { return EventId{{7}}; }

  bool wait(std::condition_variable_any& /*changed*/, std::unique_lock<std::mutex>& /*lock*/,
            detail::SteadyTime deadline, const std::stop_token& stop,
            const std::function<bool()>& ready) const override {
    during_wait();
    if (!ready() && !stop.stop_requested()) elapsed = deadline.time_since_epoch();
    return ready();
  }

  [[nodiscard]] std::jthread start_thread(
      std::function<void(std::stop_token)> /*body*/) const override {
    throw std::logic_error{"the store started a thread"};
  }
};

TEST_CASE("a SQLite store has its ids, its time and its waits for a lock from its Env") {
  const TestDatabase db{StoreKind::sqlite};
  const auto env = std::make_shared<HurriedEnv>();
  const sqlite::Store store = sqlite::open(db.address(), {}, env);
  const auto append = [&] { store.transact([](auto& tx) { tx.append({"a", "{}"}); }); };
  append();
  CHECK(db.sql("SELECT id, created_at FROM outbox_events") == Rows{{EventId{{7}}.str(), "1234"}});

  db.sql("BEGIN IMMEDIATE");
  CHECK_THROWS_AS(append(), Contention);
  CHECK(env->elapsed >= sqlite::Options{}.busy_timeout);
}

TEST_CASE("on SQLite a stop ends a claim's wait for the write lock, and nothing is leased") {
  const bool lock_comes_free = GENERATE(false, true);
  const TestDatabase db{StoreKind::sqlite};
  const auto env = std::make_shared<HurriedEnv>();
  const sqlite::Store store = sqlite::open(db.address(), {}, env);
  store.transact([](auto& tx) { tx.append(Ping{1}); });
  Worker worker{store, "worker"};
  std::stop_source halt;
  worker.request.stop = halt.get_token();
  int waits = 0;
  env->during_wait = [&] {
    if (++waits != 3) return;
    halt.request_stop();
    if (lock_comes_free) db.sql("COMMIT");
  };

  db.sql("BEGIN IMMEDIATE");
  CHECK_THROWS_AS(worker.claim(), StoreError);

  CHECK(waits == 3);
  CHECK(db.count("outbox_events WHERE claimed_until IS NULL AND attempts = 0") == 1);
}

TEST_CASE("on SQLite a claim needs the write lock only when it finds something to do") {
  const TestDatabase db{StoreKind::sqlite};
  const auto env = std::make_shared<HurriedEnv>();
  const sqlite::Store store = sqlite::open(db.address(), {}, env);
  Worker worker{store, "worker"};
  Operations{store}.subscribe("worker", {"Newer"});
  // Rows that are running, not due, or parked, with keys and without.
  db.sql(R"(
    INSERT INTO outbox_events (event_tag, available_at, ordering_key, payload)
    SELECT column1, column2, iif(value, column1 || column2, NULL), '{}'
    FROM (VALUES ('Ping', 1), ('Ping', 9999), ('Newer', 1)), json_each('[0, 1]'))");
  REQUIRE(worker.claim().size() == 2);
  REQUIRE(worker.claim().empty());
  worker.request.only_new = GENERATE(false, true);
  int waits = 0;
  env->during_wait = [&] {
    ++waits;
    db.sql("COMMIT");
  };

  db.sql("BEGIN IMMEDIATE");
  CHECK(worker.claim().empty());
  CHECK(waits == 0);

  db.sql(
      "INSERT INTO outbox_events (event_tag, available_at, payload) VALUES ('Ping', 1, '{}');"
      "COMMIT; BEGIN IMMEDIATE");
  CHECK(worker.claim().size() == 1);
  CHECK(waits == 1);
}

TEST_CASE("on SQLite idle claims checkpoint a large WAL once a minute, or when it has grown") {
  const TestDatabase db{StoreKind::sqlite};
  const auto env = std::make_shared<HurriedEnv>();
  int locks = 0;
  const auto count_locks = [&](SQLite::Database& connection) {
    const auto trace = [](unsigned /*event*/, void* count, void* /*statement*/, void* text) {
      *static_cast<int*>(count) +=
          std::string_view{static_cast<char*>(text)} == "BEGIN IMMEDIATE" ? 1 : 0;
      return 0;
    };
    sqlite3_trace_v2(connection.getHandle(), SQLITE_TRACE_STMT, trace, &locks);
  };
  const sqlite::Store store = sqlite::open(db.address(), {.on_connect = count_locks}, env);
  Worker worker{store, "worker"};
  const auto locks_of_claims = [&] {
    locks = 0;
    for (int claim = 0; claim < 10; ++claim) REQUIRE(worker.claim().empty());
    return locks;
  };
  CHECK(locks_of_claims() == 0);

  db.sql("PRAGMA wal_autocheckpoint = 0; CREATE TABLE large AS SELECT zeroblob(70000000)");
  CHECK(locks_of_claims() == 1);
  CHECK(std::filesystem::file_size(db.address()) > 70'000'000);
  env->elapsed += std::chrono::minutes{1};
  CHECK(locks_of_claims() == 1);

  db.sql("INSERT INTO large VALUES (0)");
  CHECK(locks_of_claims() == 0);
  db.sql("INSERT INTO large VALUES (zeroblob(140000000))");
  CHECK(locks_of_claims() == 1);
}

}  // namespace
}  // namespace onceward::test
