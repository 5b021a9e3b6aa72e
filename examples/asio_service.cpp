// An order service on Boost.Asio. It charges cards in coroutines, refunds an order that cannot be
// shipped, and stops from its own loop.

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <csignal>
#include <onceward/sqlite.hpp>
#include <onceward/testing.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using onceward::sqlite::Pending;

struct Charge {
  static constexpr std::string_view tag = "order.charge";
  int order = 0;
};
ONCEWARD_EVENT(Charge, order)

struct Ship {
  static constexpr std::string_view tag = "order.ship";
  int order = 0;
};
ONCEWARD_EVENT(Ship, order)

struct RefundDue {
  static constexpr std::string_view tag = "order.refund_due";
  int order = 0;
};
ONCEWARD_EVENT(RefundDue, order)

constexpr int unshippable = 13;

/// Stands for a request to a payment provider, and gives its receipt.
asio::awaitable<std::string> ask_provider(int order, std::string idempotency_key) {
  asio::steady_timer reply{co_await asio::this_coro::executor, 50ms};
  co_await reply.async_wait(asio::use_awaitable);
  co_return std::to_string(order) + '/' + idempotency_key;
}

/// Stands for a carrier's blocking client.
void book(const Ship& event, const onceward::Delivery& delivery) {
  if (delivery.stopping().stop_requested()) throw onceward::Snooze{0s};
  if (event.order == unshippable) throw onceward::PermanentError{"no such address"};
}

asio::awaitable<void> charge(Charge event, Pending pending) try {
  const std::string receipt = co_await ask_provider(event.order, pending.idempotency_key());
  pending.commit([event, receipt](auto& tx) {
    example::execute(tx.db(), "INSERT INTO payments VALUES (?, ?)", event.order, receipt);
    tx.append(Ship{event.order});
  });
} catch (...) {
  pending.fail(std::current_exception());
}

void subscribe(onceward::sqlite::Relay& relay, asio::io_context& io) {
  relay.on<Charge>("pay.charge", {.concurrency = 5000})
      .calls_async([&io](Charge event, Pending pending) {
        asio::co_spawn(io, charge(event, std::move(pending)), asio::detached);
      });

  relay.on<Ship>("ship.book", {.timeout = 1h, .lease = 1min})
      .calls(book)
      .on_dead([](const Ship& event, const onceward::DeadLetter& /*failure*/, auto& tx) {
        tx.append(RefundDue{event.order});
      });

  relay.on<onceward::DeadLetter>("alerts").calls([](const onceward::DeadLetter& letter) {
    std::cout << letter.tag << " died after " << letter.attempts << " attempts\n";
  });
}

onceward::sqlite::Store open_with_orders(const std::string& file, int orders) {
  auto store = onceward::sqlite::open(file);
  store.transact([&](auto& tx) {
    tx.db().exec("CREATE TABLE payments (order_id INTEGER, receipt TEXT)");
    for (int order = 1; order <= orders; ++order) tx.append(Charge{order});
  });
  return store;
}

void serve() {
  auto store = open_with_orders("shop.db", 1000);
  asio::io_context io;
  onceward::Relay relay{store};
  subscribe(relay, io);
  relay.on<RefundDue>("pay.refund").calls([](const RefundDue&) { std::raise(SIGTERM); });

  auto keep_running = asio::make_work_guard(io);
  asio::signal_set signals{io, SIGTERM, SIGINT};
  signals.async_wait([&](auto /*error*/, int /*signal*/) {
    relay.request_stop([&io](onceward::Stopped) { io.stop(); });
  });
  relay.start();
  io.run();

  example::check(store.status().counts.running == 0, "the stop left no row leased");
  example::check(onceward::testing::appended<RefundDue>(store).size() == 1, "one refund is due");
  example::check(
      example::value(store, "SELECT count(*) - count(DISTINCT order_id) FROM payments") == "0",
      "no order was paid twice");
}

void test_a_carrier_that_hangs() {
  auto store = open_with_orders("test.db", 1);
  asio::io_context io;
  onceward::Relay relay{store, {.max_attempts = 1}};
  subscribe(relay, io);
  relay.on<RefundDue>("pay.refund").calls([](const RefundDue&) {});

  onceward::testing::Mishaps mishaps{store};
  mishaps.pass_deadline("ship.book");
  const auto keep_running = asio::make_work_guard(io);
  onceward::testing::drain(relay, [&] { io.poll(); });
  const auto refunds = onceward::testing::appended<RefundDue>(store);

  example::check(refunds.size() == 1, "a carrier that hangs leads to a refund");
}

}  // namespace

int main() {
  return example::run([] {
    serve();
    test_a_carrier_that_hangs();
  });
}
