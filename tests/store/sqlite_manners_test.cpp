#include "stores/sqlite/connection/manners.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// A relay that makes one round after another, and holds the lock for a part of each.
struct Rounds {
  /// The rounds of 10 ms until it pauses, or 1,000.
  int until_pause(Duration held) {
    int rounds = 0;
    for (; rounds < 1000 && !manners.take_pause(now); ++rounds) {
      manners.note_held(now, now + held);
      now += 10ms;
    }
    now += sqlite::Manners::pause;
    return rounds;
  }

  sqlite::Manners manners;
  detail::SteadyTime now{1h};
};

TEST_CASE("a relay that keeps SQLite's lock busy pauses, and more often once another has written") {
  Rounds relay;
  relay.manners.note_data_version(1, relay.now);
  relay.manners.note_data_version(1, relay.now);
  CHECK(relay.until_pause(9ms) == 400);
  CHECK(relay.until_pause(9ms) == 400);
  relay.manners.note_data_version(2, relay.now);
  CHECK(relay.until_pause(9ms) == 60);
  CHECK(relay.until_pause(10ms) == 60);
}

TEST_CASE("a relay that often leaves SQLite's lock free never pauses") {
  Rounds relay;
  relay.manners.note_data_version(1, relay.now);
  relay.manners.note_data_version(2, relay.now);
  CHECK(relay.until_pause(6ms) == 1000);
}

}  // namespace
}  // namespace onceward::test
