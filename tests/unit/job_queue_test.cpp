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

TEST_CASE("a group's job does not wait for an earlier claim of another group") {
  const detail::Handler handler{.tags = {}, .kind = detail::HandlerKind::calls};
  const auto job = [&](const char* tag, std::optional<std::string> group,
                       std::optional<std::string> key = {}) {
    return detail::Job{{.event = {.tag = tag, .key = std::move(key), .group = std::move(group)}},
                       &handler};
  };
  detail::JobQueue queue;
  queue.push_back({job("a1", "a", "k"), job("a2", "a", "k"), job("a3", "a"), job("a4", "a")});
  queue.push_back({job("b1", "b"), job("b2", "b"), job("none", {})});
  std::string order;
  for (const detail::Job& each : queue.take_assignment(10, 1)) order += each.row.event.tag + ' ';
  CHECK(order == "a1 a2 b1 none b2 a3 a4 ");
}

}  // namespace
}  // namespace onceward::test
