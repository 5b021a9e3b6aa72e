// What the relay's own parts, its log and its observer suffer shows, and stops nothing else.

#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void bug() { throw std::logic_error{"a bug in the actor"}; }

TEST_CASE("a log that blocks stops no subscriber, and what it misses is counted") {
  constexpr int events = 10'000;
  Outbox box{StoreKind::sqlite};
  const Gate blocked;
  const Journal<std::string> lines;
  Relay relay{box.store, {.max_attempts = 1, .log_sink = [=](const LogRecord& record) {
                            blocked.pass();
                            lines.add(to_text(record));
                          }}};
  relay.on<Ping>("failing").calls(
      [](const Ping&) { throw std::runtime_error{std::string(600, 'x')}; });
  relay.on<Ping>("sound").calls([](const Ping&) {});
  box.append_all(up_to(events));
  relay.start();

  REQUIRE(box.counts_when("10000 processed, 10000 failed") == "10000 processed, 10000 failed");
  CHECK(relay.health().ok());
  relay.stop();
  CHECK(lines.size() == 0);
  const auto dropped = static_cast<int>(relay.health().dropped_log_records);
  CHECK(dropped > 0);

  blocked.open();
  REQUIRE(lines.reaches(events - dropped + 1));
  CHECK_THAT(lines.entries().back(),
             contains("dropped") && contains("records=" + std::to_string(dropped)));
}

TEST_CASE("an observer that blocks stops no subscriber, and what it misses is counted") {
  constexpr int events = 100;
  Outbox box{StoreKind::sqlite};
  const Gate blocked;
  RelayOptions options = box.logged();
  options.observer = [blocked](const Observation&) { blocked.pass(); };
  Relay relay{box.store, options};
  relay.on("sound", {"Large"}).calls([](const Event&) {});
  relay.start();
  for (int left = events; left > 0; --left)
    box.append({"Large", '"' + std::string(400'000, 'x') + '"'});

  REQUIRE(box.counts_when("100 processed") == "100 processed");
  relay.stop();
  CHECK(relay.health().dropped_observations == events - 1);
  blocked.open();
}

TEST_CASE("a claimer that keeps crashing shows in health and the log, and ends a drain") {
  Outbox box{StoreKind::sqlite};
  box.append(1);
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_claim, bug);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").calls([](const Ping&) {});
  CHECK_THROWS_WITH(relay.drain_once(), contains("the claimer keeps crashing"));

  relay.start();
  REQUIRE(eventually([&] { return !relay.health().ok(); }));
  CHECK_THAT(relay.health().fault.value_or(""), contains("the claimer keeps crashing"));
  CHECK(box.log.has("error", "the claimer keeps crashing"));
  failpoints.clear(Failpoint::before_claim);
  CHECK(box.counts_when("1 processed") == "1 processed");
  CHECK(eventually([&] { return relay.health().ok(); }));
}

TEST_CASE("a supervisor that dies shows in health and the log, and is replaced") {
  Outbox box{StoreKind::sqlite};
  box.append(1);
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::before_claim, bug);
  failpoints.on(Failpoint::before_restart, bug);
  Relay relay{box.store, box.logged()};
  relay.on<Ping>("worker").calls([](const Ping&) {});
  relay.start();

  CHECK(
      eventually([&] { return relay.health().fault.value_or("").starts_with("the supervisor"); }));
  CHECK(eventually([&] { return box.log.has("error", "the supervisor crashed"); }));
  failpoints.clear(Failpoint::before_claim);
  CHECK(box.counts_when("1 processed") == "1 processed");
  CHECK(eventually([&] { return relay.health().ok(); }));
}

}  // namespace
}  // namespace onceward::test
