#include <array>
#include <atomic>
#include <span>
#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

constexpr int keys = 5;

/// Event `n` has the key `n % keys`.
void append_interleaved(Outbox& box, int first, int last) {
  box.store.transact([&](Transaction& tx) {
    for (int n = first; n <= last; ++n) tx.append(Ping{n}, {.key = std::to_string(n % keys)});
  });
}

/// The numbers of each key, in the order given.
std::vector<Numbers> by_key(const Numbers& numbers) {
  std::vector<Numbers> groups(keys);
  for (const int n : numbers) groups[n % keys].push_back(n);
  return groups;
}

void stumble(const Ping& ping, const Delivery& delivery) {
  if (ping.n % 7 == 0 && delivery.event().attempt < 3) throw std::runtime_error{"not yet"};
}

TEST_CASE("a key's events stay in order across two relays, also through retries") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Journal<int> called;
  const Counter overlaps;
  const auto busy = std::make_shared<std::array<std::atomic<bool>, keys>>();
  std::vector<Relay> relays;
  for (const Store& store : {box.store, box.db.open()}) {
    Relay& relay = relays.emplace_back(
        store, box.logged({.retry_delay = 1ms, .max_retry_delay = 5ms, .poll_interval = 20ms}));
    relay.on<Ping>("writer").adds(
        [add = box.add_effect](const Ping& ping, Transaction& tx, const Delivery& delivery) {
          add(ping, tx);
          stumble(ping, delivery);
        });
    relay.on<Ping>("caller").calls([=](const Ping& ping, Call& call) {
      stumble(ping, call);
      if (busy->at(ping.n % keys).exchange(true)) overlaps.add();
      called.add(ping.n);
      busy->at(ping.n % keys) = false;
    });
    relay.start();
  }
  for (int first = 1; first < 200; first += 20) append_interleaved(box, first, first + 19);

  REQUIRE(box.counts_when("400 processed") == "400 processed");
  CHECK(by_key(box.effects()) == by_key(up_to(200)));
  CHECK(by_key(called.entries()) == by_key(up_to(200)));
  CHECK(overlaps.count() == 0);
}

TEST_CASE("a key's events stay in order when batches are split") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  append_interleaved(box, 1, 100);
  Relay relay{box.store, box.logged({.retry_delay = 1ms, .max_retry_delay = 5ms})};
  relay.on<Ping>("writer").adds_batch([add = box.add_effect](std::span<const Ping> pings,
                                                             Transaction& tx,
                                                             std::span<const Delivery> deliveries) {
    for (std::size_t at = 0; at < pings.size(); ++at) {
      add(pings[at], tx);
      stumble(pings[at], deliveries[at]);
    }
  });
  relay.start();

  REQUIRE(box.counts_when("100 processed") == "100 processed");
  CHECK(by_key(box.effects()) == by_key(up_to(100)));
}

TEST_CASE("an event that is waiting, retrying or dead holds back its own key only") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  testing::ManualClock clock{box.store};
  box.append(1, {.key = "waiting", .delay = 1h});
  box.append(2, {.key = "retrying"});
  box.append(3, {.key = "dead"});
  box.append(11, {.key = "waiting"});
  box.append(12, {.key = "retrying"});
  box.append(13, {.key = "dead"});
  box.append(14, {.key = "free"});
  const Journal<int> seen;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").calls([seen](const Ping& ping, Call& call) {
    if (ping.n == 2 && call.event().attempt == 1) throw RetryAfter{1min};
    if (ping.n == 3) throw PermanentError{"no"};
    seen.add(ping.n);
  });

  relay.drain_once();
  CHECK(seen.entries() == Numbers{14});
  clock.advance(1min);
  relay.drain_once();
  CHECK(seen.entries() == Numbers{14, 2, 12});
  clock.advance(1h);
  relay.drain_once();
  CHECK(seen.entries() == Numbers{14, 2, 12, 1, 11});
  CHECK(box.db.sql(R"(SELECT attempts FROM outbox_events WHERE payload = '{"n":13}')") ==
        Rows{{"0"}});
}

TEST_CASE("a key that is blocked for one subscriber flows for another") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all(up_to(3), {.key = "k"});
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("broken").calls([](const Ping&) { throw PermanentError{"no"}; });
  relay.on<Ping>("sound").adds(box.add_effect);

  CHECK(describe(relay.drain_once()) == "3 processed, 1 failed");
  CHECK(box.effects() == up_to(3));
}

TEST_CASE("different keys run at the same time, up to the subscriber's concurrency") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  append_interleaved(box, 1, 20);
  const Gate gate;
  const Journal<int> started;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker", {.concurrency = 3}).calls([gate, started](const Ping& ping) {
    started.add(ping.n);
    gate.pass();
  });
  relay.start();

  REQUIRE(gate.reached(3));
  const Numbers first = sorted(started.entries());
  gate.open();
  CHECK(first.size() == 3);
  CHECK(first.back() <= keys);
  REQUIRE(box.counts_when("20 processed") == "20 processed");
  CHECK(by_key(started.entries()) == by_key(up_to(20)));
}

}  // namespace
}  // namespace onceward::test
