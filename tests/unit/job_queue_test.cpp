#include "runtime/delivery/holding/job_queue.hpp"

#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

TEST_CASE("an assignment takes a key's whole run, but no more asynchronous calls than it may") {
  using detail::HandlerKind;
  const auto [kind, taken] =
      GENERATE(std::pair{HandlerKind::calls, 2U}, std::pair{HandlerKind::calls_async, 1U});
  const detail::Handler handler{.tags = {}, .kind = kind};
  const detail::Job job{{.event = {.key = "k"}}, &handler};
  detail::JobQueue queue;
  queue.push_back({job, job});
  CHECK(queue.take_assignment(1, 1).size() == taken);
}

}  // namespace
}  // namespace onceward::test
