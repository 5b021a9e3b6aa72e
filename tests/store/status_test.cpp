// What the status says of rows that are claimed and settled by hand.

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("status counts rows by state, in all and for each subscriber") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const Worker absent{box.store, "absent"};
  box.append_all(up_to(4));
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 4);
  box.worker.settle(rows[0], Action::processed);
  box.worker.settle(rows[1], Action::dead);
  box.worker.settle(rows[2], Action::retry, 1h);
  const Worker idle{box.store, "idle"};
  box.append(5);

  const Status status = box.store.status();
  CHECK(describe(status.counts) == "6 pending, 1 running, 1 processed, 1 failed");
  Row subscribers;
  for (const auto& each : status.subscribers) {
    subscribers.push_back(each.name + ": " + describe(each.counts));
  }
  CHECK(subscribers == Row{"absent: 5 pending", "idle: 1 pending",
                           "worker: 2 pending, 1 running, 1 processed, 1 failed"});

  box.clock.advance(Worker::lease + 1ms);
  CHECK(box.counts() == "7 pending, 1 processed, 1 failed");
}

TEST_CASE("the age of the oldest pending row leaves out a deliberate delay") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const auto oldest = [&] { return box.store.status().counts.oldest_pending; };
  CHECK(oldest() == 0s);
  box.append(1, {.delay = 1h});
  box.clock.advance(10min);
  CHECK(oldest() == 0s);
  box.clock.advance(53min);
  box.append(2);
  CHECK(oldest() == 3min);
}

}  // namespace
}  // namespace onceward::test
