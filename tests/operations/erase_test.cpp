#include <future>
#include <onceward/dead_letter.hpp>
#include <onceward/to_json.hpp>

#include "tests/operations/scene.hpp"
#include "tests/support/tables.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

enum class By : std::uint8_t { id, key, group };

/// An event of that person's, whose payload, headers, key and errors all have the name.
EventId append_for(Scene& scene, const std::string& person, AppendOptions options = {}) {
  options.key = person;
  options.group = "tenant-" + std::to_string(person.size());
  options.headers = {{"who", person}};
  return scene.append({"Ping", R"({"n":1,"who":")" + person + "\"}", options});
}

Erasure erasure_of(By by, const std::string& person, const std::vector<EventId>& ids) {
  if (by == By::id) return {.ids = ids};
  if (by == By::key) return {.key = person};
  return {.group = "tenant-" + std::to_string(person.size())};
}

/// The tables in which any value has the text.
Words tables_with(const Connection& db, const std::string& text) {
  Words found;
  for (const std::string& table : tables_of(db)) {
    std::string all;
    for (const Row& row : db.sql("SELECT * FROM " + table)) {
      for (const std::string& value : row) all += value + '\n';
    }
    if (all.find(text) != std::string::npos) found.push_back(table);
  }
  return found;
}

/// Gives each due event to a subscriber that keeps a receipt, one that fails, and one that rejects
/// it. Two others are told of its death.
void deliver_in_every_way(const Scene& scene) {
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("counts").adds(scene.add_effect);
  relay.on("fails", {"Ping"}).calls([](const Event& event) {
    throw std::runtime_error{event.payload};
  });
  relay.on("rejects", {"Ping"})
      .calls([](const Event& event) { throw PermanentError{event.payload}; })
      .on_dead([](const Event& event, const DeadLetter&, Transaction&) {
        throw std::runtime_error{event.payload};
      });
  for (const char* name : {"alerts", "pager"}) {
    relay.on(name, {std::string{DeadLetter::event_tag}}).calls([](const Event& event) {
      if (event.headers.size() != 1) throw std::logic_error{"it has a header of Onceward's"};
    });
  }
  testing::drain(relay);
}

TEST_CASE(
    "after an erasure no table holds the event, its copies, its errors or the notices of its "
    "death") {
  ON_EACH_STORE(kind);
  const By by = GENERATE(By::id, By::key, By::group);
  Scene scene{kind};
  const std::string person = "ada'\xC3\xA9";
  const EventId routed = append_for(scene, person);
  append_for(scene, "bob");
  deliver_in_every_way(scene);
  REQUIRE(scene.counts() == "4 pending, 6 processed, 2 failed");
  const EventId fresh = append_for(scene, person);
  const EventId timer = append_for(scene, person, {.delay = 1h, .timer = "remind"});
  append_for(scene, "bob", {.delay = 1h, .timer = "bob's"});
  const Erasure erasure = erasure_of(by, person, {routed, fresh, timer});

  const Erased erased = scene.operations.erase(erasure);
  CHECK(erased.rows == 7);
  CHECK(erased.timers == 1);
  CHECK_FALSE(erased.outrun);
  CHECK(tables_with(scene.db, "ada'").empty());
  CHECK(scene.counts() == "2 pending, 3 processed, 1 failed");
  CHECK(scene.timers() == Words{"bob's"});
  CHECK(scene.db.count("outbox_receipts") == 2);
  CHECK(scene.operations.erase(erasure).rows == 0);
}

TEST_CASE("an erasure finds the notices of an event whose own rows have gone") {
  ON_EACH_STORE(kind);
  const By by = GENERATE(By::id, By::key, By::group);
  Scene scene{kind};
  const EventId id = append_for(scene, "ada lovelace");
  deliver_in_every_way(scene);
  scene.db.sql("DELETE FROM outbox_events WHERE event_tag = 'Ping'");
  scene.db.sql(
      "DELETE FROM outbox_events WHERE event_tag = 'onceward.dead_letter' AND origin_id IS NULL");
  CHECK(scene.operations.erase(erasure_of(by, "ada lovelace", {id})).rows == 2);
  CHECK(scene.db.count("outbox_events") == 0);
}

