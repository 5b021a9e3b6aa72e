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

}  // namespace
}  // namespace onceward::test
