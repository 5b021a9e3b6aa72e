// Setting, replacing, cancelling and firing timers, one thing at a time.

#include <onceward/rebuild.hpp>

#include "tests/operations/scene.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// The contract's own statement. `due_at` is an SQL expression.
std::string upsert(const std::string& name, const std::string& due_at, int n) {
  return "INSERT INTO outbox_timers (name, due_at, event_tag, payload) VALUES (" + literal(name) +
         ", " + due_at + ", 'Ping', " + literal(encode(Ping{n}).payload) +
         ") ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at, payload = excluded.payload";
}

std::string in(const Scene& scene, Duration delay) {
  return std::to_string((scene.clock.now() + delay).time_since_epoch().count());
}

TEST_CASE("a timer appends its event once, at its time and not before") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(
      1,
      {.key = "k", .delay = 72h, .headers = {{"h", "v"}}, .group = "g", .timer = "it's \"one\""});
  scene.clock.advance(72h - 1ms);
  CHECK(scene.deliver("crm").empty());
  CHECK(scene.db.count("outbox_events") == 0);

  scene.clock.advance(1ms);
  CHECK(scene.deliver("crm") == Numbers{1});
  CHECK(scene.timers().empty());
  const Event event = testing::appended(scene.store).at(0);
  CHECK(event.id == id);
  CHECK(event.key == "k");
  CHECK(event.group == "g");
  CHECK(event.headers == Headers{{"h", "v"}});
  CHECK(event.created_at == scene.clock.now());
  scene.clock.advance(72h);
  CHECK(scene.deliver("crm").empty());
}

TEST_CASE("a timer holds back no event of its key, and joins the line when it fires") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(4, {.key = "k", .delay = 2h, .timer = "a"});
  scene.append(3, {.key = "k", .delay = 1h, .timer = "b"});
  scene.append(1, {.key = "k"});
  CHECK(scene.deliver("crm") == Numbers{1});
  scene.clock.advance(2h);
  scene.append(2, {.key = "k"});
  CHECK(scene.deliver("crm") == Numbers{2, 3, 4});
}

TEST_CASE("a replacement takes the place of all that a timer had") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append_as("old", 1,
                  {.key = "k", .delay = 1h, .headers = {{"h", "v"}}, .group = "g", .timer = "t"});
  const EventId id = scene.append(2, {.delay = 2h, .timer = "t"});
  scene.clock.advance(1h);
  CHECK(scene.deliver("crm", {"*"}, {}).empty());
  scene.clock.advance(1h);
  CHECK(scene.deliver("crm") == Numbers{2});
  CHECK(scene.db.sql("SELECT id, ordering_key, group_key, headers FROM outbox_events") ==
        Rows{{id.str(), "NULL", "NULL", "NULL"}});
}

TEST_CASE("with a max delay, a timer fires however often it is replaced") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Numbers fired;
  for (int second = 0; second < 11; ++second) {
    scene.append(second, {.delay = 3s, .timer = "index", .max_delay = 5s});
    scene.clock.advance(1s);
    for (const int n : scene.deliver("search")) fired.push_back(n);
  }
  CHECK(fired == Numbers{4, 9});

  scene.append(20, {.delay = 1h, .timer = "short", .max_delay = 1s});
  CHECK(scene.operations.timers().timers.at(0).due_at == scene.clock.now() + 1s);
}

TEST_CASE("a cancel says whether it was in time") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.delay = 1h, .timer = "a"});
  scene.append(2, {.delay = 1h, .timer = "b"});
  scene.clock.advance(2h);
  CHECK(scene.store.cancel("a"));
  CHECK_FALSE(scene.store.cancel("a"));
  CHECK(scene.deliver("crm") == Numbers{2});
  CHECK_FALSE(scene.store.cancel("b"));
  CHECK_THROWS_AS(scene.store.cancel(""), InvalidInput);
}

TEST_CASE("timers change with their transaction, and it sees its own changes") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.timer = "kept"});
  const auto undone = [](Transaction& tx) {
    tx.append(Ping{2}, {.timer = "never"});
    CHECK(tx.cancel("kept"));
    CHECK_FALSE(tx.cancel("kept"));
    throw std::runtime_error{"no"};
  };
  CHECK_THROWS_WITH(scene.store.transact(undone), "no");
  scene.store.transact([&](Transaction& tx) {
    CHECK_THROWS_WITH(tx.transact(undone), "no");
    CHECK_FALSE(tx.cancel("never"));
    tx.append(Ping{3}, {.timer = "brief"});
    CHECK(scene.store.cancel("brief"));
  });
  CHECK(scene.deliver("crm") == Numbers{1});
}