TEST_CASE("an erasure passes over rows that only look like notices") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(R"(
    INSERT INTO outbox_events (event_tag, payload, headers) VALUES
      ('onceward.dead_letter', '{"event_id":"', '{"onceward-failure":"[1]"}'),
      ('onceward.dead_letter:t', 'x', '{"onceward-failure":"{\"key\":7,\"event_id\":\"x\"}"}'),
      ('onceward.dead_letter:t', '{}', 'not JSON'),
      ('onceward.dead_letters', '{}', '{"onceward-failure":"{\"key\":\"k\"}"}'))");
  CHECK(scene.operations.erase({.key = "k"}).rows == 0);
}

TEST_CASE(
    "the error behind a pause or a hold is erased with its event, and the pause or hold stays") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = append_for(scene, "ada lovelace");
  scene.deliver("paused", [](int) { throw PauseSubscriber{"no account for ada lovelace"}; });
  scene.operations.subscribe("held", {"Ping"});
  scene.operations.replay({.subscriber = "held"});
  scene.deliver("held",
                [](int) { throw RetryAfter{1h, "too many for ada lovelace", Hold::subscriber}; });
  CHECK(scene.operations.backlog().subscribers.at(0).hold_reason == "too many for ada lovelace");
  CHECK_THAT(words(scene), contains("no account for ada lovelace"));

  scene.operations.erase({.ids = {id}});
  CHECK(tables_with(scene.db, "lovelace").empty());
  const Backlog backlog = scene.operations.backlog();
  CHECK(backlog.subscribers.at(0).state == SubscriberState::held);
  CHECK(backlog.subscribers.at(1).state == SubscriberState::paused);
  CHECK_THAT(words(scene), contains("paused by its handler") && contains("no longer stored"));
}

TEST_CASE("an erasure frees the key, whatever its first event was waiting for") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId dead = scene.append(1, {.key = "a"});
  const EventId failing = scene.append(2, {.key = "b"});
  const EventId delayed = scene.append(3, {.key = "c", .delay = 1h});
  for (const char* key : {"a", "b", "c"}) scene.append(4, {.key = key});
  REQUIRE(scene.deliver("crm", [](int n) { n == 1 ? reject(n) : stumble(n); }).empty());
  CHECK(scene.operations.erase({.ids = {dead, failing, delayed}}).rows == 3);
  CHECK(scene.deliver("crm") == Numbers{4, 4, 4});
}

TEST_CASE("a key that was erased is used again, and a repeat of an erased event appends nothing") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "k", .operation_id = "op"});
  scene.deliver("crm", reject);
  scene.operations.erase({.key = "k"});
  scene.append(1, {.key = "k", .operation_id = "op"});
  scene.append_all({2, 3}, {.key = "k"});
  CHECK(scene.deliver("crm") == Numbers{2, 3});
  CHECK_THAT(findings(scene), !contains("damaged"));
}

TEST_CASE("with no selection, or several, nothing is erased") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(1, {.key = "k", .group = "g"});
  scene.append(2);
  scene.append(3, {.timer = "t"});
  for (const Erasure& erasure : {Erasure{},
                                 {.key = ""},
                                 {.group = ""},
                                 {.key = "k", .group = "g"},
                                 {.ids = {id}, .key = "k"}}) {
    CHECK_THROWS_AS(scene.operations.erase(erasure), InvalidInput);
  }
  for (const Erasure& erasure : {Erasure{.ids = std::vector<EventId>{}},
                                 {.ids = {EventId::generate()}},
                                 {.key = "*"},
                                 {.group = "%"}}) {
    CHECK(scene.operations.erase(erasure).rows == 0);
  }
  CHECK(sorted(scene.deliver("crm")) == up_to(3));
}

