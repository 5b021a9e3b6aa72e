// Which subscribers a claim gives a new event to.

#include <onceward/operations.hpp>

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

TEST_CASE("an event is routed once, to the subscriptions recorded at that moment") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  const EventId id = box.append(1, {.key = key});
  Worker second{box.store, "second"};
  const ClaimedRows own = box.worker.claim();
  Worker late{box.store, "late"};
  const ClaimedRows copy = second.claim();

  CHECK(late.claim().empty());
  REQUIRE(own.size() == 1);
  REQUIRE(copy.size() == 1);
  CHECK(own[0].event.id == id);
  CHECK(copy[0].event.id == id);
  CHECK(own[0].ref.id != copy[0].ref.id);
  CHECK(box.db.count("outbox_events") == 2);
  CHECK(box.db.count("outbox_events WHERE origin_id = " + literal(id.str())) == 1);
}

TEST_CASE("a worker leaves the tags of its subscriber that only another release handles") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  Operations{box.store}.subscribe("worker", {"Newer"});
  box.append({"Newer", R"({"n":1})", {.key = key}});
  box.append(2, {.key = key});
  CHECK(numbers_of(box.worker.claim()) == (key ? Numbers{} : Numbers{2}));

  box.worker.demand().tags.emplace_back("Newer");
  CHECK(numbers_of(box.worker.claim()) == Numbers{1});
}

TEST_CASE("a row that no subscription matches is claimed for nobody") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const EventId id = box.append({"Stray", "{}"});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 1);
  CHECK_FALSE(rows[0].demand.has_value());
  CHECK(box.of(id, "subscriber") == "NULL");
}

TEST_CASE("a crash while a row was claimed for nobody uses no attempt of its later subscriber") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append({"Stray", "{}", {.key = GENERATE(std::optional<std::string>{}, "k")}});
  REQUIRE(box.worker.claim().size() == 1);
  box.db.sql("UPDATE outbox_events SET claimed_until = 1");

  Operations{box.store}.subscribe("worker", {"Stray"});
  const bool routed_first = GENERATE(false, true);
  box.worker.request.route_ahead = 10;
  if (routed_first) REQUIRE(box.worker.claim().empty());
  box.worker.demand().tags.emplace_back("Stray");
  const ClaimedRows rows = box.worker.claim();

  REQUIRE(rows.size() == 1);
  CHECK(rows[0].event.attempt == 1);
  CHECK_FALSE(rows[0].expired);
}

TEST_CASE("rows that were set aside for want of a subscription are routed once they have one") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  for (const int n : up_to(150)) box.append({"Stray", R"({"n":)" + std::to_string(n) + "}"});
  box.worker.request.route_ahead = 1000;
  const ClaimedRows tried = box.worker.claim();
  REQUIRE(tried.size() == detail::unmatched_rows_per_claim);
  box.worker.settle(tried, Action::retry);

  Operations{box.store}.subscribe("worker", {"Stray"});
  box.worker.demand().tags.emplace_back("Stray");
  box.worker.demand().rows = 1000;
  const ClaimedRows rows = box.worker.claim();

  CHECK(sorted(numbers_of(rows)) == up_to(150));
  for (const auto& row : rows) REQUIRE((row.demand == 0U && row.event.attempt == 1));
}

TEST_CASE("PostgreSQL: a row that is set aside just as it gets a subscription is still routed") {
  Claims box{StoreKind::postgres};
  box.append(1);
  box.db.sql("UPDATE outbox_events SET lane = '*'");
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].demand == 0U);
}

}  // namespace
}  // namespace onceward::test
