// An event's group, from its append to its claim.

#include <onceward/operations.hpp>

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using MaybeGroup = std::optional<std::string>;
using GroupsByNumber = std::map<int, MaybeGroup>;

GroupsByNumber groups_in(const ClaimedRows& rows) {
  GroupsByNumber groups;
  const Numbers numbers = numbers_of(rows);
  for (std::size_t at = 0; at < rows.size(); ++at) groups[numbers[at]] = rows[at].event.group;
  return groups;
}

ClaimedRows claim_every_row(Worker& worker) {
  ClaimedRows all;
  for (ClaimedRows rows; !(rows = worker.claim()).empty();) {
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

TEST_CASE("a group is stored and claimed byte for byte, however the event is appended") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  Worker other{box.store, "other"};
  const std::vector<MaybeGroup> groups{"acme", std::nullopt, "NULL",       "*",
                                       "007",  " é\n",       R"(a'"\{,})", std::string(255, 'g')};
  GroupsByNumber expected;
  std::vector<NewEvent> events;
  for (const MaybeGroup& group : groups) {
    const int n = static_cast<int>(events.size());
    expected[n] = group;
    events.push_back(encode(Ping{n}, {.group = group}));
  }
  const auto append_together = [&] {
    box.store.transact([&](Transaction& tx) { tx.append_all(events); });
  };
  SECTION("one by one") {
    for (const NewEvent& event : events) box.append(event);
  }
  SECTION("together") { append_together(); }
  SECTION("with ids of their own") {
    for (NewEvent& event : events) event.options.id = EventId::generate();
    append_together();
  }
  SECTION("with ordering keys") {
    for (NewEvent& event : events) event.options.key = event.payload;
    append_together();
  }
  SECTION("in the application's transaction") {
    box.db.own_transaction(TestDatabase::Ending::commit, [&](Driver::OwnTransaction& mine) {
      for (const NewEvent& event : events) box.store.append(mine, event);
    });
  }
  GroupsByNumber appended;
  for (const Event& event : testing::appended(box.store))
    appended[decode<Ping>(event).n] = event.group;
  CHECK(appended == expected);
  CHECK(groups_in(claim_every_row(box.worker)) == expected);
  CHECK(groups_in(claim_every_row(other)) == expected);
}

TEST_CASE("a group that is empty, too long or not text is refused") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const auto [group, fault] = GENERATE(table<std::string, std::string>({
      {"", "the group is empty"},
      {std::string(256, 'g'), "the group is 256 bytes long"},
      {"\xFF", "must be UTF-8"},
      {std::string{"a\0b", 3}, "no NUL"},
  }));
  CHECK_THROWS_WITH(box.append(1, {.group = group}), contains(fault));
  CHECK_THROWS_WITH(Operations{box.store}.list({.group = group}), contains(fault));
  CHECK(box.pings().empty());
}

TEST_CASE("a repeat under another group leaves the first event as it is") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const AppendOptions named =
      GENERATE(AppendOptions{.operation_id = "op"}, AppendOptions{.id = EventId::generate()});
  const auto append_for = [&](const std::string& group) {
    AppendOptions options = named;
    options.group = group;
    return box.append(1, options);
  };
  const EventId first = append_for("acme");
  CHECK(append_for("zenith") == first);
  CHECK(box.db.sql("SELECT group_key FROM outbox_events") == Rows{{"acme"}});
}

TEST_CASE("a group's row is claimed when its delay or its backoff ends") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  box.append(1, {.key = key, .delay = 5s, .group = "acme"});
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(box.worker.claim().empty());
    CHECK(box.worker.backend().claim(box.worker.request).next_due == 5s);
    box.clock.advance(5s);
    const ClaimedRows rows = box.worker.claim();
    REQUIRE(groups_in(rows) == GroupsByNumber{{1, "acme"}});
    box.worker.settle(rows.front(), Action::retry, 5s);
  }
}

TEST_CASE("a group's row is claimed after it was parked, and as a suspect") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  Operations{box.store}.subscribe("worker", {"Newer"});
  box.append({"Newer", R"({"n":1})", {.key = key, .group = "acme"}});
  box.append(2, {.group = "acme"});
  REQUIRE(numbers_of(claim_every_row(box.worker)) == Numbers{2});

  box.worker.demand().tags = {"Newer"};
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(groups_in(rows) == GroupsByNumber{{1, "acme"}});
  box.worker.backend().settle(
      std::vector{detail::Settlement{rows.front().ref, Action::retry, {}, "it crashed", true}});
  CHECK(box.worker.claim().empty());
  box.worker.demand().take_suspect = true;
  CHECK(groups_in(box.worker.claim()) == GroupsByNumber{{1, "acme"}});
}

}  // namespace
}  // namespace onceward::test