TEST_CASE("a large erasure goes in batches, and one that was stopped can be run again") {
  ON_EACH_STORE_BUT_D1(kind, "it would only be slower");
  Scene scene{kind};
  scene.append_all(up_to(2500), {.group = "g"});
  const std::stop_source stop;
  const Progress once{.report = [&](std::int64_t) { stop.request_stop(); },
                      .stop = stop.get_token()};
  CHECK(scene.operations.erase({.group = "g"}, once).rows == 1000);
  CHECK(scene.operations.erase({.group = "g"}).rows == 1500);
}

TEST_CASE("an erasure takes what is appended while it works, and says if that never ends") {
  ON_EACH_STORE_BUT_D1(kind, "it would only be slower");
  Scene scene{kind};
  const bool never_ends = GENERATE(false, true);
  scene.append(0, {.key = "k"});
  const auto append_more = [&](std::int64_t rows) {
    if (never_ends || rows < 3) scene.append(1, {.key = "k"});
  };
  CHECK(scene.operations.erase({.key = "k"}, {append_more}).outrun == never_ends);
  CHECK(scene.db.count("outbox_events") == (never_ends ? 1 : 0));
}

TEST_CASE("timers that keep being set do not keep an erasure from the events, or from ending") {
  Scene scene{StoreKind::sqlite};
  scene.append(1, {.group = "g"});
  scene.append(2, {.group = "g", .timer = "t"});
  scene.db.sql(R"(
    CREATE TRIGGER again AFTER DELETE ON outbox_timers BEGIN
      INSERT INTO outbox_timers (name, due_at, event_tag, payload, group_key) VALUES ('t', 0, 't', '{}', 'g');
    END)");
  const Erased erased = scene.operations.erase({.group = "g"});
  CHECK(erased.rows == 1);
  CHECK(erased.outrun);
}

TEST_CASE("an erasure inside a transaction is refused, as it would wait for that") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  CHECK_THROWS_WITH(
      scene.store.transact([&](Transaction&) { scene.operations.erase({.key = "k"}); }),
      contains("outside"));
}

TEST_CASE(
    "after its commit, a call commits more if its row was cleaned up, and not if it was erased") {
  ON_EACH_STORE(kind);
  const bool is_erased = GENERATE(false, true);
  Scene scene{kind};
  if (!is_erased) scene.store.set_retention({.processed = 0s});
  scene.append(1, {.key = "k"});
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("crm").calls([&](const Ping& ping, Call& call) {
    call.commit([](Transaction&) {});
    scene.clock.advance(1s);
    CHECK((is_erased ? scene.operations.erase({.key = "k"}).rows : scene.store.cleanup().events) ==
          1);
    scene.store.transact([&](Transaction& tx) { scene.add_effect(ping, tx); });
  });
  testing::drain(relay);
  CHECK(scene.effects().empty() == is_erased);
}

/// Subscribes a handler that calls `first`, and then writes an effect, an event and a timer.
void subscribe_writer(Relay& relay, const Scene& scene, const std::string& form,
                      const std::function<void(int)>& first) {
  const auto write = [&scene](const Ping& ping, Transaction& tx) {
    scene.add_effect(ping, tx);
    tx.append({"follows", "{}", {.delay = 1h}});
    tx.append(Ping{0}, {.delay = 1h, .timer = std::to_string(ping.n)});
  };
  const auto whole = [=](const Ping& ping, Transaction& tx) {
    first(ping.n);
    write(ping, tx);
  };
  if (form == "sets") {
    relay.on<Ping>("crm").sets(whole);
  } else if (form == "adds" || form == "shared") {
    relay.on<Ping>("crm", {.shared_commit = form == "shared"}).adds(whole);
  } else {
    relay.on<Ping>("crm").calls([=, &scene](const Ping& ping, Call& call) {
      first(ping.n);
      const auto effect = [&](Transaction& tx) { write(ping, tx); };
      if (form == "commit") call.commit(effect);
      if (form == "transact") scene.store.transact(effect);
      if (form == "once") scene.store.once("own", std::to_string(ping.n), effect);
    });
  }
}

