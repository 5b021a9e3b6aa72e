#include <stdexcept>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

constexpr int racers = 16;
constexpr std::string_view order_id = "7b1c2f0e-52a4-4c1e-9d43-0a6f3c8e5b21";

using Effect = std::function<void(Transaction&)>;

/// Uses one of the tools with the same key each time.
struct Tool {
  std::string name;
  Verdict repeat;
  std::function<Verdict(Store&, const Effect&)> use;
};

std::vector<Tool> tools() {
  return {
      {"once", Verdict::duplicate,
       [](Store& store, const Effect& effect) { return store.once("inbox.mail", "k", effect); }},
      {"at_version", Verdict::stale,
       [](Store& store, const Effect& effect) {
         return store.at_version("s", Version{0}, effect).verdict;
       }},
      {"if_newer", Verdict::stale,
       [](Store& store, const Effect& effect) {
         return store.if_newer("view", "s", Version{5}, effect).verdict;
       }},
      {"create", Verdict::duplicate,
       [](Store& store, const Effect& effect) {
         const auto make = [&](Transaction& tx) {
           effect(tx);
           return "made";
         };
         return store.create({"acme", order_id}, "body", make).verdict;
       }},
      {"respond", Verdict::duplicate,
       [](Store& store, const Effect& effect) {
         const auto answer = [&](Transaction& tx) {
           effect(tx);
           return Response{201, "made"};
         };
         return store.respond({"acme", "k"}, "request", answer).verdict;
       }},
  };
}

Effect adding(const Outbox& box, int n) {
  return [&box, n](Transaction& tx) { box.add_effect({n}, tx); };
}

template <class Value>
auto adding(const Outbox& box, int n, Value result) {
  return [&box, n, result = std::move(result)](Transaction& tx) {
    box.add_effect({n}, tx);
    return result;
  };
}

/// Several stores, so that on SQLite too the race is between connections.
std::vector<Store> rivals(const Outbox& box) {
  return {box.store, box.db.open(), box.db.open(), box.db.open()};
}

TEST_CASE("sixteen threads that race on one key get one effect from each tool") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  std::vector<Store> stores = rivals(box);
  for (const Tool& tool : tools()) {
    CAPTURE(tool.name);
    box.db.sql("DELETE FROM effects");
    std::vector<Verdict> verdicts(racers);
    race(racers, [&](int n) { verdicts[n] = tool.use(stores[n % stores.size()], adding(box, n)); });

    CHECK(std::ranges::count(verdicts, tool.repeat) == racers - 1);
    REQUIRE(box.effects().size() == 1);
    CHECK(verdicts[box.effects().front()] == Verdict::applied);
  }
}

TEST_CASE("sixteen threads that race on one operation id append one event") {
  ON_EACH_STORE(kind);
  const Outbox box{kind};
  std::vector<Store> stores = rivals(box);
  std::vector<EventId> ids(racers);
  race(racers, [&](int n) {
    ids[n] = stores[n % stores.size()].transact(
        [&](Transaction& tx) { return tx.append(Ping{n}, {.operation_id = "op"}); });
  });

  const std::vector<Event> events = testing::appended(box.store);
  REQUIRE(events.size() == 1);
  CHECK(std::ranges::count(ids, events.front().id) == racers);
}

TEST_CASE("racing commands advance a stream that exists by one version") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  std::vector<Store> stores = rivals(box);
  REQUIRE(box.store.at_version("s", Version{0}, adding(box, 0)).verdict == Verdict::applied);
  std::vector<Version> versions(racers);
  race(racers, [&](int n) {
    versions[n] = stores[n % stores.size()].at_version("s", Version{1}, adding(box, 1)).value;
  });
  CHECK(std::ranges::count(versions, Version{2}) == racers);
  CHECK(box.effects() == Numbers{0, 1});
}

TEST_CASE("a tool whose effect throws keeps neither the effect nor its record") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Effect failing = [&](Transaction& tx) {
    box.add_effect({0}, tx);
    throw std::domain_error{"no"};
  };
  for (const Tool& tool : tools()) {
    CAPTURE(tool.name);
    CHECK_THROWS_AS(tool.use(box.store, failing), std::domain_error);
    box.store.transact(
        [&](Transaction&) { CHECK_THROWS_AS(tool.use(box.store, failing), std::domain_error); });
    CHECK(tool.use(box.store, adding(box, 1)) == Verdict::applied);
  }
  CHECK(box.effects() == Numbers(tools().size(), 1));
}

