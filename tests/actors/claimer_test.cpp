#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

Readiness room_for(std::size_t rows, std::size_t subscriber = 0) {
  return {.sender = {ActorId{10 + subscriber}},
          .subscriber = subscriber,
          .room = {.rows = rows, .take_suspect = true}};
}

ClaimRequest take_request(Rig& claimer) { return claimer.take_task<MakeClaim>().request; }

void claim_nothing(Rig& claimer) {
  take_request(claimer);
  claimer.give(Claim{});
}

TEST_CASE("the claimer asks for what each subscriber has room for, and not before one has") {
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  claimer.give(room_for(0, 0));
  CHECK_FALSE(claimer.has_task());
  claimer.give(room_for(7, 1));
  const ClaimRequest request = take_request(claimer);
  CHECK(request.demands.at(0).rows == 0);
  CHECK(request.demands.at(1).rows == 7);
  CHECK(request.demands.at(1).subscriber == "b");
}

TEST_CASE("the claimer claims again only when a subscriber has answered its last claim") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  const Fence fence = take_request(claimer).fence;
  claimer.give(Claim{.rows = {claimed_row(1)}, .cursor = "behind 1"});
  CHECK(claimer.take_one<Claimed>().haul.jobs.size() == 1);

  claimer.give(room_for(5));
  CHECK_FALSE(claimer.has_task());
  Readiness answer = room_for(4);
  answer.answers = fence;
  claimer.give(answer);
  const ClaimRequest next = take_request(claimer);
  CHECK(next.demands.at(0).rows == 4);
  CHECK(next.cursor == "behind 1");
  CHECK(next.fence != fence);
}

TEST_CASE(
    "the claimer has a backlog of keyed rows routed beside its claims, by one task at a time") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  for (const auto& [has_more, tasks] : {std::pair{false, 0U}, {true, 1U}, {true, 1U}}) {
    take_request(claimer);
    claimer.give(Claim{.moved = true, .has_more_keyed = has_more});
    CHECK(claimer.launched.size() == tasks);
  }
  CHECK(std::holds_alternative<RouteKeyed>(claimer.launched.at(0)));
}

TEST_CASE("the claimer does not wait for the answer of a subscriber that has crashed") {
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  claimer.give_before_step(room_for(5, 0));
  claimer.give(room_for(5, 1));
  take_request(claimer);
  claimer.give(Claim{.rows = {claimed_row(1)}});
  REQUIRE_FALSE(claimer.has_task());
  claimer.give(Down{claimer.monitored.at(0)});
  CHECK(take_request(claimer).demands.at(0).rows == 0);
}

TEST_CASE("the claimer leaves out a lane for a while after it has passed many shut groups there") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  CHECK_FALSE(take_request(claimer).demands.at(0).skips_lane);
  const std::size_t shut = GENERATE(10, 5000);
  claimer.give(Claim{.passages = {{0, {.kept_back = true, .shut_groups = shut}}}});
  claimer.give(Wake{});
  claim_nothing(claimer);
  CHECK(take_request(claimer).demands.at(0).skips_lane == (shut == 5000));
  claimer.give(Claim{});
  claimer.env->time += 1s;
  claimer.give(Alarm{});
  CHECK_FALSE(take_request(claimer).demands.at(0).skips_lane);
}

TEST_CASE("the claimer starts over from the oldest row every second") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  take_request(claimer);
  claimer.env->time += 999ms;
  claimer.give(Claim{.moved = true, .cursor = "far"});
  CHECK(take_request(claimer).cursor == "far");
  claimer.env->time += 1ms;
  claimer.give(Claim{.moved = true, .cursor = "further"});
  CHECK(take_request(claimer).cursor.empty());
}

TEST_CASE("a fresh start that had to leave rows is not forgotten, though it found nothing") {
  const bool lacks_room = GENERATE(false, true);
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  claimer.give_before_step(room_for(lacks_room ? 0 : 5, 0));
  claimer.give(room_for(5, 1));
  take_request(claimer);
  claimer.env->time += 1s;
  claimer.give(Claim{.moved = true, .cursor = "far"});
  REQUIRE(take_request(claimer).cursor.empty());
  claimer.env->time += 10ms;
  claimer.give(Claim{.cursor = "near", .passages = {{0, {.kept_back = !lacks_room}}}});

  Readiness freed = room_for(5, 0);
  freed.unblocked = true;
  claimer.give(freed);
  CHECK(take_request(claimer).cursor == "near");
}

TEST_CASE("an idle claimer waits for the poll, or for the next row that is due") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  claim_nothing(claimer);
  CHECK_FALSE(claimer.has_task());
  CHECK(claimer.ring() == 1s);
  take_request(claimer);
  claimer.give(Claim{.next_due = 30ms});
  CHECK(claimer.ring() == 30ms);
  CHECK(claimer.has_task());
}

