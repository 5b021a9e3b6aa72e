#include <numeric>
#include <set>

#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

using Hints = std::vector<std::int64_t>;

/// Settlements from that subscriber. Each one's ticket is its hint.
Settle settle_from(std::uint64_t subscriber, const Hints& hints,
                   std::optional<std::size_t> key = {}) {
  Settle settle{{ActorId{subscriber}}};
  for (const std::int64_t hint : hints) {
    settle.settlements.push_back({static_cast<Ticket>(hint), {.ref = {.hint = hint}}, key});
  }
  return settle;
}

Hints take_stored(Rig& settler) {
  Hints hints;
  for (const Settlement& each : settler.take_task<StoreSettlements>().settlements) {
    hints.push_back(each.ref.hint);
  }
  return hints;
}

/// Stands in for a store that refuses every transaction with one of `refused` in it.
struct PickyStore {
  /// Until the settler rests. Gives the number of transactions.
  int serve(Rig& settler) {
    int tries = 0;
    for (; settler.has_task(); ++tries) {
      const Hints hints = take_stored(settler);
      if (std::ranges::any_of(hints, [&](std::int64_t hint) { return refused.contains(hint); })) {
        settler.give(TaskFailed{std::make_exception_ptr(StoreError{"no"}), "no"});
      } else {
        stored.insert(stored.end(), hints.begin(), hints.end());
        settler.give(TaskDone{});
      }
    }
    return tries;
  }

  std::set<std::int64_t> refused;
  Hints stored{};
};

TEST_CASE("a settler stores its whole mailbox at once, and answers only when that has worked") {
  Rig settler{Role::settler};
  settler.give_before_step(settle_from(10, {1}));
  settler.give(settle_from(11, {2}));
  CHECK(take_stored(settler) == Hints{1, 2});
  CHECK(settler.take<Settled>().empty());

  settler.give(TaskDone{});
  const auto answers = settler.take<Settled>();
  REQUIRE(answers.size() == 2);
  CHECK(answers[1].to == ActorId{11});
  CHECK(answers[1].message.tickets == std::vector{Ticket{2}});
  CHECK_FALSE(settler.has_task());
}

TEST_CASE("after an outage a settler stores each subscriber's settlements apart, and in order") {
  Rig settler{Role::settler};
  settler.give_before_step(settle_from(10, {1}));
  settler.give(settle_from(11, {2}));
  take_stored(settler);
  settler.give(outage());
  settler.give(settle_from(10, {3}));
  CHECK_FALSE(settler.has_task());
  CHECK(settler.context.health().store_error == "down");

  CHECK(settler.ring() == 50ms);
  CHECK(take_stored(settler) == Hints{1});
  settler.give(outage());
  CHECK(settler.ring() == 100ms);
  PickyStore store;
  store.serve(settler);
  CHECK(store.stored == Hints{2, 1, 3});
  CHECK(settler.context.health().ok());
}

TEST_CASE("a settler never waits more than a second before it tries again") {
  const TaskFailed failure = GENERATE(outage(), TaskFailed{.what = "refused"});
  Rig settler{Role::settler};
  settler.give(settle_from(10, {1}));
  Duration wait{};
  for (int failures = 0; failures < 20; ++failures) {
    take_stored(settler);
    settler.give(failure);
    wait = settler.ring();
  }
  CHECK(wait == 1s);
}

TEST_CASE("a settler finds the one settlement that is refused, and stores all others at once") {
  Rig settler{Role::settler};
  Hints all(1000);
  std::iota(all.begin(), all.end(), 0);
  PickyStore store{{GENERATE(0, 617, 999)}};
  settler.give(settle_from(10, all));
  CHECK(store.serve(settler) <= 21);
  CHECK(store.stored.size() == 999);
  CHECK(settler.context.health().store_error == "no");

  settler.give(settle_from(10, {1000}));
  CHECK(store.serve(settler) == 1);
  store.refused.clear();
  settler.ring();
  store.serve(settler);
  CHECK(store.stored.size() == 1001);
  CHECK(settler.context.health().ok());
}

TEST_CASE("a refused settlement holds back the later ones of its key, and no other key's") {
  Rig settler{Role::settler};
  PickyStore store{{2}};
  settler.give_before_step(settle_from(10, {1, 2, 3}, 7));
  settler.give(settle_from(10, {11, 12}, 8));
  store.serve(settler);
  settler.give(settle_from(10, {4}, 7));
  store.serve(settler);
  CHECK(store.stored == Hints{1, 11, 12});

  store.refused.clear();
  settler.ring();
  store.serve(settler);
  CHECK(store.stored == Hints{1, 11, 12, 2, 3, 4});
}

TEST_CASE("a subscriber whose every settlement is refused delays another's by one try") {
  Rig settler{Role::settler};
  Hints all(1000);
  std::iota(all.begin(), all.end(), 0);
  settler.give(settle_from(10, all));
  take_stored(settler);
  settler.give_before_step(TaskFailed{});
  settler.give(settle_from(11, {2000}));
  take_stored(settler);
  settler.give(TaskFailed{});
  CHECK(take_stored(settler) == Hints{2000});
}

TEST_CASE("a new settler does not keep showing the failure of the one that it replaces") {
  Rig settler{Role::settler};
  settler.context.status.store_failed({StoreUse::settle}, outage(), 1);
  settler.give(Started{});
  CHECK(settler.context.health().ok());
}

TEST_CASE("a drain gives up on a refused settlement, goes on, and fails in the end") {
  Rig settler{Role::settler, {.mode = Mode::drain}};
  PickyStore store{{1}};
  settler.give(settle_from(10, {1}));
  for (store.serve(settler); settler.timer; store.serve(settler)) settler.ring();
  const auto answers = settler.take<Settled>();
  CHECK(answers.front().message.fate == Settled::Fate::refused);
  CHECK(answers.back().message.fate == Settled::Fate::given_up);
  CHECK(settler.context.status.phase() == Phase::running);
  CHECK_THROWS_AS(settler.context.status.rethrow_failure(), StoreError);
}

}  // namespace
}  // namespace onceward::test
