#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

using Action = Settlement::Action;
using Actions = std::vector<Action>;

/// A subscriber's actor that has met its peers. The test stands in for its runners.
struct SubscriberRig {
  explicit SubscriberRig(int concurrency, Duration timeout = RelayOptions{}.timeout)
      : rig{Role::subscriber, {.relay = {.timeout = timeout, .concurrency = concurrency}}} {
    rig.give(peers);
  }

  void claim(std::vector<ClaimedRow> rows) {
    Claimed claimed{Fence{7}};
    const Handler& handler = rig.context.config->subscribers()[0].handlers[0];
    for (ClaimedRow& row : rows)
      claimed.haul.jobs.push_back({std::move(row), &handler, rig.env->time + 90s});
    rig.give(std::move(claimed));
  }

  Job* enter_handler(const Assign& assign) const {
    Job* job = assign.assignment->take();
    REQUIRE(assign.assignment->enter({&job, 1}, rig.env->time));
    return job;
  }

  void return_from_handler(const Assign& assign, const Job* job) {
    assign.assignment->leave(rig.env->time);
    assign.assignment->conclude(*job, {Outcome::Kind::returned});
    assign.assignment->finish();
    rig.give(Done{assign.assignment});
  }

  void pass(Duration time) {
    rig.env->time += time;
    rig.timer.reset();
    rig.give(Alarm{});
  }

  Actions take_settled() {
    Actions actions;
    for (const auto& [to, settle] : rig.take<Settle>()) {
      for (const Ticketed& each : settle.settlements) actions.push_back(each.settlement.action);
    }
    return actions;
  }

  Readiness last_readiness() {
    const auto sent = rig.take<Readiness>();
    REQUIRE_FALSE(sent.empty());
    return sent.back().message;
  }

  Rig rig;
};

TEST_CASE("a subscriber starts runners as it needs them, up to its concurrency") {
  SubscriberRig subscriber{2};
  CHECK(subscriber.last_readiness().room.rows == bounds::first_claim_rows);
  CHECK(subscriber.rig.spawned(Role::runner).empty());
  subscriber.claim({claimed_row(1), claimed_row(2), claimed_row(3)});
  const auto assigned = subscriber.rig.take<Assign>();
  REQUIRE(assigned.size() == 2);
  CHECK(subscriber.last_readiness().answers == Fence{7});

  const Assign& first = assigned[0].message;
  subscriber.return_from_handler(first, subscriber.enter_handler(first));
  CHECK(subscriber.rig.take<Assign>().at(0).to == assigned[0].to);
  CHECK(subscriber.rig.spawned(Role::runner).size() == 2);
}

TEST_CASE("a subscriber gives a key's rows to one runner, and a suspect to one of its own") {
  SubscriberRig subscriber{10};
  std::vector<ClaimedRow> rows{claimed_row(1), claimed_row(2), claimed_row(3)};
  rows[0].event.key = rows[1].event.key = "k";
  rows[2].suspect = true;
  subscriber.claim(rows);
  const auto assigned = subscriber.rig.take<Assign>();
  REQUIRE(assigned.size() == 2);
  CHECK(assigned[1].message.assignment->take()->row.suspect);
  CHECK_FALSE(subscriber.last_readiness().room.take_suspect);
}

TEST_CASE(
    "a subscriber keeps a settlement until it is stored, and sends it again to a new settler") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1)});
  const auto assign = subscriber.rig.take_one<Assign>();
  subscriber.return_from_handler(assign, subscriber.enter_handler(assign));
  const Settled answer = stored(subscriber.rig.take_one<Settle>());
  CHECK(subscriber.last_readiness().busy);
  CHECK(subscriber.rig.context.reporter.totals().processed == 0);

  subscriber.rig.give(peers);
  CHECK(subscriber.take_settled() == Actions{Action::processed});
  subscriber.rig.give(answer);
  CHECK(subscriber.rig.context.reporter.totals().processed == 1);
  CHECK_FALSE(subscriber.last_readiness().busy);
  subscriber.rig.give(peers);
  CHECK(subscriber.take_settled().empty());
}

TEST_CASE("a handler fails at its deadline and not before, and what it does later is ignored") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1)});
  const auto assign = subscriber.rig.take_one<Assign>();
  const Job* job = subscriber.enter_handler(assign);
  subscriber.pass(30s);
  CHECK(subscriber.take_settled().empty());
  CHECK(subscriber.rig.timer.has_value());

  subscriber.pass(1ms);
  CHECK(subscriber.take_settled() == Actions{Action::retry});
  CHECK(subscriber.rig.ended == subscriber.rig.spawned(Role::runner));
  REQUIRE(subscriber.rig.launched.size() == 2);
  CHECK(std::get<Interrupt>(subscriber.rig.launched[0]).whom == Interrupt::Whom::store);
  CHECK(std::get<Interrupt>(subscriber.rig.launched[1]).whom == Interrupt::Whom::handler);

  subscriber.return_from_handler(assign, job);
  CHECK(subscriber.take_settled().empty());
}

