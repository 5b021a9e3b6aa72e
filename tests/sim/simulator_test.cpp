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
  const Finished alone = simulate({"--seed", "3", "--runs", "3", "--trace"});
  REQUIRE(alone.status == 0);
  CHECK_THAT(alone.out, contains(R"({"runs":3,"events":)"));

  Process rival{{ONCEWARD_SIMULATOR, "--seed", "6", "--runs", "3", "--trace"}};
  // Compared first, so that a failure does not print them.
  const bool same = simulate({"--seed", "3", "--runs", "3", "--trace"}).out == alone.out;
  CHECK(same);
  const std::string other = rival.wait(9min).out;
  CHECK(other.substr(other.rfind("\"trace\"")) != alone.out.substr(alone.out.rfind("\"trace\"")));
}

TEST_CASE("the simulator catches a deliberate break, and its seed fails in the same way again") {
  const auto [name, finding] = GENERATE(table<std::string, std::string>({
      {"no-fence", "is doubled"},
      {"no-receipt", "is doubled"},
      {"settle-before-effect", "is lost"},
      {"key-freed-early", "is out of order"},
      {"lost-wake-up", "no idle worker has woken"},
      {"lock-held-by-failure", "the others have not finished"},
  }));
  CAPTURE(name);
  const Finished found = simulate({"--runs", "200", "--break", name});
  REQUIRE(found.status == 1);
  const std::size_t verdict = found.out.find("FAILED");
  CHECK_THAT(found.out.substr(verdict), contains(finding));

  const std::string seed = std::to_string(std::stoi(found.out.substr(found.out.rfind(':') + 1)));
  const Finished again = simulate({"--seed", seed, "--break", name});
  CHECK(again.status == 1);
  CHECK(again.out.starts_with(found.out.substr(0, verdict)));
}

}  // namespace
}  // namespace onceward::test
