// Processes that die or race: nothing is lost, doubled or reordered.

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "ledger.hpp"
#include "worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Runs workers on a clock that jumps past all leases and backoffs from one run to the next.
class Runs {
 public:
  Runs(const Ledger& ledger, Kind kind) : ledger_{ledger}, kind_{kind} {}

  void jump() { ++hours_; }

  [[nodiscard]] std::vector<std::string> arguments(std::vector<std::string> given) const {
    given.push_back("kind=" + to_string(kind_));
    given.push_back("ahead=" + std::to_string(hours_) + 'h');
    return given;
  }

  int run(std::vector<std::string> given) {
    jump();
    const Finished finished = Worker{ledger_.db.address(), arguments(std::move(given))}.wait();
    UNSCOPED_INFO(finished.err);
    return finished.status;
  }

 private:
  const Ledger& ledger_;
  Kind kind_;
  int hours_ = 0;
};

void check_that_effects_match_their_records(const Ledger& ledger, Kind kind) {
  // One statement, because PostgreSQL may still be finishing the dead worker's last commit.
  const Rows rows = ledger.db.sql(R"(
    SELECT (SELECT count(*) FROM effects),
           (SELECT count(*) FROM outbox_events WHERE subscriber = 'ledger' AND processed_at IS NOT NULL),
           (SELECT count(*) FROM outbox_receipts))");
  const Row& counts = rows.front();
  const std::string& effects = counts[0];
  CHECK(counts == Row{effects, effects, kind == Kind::sets ? "0" : effects});
}

void await_blocked_rivals(const Ledger& ledger, int rivals) {
  if (ledger.db.kind() == StoreKind::sqlite) return;  // It does not show who waits for its lock.
  REQUIRE(eventually([&] {
    return ledger.db.count(
               "pg_stat_activity WHERE datname = current_database() "
               "AND wait_event_type = 'Lock'") == rivals;
  }));
}

TEST_CASE("a worker that is killed before or after any commit leaves one effect") {
  ON_EACH_STORE(store);
  WITH_EACH_KIND(kind);
  Ledger ledger{store};
  Runs runs{ledger, kind};
  int events = 0;

  for (const std::string place :
       {"before_subscribe", "after_subscribe", "before_claim", "after_claim", "before_dispatch",
        "before_handler", "call", "effect", "before_effect_commit", "after_effect_commit",
        "before_settle", "after_settle", "before_cleanup", "after_cleanup"}) {
    CAPTURE(place);
    ledger.append_numbers(events + 1, events + 2);
    ledger.append_numbers(events + 3, events + 4, "order-1");
    events += 4;

    REQUIRE(runs.run({"work", "audit=yes", "cleanup=10ms", "fault=kill", "at=" + place}) ==
            ended_by(SIGKILL));
    check_that_effects_match_their_records(ledger, kind);

    // On PostgreSQL the dead worker's session may keep its locks for a moment.
    REQUIRE(eventually([&] {
      REQUIRE(runs.run({"drain", "audit=yes"}) == 0);
      return ledger.db.count("outbox_events WHERE processed_at IS NULL") == 0;
    }));
    REQUIRE(ledger.sorted_effects() == numbers(events));
    CHECK(ledger.processed() == 2 * events);
  }
}

TEST_CASE("workers that are killed at random moments lose and double and reorder nothing") {
  ON_EACH_STORE(store);
  WITH_EACH_KIND(kind);
  Ledger ledger{store};
  Runs runs{ledger, kind};
  std::minstd_rand random{2024};
  constexpr int rounds = 6;
  constexpr int round_events = 30;
  constexpr int keys = 3;
  const std::vector<std::string> work{"work", "flaky=7", "max_attempts=1000"};

  for (int round = 0; round < rounds; ++round) {
    ledger.store.transact([&](Transaction& tx) {
      for (int number = round * round_events + 1; number <= (round + 1) * round_events; ++number) {
        tx.append({order_tag, std::to_string(number), {.key = std::to_string(number % keys)}});
      }
    });
    runs.jump();
    Worker first{ledger.db.address(), runs.arguments(work)};
    Worker second{ledger.db.address(), runs.arguments(work)};
    REQUIRE(eventually([&] { return first.said("call").size() + second.said("call").size() > 0; }));
    for (Worker* worker : {&first, &second}) {
      std::this_thread::sleep_for(std::chrono::microseconds{random() % 5000});
      worker->signal(SIGKILL);
      REQUIRE(worker->wait().status == ended_by(SIGKILL));
    }
    check_that_effects_match_their_records(ledger, kind);
  }
  REQUIRE(eventually([&] {
    REQUIRE(runs.run({"drain", "max_attempts=1000"}) == 0);
    return ledger.processed() == rounds * round_events;
  }));

  CHECK(ledger.sorted_effects() == numbers(rounds * round_events));
  std::map<int, std::vector<int>> by_key;
  for (const std::string& effect : ledger.effects()) {
    by_key[std::stoi(effect) % keys].push_back(std::stoi(effect));
  }
  for (const auto& [key, order] : by_key) {
    CAPTURE(order);
    CHECK(std::ranges::is_sorted(order));
  }
}

TEST_CASE("an event whose worker died holds back its own key and no other") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  ledger.append("1", {.key = "order-1"});
  REQUIRE(Worker{ledger.db.address(), {"work", "timeout=10m", "fault=kill", "at=effect"}}
              .wait()
              .status == ended_by(SIGKILL));
  ledger.append("2", {.key = "order-1"});
  ledger.append("3", {.key = "order-2"});

  ledger.drain();
  CHECK(ledger.effects() == Effects{"3"});

  REQUIRE(Runs{ledger, Kind::adds}.run({"drain"}) == 0);
  CHECK(ledger.effects() == Effects{"3", "1", "2"});
}