TEST_CASE("timers are set and cancelled in a transaction of the application's own") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.timer = "old"});
  const auto change = [&](Driver::OwnTransaction& own) {
    scene.store.append(own, Ping{2}, {.timer = "new"});
    CHECK(scene.store.join(own).cancel("old"));
  };
  scene.db.own_transaction(TestDatabase::Ending::rollback, change);
  CHECK(scene.timers() == Words{"old"});
  scene.db.own_transaction(TestDatabase::Ending::commit, change);
  CHECK(scene.timers() == Words{"new"});
}

TEST_CASE("one append may mix events and timers, of which the last of a name counts") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const std::vector events{encode(Ping{1}, {.timer = "a"}), encode(Ping{2}),
                           encode(Ping{3}, {.timer = "a"}), encode(Ping{4}, {.timer = "b"}),
                           encode(Ping{5}, {.delay = 1h, .timer = "b", .max_delay = 0s})};
  scene.store.transact([&](Transaction& tx) { tx.append_all(events); });
  CHECK(sorted(scene.deliver("crm")) == Numbers{2, 3, 5});
}

TEST_CASE("under an operation id a timer is set once, even after it has fired") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const EventId id = scene.append(1, {.operation_id = "op", .timer = "t"});
  CHECK(scene.deliver("crm") == Numbers{1});
  CHECK(scene.append(2, {.operation_id = "op", .timer = "t"}) == id);
  CHECK(scene.timers().empty());
}

TEST_CASE("a timer with a bad name, a bad max delay or an id is refused") {
  const auto refusal = [](const AppendOptions& options, const std::string& part) {
    CHECK_THROWS_WITH(validate({"t", "{}", options}), contains(part));
  };
  refusal({.timer = ""}, "timer's name");
  refusal({.timer = std::string(256, 't')}, "256 bytes");
  refusal({.timer = "t", .max_delay = -1s}, "the max delay is");
  refusal({.max_delay = 1s}, "only a timer");
  refusal({.id = EventId::generate(), .timer = "t"}, "operation id");
}

TEST_CASE(
    "a handler's timer commits with its effect, inherits its group, and fires in that drain if it "
    "is due") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.group = "acme"});
  scene.append(9, {.delay = 1h, .timer = "doomed"});
  bool fails = true;
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("steps").adds([&](const Ping& ping, Transaction& tx) {
    if (ping.n < 3) tx.append(Ping{ping.n + 1}, {.timer = "next"});
    tx.cancel("doomed");
    if (fails) stumble(ping.n);
  });
  testing::drain(relay);
  CHECK(scene.timers() == Words{"doomed"});

  fails = false;
  scene.clock.advance(1min);
  CHECK(describe(testing::drain(relay)) == "3 processed");
  CHECK(scene.timers().empty());
  CHECK(scene.db.count("outbox_events WHERE group_key = 'acme'") == 3);
}

TEST_CASE("a handler that a rebuild runs again changes no timer") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  Relay relay{scene.store, scene.logged()};
  relay.on<Ping>("view").adds([&](const Ping& ping, Transaction& tx) {
    const std::string n = std::to_string(ping.n);
    tx.append(Ping{0}, {.delay = 1h, .timer = "set-" + n});
    sql(kind, tx, upsert("replaced-" + n, in(scene, 1h), 0));
    tx.cancel("cancelled");
  });
  scene.append(1);
  testing::drain(relay);
  REQUIRE(scene.store.cancel("set-1"));
  scene.append(0, {.delay = 3h, .timer = "replaced-1"});
  scene.append(0, {.delay = 2h, .timer = "cancelled"});

  rebuild(scene.store, "view", [](Transaction&) {});
  CHECK(describe(testing::drain(relay)) == "1 processed");
  CHECK(scene.timers() == Words{"cancelled", "replaced-1"});
  scene.append(2);
  testing::drain(relay);
  CHECK(scene.timers() == Words{"replaced-2", "set-2", "replaced-1"});
}

