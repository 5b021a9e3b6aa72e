// An order reserves its item, and expires unless it is paid within half an hour. A paid order is
// shipped, or refunded if shipping finally fails. In the end a customer is erased.

#include <onceward/operations.hpp>
#include <onceward/sqlite.hpp>
#include <onceward/testing.hpp>
#include <set>
#include <string>

#include "examples/example.hpp"

namespace {

using namespace std::chrono_literals;
using example::execute;
using onceward::sqlite::Store;

struct OrderExpired {
  static constexpr std::string_view tag = "OrderExpired";
  std::string order;
};
ONCEWARD_EVENT(OrderExpired, order)

struct OrderPaid {
  static constexpr std::string_view tag = "OrderPaid";
  std::string order;
};
ONCEWARD_EVENT(OrderPaid, order)

struct RefundDue {
  static constexpr std::string_view tag = "RefundDue";
  std::string order;
};
ONCEWARD_EVENT(RefundDue, order)

/// Stands for a carrier and a payment provider.
struct Partners {
  std::set<std::string> undeliverable;
  std::set<std::string> refunds;  ///< By idempotency key, so a repeated call adds none.
};

void set_state(SQLite::Database& db, const std::string& order, const std::string& state) {
  execute(db, "UPDATE orders SET state = ? WHERE id = ?", state, order);
}

void restock(SQLite::Database& db) { execute(db, "UPDATE stock SET items = items + 1"); }

void reserve(Store& store, const std::string& order, const std::string& customer) {
  store.once("orders.reserve", order, [&](auto& tx) {
    execute(tx.db(), "INSERT INTO orders VALUES (?, 'reserved')", order);
    execute(tx.db(), "UPDATE stock SET items = items - 1");
    tx.append(OrderExpired{order}, {.delay = 30min, .group = customer, .timer = "expire:" + order});
  });
}

/// The payment and the expiry meet on the timer, so exactly one of them wins.
void pay(Store& store, const std::string& order, const std::string& customer) {
  store.once("orders.pay", order, [&](auto& tx) {
    if (tx.cancel("expire:" + order)) {
      set_state(tx.db(), order, "paid");
      tx.append(OrderPaid{order}, {.group = customer});
    } else {
      tx.append(RefundDue{order}, {.group = customer});
    }
  });
}

void subscribe(onceward::sqlite::Relay& relay, Partners& partners) {
  relay.on<OrderExpired>("orders.expire").adds([](const OrderExpired& expired, auto& tx) {
    execute(tx.db(), "UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'reserved'",
            expired.order);
    restock(tx.db());
  });

  const auto ship = [&partners](const OrderPaid& paid, auto& call) {
    if (partners.undeliverable.contains(paid.order)) throw std::runtime_error{"no such address"};
    call.commit([&](auto& tx) { set_state(tx.db(), paid.order, "shipped"); });
  };
  relay.on<OrderPaid>("orders.ship", {.max_attempts = 3})
      .calls(ship)
      .on_dead([](const OrderPaid& paid, const onceward::DeadLetter& /*failure*/, auto& tx) {
        restock(tx.db());
        tx.append(RefundDue{paid.order});
      });

  relay.on<RefundDue>("orders.refund").calls([&partners](const RefundDue& due, auto& call) {
    partners.refunds.insert(call.idempotency_key());
    call.commit([&](auto& tx) { set_state(tx.db(), due.order, "refunded"); });
  });
}

void orders() {
  auto store = onceward::sqlite::open("shop.db");
  store.transact([](auto& tx) {
    tx.db().exec(R"(
      CREATE TABLE stock AS SELECT 10 AS items;
      CREATE TABLE orders (id TEXT PRIMARY KEY, state TEXT))");
  });
  Partners partners{.undeliverable = {"lost"}, .refunds = {}};
  onceward::Relay relay{store};
  subscribe(relay, partners);
  const auto state = [&](const std::string& order) {
    return example::value(store, ("SELECT state FROM orders WHERE id = '" + order + "'").c_str());
  };

  onceward::testing::ManualClock clock{store};
  const auto wait = [&](onceward::Duration time) {
    clock.advance(time);
    onceward::testing::drain(relay);
  };

  for (const char* order : {"prompt", "unpaid", "late"}) reserve(store, order, "customer-1");
  reserve(store, "lost", "customer-2");
  wait(29min);
  example::check(state("unpaid") == "reserved", "an order waits for its payment");
  pay(store, "prompt", "customer-1");
  pay(store, "prompt", "customer-1");
  pay(store, "lost", "customer-2");
  wait(1min);
  example::check(state("prompt") == "shipped", "a paid order is shipped, and does not expire");
  example::check(state("unpaid") == "expired", "an unpaid one expires");

  pay(store, "late", "customer-1");
  wait(1min);
  example::check(state("late") == "refunded", "a payment after the expiry is refunded");
  example::check(state("lost") == "paid", "a failed shipment is tried again");
  wait(1h);
  example::check(state("lost") == "refunded", "and is refunded when it finally fails");
  example::check(partners.refunds.size() == 2, "there were two refunds");
  example::check(example::value(store, "SELECT items FROM stock") == "9",
                 "one item has left the stock");

  onceward::Operations operations{store};
  const onceward::Erased erased = operations.erase({.group = "customer-2"});
  example::check(erased.rows == 3 && store.status().counts.failed == 0,
                 "the customer's payment, failure and refund are erased");
}

}  // namespace

int main() { return example::run(orders); }