TEST_CASE("a producer that is killed leaves both its change and its event or neither") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const auto kill_at = [&](const std::string& place) {
    return Worker{ledger.db.address(), {"change", "fault=kill", "at=" + place}}.wait().status;
  };

  REQUIRE(kill_at("before_commit") == ended_by(SIGKILL));
  ledger.drain();
  CHECK(ledger.effects().empty());

  REQUIRE(kill_at("after_commit") == ended_by(SIGKILL));
  ledger.drain();
  CHECK(ledger.effects() == Effects{"written", "1"});
}

TEST_CASE("a process that is killed inside once leaves one effect when the message comes again") {
  ON_EACH_STORE(store);
  const Ledger ledger{store};
  const std::string place = GENERATE("effect", "before_commit", "after_commit");
  CAPTURE(place);
  REQUIRE(Worker{ledger.db.address(), {"once", "fault=kill", "at=" + place}}.wait().status ==
          ended_by(SIGKILL));

  Worker again{ledger.db.address(), {"once"}};

  REQUIRE(again.wait().status == 0);
  CHECK(again.said("verdict") == Row{place == "after_commit" ? "duplicate" : "applied"});
  CHECK(ledger.effects() == Effects{"written"});
}

TEST_CASE("a call is recorded once and keeps its key when the process dies around the record") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const std::string place = GENERATE("call", "before_effect_commit", "after_effect_commit");
  CAPTURE(place);
  ledger.append("1");
  Worker first{ledger.db.address(), {"work", "kind=calls", "fault=kill", "at=" + place}};
  REQUIRE(first.wait().status == ended_by(SIGKILL));
  const Row keys = first.said("call");
  REQUIRE(keys.size() == 1);

  Row repeated_keys;
  REQUIRE(eventually([&] {
    Worker second{ledger.db.address(), {"drain", "kind=calls", "ahead=1h"}};
    REQUIRE(second.wait().status == 0);
    std::ranges::copy(second.said("call"), std::back_inserter(repeated_keys));
    return ledger.processed() == 1;
  }));

  CHECK(repeated_keys == (place == "after_effect_commit" ? Row{} : keys));
  CHECK(ledger.effects() == numbers(1));
}

TEST_CASE("two processes that get the same message at once apply it once") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const bool first_dies = GENERATE(false, true);
  CAPTURE(first_dies);
  ledger.store.add_slice("shop");
  Worker first{ledger.db.address(), {"once", "fault=pause", "at=effect"}};
  REQUIRE(first.says("pause"));
  Worker second{ledger.db.address(), {"once"}};
  REQUIRE(second.says("opened"));
  await_blocked_rivals(ledger, 1);

  first.signal(first_dies ? SIGKILL : SIGUSR1);

  REQUIRE(second.wait().status == 0);
  CHECK(second.said("verdict") == Row{first_dies ? "applied" : "duplicate"});
  CHECK(ledger.effects() == Effects{"written"});
}

TEST_CASE("sixteen processes that race on one key of once get one effect") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const bool table_exists = GENERATE(true, false);
  CAPTURE(table_exists);
  if (table_exists) ledger.store.add_slice("shop");
  constexpr int processes = 16;
  std::list<Worker> racers;
  for (int index = 0; index < processes; ++index) {
    racers.emplace_back(ledger.db.address(), Row{"once", "fault=pause", "at=effect"});
  }

  // The winner keeps its transaction open until all the others have reached the same key.
  for (Worker& racer : racers) REQUIRE(racer.says("opened"));
  await_blocked_rivals(ledger, processes - 1);
  for (Worker& racer : racers) racer.resume();

  std::map<Row, int> verdicts;
  for (Worker& racer : racers) {
    const Finished finished = racer.wait();
    INFO(finished.err);
    CHECK(finished.status == 0);
    ++verdicts[racer.said("verdict")];
  }
  CHECK(verdicts[{"applied"}] == 1);
  CHECK(verdicts[{"duplicate"}] == processes - 1);
  CHECK(ledger.effects() == Effects{"written"});
}

TEST_CASE("an event that aborts the process every time is the only dead letter") {
  ON_EACH_STORE(store);
  Ledger ledger{store};
  const Kind kind = GENERATE(Kind::adds, Kind::calls);
  const int max_attempts = GENERATE(1, 10);
  CAPTURE(to_string(kind), max_attempts);
  ledger.append_numbers(1, 4);
  const EventId poison = ledger.append("0");
  ledger.append_numbers(5, 20);
  Runs runs{ledger, kind};

  int crashes = 0;
  REQUIRE(eventually([&] {
    const int status = runs.run({"drain", "max_attempts=" + std::to_string(max_attempts),
                                 "fault=abort", "at=effect", "only=0"});
    if (status == ended_by(SIGABRT)) ++crashes;
    return ledger.processed() + ledger.dead_letters() == 21;
  }));

  CHECK(ledger.field(poison, "failed_at") != "NULL");
  CHECK(ledger.sorted_effects() == numbers(20));
  // A crash beside other events proves nothing, so the last attempt may be made again alone.
  CHECK(crashes >= max_attempts);
  CHECK(crashes <= max_attempts + 1);
}

}  // namespace
}  // namespace onceward::test