TEST_CASE("a handler that is running for an erased event commits nothing, and the others go on") {
  ON_EACH_STORE(kind);
  const std::string form = GENERATE("sets", "adds", "shared", "commit", "transact", "once");
  const bool has_transaction = form == "sets" || form == "adds" || form == "shared";
  INFO(form);
  Scene scene{kind};
  scene.append(1, {.key = "k"});
  const EventId id = scene.append(2, {.key = "k"});
  scene.append(3, {.key = "k"});
  const auto erase = [&] {
    std::async(std::launch::async, [&] { scene.operations.erase({.ids = {id}}); }).get();
  };
  // There a handler's transaction has the write lock, so the erasure comes just after the claim.
  const bool comes_first = has_transaction && kind == StoreKind::sqlite;
  testing::Failpoints failpoints{scene.store};
  if (comes_first) {
    failpoints.on(Failpoint::after_claim, [&] {
      if (scene.db.count("outbox_events WHERE claimed_until IS NOT NULL AND id = " +
                         literal(id.str())) > 0)
        erase();
    });
  }
  Relay relay{scene.store, scene.logged()};
  subscribe_writer(relay, scene, form, [&](int n) {
    if (n == 2 && !comes_first) erase();
  });
  testing::drain(relay);
  testing::drain(relay);
  CHECK(scene.effects() == Numbers{1, 3});
  CHECK(scene.timers() == Words{"1", "3"});
  CHECK(scene.counts() == "2 pending, 2 processed");
}

TEST_CASE("a handler that fails after its event was erased stores no error and no notice") {
  ON_EACH_STORE(kind);
  const auto failure = GENERATE(
      as<std::function<void()>>{}, [] { throw PermanentError{"lovelace"}; },
      [] { throw PauseSubscriber{"lovelace"}; },
      [] { throw RetryAfter{1h, "lovelace", Hold::subscriber}; });
  Scene scene{kind};
  scene.operations.subscribe("alerts", {std::string{DeadLetter::event_tag}});
  append_for(scene, "ada lovelace");
  scene.deliver("crm", [&](int) {
    scene.operations.erase({.key = "ada lovelace"});
    failure();
  });
  CHECK(tables_with(scene.db, "lovelace").empty());
}

TEST_CASE("on PostgreSQL, a call may still run a read-only transaction") {
  Scene scene{StoreKind::postgres};
  scene.append(1);
  CHECK(scene.deliver("crm", [&](int) {
    scene.store.transact([](Transaction& tx) {
      sql(StoreKind::postgres, tx, "SET TRANSACTION READ ONLY; SELECT 1");
    });
  }) == Numbers{1});
}

TEST_CASE("on PostgreSQL, an erasure takes the copy that an open transaction is making") {
  Scene scene{StoreKind::postgres};
  const EventId id = append_for(scene, "ada lovelace");
  const Connection worker = scene.db.connect();
  // A claim locks the row that it copies, and a replay the router.
  const std::string locked = GENERATE("outbox_events", "outbox_router");
  worker.sql("BEGIN; SELECT FROM " + locked + R"( FOR UPDATE;
    INSERT INTO outbox_events (origin_id, event_tag, payload, subscriber) SELECT id, event_tag, payload, 'crm' FROM outbox_events)");
  auto erased =
      std::async(std::launch::async, [&] { return scene.operations.erase({.ids = {id}}); });
  CHECK(eventually([&] {
    return scene.db.count(
               "pg_stat_activity WHERE datname = current_database() AND wait_event_type = "
               "'Lock'") == 1;
  }));
  worker.sql("COMMIT");
  CHECK(erased.get().rows == 2);
  CHECK(tables_with(scene.db, "lovelace").empty());
}

}  // namespace
}  // namespace onceward::test
