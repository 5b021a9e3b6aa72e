#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

void crash(Rig& supervisor, Role role) { supervisor.give(Down{supervisor.spawned(role).back()}); }

TEST_CASE("the supervisor monitors every actor that it starts, and ends them all with itself") {
  Rig supervisor{Role::supervisor, {.tuning = {.settlers = 2}, .subscribers = {"a", "b", "c"}}};
  CHECK(supervisor.spawned(Role::subscriber).size() == 3);
  CHECK(supervisor.take<Peers>().at(2).message.settlers.size() == 2);
  // A claimer, two settlers, three subscribers, a catch-up, a lookout, a cleaner, a timekeeper and
  // a watcher.
  CHECK(supervisor.monitored.size() == 11);
  supervisor.exit();
  CHECK(supervisor.ended == supervisor.monitored);
}

TEST_CASE("a watcher that ends, as it does with a crashed supervisor, leaves no watch behind") {
  Rig watcher{Role::watcher};
  const std::stop_token stop = watcher.take_task<Watch>().stop;
  CHECK_FALSE(stop.stop_requested());
  watcher.exit();
  CHECK(stop.stop_requested());
}

TEST_CASE("a drain has no cleaner and no watcher") {
  const Rig supervisor{Role::supervisor, {.mode = Mode::drain}};
  CHECK(supervisor.spawned(Role::claimer).size() == 1);
  CHECK(supervisor.spawned(Role::cleaner).empty());
  CHECK(supervisor.spawned(Role::watcher).empty());
}

TEST_CASE("a crashed actor is replaced ever later, until one has lasted a minute") {
  Rig supervisor{Role::supervisor};
  for (const Duration delay : {50ms, 100ms, 200ms}) {
    supervisor.take<Peers>();
    crash(supervisor, Role::claimer);
    CHECK(supervisor.ring() == delay);
    CHECK(supervisor.take<Peers>().at(1).message.claimer.id ==
          supervisor.spawned(Role::claimer).back());
  }
  supervisor.ring();
  supervisor.env->time += 61s;
  crash(supervisor, Role::claimer);
  CHECK(supervisor.ring() == 50ms);
  CHECK(supervisor.context.health().restarts == 4);
}

TEST_CASE("an actor that keeps crashing makes the relay unhealthy, until one has run for a while") {
  Rig supervisor{Role::supervisor};
  for (int crashes = 0; crashes < 3; ++crashes) {
    CHECK(supervisor.context.health().ok());
    crash(supervisor, Role::claimer);
    supervisor.ring();
  }
  CHECK_FALSE(supervisor.context.health().ok());
  CHECK_THAT(supervisor.context.health().fault.value(), contains("the claimer keeps crashing"));
  CHECK_THAT(supervisor.log().at(0), contains("the claimer keeps crashing"));
  CHECK(supervisor.ring() == 5s);
  CHECK(supervisor.context.health().ok());
}

TEST_CASE("two crashed actors are each replaced after their own delay") {
  Rig supervisor{Role::supervisor};
  crash(supervisor, Role::settler);
  supervisor.env->time += 20ms;
  crash(supervisor, Role::claimer);
  CHECK(supervisor.ring() == 30ms);
  CHECK(supervisor.spawned(Role::settler).size() == 2);
  CHECK(supervisor.spawned(Role::claimer).size() == 1);
  CHECK(supervisor.ring() == 20ms);
  CHECK(supervisor.spawned(Role::claimer).size() == 2);
}

TEST_CASE(
    "at a stop a crashed actor is replaced at once, and a later replacement hears of the stop") {
  Rig supervisor{Role::supervisor};
  crash(supervisor, Role::settler);
  supervisor.give(Stop{});
  CHECK(supervisor.spawned(Role::settler).size() == 2);
  CHECK(supervisor.take<Stop>().size() == 2);

  crash(supervisor, Role::subscriber);
  supervisor.ring();
  CHECK(supervisor.take<Stop>().back().to == supervisor.spawned(Role::subscriber).at(1));
}

}  // namespace
}  // namespace onceward::test
