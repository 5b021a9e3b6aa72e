// One request to the inbox holds up no other.

#include <malloc.h>
#include <sys/resource.h>

#include <onceward/inbox.hpp>
#include <onceward/json.hpp>
#include <thread>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

const inbox::Options open_to_token{.sources = {{"jobs", inbox::Source::Type::token, {"t"}}},
                                   .token = "t"};

http::Request post_with_token(const std::string& path, std::string body) {
  return {.method = "POST",
          .path = path,
          .headers = {{"Authorization", "Bearer t"}},
          .body = std::move(body)};
}

http::Request post_operation(const std::string& operation) {
  return post_with_token("/events",
                         R"({"tag":"Ping","payload":{},"operation_id":")" + operation + R"("})");
}

/// Hands over the request as a server's thread does, without waiting for the answer.
void hand_over(const inbox::Inbox& inbox, http::Request request, const Journal<int>& statuses) {
  inbox.service().handle(std::move(request),
                         [statuses](const http::Response& reply) { statuses.add(reply.status); });
}

TEST_CASE("requests that wait for an open transaction hold up none that shared their commit") {
  Outbox box{StoreKind::postgres};
  constexpr int each = 8;
  const Gate committing;
  const inbox::Inbox inbox{[committing, store = box.store] {
                             committing.pass();
                             return store;
                           },
                           open_to_token};
  const Gate open_transaction;
  const std::jthread application{[&] {
    box.store.transact([&](Transaction& tx) {
      for (const int n : up_to(each)) tx.append(Ping{n}, {.operation_id = std::to_string(n)});
      open_transaction.pass();
    });
  }};
  REQUIRE(open_transaction.reached());
  const Journal<int> repeats;
  const Journal<int> others;
  // The rest gather behind the first commit.
  hand_over(inbox, post_operation("first"), others);
  REQUIRE(committing.reached());
  for (const int n : up_to(each)) {
    hand_over(inbox, post_operation(std::to_string(n)), repeats);
    hand_over(inbox, post_operation(std::to_string(n) + " other"), others);
  }
  committing.open();

  REQUIRE(others.reaches(each + 1));
  CHECK(others.entries() == Numbers(each + 1, 201));
  CHECK(inbox.answer(post_operation("later")).status == 201);
  CHECK(repeats.size() == 0);

  open_transaction.open();
  REQUIRE(repeats.reaches(each));
  CHECK(repeats.entries() == Numbers(each, 201));
  CHECK(box.db.count("outbox_events") == 2 * each + 2);
}

TEST_CASE("the inbox serves short requests while it reads a long one") {
  const Outbox box{StoreKind::sqlite};
  const inbox::Inbox inbox{box.store, open_to_token};
  const std::string path = GENERATE("/events", "/hooks/jobs");
  const std::string long_text = '"' + std::string(std::size_t{1} << 20U, 'x');
  // A malformed body is answered by the thread that reads it, which can so be held there.
  const Gate reading;
  const Journal<std::thread::id> readers;
  inbox.service().handle(post_with_token(path, long_text), [=](const http::Response&) {
    readers.add(std::this_thread::get_id());
    reading.pass();
  });
  REQUIRE(reading.reached());

  CHECK(readers.entries().front() != std::this_thread::get_id());
  CHECK(inbox.receive("jobs", post_with_token("", "[1]")).status == 200);
  reading.open();
  CHECK(inbox.receive("jobs", post_with_token("", long_text + '"')).status == 200);
  CHECK(box.counts() == "2 pending");
}

/// The pages of fresh memory that this thread fills to hash a long string inside that many objects.
long pages_to_hash(int depth, std::string_view opening, std::string_view closing) {
  std::string body;
  for (int n = 0; n < depth; ++n) body += opening;
  body += '"' + std::string(std::size_t{1} << 20U, 'x') + '"';
  for (int n = 0; n < depth; ++n) body += closing;
  const auto faults = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  const long before = faults();
  std::ignore = content_hash("jobs", body, "");
  return faults() - before;
}

TEST_CASE("hashing a body copies it no more often for being nested deeply") {
  // From now on each large copy gets pages of its own, which the kernel counts.
  mallopt(M_MMAP_THRESHOLD, 64 * 1024);
  mallopt(M_TRIM_THRESHOLD, 0);
  const std::string closing = GENERATE("}", R"(,"a":0})");
  CAPTURE(closing);
  const long flat = pages_to_hash(1, R"({"b":)", closing);
  CHECK(pages_to_hash(500, R"({"b":)", closing) < 3 * flat + 1000);
}

}  // namespace
}  // namespace onceward::test
