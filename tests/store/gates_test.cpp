// What a claim lets through a subscriber's gates.

#include "tests/store/dice.hpp"
#include "tests/store/flow.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using detail::Scope;

TEST_CASE("max_running counts the leases of all workers, until they are settled or run out") {
  WITH_EACH_BACKLOG(box);
  Worker other{box.store, "worker"};
  box.limit(Scope::all(), {.max_running = 5});
  box.add("", 20);
  const ClaimedRows first = box.claim(3);
  box.clock.advance(1s);
  CHECK(first.size() + other.claim().size() == 5);
  CHECK(other.claim().empty());
  CHECK(other.last.passages.at(0).kept_back);
  CHECK(other.last.next_due == Worker::lease - 1s);

  box.worker.settle(first[0], GENERATE(Action::processed, Action::dead, Action::release));
  CHECK(other.claim().size() == 1);
  CHECK(box.db.count("outbox_events WHERE attempts > 0") <= 6);

  box.worker.backend().renew(std::vector{detail::Renewal{first[1].ref, 1h}});
  box.clock.advance(Worker::lease);
  CHECK(other.claim().size() == 4);
}

TEST_CASE("a limit that is set while rows are leased counts them") {
  WITH_EACH_BACKLOG(box);
  box.add("shop", 20);
  box.claim(3);
  box.limit(GENERATE(Scope::all(), Scope::each_group()), {.max_running = 5});
  box.worker.backend().flow().count_running("worker");
  CHECK(box.claim(10).size() == 2);
}

TEST_CASE("a worker gets rows that it cannot start yet only while half of a limit is unused") {
  WITH_EACH_BACKLOG(box);
  box.limit(GENERATE(Scope::all(), Scope::each_group()), {.max_running = 20});
  box.add("shop", 50);
  box.worker.demand().places = 4;
  CHECK(box.claim(50).size() == 10);
  CHECK(box.claim(50).size() == 4);
  box.worker.demand().places = 0;
  CHECK(box.claim(50).empty());
}

TEST_CASE("a group with a limit of one gets its turn at a worker that claims ahead") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::of_group("small"), {.max_running = 1});
  for (const char* group : {"big", "small"}) box.add(group, 10);
  box.worker.demand().places = 0;
  CHECK(shares_of(box.claim(4))["small"] == 1);
}

TEST_CASE("a batch is one handler, of one group") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::all(), {.max_running = 2});
  for (const char* group : {"a", "b", "c"}) box.add(group, 30);
  box.worker.demand().takes_batch = true;
  box.worker.demand().run = 20;
  const ClaimedRows first = box.claim(100);
  CHECK(shares_of(first) == Shares{{"a", 20}});
  CHECK(shares_of(box.claim(100)) == Shares{{"b", 20}});
  CHECK(box.claim(100).empty());
  box.worker.settle(first, Action::processed);
  CHECK(shares_of(box.claim(100)) == Shares{{"c", 20}});
}

TEST_CASE("a rate counts each start for a window, however its attempt ends") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::all(), {.rate = "5/1m"});
  box.add("", 20);
  box.worker.settle(box.claim(2), Action::retry);
  box.clock.advance(30s);
  box.worker.settle(box.claim(100), Action::processed);
  CHECK(box.counts() == "17 pending, 3 processed");
  CHECK(box.claim(100).empty());
  const Duration wait = box.worker.last.next_due.value();
  CHECK(box.worker.last.passages.at(0).rate_wait == wait);
  CHECK(wait > 30s);
  CHECK(wait < 34s);

  box.clock.advance(wait - 1ms);
  CHECK(box.claim(100).empty());
  box.clock.advance(1ms);
  CHECK(box.claim(100).size() == 2);
}

TEST_CASE("under a rate a worker gets only the rows that it can start at once") {
  WITH_EACH_BACKLOG(box);
  box.limit(GENERATE(Scope::all(), Scope::each_group()), {.rate = "1000/1s"});
  box.add("", 20);
  box.worker.demand().prompt_rows = 7;
  CHECK(box.claim(100).size() == 7);
  CHECK(box.worker.last.passages.at(0).start_by);
}

TEST_CASE("a rate does not wait for a clock that was set back") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::all(), {.rate = "2/1s"});
  box.add("", 5);
  box.clock.advance(2h);
  box.worker.settle(box.claim(100), Action::processed);
  box.clock.advance(-1h);
  CHECK(box.claim(100).size() == 2);
}

TEST_CASE("each group has its own limit, and a full one holds up no other") {
  WITH_EACH_BACKLOG(box);
  const auto [usual, larger] = GENERATE(table<Limit, Limit>(
      {{{.max_running = 2}, {.max_running = 6}}, {{.rate = "2/1h"}, {.rate = "6/1h"}}}));
  box.limit(Scope::each_group(), usual);
  box.limit(Scope::of_group("vip"), larger);
  box.add("import", GENERATE(10, 300));
  for (const char* group : {"", "vip"}) box.add(group, 10);
  CHECK(shares_of(box.claim(100)) == Shares{{"", 2}, {"import", 2}, {"vip", 6}});
  CHECK(box.claim(100).empty());
  box.add("shop", 1);
  CHECK(shares_of(box.claim(1)) == Shares{{"shop", 1}});
}