TEST_CASE("a row that has waited behind a slow one for a second is released") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1), claimed_row(2)});
  subscriber.enter_handler(subscriber.rig.take_one<Assign>());
  subscriber.pass(1s);
  CHECK(subscriber.take_settled().empty());
  subscriber.pass(1ms);
  CHECK(subscriber.take_settled() == Actions{Action::release});
}

TEST_CASE("a waiting row whose lease is lost is not started") {
  SubscriberRig subscriber{1, 1h};
  ClaimedRow waiting = claimed_row(2);
  waiting.ref.id = EventId::generate();
  subscriber.claim({claimed_row(1), waiting});
  const auto assign = subscriber.rig.take_one<Assign>();
  const Job* running = subscriber.enter_handler(assign);
  subscriber.rig.give(Renewed{.unrenewed = {.lost = {waiting.ref}}});
  subscriber.return_from_handler(assign, running);
  CHECK(subscriber.rig.take<Assign>().empty());
}

TEST_CASE("a suspect whose settle is refused keeps no other suspect waiting") {
  SubscriberRig subscriber{1};
  ClaimedRow suspect = claimed_row(1);
  suspect.suspect = true;
  subscriber.claim({suspect});
  const auto assign = subscriber.rig.take_one<Assign>();
  subscriber.return_from_handler(assign, subscriber.enter_handler(assign));
  CHECK_FALSE(subscriber.last_readiness().room.take_suspect);

  subscriber.rig.give(
      Settled{stored(subscriber.rig.take_one<Settle>()).tickets, Settled::Fate::refused});
  const Readiness readiness = subscriber.last_readiness();
  CHECK((readiness.room.take_suspect && readiness.unblocked && readiness.busy));
}

TEST_CASE("a row that waits for the database is kept for as long as it can start") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1), claimed_row(2)});
  subscriber.pass(89s);
  CHECK(subscriber.take_settled().empty());
  subscriber.pass(1s);
  CHECK(subscriber.take_settled() == Actions{Action::release, Action::release});
}

TEST_CASE("a call that has committed is processed, though it then passes its deadline") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1)});
  const auto assign = subscriber.rig.take_one<Assign>();
  assign.assignment->note_committed(*subscriber.enter_handler(assign));
  subscriber.pass(31s);
  CHECK(subscriber.take_settled().empty());
  CHECK(subscriber.rig.context.reporter.totals().processed == 1);
}

TEST_CASE("a subscriber counts headers among the bytes that it holds") {
  SubscriberRig subscriber{1};
  ClaimedRow row = claimed_row(1);
  row.headers_json = std::string(bounds::held_bytes, ' ');
  subscriber.claim({row});
  CHECK(subscriber.last_readiness().room.rows == 0);
}

TEST_CASE("a subscriber asks for rows again when the stuck runners of its predecessor return") {
  Rig subscriber{Role::subscriber};
  *subscriber.context.subscribers[0].stuck = stuck_limit(10);
  subscriber.give(peers);
  CHECK(subscriber.take_one<Readiness>().room.rows == 0);
  *subscriber.context.subscribers[0].stuck = 0;
  subscriber.ring();
  CHECK(subscriber.take_one<Readiness>().room.rows > 0);
}

TEST_CASE("a subscriber with too many stuck handlers asks for nothing") {
  SubscriberRig subscriber{1};
  for (std::size_t stuck = 0; stuck < stuck_limit(1); ++stuck) {
    CHECK(subscriber.last_readiness().room.rows > 0);
    subscriber.claim({claimed_row(1)});
    subscriber.enter_handler(subscriber.rig.take<Assign>().back().message);
    subscriber.pass(31s);
  }
  CHECK(subscriber.last_readiness().room.rows == 0);
  CHECK(subscriber.rig.context.health().stalled == std::vector<std::string>{"a"});
}

TEST_CASE("a runner's crash fails the event that it ran, and the next gets a new runner") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1), claimed_row(2)});
  subscriber.enter_handler(subscriber.rig.take_one<Assign>());
  subscriber.rig.give(Down{subscriber.rig.monitored.at(0)});
  CHECK(subscriber.take_settled() == Actions{Action::retry});
  CHECK(subscriber.rig.take<Assign>().back().to == subscriber.rig.spawned(Role::runner).at(1));
}

TEST_CASE(
    "a stopping subscriber releases what waits at once, and what runs after the grace period") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1), claimed_row(2)});
  subscriber.enter_handler(subscriber.rig.take_one<Assign>());
  subscriber.rig.give(Stop{subscriber.rig.env->time + 10s});
  CHECK(subscriber.take_settled() == Actions{Action::release});
  CHECK(subscriber.last_readiness().room.rows == 0);

  subscriber.pass(9s);
  CHECK(subscriber.take_settled().empty());
  subscriber.pass(1s);
  CHECK(subscriber.take_settled() == Actions{Action::release});
  CHECK(subscriber.rig.context.abandoned == 1);
}

TEST_CASE("a subscriber that crashes releases all of its rows, and ends its runners") {
  SubscriberRig subscriber{1};
  subscriber.claim({claimed_row(1), claimed_row(2)});
  subscriber.rig.exit();
  CHECK(subscriber.take_settled() == Actions{Action::release, Action::release});
  CHECK(subscriber.rig.ended == subscriber.rig.spawned(Role::runner));
}

}  // namespace
}  // namespace onceward::test
