#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// One event for a handler that writes and then calls `behave(attempt)`, under a manual clock.
struct Attempts : Outbox {
  Attempts(StoreKind kind, const std::function<void(int)>& behave, RelayOptions options = {})
      : Outbox{kind}, id{append(1)}, relay{store, logged(std::move(options))} {
    relay.on<Ping>("worker").adds(
        [behave, add = add_effect](const Ping& ping, Transaction& tx, const Delivery& delivery) {
          add(ping, tx);
          behave(delivery.event().attempt);
        });
  }

  std::string drain() { return describe(relay.drain_once()); }

  [[nodiscard]] Duration due_in() const {
    return Timestamp{Duration{std::stoll(of(id, "available_at"))}} - clock.now();
  }

  testing::ManualClock clock{store};
  EventId id;
  Relay relay;
};

void fail(int attempt) { throw std::runtime_error{"failure " + std::to_string(attempt)}; }

std::string dead_letters_of(const EventId& id) {
  return " WHERE failed_at IS NOT NULL AND " + literal(id.str()) + " IN (id, origin_id)";
}

TEST_CASE("a handler that returns leaves its row processed") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) {}};
  CHECK(box.drain() == "1 processed");
  CHECK(box.db.sql("SELECT subscriber, attempts, processed_at, failed_at, last_error"
                   " FROM outbox_events") ==
        Rows{{"worker", "1", std::to_string(box.clock.now().time_since_epoch().count()), "NULL",
              "NULL"}});
  box.clock.advance(1h);
  CHECK(box.drain() == "nothing");
}

TEST_CASE("a handler that throws is retried with a growing, capped delay, and ten times at most") {
  ON_EACH_STORE(kind);
  Attempts box{kind, fail, {.max_retry_delay = 1h}};
  for (const int attempt : up_to(9)) {
    CAPTURE(attempt);
    REQUIRE(box.drain() == "1 retried");
    const Duration nominal = std::min<Duration>(1s * attempt * attempt * attempt * attempt, 1h);
    CHECK(box.due_in() >= nominal * 9 / 10);
    CHECK(box.due_in() <= std::min<Duration>(nominal * 11 / 10, 1h));
    box.clock.advance(box.due_in() - 1ms);
    REQUIRE(box.drain() == "nothing");
    box.clock.advance(1ms);
  }

  CHECK(box.drain() == "1 failed");
  CHECK(box.state(box.id) == "dead/10");
  CHECK_THAT(box.of(box.id, "last_error"), contains("failure 10"));
  CHECK(box.log.has("warning", box.id.str()));
  CHECK(box.effects().empty());
  box.clock.advance(24h);
  CHECK(box.drain() == "nothing");
}

TEST_CASE("unlimited attempts never make a dead letter, and a row keeps its last 20 failures") {
  ON_EACH_STORE(kind);
  Attempts box{kind, fail, {.max_attempts = unlimited}};
  for (int attempt = 1; attempt <= 23; ++attempt) {
    box.clock.advance(2h);
    REQUIRE(describe(testing::drain(box.relay)) == "1 retried");
  }

  CHECK(box.state(box.id) == "pending/23");
  const auto failures = nlohmann::json::parse(box.of(box.id, "failures"));
  REQUIRE(failures.size() == 20);
  CHECK(failures.front().at("attempt").get<int>() == 4);
  CHECK(failures.back().at("attempt").get<int>() == 23);
  CHECK(failures.back().at("at").get<std::int64_t>() == box.clock.now().time_since_epoch().count());
  CHECK_THAT(failures.back().at("error").get<std::string>(), contains("failure 23"));
}

TEST_CASE("a permanent error makes a dead letter at once") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) { throw PermanentError{"no such account"}; }};
  CHECK(box.drain() == "1 failed");
  CHECK(box.state(box.id) == "dead/1");
  CHECK_THAT(box.of(box.id, "last_error"), contains("no such account"));
  CHECK(box.effects().empty());
}

TEST_CASE("a payload that does not decode makes a dead letter at once") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) {}};
  const EventId bad = box.append({"Ping", R"({"n":"one"})"});
  CHECK(box.drain() == "1 processed, 1 failed");
  CHECK(box.state(bad) == "dead/1");
  CHECK_THAT(box.of(bad, "last_error"), contains("decode"));
}

TEST_CASE("retry-after is a failed attempt that is due after the given delay") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) { throw RetryAfter{42min, "rate limited"}; }, {.max_attempts = 2}};
  CHECK(box.drain() == "1 retried");
  CHECK(box.state(box.id) == "pending/1");
  CHECK(box.due_in() == 42min);
  CHECK_THAT(box.of(box.id, "last_error"), contains("rate limited"));
  box.clock.advance(42min);
  CHECK(box.drain() == "1 failed");
}

