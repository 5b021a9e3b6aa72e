// How the application and the subscribers share a PostgreSQL store's connections.

#include <atomic>

#include "runtime/transaction/store_core.hpp"
#include "stores/postgres/outbox.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

enum class Hanging : std::uint8_t { in_adds, in_call_commit, in_transact };

/// Subscribes a handler of `Hang` events that runs `hang` in a transaction.
void subscribe_hanging(Relay& relay, const Store& store, const std::string& name, Hanging where,
                       const std::function<void()>& hang) {
  const auto work = [hang](Transaction&) { hang(); };
  auto subscription = relay.on(name, {"Hang"});
  if (where == Hanging::in_adds) {
    subscription.adds([work](const Event&, Transaction& tx) { work(tx); });
  } else if (where == Hanging::in_call_commit) {
    subscription.calls([work](const Event&, Call& call) { call.commit(work); });
  } else {
    subscription.calls([work, store](const Event&) { store.transact(work); });
  }
}

void append_hangs(Outbox& box, int events) {
  box.store.transact(
      [&](Transaction& tx) { tx.append_all(std::vector<NewEvent>(events, {"Hang", "{}"})); });
}

/// Whether the application can have that many transactions open at once.
bool has_transactions_for_application(const Store& store, int transactions) {
  const Counter open;
  std::atomic<bool> met = true;
  race(transactions, [&](int) {
    store.transact([&](Transaction&) {
      open.add();
      if (!open.reaches(transactions)) met = false;
    });
  });
  return met;
}

TEST_CASE("subscribers that hang in their transactions leave connections to everyone else") {
  const Hanging where = GENERATE(Hanging::in_adds, Hanging::in_call_commit, Hanging::in_transact);
  const int subscribers = GENERATE(1, 2, 3);
  CAPTURE(where, subscribers);
  Outbox box{StoreKind::postgres};
  const Gate lock;
  Relay relay{box.store, box.logged({.timeout = 5min, .lease = 10min, .concurrency = 25})};
  for (const int n : up_to(subscribers)) {
    subscribe_hanging(relay, box.store, "hung" + std::to_string(n), where, [lock] { lock.pass(); });
  }
  relay.on<Ping>("healthy").adds(box.add_effect);
  append_hangs(box, 25);
  relay.start();
  REQUIRE(lock.reached(subscribers == 1 ? 10 : 12));

  CHECK(has_transactions_for_application(box.store, 4));
  box.append_all(up_to(20));
  CHECK(eventually([&] { return box.effects().size() == 20; }, patience / 3));
  CHECK(lock.arrivals() < 16);

  lock.open();
  const std::string all = std::to_string(25 * subscribers + 20) + " processed";
  CHECK(box.counts_when(all) == all);
  CHECK(box.db.count("outbox_events WHERE attempts <> 1") == 0);
}

TEST_CASE("more hanging subscribers than connections leave the application its share") {
  Outbox box{StoreKind::postgres};
  const Gate lock;
  Relay relay{box.store, box.logged({.timeout = 5min, .lease = 10min})};
  for (const int n : up_to(25)) {
    subscribe_hanging(relay, box.store, "hung" + std::to_string(n), Hanging::in_adds,
                      [lock] { lock.pass(); });
  }
  append_hangs(box, 1);
  relay.start();
  REQUIRE(lock.reached(16));

  CHECK(has_transactions_for_application(box.store, 4));
  CHECK(lock.arrivals() == 16);
  lock.open();
  CHECK(box.counts_when("25 processed") == "25 processed");
}

TEST_CASE("subscribers that hung until their deadline share one subscriber's connections") {
  const Outbox box{StoreKind::postgres};
  detail::Backend& backend = detail::Access::core(box.store)->backend();
  std::vector<std::unique_ptr<detail::Session>> sessions;
  const auto begin_at_once = [&](const std::string& subscriber, const std::stop_token& abort = {}) {
    try {
      sessions.push_back(backend.begin(
          {.abort = abort, .subscriber = subscriber, .too_late = backend.env().now()}));
    } catch (const Contention&) {
      // Ignored: the test counts the sessions.
    }
  };
  const auto begin_one_each = [&] {
    sessions.clear();
    for (const int n : up_to(30)) begin_at_once(std::to_string(n));
    return sessions.size();
  };
  for (const int n : up_to(30)) {
    const std::stop_source deadline;
    begin_at_once(std::to_string(n), deadline.get_token());
    deadline.request_stop();
  }

  CHECK(begin_one_each() == 10);
  begin_at_once("healthy");
  CHECK(sessions.size() == 11);
  // Those ten have now ended in time, and count one by one again.
  CHECK(begin_one_each() > 10);
}