TEST_CASE("a tool inside a transaction is rolled back with it") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  for (const Tool& tool : tools()) {
    CAPTURE(tool.name);
    CHECK_THROWS_AS(box.store.transact([&](Transaction&) {
      CHECK(tool.use(box.store, adding(box, 0)) == Verdict::applied);
      CHECK(tool.use(box.store, adding(box, 0)) == tool.repeat);
      throw std::domain_error{"no"};
    }),
                    std::domain_error);
    CHECK(tool.use(box.store, adding(box, 1)) == Verdict::applied);
  }
  CHECK(box.effects() == Numbers(tools().size(), 1));
}

TEST_CASE("once keeps a receipt for each consumer and key, in the consumer's slice") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  CHECK(box.store.once("billing.quota", "a", adding(box, 1)) == Verdict::applied);
  CHECK(box.store.once("billing.quota", "a", adding(box, 2)) == Verdict::duplicate);
  CHECK(box.store.once("billing.quota", "it's \"B\"", adding(box, 3)) == Verdict::applied);
  CHECK(box.store.once("billing.tax", "a", adding(box, 4)) == Verdict::applied);
  CHECK(box.store.once("mailer", "a", adding(box, 5)) == Verdict::applied);

  CHECK(box.effects() == Numbers{1, 3, 4, 5});
  CHECK(box.db.sql("SELECT consumer, event_id FROM billing_receipts ORDER BY 1, 2") ==
        Rows{{"billing.quota", "a"}, {"billing.quota", "it's \"B\""}, {"billing.tax", "a"}});
  CHECK(box.db.sql("SELECT consumer, event_id FROM outbox_receipts") == Rows{{"mailer", "a"}});
}

TEST_CASE("once refuses a consumer or a key that it could not keep") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const std::string too_long(limits::name_bytes + 1, 'k');
  CHECK_THROWS_AS(box.store.once("inbox", "", adding(box, 1)), InvalidInput);
  CHECK_THROWS_AS(box.store.once("inbox", too_long, adding(box, 1)), InvalidInput);
  CHECK_THROWS_AS(box.store.once("inbox", std::string{"a\0b", 3}, adding(box, 1)), InvalidInput);
  CHECK_THROWS_AS(box.store.once("", "k", adding(box, 1)), InvalidInput);
  CHECK_THROWS_AS(box.store.once("My Slice.x", "k", adding(box, 1)), InvalidInput);
  CHECK(box.effects().empty());
}

TEST_CASE("an operation id that comes again appends nothing and gives the first event's id") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const EventId first = box.append(1, {.operation_id = "a"});
  const auto appended = box.store.transact([](Transaction& tx) {
    return tx.append_all(std::vector{encode(Ping{2}, {.operation_id = "a"}),
                                     encode(Ping{3}, {.operation_id = "b"}), encode(Ping{4}),
                                     encode(Ping{5}, {.operation_id = "b"})});
  });

  CHECK(box.pings() == Numbers{1, 3, 4});
  CHECK(appended.at(0).id == first);
  CHECK(appended.at(0).duplicate);
  CHECK_FALSE(appended.at(1).duplicate);
  CHECK(appended.at(3).id == appended.at(1).id);
  CHECK(appended.at(3).duplicate);
}

TEST_CASE("an operation id shares the fate of the application's own transaction") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  int n = 0;
  const auto append = [&](auto& tx) { box.store.append(tx, Ping{++n}, {.operation_id = "op"}); };
  box.db.own_transaction(TestDatabase::Ending::rollback, append);
  box.db.own_transaction(TestDatabase::Ending::commit, append);
  box.db.own_transaction(TestDatabase::Ending::commit, append);
  CHECK(box.pings() == Numbers{2});
}

