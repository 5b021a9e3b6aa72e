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

/// Checks that 200 seeds find the break for the right reason, and that the seed fails alike again.
void check_caught(const std::string& name, const std::string& finding,
                  const std::string& first_seed = "1") {
  const Finished found = simulate({"--seed", first_seed, "--runs", "200", "--break", name});
  REQUIRE(found.status == 1);
  const std::size_t verdict = found.out.find("FAILED");
  CHECK_THAT(found.out.substr(verdict), contains(finding));

  const std::string seed = std::to_string(std::stoi(found.out.substr(found.out.rfind(':') + 1)));
  const Finished again = simulate({"--seed", seed, "--break", name});
  CHECK(again.status == 1);
  CHECK(again.out.starts_with(found.out.substr(0, verdict)));
}

TEST_CASE("the simulator catches a store with no fence") {
  // Earlier seeds show it by a commit for an erased event, and not by a doubled effect.
  check_caught("no-fence", "is doubled", "9");
}

TEST_CASE("the simulator catches a store with no receipts") {
  check_caught("no-receipt", "is doubled");
}

TEST_CASE("the simulator catches a settle that commits before its effect") {
  check_caught("settle-before-effect", "is lost");
}

TEST_CASE("the simulator catches a key that is freed early") {
  check_caught("key-freed-early", "is out of order");
}

TEST_CASE("the simulator catches a lost wake-up") {
  check_caught("lost-wake-up", "no idle worker has woken");
}

TEST_CASE("the simulator catches a failing subscriber that keeps the write lock") {
  check_caught("lock-held-by-failure", "the others have not finished");
}

TEST_CASE("the simulator catches a renewal that is too short, or hides a lost lease") {
  check_caught("short-renewal", "has not kept its lease");
  check_caught("blind-renewal", "goes on after its lease was taken");
}

TEST_CASE("the simulator catches a death that is not told, or is compensated twice") {
  check_caught("lost-notice", "dead-letter events");
  check_caught("repeated-on-dead", "effects of on_dead");
}

TEST_CASE("the simulator catches a rebuild that leaves leases, or keeps what handlers append") {
  check_caught("unfenced-rebuild", "is doubled");
  check_caught("echoing-rebuild", "is stored twice");
}

TEST_CASE("the simulator catches a joined transaction with no receipts") {
  check_caught("forgetful-join", "twice in a joined transaction");
}

TEST_CASE("the simulator catches a rate that is passed, by a subscriber or by a group") {
  check_caught("forgotten-starts", "more starts than its rate");
  check_caught("forgotten-group-starts", "more starts than its rate");
}

TEST_CASE("the simulator catches too many handlers at once") {
  check_caught("forgotten-permits", "more handlers than its max_running");
}

TEST_CASE("the simulator catches a claim that ignores a hold") {
  check_caught("ignored-hold", "while it is held");
}

TEST_CASE("the simulator catches an open breaker that lets two events through, or uses attempts") {
  check_caught("leaky-breaker", "two rows leased while its breaker is open");
  check_caught("costly-probe", "loses an attempt while its breaker is open");
}

TEST_CASE("the simulator catches a group that is passed over, or is not inherited") {
  check_caught("stuck-turn", "is passed over");
  check_caught("oldest-first", "is passed over");
  check_caught("lost-group", "has another group");
}

TEST_CASE("the simulator catches a timer that fires early, late, never or twice") {
  check_caught("early-timer", "fires early");
  check_caught("late-timer", "no idle worker has fired");
  check_caught("stuck-timer", "has not fired, though it is due");
  check_caught("repeated-timer", "fires twice");
}

TEST_CASE("the simulator catches a lost replacement, a cancel that lies, and no max delay") {
  check_caught("lost-replacement", "though it was replaced");
  check_caught("lying-cancel", "cancel has given the wrong answer");
  check_caught("ignored-max-delay", "is not due when");
}

TEST_CASE("the simulator catches a rebuild that changes a timer") {
  check_caught("timers-in-rebuild", "has changed a timer");
}

TEST_CASE("the simulator catches an erasure that leaves a notice, a copy, a timer or an error") {
  check_caught("notice-left", "is erased, but outbox_events.");
  check_caught("copy-left", "is erased, but outbox_events.");
  check_caught("timer-left", "is erased, but outbox_timers.");
  check_caught("error-left", "is erased, but outbox_subscribers.");
}

TEST_CASE("the simulator catches an erasure that deletes another event, or strands a key") {
  check_caught("greedy-erase", "though it is not selected");
  check_caught("stranded-key", "mended now");
}

TEST_CASE("the simulator catches a handler that commits for an erased event") {
  check_caught("unfenced-erase", "has committed an effect");
  check_caught("unguarded-call", "has committed its own transaction");
}

}  // namespace
}  // namespace onceward::test