TEST_CASE("a woken claimer looks at new rows first, where the store has partial claims") {
  const bool partial_claims = GENERATE(true, false);
  Rig claimer{Role::claimer, {.tuning = {.partial_claims = partial_claims}}};
  claimer.give(room_for(5));
  claim_nothing(claimer);
  claimer.give(Wake{});
  CHECK(take_request(claimer).only_new == partial_claims);
  claimer.give(Claim{});
  REQUIRE(claimer.has_task() == partial_claims);
  if (partial_claims) CHECK_FALSE(take_request(claimer).only_new);
}

TEST_CASE("the claimer backs off in an outage, and logs only its start and its end") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  for (const Duration delay : {50ms, 100ms, 200ms}) {
    take_request(claimer);
    claimer.give(outage());
    Readiness unblocked = room_for(5);
    unblocked.unblocked = true;
    claimer.give(unblocked);
    CHECK_FALSE(claimer.has_task());
    CHECK(claimer.context.health().store_error == "down");
    CHECK(claimer.ring() == delay);
  }
  claim_nothing(claimer);
  CHECK(claimer.context.health().ok());
  CHECK(claimer.log().size() == 2);
}

TEST_CASE("the claimer records the subscriptions first, if the store was down at the start") {
  Rig claimer{Role::claimer};
  claimer.context.recorded = false;
  claimer.give(room_for(5));
  claimer.take_task<RecordSubscribers>();
  claimer.give(TaskDone{});
  CHECK(take_request(claimer).demands.at(0).rows == 5);
}

TEST_CASE("a row that expired goes to its subscriber, to be settled and not to run") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  take_request(claimer);
  ClaimedRow expired = claimed_row(1);
  expired.expired = true;
  claimer.give(Claim{.rows = {expired}});
  const Haul haul = claimer.take_one<Claimed>().haul;
  CHECK(haul.jobs.empty());
  CHECK(haul.concluded.at(0).outcome.kind == Outcome::Kind::lease_expired);
}

TEST_CASE("the verdict on a row with no subscription is kept, and logged once it is stored") {
  Rig claimer{Role::claimer, {.relay = {.max_attempts = 1}}};
  claimer.give(peers);
  claimer.give(room_for(5));
  take_request(claimer);
  ClaimedRow unmatched = claimed_row(1, std::nullopt);
  unmatched.event.attempt = 1;
  claimer.give(Claim{.rows = {unmatched}});
  CHECK(claimer.take_one<Settle>().settlements.at(0).settlement.action == Settlement::Action::dead);
  CHECK(claimer.log().empty());

  claim_nothing(claimer);
  claimer.give(peers);
  claimer.give(stored(claimer.take_one<Settle>()));
  CHECK_THAT(claimer.log().at(0), contains("dead letter"));
}

TEST_CASE("a claim that took most of a lease is followed by one with a longer lease") {
  Rig claimer{Role::claimer, {.relay = {.timeout = 1s, .lease = 2s}}};
  claimer.give(room_for(5));
  const ClaimRequest first = take_request(claimer);
  CHECK(first.demands.at(0).lease == 2s);
  claimer.env->time += 1500ms;
  claimer.give(Claim{.rows = {claimed_row(1)}});
  CHECK(claimer.take_one<Claimed>().haul.jobs.at(0).start_by < claimer.env->time);

  Readiness answer = room_for(5);
  answer.answers = first.fence;
  claimer.give(answer);
  take_request(claimer);
  claimer.env->time += 1500ms;
  claimer.give(Claim{.rows = {claimed_row(1)}});
  CHECK(claimer.take_one<Claimed>().haul.jobs.at(0).start_by > claimer.env->time);
}

ClaimedRow suspect_of(std::size_t subscriber, bool on_trial = false) {
  ClaimedRow row = claimed_row(1, subscriber);
  row.suspect = true;
  row.event.attempt = on_trial ? 10 : 3;
  row.expiries = 2;
  return row;
}

/// Has the claim bring `rows`, and their subscribers answer that they hold a suspect.
std::vector<Haul> bring_suspects(Rig& claimer, const std::vector<ClaimedRow>& rows) {
  const Fence fence = take_request(claimer).fence;
  claimer.give(Claim{.rows = rows});
  for (const ClaimedRow& row : rows) {
    Readiness answer = room_for(5, row.demand.value());
    answer.answers = fence;
    answer.room.take_suspect = false;
    claimer.give(answer);
  }
  std::vector<Haul> hauls;
  for (const auto& [to, claimed] : claimer.take<Claimed>()) hauls.push_back(claimed.haul);
  return hauls;
}

std::string who_may_take_suspects(const ClaimRequest& request) {
  std::string names;
  for (const Demand& demand : request.demands)
    names += demand.take_suspect ? demand.subscriber : "";
  return names;
}

void free_of_suspects(Rig& claimer, std::size_t subscriber) {
  Readiness readiness = room_for(5, subscriber);
  readiness.unblocked = true;
  claimer.give(readiness);
}

