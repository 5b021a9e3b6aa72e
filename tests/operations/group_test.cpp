// Groups in the operators' calls, and in the rows that those copy.

#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using MaybeKey = std::optional<std::string>;

/// Those of the rows that pass the filter, sorted. `-` stands for none.
Words listed_groups(const Scene& scene, const Filter& filter) {
  Words groups;
  for (const onceward::Row& row : scene.operations.list(filter).rows)
    groups.push_back(row.group.value_or("-"));
  std::ranges::sort(groups);
  return groups;
}

void append_for_three_groups(Scene& scene, const MaybeKey& key = {}) {
  scene.append(1, {.key = key, .group = "acme"});
  scene.append(2, {.key = key});
  scene.append(3, {.key = key, .group = "acme's"});
}

TEST_CASE("a filter selects the rows of just one group") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  append_for_three_groups(scene);
  scene.deliver("crm", reject);
  CHECK(listed_groups(scene, {}) == Words{"-", "acme", "acme's"});
  CHECK(listed_groups(scene, {.group = "acme"}) == Words{"acme"});
  CHECK(listed_groups(scene, {.group = "acme*"}).empty());
  CHECK(scene.operations.causes({.group = "acme"}).at(0).count == 1);

  CHECK(scene.operations.discard({.group = "acme's"}) == 1);
  CHECK(scene.operations.requeue({.group = "acme"}) == 1);
  CHECK(scene.deliver("crm") == Numbers{1});
  CHECK(scene.counts() == "1 processed, 1 failed");
}

TEST_CASE("a replay and a catch-up keep each event's group") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(MaybeKey{}, MaybeKey{"k"});
  Scene scene{kind};
  append_for_three_groups(scene, key);
  scene.deliver("crm");

  CHECK(scene.operations.replay({.subscriber = "crm", .group = "acme"}).replayed == 1);
  CHECK(scene.deliver("crm") == Numbers{1});
  CHECK(listed_groups(scene, {.subscriber = "crm"}) == Words{"-", "acme", "acme", "acme's"});

  CHECK(sorted(scene.deliver("search", {"Ping"}, {.start = Start::beginning})) == up_to(3));
  CHECK(listed_groups(scene, {.subscriber = "search"}) == Words{"-", "acme", "acme's"});
}

TEST_CASE("an event that had no subscription keeps its group for each of its first subscribers") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(MaybeKey{}, MaybeKey{"k"});
  Scene scene{kind};
  append_for_three_groups(scene, key);
  scene.deliver("bystander", {"unrelated"}, {});
  scene.clock.advance(1h);

  Relay relay{scene.store, scene.logged()};
  for (const std::string name : {"crm", "search"}) relay.on<Ping>(name).calls([](const Ping&) {});
  CHECK(describe(testing::drain(relay)) == "6 processed");
  CHECK(listed_groups(scene, {}) == Words{"-", "-", "acme", "acme", "acme's", "acme's"});
}

TEST_CASE("a group's history is due before the oldest of its rows that wait") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.group = "acme"});
  scene.deliver("audit");
  scene.append(2, {.group = "acme"});
  scene.clock.advance(1h);
  CHECK(scene.deliver("search", {"Ping"}, {.start = Start::beginning}) == up_to(2));
}

}  // namespace
}  // namespace onceward::test
