#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/transaction/store_core.hpp"
#include "stores/d1/connection/reply.hpp"
#include "tests/store/worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/d1_server.hpp"
#include "tests/support/outbox.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

// Words that only one kind of request holds.
const std::string a_claim = "next_due";
const std::string an_effect = "INTO effects";

struct Faulty : Outbox {
  Faulty() : Outbox{StoreKind::d1} {}

  D1Server server{db.address()};
};

TEST_CASE("D1: a lost reply is an unknown outcome, and the batch is not sent again") {
  const std::string fault = GENERATE("lose_reply", "fail_after", "lose_request", "fail_before");
  CAPTURE(fault);
  Faulty box;
  box.server.add_fault({fault, an_effect});
  CHECK_THROWS_AS(box.store.transact([&](Transaction& tx) { box.add_effect({1}, tx); }),
                  CommitUnknown);
  const bool ran = fault == "lose_reply" || fault == "fail_after";
  CHECK(box.effects() == (ran ? Numbers{1} : Numbers{}));

  box.server.add_fault({fault, "INTO outbox_events"});
  CHECK_THROWS_AS(box.append(2, {.operation_id = "op"}), CommitUnknown);
  box.append(2, {.operation_id = "op"});
  CHECK(box.pings() == Numbers{2});
}

TEST_CASE("D1: lost replies, 429 and 5xx lose and double nothing, and use no attempt") {
  const std::string fault = GENERATE("lose_reply", "fail_after", "lose_request", "fail_before",
                                     "throttle", "deny", "export");
  CAPTURE(fault);
  Faulty box;
  box.append_all(up_to(20));
  box.append_all({21, 22, 23}, {.key = "k"});
  box.server.add_fault({fault, a_claim});
  box.server.add_fault({fault, an_effect});
  box.server.add_fault({fault, "SET processed_at"});

  const Journal<int> calls;
  Relay relay{box.store, box.logged({.retry_delay = 10ms, .poll_interval = 50ms})};
  relay.on<Ping>("billing.quota").adds(box.add_effect);
  relay.on<Ping>("mailer").calls([calls](const Ping& ping, Call&) { calls.add(ping.n); });
  relay.start();
  REQUIRE(eventually([&] { return box.db.count("outbox_events WHERE processed_at") == 46; }));
  relay.stop();

  CHECK(box.server.usage("faults") >= 2);
  CHECK(sorted(box.effects()) == up_to(23));
  CHECK(sorted(calls.entries()) == up_to(23));
  CHECK(box.db.count("outbox_events WHERE attempts <> 1 OR last_error IS NOT NULL") == 0);
}

TEST_CASE("D1: a 429 holds every request back for its retry-after") {
  Faulty box;
  box.server.add_fault({"throttle"});
  box.append(1);
  CHECK(box.pings() == Numbers{1});

  Store impatient = box.db.open({.wait = 0s});
  box.server.add_fault({"throttle"});
  CHECK_THROWS_WITH(impatient.status(), contains("rate limit"));
  CHECK(box.server.usage("faults") == 2);
  CHECK(box.server.usage("early") == 0);
}

TEST_CASE("D1: a batch that was broken off is an unknown outcome, even under a 429") {
  using enum d1::Reply::Kind;
  const auto kind_of = [](long status, const std::string& message) {
    const std::string error = R"({"code":7429,"message":")" + message + R"("})";
    return d1::read_reply(status, R"({"success":false,"errors":[)" + error + "]}").kind;
  };
  const std::string broken_off =
      GENERATE("D1 DB storage operation exceeded timeout which caused object to be reset.",
               "D1 DB exceeded its CPU time limit and was reset.", "Network connection lost.");
  CAPTURE(broken_off);
  for (const long status : {400, 429, 500}) CHECK(kind_of(status, broken_off) == unknown);
  CHECK(kind_of(429, "D1 DB is overloaded. Too many requests queued.") == throttled);
  CHECK(kind_of(400, "no such column: reset: SQLITE_ERROR") == refused);
}

