#include "tests/actors/rig.hpp"

namespace onceward::test {
namespace {

TEST_CASE("the cleaner makes a pass after a minute, and then hourly, whether or not one fails") {
  Rig cleaner{Role::cleaner};
  CHECK_FALSE(cleaner.has_task());
  CHECK(cleaner.ring() == 1min);
  cleaner.take_task<Clean>();
  cleaner.give(Cleaned{.events = 3});
  CHECK(cleaner.ring() == 1h);
  cleaner.take_task<Clean>();
  cleaner.give(outage());
  CHECK(cleaner.ring() == 1h);
  CHECK(cleaner.has_task());
  CHECK(cleaner.log() ==
        std::vector<std::string>{"cleaned up: events=3 receipts=0 operations=0",
                                 R"(the cleanup failed: retry_in=1h error="down")"});
}

}  // namespace
}  // namespace onceward::test