TEST_CASE("plain SQL sets, replaces and cancels timers") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(upsert("a", in(scene, 1h), 1));
  scene.db.sql(upsert("a", in(scene, 2h), 2));
  scene.db.sql(upsert("b", in(scene, 1h), 3));
  scene.db.sql(upsert("fraction", in(scene, 2h) + ".75", 4));
  scene.db.sql(upsert("never", "9223372036854775807", 5));
  scene.db.sql(upsert("long ago", "0", 6));
  CHECK(scene.db.column("DELETE FROM outbox_timers WHERE name = 'b' RETURNING name") == Words{"b"});
  CHECK(scene.deliver("crm") == Numbers{6});
  scene.clock.advance(2h);
  CHECK(scene.deliver("crm") == Numbers{2});
  scene.clock.advance(1ms);
  CHECK(scene.deliver("crm") == Numbers{4});
  CHECK(scene.timers() == Words{"never"});
}

TEST_CASE("the table refuses a timer that could not fire, or would at the wrong time") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.timer = "t"});
  const std::string too_long = literal(std::string(256, 'x'));
  const std::vector<std::pair<std::string, std::string>> mistakes{{"name", "NULL"},
                                                                  {"name", "''"},
                                                                  {"name", too_long},
                                                                  {"due_at", "NULL"},
                                                                  {"due_at", "'2030-01-01'"},
                                                                  {"due_at", "1767225600"},
                                                                  {"due_at", "1767225600000000"},
                                                                  {"due_at", "1767225600000000000"},
                                                                  {"due_at", "1e300"},
                                                                  {"event_tag", "NULL"},
                                                                  {"payload", "NULL"},
                                                                  {"ordering_key", "''"},
                                                                  {"ordering_key", too_long},
                                                                  {"group_key", "''"},
                                                                  {"group_key", too_long},
                                                                  {"id", "'7'"}};
  for (const auto& [column, value] : mistakes) {
    INFO(column << " = " << value);
    CHECK_THROWS(scene.db.sql("UPDATE outbox_timers SET " + column + " = " + value));
  }
  CHECK_THROWS_WITH(scene.db.sql(upsert("u", "1767225600", 2)), contains("not_seconds"));
  CHECK(scene.deliver("crm") == Numbers{1});
}

TEST_CASE("on D1, a timer is refused if its event would be too large") {
  Scene scene{StoreKind::d1};
  scene.append(1, {.timer = "t"});
  const std::string large = "hex(zeroblob(975000))";
  CHECK_THROWS_WITH(scene.db.sql("UPDATE outbox_timers SET payload = " + large),
                    contains("over the limit"));
  CHECK_THROWS_WITH(
      scene.db.sql(
          "INSERT INTO outbox_timers (name, due_at, event_tag, payload) VALUES ('u', 0, 't', " +
          large + ")"),
      contains("over the limit"));
}

TEST_CASE("a timer whose event is malformed becomes a dead letter, and holds up no other") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(R"(
    INSERT INTO outbox_timers (name, due_at, event_tag, payload, headers) VALUES
      ('a', 1, 'Ping', 'not JSON', NULL), ('b', 2, 'Ping', '{"n":1}', '[1]'), ('c', 3, '', '{}', NULL),
      ('d', 4, 'Ping', '{"n":2}', NULL))");
  CHECK(scene.deliver("crm") == Numbers{2});
  scene.clock.advance(24h);
  scene.deliver("crm");
  CHECK(scene.timers().empty());
  CHECK(scene.operations.causes({.subscriber = "crm"}).size() == 2);
  CHECK(scene.db.count("outbox_events WHERE processed_at IS NULL AND last_error IS NOT NULL") == 3);
}

TEST_CASE("a timer that was copied with its id still fires, under another") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.timer = "a"});
  scene.db.sql(
      "INSERT INTO outbox_timers (name, due_at, id, event_tag, payload) SELECT 'b', due_at, id, "
      "event_tag, payload FROM outbox_timers");
  CHECK(scene.deliver("crm") == Numbers{1, 1});
  CHECK(scene.timers().empty());
}