TEST_CASE("a claim gets past any number of full groups") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::each_group(), {.max_running = 1});
  box.backlogs = backlogs == Backlogs::keys ? backlogs : Backlogs::new_rows;
  for (int group = 0; group < 230; ++group) box.add(std::to_string(group), 2);
  while (!box.claim(1000).empty()) {
  }
  REQUIRE(box.counts() == "230 pending, 230 running");
  box.add("115a", 1);
  box.worker.demand().turn = "115a";
  CHECK(shares_of(box.claim(1)) == Shares{{"115a", 1}});
}

TEST_CASE("a hold keeps its subscriber or its group back until its time, and then goes") {
  WITH_EACH_BACKLOG(box);
  const bool of_group = GENERATE(false, true);
  box.add("held", 3);
  box.add("other", 3);
  box.set(of_group ? Scope::of_group("held") : Scope::all(),
          [&](detail::Gate& gate) { gate.held_until = box.clock.now() + 1min; });
  CHECK(shares_of(box.claim(10)) == (of_group ? Shares{{"other", 3}} : Shares{}));
  CHECK(box.claim(10).empty());
  CHECK(box.worker.last.next_due == 1min);
  CHECK(box.worker.last.passages.at(0).held == !of_group);
  box.clock.advance(1min);
  CHECK(shares_of(box.claim(10)).at("held") == 3);
  CHECK(box.db.count("outbox_limits WHERE scope <> ''") == 0);
  box.claim(10);
  CHECK(box.worker.last.passages.empty());
}

TEST_CASE("a suspect passes its gates as any other row does") {
  WITH_EACH_BACKLOG(box);
  box.add("shop", 1);
  box.worker.backend().settle(std::vector{detail::Settlement{
      .ref = box.claim(1).at(0).ref, .action = Action::release, .suspect = true}});
  box.worker.demand().take_suspect = true;
  box.set(Scope::of_group("shop"),
          [&](detail::Gate& gate) { gate.held_until = box.clock.now() + 1min; });
  box.limit(Scope::each_group(), {.max_running = 1});
  box.add("shop", 2);
  box.add("other", 1);
  CHECK(shares_of(box.claim(10)) == Shares{{"other", 1}});
  box.clock.advance(1min);
  int suspects = 0;
  for (int left = 3; left > 0; --left) {
    const ClaimedRows rows = box.claim(10);
    REQUIRE(rows.size() == 1);
    CHECK(box.claim(10).empty());
    suspects += rows[0].suspect ? 1 : 0;
    box.worker.settle(rows, Action::processed);
  }
  CHECK(suspects == 1);
}

TEST_CASE("the suspect of a group that is held does not keep back that of another") {
  WITH_EACH_BACKLOG(box);
  for (const char* group : {"held", "other"}) {
    box.add(group, 1);
    box.worker.backend().settle(std::vector{detail::Settlement{
        .ref = box.claim(1).at(0).ref, .action = Action::release, .suspect = true}});
    CHECK(box.claim(1).empty());
  }
  box.set(Scope::of_group("held"),
          [&](detail::Gate& gate) { gate.held_until = box.clock.now() + 1h; });
  box.worker.demand().take_suspect = true;
  CHECK(shares_of(box.claim(10)) == Shares{{"other", 1}});
}

TEST_CASE("what was spent under a rate with a long window soon counts no more under a short one") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::all(), {.rate = GENERATE("5/1h", "5/6h")});
  box.add("", 20);
  CHECK(box.claim(100).size() == 5);
  box.limit(Scope::all(), {.rate = "3/1s"});
  box.clock.advance(7s);
  CHECK(box.claim(100).size() == 3);
}

TEST_CASE("a new worker goes on with the turns where the last one left off") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::all(), {.rate = "2/1h"});
  for (const char* group : {"a", "b", "c", "d", "e", "f"}) box.add(group, 5);
  box.route();
  ClaimedRows all;
  for (int run = 0; run < 3; ++run, box.clock.advance(2h)) {
    Worker worker{box.store, "worker"};
    worker.demand().is_new = true;
    const ClaimedRows rows = worker.claim();
    worker.settle(rows, Action::processed);
    all.insert(all.end(), rows.begin(), rows.end());
  }
  CHECK(shares_of(all).size() == 6);
}

TEST_CASE(
    "a key that has ended behind a shut gate neither waits there nor holds up its next group") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Flow box{kind};
  box.limit(Scope::each_group(), {.rate = "1/1h"});
  box.append(1, {.key = "k", .group = "a"});
  const bool is_waiting = GENERATE(false, true);
  if (is_waiting) box.append(2, {.key = "k", .group = "b"});
  box.worker.settle(box.claim(10), Action::processed);
  if (!is_waiting) box.append(2, {.key = "k", .group = "b"});
  box.worker.settle(box.claim(10), Action::processed);
  CHECK(box.counts() == "2 processed");
  CHECK(box.claim(10).empty());
  CHECK_FALSE(box.worker.last.passages.at(0).kept_back);
}