TEST_CASE("D1: only an error of a statement is the fault of its batch") {
  using enum d1::Reply::Kind;
  const auto [status, code, message, kind] =
      GENERATE(table<long, int, std::string, d1::Reply::Kind>(
          {{400, 7500, "Currently processing a long-running export.", unavailable},
           {400, 7500, "Currently processing a long-running import.", unavailable},
           {400, 7500, "Something that nobody has seen.", unknown},
           {400, 7500, "database disk image is malformed: SQLITE_CORRUPT", unavailable},
           {400, 7400, "The request is malformed", unavailable},
           {409, 0, "", unavailable},
           {400, 7500, "Wrong number of parameter bindings for SQL query.", refused},
           {400, 7500, "bad JSON path: 'SQLITE_BUSY': SQLITE_ERROR", refused},
           {400, 7500, "t.n: SQLITE_CONSTRAINT (extended: SQLITE_CONSTRAINT_NOTNULL)", refused}}));
  CAPTURE(status, message);
  const std::string error = R"({"code":)" + std::to_string(code) + R"(,"message":")" + message;
  CHECK(d1::read_reply(status, R"({"success":false,"errors":[)" + error + "\"}]}").kind == kind);
}

TEST_CASE("D1: a migration whose reply is lost is not run twice") {
  const TestDatabase db{StoreKind::d1};
  D1Server{db.address()}.add_fault({"lose_reply", "CREATE TABLE"});
  CHECK(describe(db.open().status().counts) == "nothing");
  CHECK(db.count("outbox_settings") == 1);
}

TEST_CASE("D1: a claim asks for another at once if a row came due between its statements") {
  Faulty box;
  Worker worker{box.store, "crm"};
  box.append(1);
  const EventId late = box.append(2, {.delay = 1h});
  box.db.sql(
      "CREATE TRIGGER comes_due AFTER UPDATE OF claimed_until ON outbox_events BEGIN UPDATE "
      "outbox_events SET available_at = round((julianday('now') - 2440587.5) * 86400000) "
      "WHERE id = '" +
      late.str() + "'; END");

  const detail::Claim claim = worker.backend().claim(worker.request);
  CHECK(numbers_of(claim.rows) == Numbers{1});
  CHECK(claim.next_due == 1ms);
}

TEST_CASE("D1: an idle relay makes one request for each poll, and polls every 10 s") {
  const Faulty box;
  CHECK(detail::RelayConfig{{}, detail::Access::core(box.store)->backend().tuning()}
            .poll_interval() == 10s);

  constexpr Duration poll = 100ms;
  Relay relay{box.store, box.logged({.poll_interval = poll})};
  relay.on<Ping>("billing.quota").adds(box.add_effect);
  relay.on<Ping>("mailer").calls([](const Ping&, Call&) {});
  const Journal<std::int64_t> totals;
  testing::Failpoints failpoints{box.store};
  failpoints.on(Failpoint::after_claim,
                [totals, server = box.server] { totals.add(server.usage("requests")); });
  const auto began = std::chrono::steady_clock::now();
  relay.start();
  REQUIRE(totals.reaches(30));
  const std::vector<std::int64_t> seen = totals.entries();
  const std::int64_t polls = (std::chrono::steady_clock::now() - began) / poll;
  CHECK(std::ssize(seen) <= 3 + polls);

  std::vector<std::int64_t> steps;
  for (std::size_t at = 1; at < seen.size(); ++at) steps.push_back(seen[at] - seen[at - 1]);
  CAPTURE(steps);
  CHECK(std::ranges::min(steps) == 1);
  // The lookout makes a round at the start, and then one in every twelve polls.
  constexpr std::int64_t most_per_round = 6;
  CHECK(seen.back() - seen.front() <= std::ssize(steps) + most_per_round * (1 + polls / 12));
}

}  // namespace
}  // namespace onceward::test