TEST_CASE("a timer whose event the database refuses waits, and holds up no other") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.db.sql(kind == StoreKind::postgres
                   ? "ALTER TABLE outbox_events ADD CONSTRAINT picky CHECK (event_tag <> 'bad')"
                   : "CREATE TRIGGER picky BEFORE INSERT ON outbox_events WHEN NEW.event_tag = "
                     "'bad' BEGIN SELECT RAISE(ABORT, 'picky'); END");
  for (int n = 1; n <= 6; ++n) {
    scene.append_as(n % 3 == 2 ? "bad" : "Ping", n, {.key = "k", .timer = "t" + std::to_string(n)});
  }
  CHECK(scene.deliver("crm") == Numbers{1, 3, 4, 6});
  CHECK(scene.timers() == Words{"t2", "t5"});
  CHECK(scene.log.has("error", "t5"));
  CHECK(scene.log.has("error", "picky"));
}

TEST_CASE("a trigger of the application's may set timers as their events are appended") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  const std::string set = upsert("a", in(scene, 1h), 3) + "; " + upsert("b", "0", 2) + ";";
  const std::string first = "NEW.payload = " + literal(encode(Ping{1}).payload);
  scene.db.sql(kind == StoreKind::postgres
                   ? "CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + set +
                         " RETURN NULL; END $$; CREATE TRIGGER again AFTER INSERT ON outbox_events "
                         "FOR EACH ROW WHEN (" +
                         first + ") EXECUTE FUNCTION again()"
                   : "CREATE TRIGGER again AFTER INSERT ON outbox_events WHEN " + first +
                         " BEGIN " + set + " END");
  scene.append(1, {.timer = "a"});
  CHECK(sorted(scene.deliver("crm")) == up_to(2));
  CHECK(scene.timers() == Words{"a"});
}

TEST_CASE("in a drain, an event that was waiting can cancel a timer that is due") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(2, {.delay = 1h, .timer = "t"});
  scene.append(1);
  scene.clock.advance(2h);
  CHECK(scene.deliver("crm", [&](int) { scene.store.cancel("t"); }) == Numbers{1});
}

TEST_CASE("many timers, and large ones, fire in order over several commits") {
  ON_EACH_STORE_BUT_D1(kind, "it takes no payload this large");
  Scene scene{kind};
  const auto [count, padding] = GENERATE(table<int, std::size_t>({{2500, 0}, {5, 5'000'000}}));
  std::vector<NewEvent> timers;
  for (const int n : up_to(count)) {
    timers.push_back({"Ping",
                      encode(Ping{n}).payload + std::string(padding, ' '),
                      {.key = "k", .delay = Duration{n}, .timer = std::to_string(count - n)}});
  }
  scene.store.transact([&](Transaction& tx) { tx.append_all(timers); });
  scene.clock.advance(1h);
  int commits = 0;
  testing::Failpoints failpoints{scene.store};
  failpoints.on(Failpoint::after_firing, [&] { ++commits; });
  CHECK(scene.deliver("crm") == up_to(count));
  CHECK(commits == 3);
}

TEST_CASE("the timers are listed soonest first, page by page") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.key = "k", .delay = 2h, .group = "g", .timer = "late"});
  for (const char* name : {"c_'", "a", "b"}) scene.append(1, {.delay = 1h, .timer = name});
  const TimerPage first = scene.operations.timers({.limit = 3});
  CHECK(first.at == scene.clock.now());
  CHECK(first.timers.at(2).name == "c_'");
  const TimerPage second = scene.operations.timers({.limit = 1, .cursor = first.next});
  CHECK(second.next.empty());
  const auto& [name, due_at, tag, key, group, created_at] = second.timers.at(0);
  CHECK(Words{name, tag, key.value(), group.value()} == Words{"late", "Ping", "k", "g"});
  CHECK(due_at == created_at + 2h);
  CHECK(created_at == scene.clock.now());
  for (const char* cursor : {"x", "1_6", "1_zz"}) {
    INFO(cursor);
    CHECK_THROWS_AS(scene.operations.timers({.cursor = cursor}), InvalidInput);
  }
}

TEST_CASE("doctor names the timers that are overdue") {
  ON_EACH_STORE(kind);
  Scene scene{kind};
  scene.append(1, {.timer = "remind-42"});
  scene.append(2, {.delay = 2h, .timer = "remind-43"});
  scene.clock.advance(59s);
  CHECK(findings(scene).empty());
  scene.clock.advance(1h);
  CHECK(findings(scene) == "timers_overdue");
  CHECK_THAT(words(scene),
             contains("remind-42") && !contains("remind-43") && contains("Start a worker"));
  scene.deliver("crm");
  CHECK(findings(scene).empty());
}

}  // namespace
}  // namespace onceward::test