TEST_CASE("a snooze is due after the given delay, and uses no attempt") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) { throw Snooze{5min}; }, {.max_attempts = 1}};
  for (int round = 0; round < 3; ++round) {
    CHECK(box.drain() == "1 snoozed");
    CHECK(box.state(box.id) == "pending/0");
    CHECK(box.due_in() == 5min);
    box.clock.advance(5min);
  }
  CHECK(box.of(box.id, "last_error") == "NULL");
  CHECK(box.effects().empty());
}

TEST_CASE("contention is retried in the process, and uses no attempt") {
  ON_EACH_STORE(kind);
  const Counter runs;
  Attempts box{kind, [runs](int) {
                 if (runs.add() < 3) throw Contention{"deadlock"};
               }};
  CHECK(box.drain() == "1 processed");
  CHECK(box.state(box.id) == "processed/1");
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("contention that goes on puts the event off, and uses no attempt") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) { throw Contention{"deadlock"}; }, {.max_attempts = 1}};
  CHECK(box.drain() == "1 snoozed");
  CHECK(box.state(box.id) == "pending/0");
}

TEST_CASE("PostgreSQL's own deadlock and serialization errors count as contention") {
  const std::string state = GENERATE("40001", "40P01");
  Outbox box{StoreKind::postgres};
  const EventId id = box.append(1);
  const Counter runs;
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").sets([runs, state](const Ping&, Transaction& tx) {
    if (runs.add() > 1) return;
    sql(StoreKind::postgres, tx, "DO $$ BEGIN RAISE SQLSTATE " + literal(state) + "; END $$");
  });
  CHECK(describe(relay.drain_once()) == "1 processed");
  CHECK(box.state(id) == "processed/1");
}

TEST_CASE("an event without a subscriber is retried like a failure, until a deploy catches up") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Attempts box{kind, [](int) {}, {.max_attempts = 2}};
  const EventId early = box.append({"Early", "{}", {.key = key}});
  const EventId stray = box.append({"Stray", "{}"});
  CHECK(box.drain() == "1 processed, 2 retried");
  CHECK(box.state(early) == "pending/1");
  CHECK_THAT(box.of(early, "last_error"), contains("Early"));

  Relay deployed{box.store, box.logged({.max_attempts = 2})};
  deployed.on("newcomer", {"Early"}).calls([](const Event&) {});
  box.clock.advance(1min);
  CHECK(describe(deployed.drain_once()) == "1 processed, 1 failed");
  CHECK(box.of(early, "subscriber") == "newcomer");
  CHECK(box.state(stray) == "dead/2");
}

TEST_CASE("a delayed event waits until it is due") {
  ON_EACH_STORE(kind);
  Attempts box{kind, [](int) {}};
  box.append(2, {.delay = 1h});
  CHECK(box.drain() == "1 processed");
  box.clock.advance(1h - 1ms);
  CHECK(box.drain() == "nothing");
  box.clock.advance(1ms);
  CHECK(box.drain() == "1 processed");
}

TEST_CASE("plain SQL requeues or discards an event's dead letters while the relay runs") {
  ON_EACH_STORE(kind);
  const bool keyed = GENERATE(false, true);
  const bool requeue = GENERATE(false, true);
  CAPTURE(keyed, requeue);
  Outbox box{kind};
  const AppendOptions options = keyed ? AppendOptions{.key = "k"} : AppendOptions{};
  const EventId id = box.append(1, options);
  box.append(2, options);
  const Counter mended;
  const auto handler = [mended, add = box.add_effect](const Ping& ping, Transaction& tx) {
    if (ping.n == 1 && mended.count() == 0) throw PermanentError{"broken"};
    add(ping, tx);
  };
  Relay relay{box.store, box.logged({.poll_interval = 20ms})};
  relay.on<Ping>("first").adds(handler);
  relay.on<Ping>("second").adds(handler);
  relay.start();
  const std::string stuck = keyed ? "2 pending, 2 failed" : "2 processed, 2 failed";
  REQUIRE(box.counts_when(stuck) == stuck);

  mended.add();
  box.db.sql((requeue ? "UPDATE outbox_events SET failed_at = NULL, attempts = 0"
                      : "DELETE FROM outbox_events") +
             dead_letters_of(id));
  const std::string done = requeue ? "4 processed" : "2 processed";
  REQUIRE(box.counts_when(done) == done);
  CHECK(sorted(box.effects()) == (requeue ? Numbers{1, 1, 2, 2} : Numbers{2, 2}));
  CHECK(box.db.count("outbox_events WHERE attempts <> 1") == 0);
}

}  // namespace
}  // namespace onceward::test
