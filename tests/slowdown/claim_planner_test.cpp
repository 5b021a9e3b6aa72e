// How a relay's subscribers share its memory, with a model in place of the store.

#include "runtime/delivery/claim_planner.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

#include "runtime/delivery/sizing.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

using namespace detail;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

/// Subscribers, each with a queue of the sizes of its waiting rows.
struct Sharing {
  explicit Sharing(std::size_t subscribers)
      : rooms(subscribers, {.rows = 100}), waiting(subscribers) {
    for (std::size_t at = 0; at < subscribers; ++at) {
      config.add("s" + std::to_string(at), {}, {.tags = {"tag"}});
    }
  }

  /// Says whether a claimer would claim again at once.
  bool claim() {
    const ClaimRequest request = planner.plan(rooms);
    std::size_t bytes = held();
    for (const Demand& demand : request.demands) bytes += demand.bytes;
    REQUIRE(bytes <= bounds::relay_bytes);

    Claim claimed;
    for (std::size_t at = 0; at < rooms.size(); ++at) {
      Demand demand = request.demands[at];
      for (; demand.rows > 0 && !waiting[at].empty(); --demand.rows) {
        const std::size_t size = waiting[at].front();
        if (size > demand.bytes) {
          claimed.needed_bytes[at] = size;
          break;
        }
        waiting[at].pop_front();
        demand.bytes -= size;
        rooms[at].held_bytes += size;
        claimed.rows.push_back({.demand = at});
      }
    }
    planner.learn(claimed);
    return claimed.moved || !claimed.rows.empty();
  }

  void claim_all() {
    for (int claims = 0; claim(); ++claims) REQUIRE(claims < 1000);
  }

  [[nodiscard]] std::size_t held() const {
    return std::transform_reduce(rooms.begin(), rooms.end(), std::size_t{0}, std::plus{},
                                 [](const Room& room) { return room.held_bytes; });
  }

  [[nodiscard]] bool is_drained() const {
    return std::ranges::all_of(waiting, &std::deque<std::size_t>::empty);
  }

  RelayConfig config{{}, {}};
  ClaimPlanner planner{config};
  std::vector<Room> rooms;
  std::vector<std::deque<std::size_t>> waiting;
};

TEST_CASE(
    "keyed rows need no routing only while they fill the largest claims of every subscriber") {
  const auto has_supply_after = [](std::size_t subscribers, std::size_t keyed, std::size_t plain) {
    Sharing relay{subscribers};
    relay.claim();
    Claim claim{.rows = std::vector<ClaimedRow>(keyed, {.event = {.key = "k"}, .demand = 0})};
    claim.rows.resize(keyed + plain, {.demand = 0});
    relay.planner.learn(claim);
    return relay.planner.plan(relay.rooms).has_keyed_supply;
  };
  CHECK(has_supply_after(1, bounds::claim_rows, 0));
  CHECK_FALSE(has_supply_after(1, bounds::claim_rows - 1, 0));
  CHECK_FALSE(has_supply_after(1, bounds::claim_rows - 1, 1));
  CHECK_FALSE(has_supply_after(2, bounds::claim_rows, 0));
}

TEST_CASE("a large event for many subscribers is claimed for a few of them at a time") {
  const auto [subscribers, size] = GENERATE(table<std::size_t, std::size_t>(
      {{32, 16 * mebibyte}, {200, 4 * mebibyte}, {1000, largest_row_bytes}}));
  Sharing sharing{subscribers};
  for (auto& rows : sharing.waiting) rows.push_back(size);

  while (!sharing.is_drained()) {
    sharing.claim_all();
    REQUIRE(sharing.held() > 0);
    REQUIRE(sharing.planner.is_short_of_bytes() == !sharing.is_drained());
    for (Room& room : sharing.rooms) room.held_bytes = 0;
  }
}

TEST_CASE("subscribers that hang with large rows keep no small row from another") {
  Sharing sharing{20};
  for (std::size_t at = 1; at < 20; ++at) sharing.waiting[at].push_back(16 * mebibyte);
  sharing.claim_all();
  REQUIRE(sharing.planner.is_short_of_bytes());

  sharing.waiting[0].assign(300, 1000);
  sharing.claim_all();

  CHECK(sharing.waiting[0].empty());
}

TEST_CASE("a large row gets its turn although smaller ones could keep the memory busy") {
  Sharing sharing{10};
  for (std::size_t at = 1; at < 10; ++at) sharing.waiting[at].assign(1000, 3 * mebibyte);
  sharing.claim_all();
  sharing.waiting[0].push_back(largest_row_bytes);

  // Each round frees one of the smaller rows.
  for (std::size_t round = 0; round < 30 && !sharing.waiting[0].empty(); ++round) {
    std::ranges::max_element(sharing.rooms, {}, &Room::held_bytes)->held_bytes -= 3 * mebibyte;
    sharing.claim_all();
  }

  CHECK(sharing.waiting[0].empty());
}

TEST_CASE("the others get their turn if the rows that memory was saved for have gone") {
  Sharing sharing{8};
  for (auto& rows : sharing.waiting) rows.push_back(largest_row_bytes);
  REQUIRE(sharing.claim());
  for (std::size_t at = 0; at < 7; ++at) sharing.waiting[at].clear();

  sharing.claim_all();

  CHECK(sharing.is_drained());
  CHECK_FALSE(sharing.planner.is_short_of_bytes());
}

TEST_CASE("one busy subscriber among many gets claims as large as if it were alone") {
  Sharing sharing{200};
  sharing.waiting[7].assign(1000, 50'000);
  sharing.claim();
  sharing.rooms[7].held_bytes = 0;

  sharing.claim();

  CHECK(sharing.rooms[7].held_bytes == std::size_t{100} * 50'000);
}

TEST_CASE("whatever the sizes, rows are left only while memory is held, and all are claimed") {
  std::mt19937 random{GENERATE(range(1U, 21U))};
  Sharing sharing{1 + random() % 40};
  for (auto& rows : sharing.waiting) {
    while (random() % 10 != 0) rows.push_back(1 + ((largest_row_bytes - 1) >> (random() % 12)));
  }

  for (sharing.claim_all(); !sharing.is_drained(); sharing.claim_all()) {
    REQUIRE(sharing.planner.is_short_of_bytes());
    REQUIRE(sharing.held() > 0);
    sharing.rooms[random() % sharing.rooms.size()].held_bytes = 0;
  }
}

}  // namespace
}  // namespace onceward::test