TEST_CASE("a command applies only at the version that it expects") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const auto ahead = box.store.at_version("order-1", Version{3}, adding(box, 1));
  CHECK(ahead.verdict == Verdict::stale);
  CHECK(ahead.value == Version{0});
  CHECK(box.store.at_version("order-1", Version{0}, adding(box, 2)).value == Version{1});
  CHECK(box.store.at_version("order-1", Version{1}, adding(box, 3)).value == Version{2});

  const auto behind = box.store.at_version("order-1", Version{1}, adding(box, 4));
  CHECK(behind.verdict == Verdict::stale);
  CHECK(behind.value == Version{2});
  CHECK_THAT(behind.message, contains("order-1"));
  CHECK(box.store.at_version("order-2", Version{0}, adding(box, 5)).verdict == Verdict::applied);
  CHECK(box.effects() == Numbers{2, 3, 5});
}

TEST_CASE("a projection applies only sequence numbers above those that it has seen") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Version huge{std::int64_t{1} << 40};
  CHECK(box.store.if_newer("view", "s", Version{0}, adding(box, 0)).verdict == Verdict::applied);
  CHECK(box.store.if_newer("view", "s", Version{0}, adding(box, 1)).verdict == Verdict::stale);
  CHECK(box.store.if_newer("view", "s", huge, adding(box, 2)).value == huge);

  const auto late = box.store.if_newer("view", "s", Version{4}, adding(box, 3));
  CHECK(late.verdict == Verdict::stale);
  CHECK(late.value == huge);
  CHECK_FALSE(late.message.empty());

  box.store.if_newer("search", "s", Version{4}, adding(box, 4));
  box.store.if_newer("view", "t", Version{4}, adding(box, 5));
  CHECK(box.effects() == Numbers{0, 2, 4, 5});
}

TEST_CASE("a create under a client's id gives the stored result, or a conflict for another body") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const std::string bytes{"a\0\xff'\\", 5};
  CHECK(box.store.create({"acme", order_id}, "body", adding(box, 1, bytes)).value == bytes);

  const auto repeat = box.store.create({"acme", "7B1C2F0E-52A4-4C1E-9D43-0A6F3C8E5B21"}, "body",
                                       adding(box, 2, "second"));
  CHECK(repeat.verdict == Verdict::duplicate);
  CHECK(repeat.value == bytes);

  const auto other = box.store.create({"acme", order_id}, "other", adding(box, 3, "third"));
  CHECK(other.verdict == Verdict::conflict);
  CHECK(other.value.empty());
  CHECK_THAT(other.message, contains(std::string{order_id}));

  const auto invalid = box.store.create({"acme", "order-1"}, "body", adding(box, 4, "fourth"));
  CHECK(invalid.verdict == Verdict::invalid_id);
  CHECK_THAT(invalid.message, contains("UUID"));
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("a request under an Idempotency-Key gets the stored response, or a conflict") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  const Response first{402, std::string{"1 \0\xff\n", 5}};
  const Response later{201, "later"};
  CHECK(box.store.respond({"acme", "k"}, "POST /a", adding(box, 1, first)).value == first);

  const auto repeat = box.store.respond({"acme", "k"}, "POST /a", adding(box, 2, later));
  CHECK(repeat.verdict == Verdict::duplicate);
  CHECK(repeat.value == first);

  const auto other = box.store.respond({"acme", "k"}, "POST /b", adding(box, 3, later));
  CHECK(other.verdict == Verdict::conflict);
  CHECK(other.value == Response{});
  CHECK_FALSE(other.message.empty());

  for (const std::string& key : {std::string{}, std::string(limits::name_bytes + 1, 'k')}) {
    CHECK(box.store.respond({"acme", key}, "POST /a", adding(box, 4, later)).verdict ==
          Verdict::invalid_id);
  }
  CHECK(box.effects() == Numbers{1});
}

TEST_CASE("one scope never gets the result of another") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  for (const std::string scope : {"acme", "globex"}) {
    CHECK(box.store.create({scope, order_id}, "body", adding(box, 1, scope)).value == scope);
    const Response own{200, scope};
    CHECK(box.store.respond({scope, order_id}, "body", adding(box, 2, own)).value == own);
  }
  CHECK(box.effects() == Numbers{1, 2, 1, 2});
}

}  // namespace
}  // namespace onceward::test