TEST_CASE("a handler that gets no connection in time uses no attempt") {
  const Hanging where = GENERATE(Hanging::in_adds, Hanging::in_call_commit, Hanging::in_transact);
  CAPTURE(where);
  Outbox box{StoreKind::postgres};
  const Store store = box.db.open({.wait = 5min, .max_connections = 3});
  Relay relay{store, box.logged({.timeout = 2s, .lease = 4s, .max_attempts = 1})};
  subscribe_hanging(relay, store, "waiting", where, [] {});
  relay.start();
  const Gate holding;
  const std::jthread application{[&] { store.transact([&](Transaction&) { holding.pass(); }); }};
  REQUIRE(holding.reached());

  const EventId id = box.append({"Hang", "{}"});
  CHECK(eventually([&] { return box.of(id, "put_offs") != "0"; }, patience / 3));
  holding.open();
  CHECK(box.counts_when("1 processed") == "1 processed");
  CHECK(box.state(id) == "processed/1");
}

/// The system's, with a steady clock that a test can put forward.
class SkippingEnv final : public detail::Env {
  detail::SharedEnv system_ = detail::make_system_env();
  std::atomic<Duration> skipped_{};

 public:
  void skip(Duration time) { skipped_ = skipped_.load() + time; }

  [[nodiscard]] detail::SteadyTime now() const override { return system_->now() + skipped_.load(); }
  [[nodiscard]] Timestamp wall_time() const override { return system_->wall_time(); }
  [[nodiscard]] std::uint64_t random_bits() const override { return system_->random_bits(); }
  [[nodiscard]] EventId new_event_id() const override { return system_->new_event_id(); }

  bool wait(std::condition_variable_any& changed, std::unique_lock<std::mutex>& lock,
            detail::SteadyTime deadline, const std::stop_token& stop,
            const std::function<bool()>& ready) const override {
    return system_->wait(changed, lock, deadline - skipped_.load(), stop, ready);
  }

  [[nodiscard]] auto start_thread(std::function<void(std::stop_token)> body) const
      -> decltype(system_->start_thread(body)) override {
    return system_->start_thread(std::move(body));
  }
};

TEST_CASE("an idle worker gives back the connections that a busy spell took") {
  Outbox box{StoreKind::postgres};
  const auto env = std::make_shared<SkippingEnv>();
  const Store store{detail::Access::core(
      postgres::open([url = box.db.address()] { return url; },
                     {.wait_timeout = 1h,
                      .on_connect =
                          [](pqxx::connection& connection) {
                            pqxx::nontransaction{connection}.exec("SET application_name = worker");
                          }},
                     env))};
  const auto connections = [&] {
    return box.db.count(
        "pg_stat_activity WHERE datname = current_database() AND application_name = 'worker'");
  };
  const Gate busy;
  // On a clock that skips, each of the lookout's rounds would fall on a poll.
  Relay relay{
      store, box.logged({.timeout = 5min, .lease = 10min, .concurrency = 10, .poll_interval = 1h})};
  subscribe_hanging(relay, store, "burst", Hanging::in_adds, [busy] { busy.pass(); });
  append_hangs(box, 10);
  relay.start();
  REQUIRE(busy.reached(10));
  busy.open();
  REQUIRE(box.counts_when("10 processed") == "10 processed");
  CHECK(connections() >= 10);

  // One listens, and one is kept for all else.
  CHECK(eventually(
      [&] {
        env->skip(1s);
        return connections() == 2;
      },
      patience / 3));
  append_hangs(box, 10);
  CHECK(box.counts_when("20 processed") == "20 processed");
}

}  // namespace
}  // namespace onceward::test