TEST_CASE("a claim that skips a lane of shut groups still takes an open group's new event") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Flow box{kind};
  box.limit(Scope::each_group(), {.max_running = 1});
  for (const char* group : {"a", "b", "c"}) box.add(group, 2);
  CHECK(box.claim(10).size() == 3);
  CHECK(box.claim(10).empty());
  CHECK(box.worker.last.passages.at(0).shut_groups == 3);
  box.worker.demand().skips_lane = true;
  CHECK(box.claim(10).empty());
  CHECK(box.worker.last.passages.at(0).shut_groups == 0);
  for (const char* group : {"a", "open"}) box.add(group, 1);
  CHECK(shares_of(box.claim(10)) == Shares{{"open", 1}});
}

TEST_CASE("another subscriber of a limited one's events is not limited") {
  WITH_EACH_BACKLOG(box);
  Worker free{box.store, GENERATE("a", "z")};
  box.limit(Scope::all(), {.max_running = 1});
  box.add("shop", 10);
  box.worker.request.demands.push_back(free.demand());
  CHECK(box.claim(100).size() == 11);
}

TEST_CASE("permits and starts are deleted once they have ended") {
  WITH_EACH_BACKLOG(box);
  box.limit(Scope::each_group(), {.max_running = 9, .rate = "9/1s"});
  for (const char* group : {"a", "b", "c"}) box.add(group, 2);
  box.worker.settle(box.claim(100), Action::processed);
  box.clock.advance(2s);
  box.add("d", 1);
  box.claim(100);
  CHECK(box.db.count("outbox_permits") == 1);
  CHECK(box.db.count("outbox_starts") == 1);
}

TEST_CASE("claims that race never lease more than a limit together") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Flow box{kind};
  box.limit(Scope::all(), GENERATE(Limit{.max_running = 25}, Limit{.rate = "25/1h"}));
  box.limit(Scope::each_group(), {.max_running = 10});
  for (const char* group : {"a", "b", "c"}) box.add(group, 100);
  const Journal<detail::ClaimedRow> leased;
  race(4, [&](int) {
    const Store store = box.db.open();
    const testing::ManualClock clock{store, box.clock.now()};
    Worker worker{store, "worker"};
    worker.demand().rows = 2;
    for (int claim = 0; claim < 30; ++claim) {
      for (const detail::ClaimedRow& row : worker.claim()) leased.add(row);
    }
  });
  CHECK(leased.size() == 25);
  for (const auto& [group, rows] : shares_of(leased.entries())) CHECK(rows <= 10);
}

TEST_CASE("each store's claim admits what the admission function says") {
  ON_EACH_STORE_BUT_D1(kind, "It has no limits.");
  Flow box{kind, Backlogs::routed_rows};
  box.add("shop", 400);
  Dice dice{7};
  const auto from = [&](int least, int most) {
    return least + static_cast<int>(dice.roll(most - least + 1));
  };
  detail::FlowBackend& flow = box.worker.backend().flow();
  ClaimedRows held;
  for (int round = 0; round < 120; ++round) {
    CAPTURE(round);
    detail::Gate gate;
    if (dice.one_in(2)) gate.configured.max_running = from(1, 12);
    if (dice.one_in(2)) gate.configured.rate = Rate{from(1, 12), 1s};
    if (dice.one_in(4)) gate.ramp = from(1, 6);
    if (dice.one_in(5)) gate.held_until = box.clock.now() + Duration{from(-1, 1)};
    const Scope scope = dice.one_in(2) ? Scope::all() : Scope::of_group("shop");
    box.set(scope, [&](detail::Gate& stored) { stored = gate; });
    flow.count_running("worker");
    const detail::Taker taker{from(0, 5)};
    box.worker.demand().places = taker.places;

    const detail::Barrier barrier = gate.barrier();
    const Timestamp now = box.clock.now();
    const detail::Admission expected =
        admit(barrier, flow.usage("worker", scope, barrier.pace, now), taker, now);
    const ClaimedRows rows = box.claim(6);
    REQUIRE(std::ssize(rows) == std::min<std::int64_t>(expected.events, 6));
    if (expected.until) CHECK(box.worker.last.next_due == *expected.until - now);

    held.insert(held.end(), rows.begin(), rows.end());
    for (int left = from(0, 6); left > 0 && !held.empty(); --left, held.pop_back()) {
      box.worker.settle(held.back(), Action::release);
    }
    box.set(scope, [](detail::Gate& stored) { stored = {}; });
    box.clock.advance(Duration{from(0, 400)});
  }
}

}  // namespace
}  // namespace onceward::test
