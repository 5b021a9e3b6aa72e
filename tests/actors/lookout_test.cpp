#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

TEST_CASE(
    "the lookout makes a round at once, and then in every few polls, whether or not one fails") {
  Rig lookout{Role::lookout};
  CHECK(lookout.ring() == 0s);
  lookout.take_task<MakeRound>();
  lookout.give(TaskDone{});
  CHECK(lookout.ring() == 5s);
  lookout.take_task<MakeRound>();
  lookout.give(outage());
  CHECK(lookout.ring() == 5s);
}

TEST_CASE("a slow poll does not make a worker miss its beats, and a short drain makes none") {
  Rig lookout{Role::lookout, {.relay = {.poll_interval = 1h}, .mode = Mode::drain}};
  CHECK(lookout.ring() == 1s);
  lookout.take_task<MakeRound>();
  lookout.give(TaskDone{});
  CHECK(lookout.ring() == 1min);
}

TEST_CASE("the lookout takes the worker's record away at a stop, and not at its own crash") {
  Rig lookout{Role::lookout};
  lookout.exit();
  CHECK(lookout.launched.empty());
  lookout.context.halt.request_stop();
  lookout.exit();
  CHECK(std::holds_alternative<Leave>(lookout.launched.at(0)));
}

}  // namespace
}  // namespace onceward::test
