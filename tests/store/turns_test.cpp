// A subscriber's groups take turns.

#include "tests/store/flow.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

Shares shares_over(Flow& box, int claims, std::size_t rows) {
  ClaimedRows all;
  for (int claim = 0; claim < claims; ++claim) {
    const ClaimedRows some = box.claim(rows);
    box.worker.settle(some, Action::processed);
    all.insert(all.end(), some.begin(), some.end());
  }
  return shares_of(all);
}

TEST_CASE("groups share a claim evenly, whichever came first") {
  WITH_EACH_BACKLOG(box);
  box.add("import", 400);
  box.add("", 150);
  box.add("shop", 150);
  CHECK(shares_of(box.claim(30)) == Shares{{"", 10}, {"import", 10}, {"shop", 10}});
}

TEST_CASE("replayed events with ordering keys take turns as their own groups") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Flow box{kind, Backlogs::keys};
  box.add("import", 60);
  box.add("shop", 10);
  box.worker.settle(box.claim(100), Action::processed);
  CHECK(box.claim(100).empty());
  REQUIRE(Operations{box.store}.replay({.subscriber = "worker"}, ReplayScope::all).replayed == 70);
  // The first claim finds out that there are groups.
  box.worker.settle(box.claim(1), Action::processed);
  CHECK(shares_of(box.claim(10)) == Shares{{"import", 5}, {"shop", 5}});
}

TEST_CASE("groups take turns over claims that are too small for all of them") {
  WITH_EACH_BACKLOG(box);
  // Few due rows are found by their time, and many by a walk over the groups.
  const int events = GENERATE(12, 120);
  for (const char* group : {"c", "", "a", "é"}) box.add(group, events);
  CHECK(shares_over(box, 12, 1) == Shares{{"", 3}, {"a", 3}, {"c", 3}, {"é", 3}});
  CHECK(shares_over(box, 8, 3) == Shares{{"", 6}, {"a", 6}, {"c", 6}, {"é", 6}});
}

TEST_CASE("a group gets all the room that the others leave") {
  WITH_EACH_BACKLOG(box);
  box.add("import", 300);
  CHECK(shares_of(box.claim(50)) == Shares{{"import", 50}});
  box.add("shop", 2);
  box.add("later", 5, 1h);
  CHECK(shares_of(box.claim(50)) == Shares{{"import", 48}, {"shop", 2}});
}

TEST_CASE("a new event of one group does not wait for the routed backlog of another") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Flow box{kind, GENERATE(Backlogs::routed_rows, Backlogs::keys)};
  const auto [first, second] =
      GENERATE(table<std::string, std::string>({{"a", "b"}, {"", "b"}, {"a", ""}}));
  box.add(first, 300);
  box.backlogs = Backlogs::new_rows;
  box.add(second, 1);
  CHECK(shares_over(box, 2, 1) == Shares{{first, 1}, {second, 1}});
}

TEST_CASE("a retry of one group does not wait for the new backlog of another") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Flow box{kind};
  box.add("shop", 1);
  box.worker.settle(box.claim(1).at(0), Action::retry, 1s);
  box.add("import", 500);
  box.clock.advance(1s);
  CHECK(shares_over(box, 2, 1) == Shares{{"import", 1}, {"shop", 1}});
}

TEST_CASE("more groups than one deal has each get a turn before any gets its next") {
  WITH_EACH_BACKLOG(box);
  box.backlogs = backlogs == Backlogs::keys ? backlogs : Backlogs::new_rows;
  for (int group = 0; group < 130; ++group) box.add(std::to_string(group), 3);
  if (backlogs == Backlogs::routed_rows) box.route();
  const Shares shares = shares_over(box, 13, 10);
  CHECK(shares.size() == 130);
  CHECK(box.claim(1000).size() == 260);
}

TEST_CASE("a key keeps its order when its events have different groups") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Flow box{kind};
  if (GENERATE(false, true)) box.limit(detail::Scope::each_group(), {.rate = "1000/1s"});
  const std::vector<std::optional<std::string>> groups{"b", "a", std::nullopt, "a", "a", "b"};
  for (const int n : up_to(6)) box.append(n, {.key = "order", .group = groups[n - 1]});
  box.worker.demand().run = 3;
  Numbers delivered;
  for (ClaimedRows rows; !(rows = box.claim(10)).empty();
       box.worker.settle(rows, Action::processed)) {
    for (const int n : numbers_of(rows)) delivered.push_back(n);
  }
  CHECK(delivered == up_to(6));
}

TEST_CASE("rows and keys of one group both get their share") {
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns.");
  Flow box{kind, Backlogs::keys};
  box.add("shop", 60);
  box.backlogs = Backlogs::new_rows;
  box.add("shop", 60);
  int keyed = 0;
  for (int claim = 0; claim < 40; ++claim) keyed += box.claim(1).at(0).event.key ? 1 : 0;
  CHECK(keyed > 0);
  CHECK(keyed < 40);
}

TEST_CASE("a group's large rows do not keep another group from its turn") {
  WITH_EACH_BACKLOG(box);
  const std::string large = json::quote(std::string(3000, 'x'));
  for (const int n : up_to(20)) {
    box.append(
        {"Ping",
         large,
         {.key = backlogs == Backlogs::keys ? std::optional{"k" + std::to_string(n)} : std::nullopt,
          .group = "import"}});
  }
  box.add("shop", 1);
  box.worker.demand().bytes = box.worker.request.payload_bytes = 7000;
  CHECK(shares_over(box, 3, 10).contains("shop"));
}

TEST_CASE("a claim that finds nothing says when a group's row is due") {
  WITH_EACH_BACKLOG(box);
  box.add("shop", 1, 5s);
  CHECK(box.claim(10).empty());
  CHECK(box.worker.last.next_due == 5s - 1ms);
}

TEST_CASE("groups' rows that a worker does not handle are parked, and come back") {
  WITH_EACH_BACKLOG(box);
  Operations{box.store}.subscribe("worker", {"New"});
  for (const int n : up_to(150)) {
    const auto key =
        backlogs == Backlogs::keys ? std::optional{"k" + std::to_string(n)} : std::nullopt;
    box.append({"New", "{}", {.key = key, .group = std::to_string(n % 3)}});
  }
  box.add("1", 2);
  CHECK(shares_over(box, 3, 5) == Shares{{"1", 2}});
  box.worker.demand().tags = {"New"};
  CHECK(shares_over(box, 3, 100) == Shares{{"0", 50}, {"1", 50}, {"2", 50}});
}

}  // namespace
}  // namespace onceward::test
