#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

Finished simulate(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), ONCEWARD_SIMULATOR);
  return Process{std::move(arguments)}.wait(9min);
}

TEST_CASE("the same seeds give the same trace, also beside a rival for the cores") {
  // These seeds have erasure, timers, and neither.
  const Finished alone = simulate({"--seed", "8", "--runs", "3", "--trace"});
  REQUIRE(alone.status == 0);
  CHECK_THAT(alone.out, contains(R"({"runs":3,"events":)"));

  Process rival{{ONCEWARD_SIMULATOR, "--seed", "3", "--runs", "3", "--trace"}};
  // Compared first, so that a failure does not print them.
  const bool same = simulate({"--seed", "8", "--runs", "3", "--trace"}).out == alone.out;
  CHECK(same);
  const std::string other = rival.wait(9min).out;
  CHECK(other.substr(other.rfind("\"trace\"")) != alone.out.substr(alone.out.rfind("\"trace\"")));
}

/// Checks that one of 200 seeds gives that finding for the break, and that it fails alike again.
/// Other seeds may show the break in another way. `first_seed` only saves the search for one.
void check_caught(const std::string& name, const std::string& finding, int first_seed) {
  INFO(name);
  const int end = first_seed + 200;
  for (int seed = first_seed, runs = 1; seed < end; runs = end - ++seed) {
    const Finished found =
        simulate({"--seed", std::to_string(seed), "--runs", std::to_string(runs), "--break", name});
    if (found.status == 0 && runs == 1) continue;
    REQUIRE(found.status == 1);
    seed = std::stoi(found.out.substr(found.out.rfind(':') + 1));
    const std::size_t verdict = found.out.find("FAILED");
    if (found.out.find(finding, verdict) == std::string::npos) continue;

    if (seed != first_seed) WARN("this is quicker with " << seed << " as its first seed");
    const Finished again = simulate({"--seed", std::to_string(seed), "--break", name});
    CHECK(again.status == 1);
    CHECK(again.out.starts_with(found.out.substr(0, verdict)));
    return;
  }
  FAIL("no seed has given the finding " << finding);
}

TEST_CASE("the simulator catches a store with no fence") {
  check_caught("no-fence", "is doubled", 32);
}

TEST_CASE("the simulator catches a store with no receipts") {
  check_caught("no-receipt", "is doubled", 6);
}

TEST_CASE("the simulator catches a settle that commits before its effect") {
  check_caught("settle-before-effect", "is lost", 14);
}

TEST_CASE("the simulator catches a key that is freed early") {
  check_caught("key-freed-early", "is out of order", 7);
}

TEST_CASE("the simulator catches a lost wake-up") {
  check_caught("lost-wake-up", "no idle worker has woken", 16);
}

TEST_CASE("the simulator catches a failing subscriber that keeps the write lock") {
  check_caught("lock-held-by-failure", "the others have not finished", 9);
}

TEST_CASE("the simulator catches a renewal that is too short, or hides a lost lease") {
  check_caught("short-renewal", "has not kept its lease", 1);
  check_caught("blind-renewal", "goes on after its lease was taken", 1);
}

TEST_CASE("the simulator catches a death that is not told, or is compensated twice") {
  check_caught("lost-notice", "dead-letter events", 3);
  check_caught("repeated-on-dead", "effects of on_dead", 5);
}

TEST_CASE("the simulator catches a rebuild that leaves leases, or keeps what handlers append") {
  check_caught("unfenced-rebuild", "is doubled", 66);
  check_caught("echoing-rebuild", "is stored twice", 3);
}

TEST_CASE("the simulator catches a joined transaction with no receipts") {
  check_caught("forgetful-join", "twice in a joined transaction", 1);
}

TEST_CASE("the simulator catches a rate that is passed, by a subscriber or by a group") {
  check_caught("forgotten-starts", "more starts than its rate", 4);
  check_caught("forgotten-group-starts", "more starts than its rate", 3);
}

TEST_CASE("the simulator catches too many handlers at once") {
  check_caught("forgotten-permits", "more handlers than its max_running", 4);
}

TEST_CASE("the simulator catches a claim that ignores a hold") {
  check_caught("ignored-hold", "while it is held", 3);
}

TEST_CASE("the simulator catches an open breaker that lets two events through, or uses attempts") {
  check_caught("leaky-breaker", "two rows leased while its breaker is open", 1);
  check_caught("costly-probe", "loses an attempt while its breaker is open", 1);
}

TEST_CASE("the simulator catches a group that is passed over, or is not inherited") {
  check_caught("stuck-turn", "is passed over", 1);
  check_caught("oldest-first", "is passed over", 4);
  check_caught("lost-group", "has another group", 4);
}

TEST_CASE("the simulator catches a timer that fires early, late, never or twice") {
  check_caught("early-timer", "fires early", 10);
  check_caught("late-timer", "no idle worker has fired", 10);
  check_caught("stuck-timer", "has not fired, though it is due", 10);
  check_caught("repeated-timer", "fires twice", 10);
}

TEST_CASE("the simulator catches a lost replacement, a cancel that lies, and no max delay") {
  check_caught("lost-replacement", "though it was replaced", 10);
  check_caught("lying-cancel", "cancel has given the wrong answer", 10);
  check_caught("ignored-max-delay", "is not due when", 14);
}

TEST_CASE("the simulator catches a rebuild that changes a timer") {
  check_caught("timers-in-rebuild", "has changed a timer", 10);
}

TEST_CASE("the simulator catches an erasure that leaves a notice, a copy, a timer or an error") {
  check_caught("notice-left", "is erased, but outbox_events.", 6);
  check_caught("copy-left", "is erased, but outbox_events.", 7);
  check_caught("timer-left", "is erased, but outbox_timers.", 32);
  check_caught("error-left", "is erased, but outbox_subscribers.", 47);
}

TEST_CASE("the simulator catches an erasure that deletes another event, or strands a key") {
  check_caught("greedy-erase", "though it is not selected", 1);
  check_caught("stranded-key", "mended now", 32);
}

TEST_CASE("the simulator catches a handler that commits for an erased event") {
  check_caught("unfenced-erase", "has committed an effect", 21);
  check_caught("unguarded-call", "has committed its own transaction", 24);
}

}  // namespace
}  // namespace onceward::test
