// A saga: reserve the stock, charge the customer, ship; or release the stock if the charge is
// declined. Each step is keyed by its saga and its name, so it happens once however often it is
// asked for or delivered.

#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

using example::execute;
using onceward::sqlite::Transaction;

struct StepDue {
  static constexpr std::string_view tag = "StepDue";
  std::string order_id;
  std::string step;
};
ONCEWARD_EVENT(StepDue, order_id, step)

/// The operation id makes a second request for the same step append nothing.
void schedule(Transaction& tx, const std::string& order_id, const std::string& step) {
  tx.append(StepDue{order_id, step},
            {.key = order_id, .operation_id = "checkout:" + order_id + ":" + step});
}

/// A step's effect and the event for the next step commit together, so the saga cannot stall
/// between them.
void run_step(const StepDue& due, Transaction& tx) {
  const auto& [order_id, step] = due;
  if (step == "reserve") {
    execute(tx.db(), "UPDATE shop SET stock = stock - 1");
    schedule(tx, order_id, "charge");
  } else if (step == "charge") {
    const bool paid =
        execute(tx.db(), "UPDATE shop SET credit = credit - 70 WHERE credit >= 70") > 0;
    schedule(tx, order_id, paid ? "ship" : "release");
  } else if (step == "ship") {
    execute(tx.db(), "UPDATE shop SET shipped = shipped + 1");
  } else if (step == "release") {
    execute(tx.db(), "UPDATE shop SET stock = stock + 1");
  } else {
    throw onceward::PermanentError{"checkout has no step " + step};
  }
  execute(tx.db(), "INSERT INTO steps VALUES (?, ?)", order_id, step);
}

void saga() {
  auto store = onceward::sqlite::open("shop.db");
  store.transact([](auto& tx) {
    tx.db().exec(R"(
      CREATE TABLE shop AS SELECT 10 AS stock, 100 AS credit, 0 AS shipped;
      CREATE TABLE steps (order_id TEXT, step TEXT))");
  });

  onceward::Relay relay{store, {.deliver_twice = true}};
  relay.on<StepDue>("checkout.steps").adds(run_step);
  const auto request = [&](const std::string& order_id, const std::string& step) {
    store.transact([&](auto& tx) { schedule(tx, order_id, step); });
    relay.drain_once();
  };

  request("order-1", "reserve");
  request("order-1", "reserve");  // The customer clicks again.
  request("order-1", "charge");   // An operator restarts a saga that only looked stuck.
  request("order-2", "reserve");  // The credit does not cover a second order.

  example::check(
      example::value(store,
                     "SELECT group_concat(step, ' ') FROM steps WHERE order_id = 'order-1'") ==
          "reserve charge ship",
      "the first order took each step once");
  example::check(
      example::value(store,
                     "SELECT group_concat(step, ' ') FROM steps WHERE order_id = 'order-2'") ==
          "reserve charge release",
      "the declined order was compensated");
  example::check(
      example::value(store, "SELECT json_array(stock, credit, shipped) FROM shop") == "[9,30,1]",
      "one item was taken, paid for and shipped");
}

}  // namespace

int main() { return example::run(saga); }
