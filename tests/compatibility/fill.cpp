// Usage: compatibility_fill DATABASE
//
// Fills an empty database with rows in every state, which stored_test.cpp expects. Each payload
// says what became of its event.

#include <iostream>
#include <onceward/operations.hpp>
#include <onceward/testing.hpp>

#include "tests/compatibility/recording.hpp"
#include "tests/support/database.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void use_idempotency_tools(Store& store) {
  const auto nothing = [](Transaction& /*tx*/) {};
  store.once("billing.import", "message-1", nothing);
  static_cast<void>(store.at_version("cart-1", Version{0}, nothing));
  store.if_newer("search", "cart-1", Version{7}, nothing);
  static_cast<void>(store.create({"acme", "017f22e2-79b0-7cc3-98c4-dc0c0c07398f"}, "body",
                                 [](Transaction& /*tx*/) { return "cart-1"; }));
  static_cast<void>(store.respond({"acme", "key-1"}, "POST /carts", [](Transaction& /*tx*/) {
    return Response{201, std::string{"\xFF\0ok", 4}};
  }));
}

/// What came with release 0.2. None of it changes the other rows, or holds them up.
void use_timers_and_limits(StoreKind kind, Store& store, testing::ManualClock& clock) {
  Operations operations{store};
  operations.limit("mailer", {.all = {.rate = "900/1s"}, .groups = {{"acme", {.max_running = 7}}}});
  store.transact([](Transaction& tx) {
    tx.append({"order.next", R"("timer")", {.delay = 1000h, .group = "acme", .timer = "remind"}});
  });
  // Late, so that its record outlasts the cleanups of stored_test.cpp.
  clock.advance(500h);
  const EventId id = store.transact([&](Transaction& tx) {
    const EventId appended = tx.append({"order.done", R"("withdrawn")"});
    // A claim would route the new rows too.
    sql(kind, tx,
        "UPDATE outbox_events SET subscriber = 'mailer', lane = 'mailer' WHERE id = " +
            literal(appended.str()));
    return appended;
  });
  operations.withdraw({.ids = {id}});
}

void fill(StoreKind kind, const std::string& address) {
  Store store = open_store(kind, address);
  testing::ManualClock clock{store, recorded_at};
  store.set_retention({.processed = 48h, .receipts = 96h});
  store.add_slice("billing", 120h);
  store.transact([&](auto& tx) { sql(kind, tx, "CREATE TABLE effects (payload TEXT)"); });
  use_idempotency_tools(store);

  Relay relay{store};
  relay.on("billing.quota", {"order.*"}).adds([kind](const Event& event, Transaction& tx) {
    if (event.tag == "order.dead") throw PermanentError{"no such customer"};
    if (event.tag == "order.retried") throw RetryAfter{10min};
    if (event.tag == "order.snoozed") throw Snooze{10min};
    sql(kind, tx, "INSERT INTO effects VALUES (" + literal(event.payload) + ")");
  });
  relay.on("mailer", {"order.done"}, {.formerly = "postman"}).calls([](const Event& /*event*/) {});
  Operations operations{store};
  operations.subscribe("postman", {"order.done"});
  operations.subscribe("archive", {"order.done"});
  operations.pause("archive");

  const auto append = [&](const NewEvent& event) {
    store.transact([&](auto& tx) { tx.append(event); });
  };
  append({"order.done",
          R"({"is": "processed", "n": 1.10, "text": "é😀"})",
          {.key = "done", .headers = {{"tenant", "acme"}}, .operation_id = "order-1:placed"}});
  append({"order.dead", R"("dead")", {.key = "blocked"}});
  append({"order.next", R"("blocked 1")", {.key = "blocked"}});
  append({"order.next", R"("blocked 2")", {.key = "blocked"}});
  append({"order.retried", R"("retried")"});
  append({"order.snoozed", R"("snoozed")"});
  append({"order.next", R"("delayed")", {.delay = 1h, .group = "acme"}});
  append({"other", R"("unmatched")", {.key = "unmatched"}});
  testing::drain(relay);

  append({"order.next", R"("leased")"});
  append({"order.next", R"("leased with a key")", {.key = "leased"}});
  testing::Failpoints failpoints{store};
  failpoints.once(Failpoint::after_claim, [] { throw Unavailable{"as if the worker had died"}; });
  try {
    testing::drain(relay);
  } catch (const Unavailable& error) {
    std::cout << "left the leases, " << error.what() << '\n';
  }

  operations.replay({.tag = "order.done", .subscriber = "mailer"});
  append({"order.next", R"("new")"});
  append({"order.next", R"("new with a key")", {.key = "leased"}});
  use_timers_and_limits(kind, store, clock);
}

}  // namespace
}  // namespace onceward::test

int main(int argc, char** argv) try {
  using onceward::test::StoreKind;
  if (argc != 2) throw std::invalid_argument{"usage: compatibility_fill DATABASE"};
  const std::string address = argv[1];
  onceward::test::fill(address.starts_with("postgres") ? StoreKind::postgres : StoreKind::sqlite,
                       address);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