TEST_CASE("one subscriber's suspect that hangs keeps no other's waiting, unless it is on trial") {
  const bool on_trial = GENERATE(false, true);
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  claimer.give_before_step(room_for(5, 0));
  claimer.give(room_for(5, 1));
  CHECK(bring_suspects(claimer, {suspect_of(0, on_trial)}).at(0).jobs.size() == 1);
  CHECK(who_may_take_suspects(take_request(claimer)).empty());
  claimer.give(Claim{});
  CHECK(claimer.ring() <= 250ms);
  claimer.env->time += 250ms;
  claim_nothing(claimer);
  claimer.ring();
  CHECK(who_may_take_suspects(take_request(claimer)) == (on_trial ? "" : "b"));
}

TEST_CASE("a suspect on trial that comes with another is released, and they take fair turns") {
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  claimer.give_before_step(room_for(5, 0));
  claimer.give(room_for(5, 1));
  for (const Haul& haul : bring_suspects(claimer, {suspect_of(0, true), suspect_of(1)})) {
    CHECK(haul.jobs.empty());
    CHECK(haul.concluded.at(0).outcome.kind == Outcome::Kind::not_started);
  }
  claim_nothing(claimer);
  free_of_suspects(claimer, 0);
  CHECK(who_may_take_suspects(take_request(claimer)).empty());
  claimer.give(Claim{});
  free_of_suspects(claimer, 1);
  CHECK(bring_suspects(claimer, {suspect_of(0, true)}).at(0).jobs.size() == 1);
  claim_nothing(claimer);

  // One that has hung goes last, for as long as the other has had less time.
  claimer.env->time += 30s;
  free_of_suspects(claimer, 0);
  for (int turn = 0; turn < 3; ++turn) {
    CHECK(who_may_take_suspects(claimer.task<MakeClaim>().request) == "b");
    CHECK(bring_suspects(claimer, {suspect_of(1)}).at(0).jobs.size() == 1);
    claim_nothing(claimer);
    claimer.env->time += 1ms;
    free_of_suspects(claimer, 1);
  }
  claim_nothing(claimer);
  CHECK(who_may_take_suspects(take_request(claimer)) == "a");
}

TEST_CASE("an event that has long waited for memory is logged, and claimed when some is free") {
  Rig claimer{Role::claimer, {.subscribers = {"a", "b"}}};
  Readiness hoarder = room_for(0, 0);
  hoarder.room.held_bytes = bounds::pooled_bytes;
  claimer.give_before_step(hoarder);
  claimer.give(room_for(5, 1));
  for (const SteadyTime until = claimer.env->time + 10s;
       claimer.has_task() || claimer.env->time < until;) {
    if (!claimer.has_task()) claimer.ring();
    const Demand demand = take_request(claimer).demands.at(1);
    REQUIRE(demand.bytes < limits::payload_bytes);
    claimer.give(demand.rows == 0 ? Claim{} : Claim{.needed_bytes = {{1, limits::payload_bytes}}});
  }
  REQUIRE(claimer.log().size() == 1);
  CHECK_THAT(claimer.log().front(), contains("waits for memory") && contains(R"("b")"));

  hoarder.room.held_bytes = 0;
  claimer.give(hoarder);
  CHECK(take_request(claimer).demands.at(1).bytes >= limits::payload_bytes);
}

TEST_CASE("keys that an open transaction has locked are logged, and not at every claim") {
  Rig claimer{Role::claimer};
  claimer.give(room_for(5));
  for (int claims = 0; claims < 3; ++claims) {
    take_request(claimer);
    claimer.give(Claim{.locked_keys = {"order-7"}});
    claimer.ring();
  }
  REQUIRE(claimer.log().size() == 1);
  CHECK_THAT(claimer.log().front(), contains("order-7"));
}

TEST_CASE("a drain does not end before a subscriber that was behind has had a claim") {
  Rig claimer{Role::claimer, {.mode = Mode::drain}};
  claimer.context.subscribers[0].lag = Lag::at_start;
  claimer.give(room_for(5));
  CHECK(take_request(claimer).demands.at(0).rows == 0);
  claimer.give(Claim{});
  CHECK(claimer.context.status.phase() == Phase::running);

  claimer.context.subscribers[0].lag = Lag::none;
  claimer.give(Wake{});
  CHECK(take_request(claimer).demands.at(0).rows == 5);
  claimer.give(Claim{});
  CHECK(claimer.context.status.phase() == Phase::ending);
}

TEST_CASE("a stopped claimer claims nothing, and is quiet once no subscriber holds a row") {
  Rig claimer{Role::claimer};
  claimer.give(Stop{});
  Readiness busy = room_for(5);
  busy.busy = true;
  claimer.give(busy);
  claimer.give(Wake{});
  CHECK_FALSE(claimer.has_task());
  CHECK(claimer.context.status.phase() == Phase::running);
  claimer.give(room_for(5));
  CHECK(claimer.context.status.phase() == Phase::quiet);
}

}  // namespace
}  // namespace onceward::test
