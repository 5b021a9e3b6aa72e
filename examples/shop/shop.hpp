#pragma once

#include <SQLiteCpp/VariadicBind.h>

#include <cstdint>
#include <functional>
#include <onceward/sqlite.hpp>
#include <string>

namespace shop {

struct OrderPlaced {
  static constexpr std::string_view tag = "OrderPlaced";
  std::string order_id;
  std::int64_t cents = 0;
};
ONCEWARD_EVENT(OrderPlaced, order_id, cents)

struct OrderPaid {
  static constexpr std::string_view tag = "OrderPaid";
  std::string order_id;
  std::int64_t cents = 0;
};
ONCEWARD_EVENT(OrderPaid, order_id, cents)

/// Charges at a payment provider and gives the charge's id, which is the same for a repeated key.
using Charge = std::function<std::string(const std::string& idempotency_key, std::int64_t cents)>;

void execute(SQLite::Database& db, const char* sql, const auto&... values) {
  SQLite::Statement statement{db, sql};
  SQLite::bind(statement, values...);
  statement.exec();
}

inline onceward::sqlite::Store open(const std::filesystem::path& file) {
  auto store = onceward::sqlite::open(file);
  store.transact([](auto& tx) {
    tx.db().exec(R"(
      CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, cents INTEGER, charge_id TEXT);
      CREATE TABLE IF NOT EXISTS revenue AS SELECT 0 AS cents)");
  });
  return store;
}

inline void place_order(onceward::sqlite::Store& store, const OrderPlaced& order) {
  store.once("orders.place", order.order_id, [&](auto& tx) {
    execute(tx.db(), "INSERT INTO orders (id, cents) VALUES (?, ?)", order.order_id, order.cents);
    tx.append(order);
  });
}

inline void subscribe(onceward::sqlite::Relay& relay, const Charge& charge) {
  relay.on<OrderPlaced>("payments.charge").calls([charge](const OrderPlaced& order, auto& call) {
    const std::string charge_id = charge(call.idempotency_key(), order.cents);
    call.commit([&](auto& tx) {
      execute(tx.db(), "UPDATE orders SET charge_id = ? WHERE id = ?", charge_id, order.order_id);
      tx.append(OrderPaid{order.order_id, order.cents});
    });
  });

  relay.on<OrderPaid>("reports.revenue").adds([](const OrderPaid& paid, auto& tx) {
    execute(tx.db(), "UPDATE revenue SET cents = cents + ?", paid.cents);
  });
}

inline std::int64_t revenue_cents(onceward::sqlite::Store& store) {
  return store.transact(
      [](auto& tx) { return tx.db().execAndGet("SELECT cents FROM revenue").getInt64(); });
}

}  // namespace shop
