// A call to a payment provider, with the worker killed between the call and its record. The next
// worker calls again under the same idempotency key, so the customer is charged once.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

using namespace std::chrono_literals;

struct OrderPlaced {
  static constexpr std::string_view tag = "OrderPlaced";
  std::string order_id;
  int cents = 0;
};
ONCEWARD_EVENT(OrderPlaced, order_id, cents)

/// Stands for the provider, whose books are in a database that no transaction of ours can reach.
namespace provider {

SQLite::Database books() {
  SQLite::Database db{"provider.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, 60'000};
  db.exec(R"(
    CREATE TABLE IF NOT EXISTS charges (
      id INTEGER PRIMARY KEY, idempotency_key TEXT UNIQUE, cents INTEGER, requests INTEGER))");
  return db;
}

/// Gives the charge's id. A key that it knows gets the same id, and no new charge.
std::int64_t charge(const std::string& idempotency_key, int cents) {
  SQLite::Database db = books();
  example::execute(db, R"(
    INSERT INTO charges (idempotency_key, cents, requests) VALUES (?, ?, 1)
    ON CONFLICT (idempotency_key) DO UPDATE SET requests = requests + 1)",
                   idempotency_key, cents);
  SQLite::Statement found{db, "SELECT id FROM charges WHERE idempotency_key = ?"};
  found.bind(1, idempotency_key);
  found.executeStep();
  return found.getColumn(0).getInt64();
}

int total(const std::string& column) {
  return books().execAndGet("SELECT sum(" + column + ") FROM charges").getInt();
}

}  // namespace provider

/// Works until the order is processed.
void work(const onceward::sqlite::Store& store, const std::function<void()>& after_call) {
  // The next worker has to wait for the lease of the one that died.
  onceward::Relay relay{store, {.timeout = 1s, .lease = 2s}};
  relay.on<OrderPlaced>("payments.charge")
      .calls([after_call](const OrderPlaced& order, auto& call) {
        const std::int64_t charge_id = provider::charge(call.idempotency_key(), order.cents);
        after_call();
        call.commit([&](auto& tx) {
          example::execute(tx.db(), "INSERT INTO payments VALUES (?, ?)", order.order_id,
                           charge_id);
        });
      });
  relay.start();
  example::wait_until([&] { return store.status().counts.processed == 1; });
}

/// Is noexcept so that a failure ends the child process and does not go on in its parent's code.
[[noreturn]] void place_order_and_die() noexcept {
  auto store = onceward::sqlite::open("shop.db");
  store.transact([](auto& tx) {
    tx.db().exec("CREATE TABLE payments (order_id TEXT, charge_id INTEGER)");
    tx.append(OrderPlaced{"order-1", 4200});
  });
  work(store, [] { kill(getpid(), SIGKILL); });
  _exit(EXIT_FAILURE);
}

void payment() {
  // A store does not survive a fork, so each process opens its own.
  const pid_t first_worker = fork();
  if (first_worker == 0) place_order_and_die();
  int status = 0;
  example::check(first_worker > 0 && waitpid(first_worker, &status, 0) == first_worker &&
                     WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL,
                 "the first worker was killed");

  auto store = onceward::sqlite::open("shop.db");
  const auto payments = [&] { return example::value(store, "SELECT count(*) FROM payments"); };
  example::check(provider::total("cents") == 4200 && payments() == "0",
                 "the customer is charged, and the shop has no record of it");

  work(store, [] {});
  example::check(provider::total("requests") >= 2, "the next worker called the provider again");
  example::check(provider::total("cents") == 4200, "the customer was charged once");
  example::check(payments() == "1", "the payment was recorded once");
}

}  // namespace

int main() { return example::run(payment); }
