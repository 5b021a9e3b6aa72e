// Long calls, dead letters and rebuilds, in processes that are killed.

#include <algorithm>
#include <csignal>

#include "ledger.hpp"
#include "worker.hpp"

namespace onceward::test {
namespace {

TEST_CASE("after a kill, a call with an hour's timeout starts again when its short lease ends") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const EventId id = ledger.append("1");
  Worker first{ledger.db.address(),
               {"work", "kind=calls", "timeout=1h", "lease=2s", "fault=hang", "at=call"}};
  REQUIRE(first.says("hang"));
  Worker second{ledger.db.address(), {"work", "kind=calls", "timeout=1h", "lease=2s"}};
  REQUIRE(second.says("opened"));

  first.signal(SIGKILL);
  REQUIRE(ledger.processes(1));
  CHECK(ledger.effects() == Effects{"1"});
  CHECK(second.said("call") == first.said("call"));
  CHECK(ledger.field(id, "attempts") == "2");
}

TEST_CASE("under kills, each dead letter has one event and one compensation") {
  ON_EACH_STORE(store);
  const Kind kind = GENERATE(Kind::adds, Kind::calls_async);
  Ledger ledger{store};
  int hours = 0;
  const auto run = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.end(),
                     {"mourn=yes", "flaky=2", "max_attempts=1", "kind=" + to_string(kind),
                      "ahead=" + std::to_string(++hours) + 'h'});
    return Worker{ledger.db.address(), arguments}.wait().status;
  };
  // One statement, because PostgreSQL may still be finishing the dead worker's last commit.
  const auto check_that_they_match = [&] {
    const Row counts = ledger.db.sql(R"(
      SELECT count(*) FILTER (WHERE subscriber = 'ledger' AND failed_at IS NOT NULL),
             count(*) FILTER (WHERE event_tag = 'onceward.dead_letter'),
             count(*) FILTER (WHERE event_tag = 'onceward.dead_letter:OrderPlaced')
      FROM outbox_events)")[0];
    CHECK(counts == Row(3, counts[0]));
  };

  int events = 0;
  for (const std::string place : {"before_settle", "after_settle", "call", "after_effect_commit",
                                  "before_settle", "effect", "after_settle"}) {
    CAPTURE(place);
    ledger.append_numbers(events + 1, events + 4);
    events += 4;
    REQUIRE(run({"work", "fault=kill", "at=" + place}) == ended_by(SIGKILL));
    check_that_they_match();
  }
  REQUIRE(eventually([&] {
    REQUIRE(run({"drain"}) == 0);
    return ledger.db.count("outbox_events WHERE processed_at IS NULL AND failed_at IS NULL") == 0;
  }));

  check_that_they_match();
  Effects expected = ledger.db.column(R"(
    SELECT CASE WHEN failed_at IS NULL THEN '' ELSE 'undo ' END || payload
    FROM outbox_events WHERE subscriber = 'ledger')");
  Effects effects = ledger.effects();
  std::ranges::sort(expected);
  std::ranges::sort(effects);
  CHECK(std::ssize(effects) == events);
  CHECK(effects == expected);
  CHECK(ledger.dead_letters() >= events / 2);
}

TEST_CASE("a rebuild that is killed at any step leaves a whole projection, in order") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  Worker worker{ledger.db.address(), {"work"}};
  int events = 0;
  const auto append_more = [&] {
    ledger.append_numbers(events + 1, events + 5, "order-1");
    events += 5;
  };

  for (const std::string place : {"effect", "before_commit", "after_commit", "nowhere"}) {
    CAPTURE(place);
    append_more();
    REQUIRE(ledger.processes(events));
    Worker rebuilder{ledger.db.address(), {"rebuild", "fault=kill", "at=" + place}};
    append_more();
    CHECK(rebuilder.wait().status == (place == "nowhere" ? 0 : ended_by(SIGKILL)));

    append_more();
    REQUIRE(eventually([&] { return std::ssize(ledger.effects()) >= events; }));
    CHECK(ledger.effects() == numbers(events));
  }
}

}  // namespace
}  // namespace onceward::test
