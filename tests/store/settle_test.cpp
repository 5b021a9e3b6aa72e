// What a settle changes.

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

ClaimedRows claim_new(Claims& box, int events) {
  box.append_all(up_to(events));
  ClaimedRows rows = box.worker.claim();
  REQUIRE(std::ssize(rows) == events);
  return rows;
}

TEST_CASE("a settle whose hints point at other rows of its claim changes only its own") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const ClaimedRows rows = claim_new(box, 4);
  std::vector<detail::Settlement> moved{{rows[0].ref}, {rows[1].ref}};
  moved[0].ref.hint = rows[2].ref.hint;
  moved[1].ref.hint = rows[3].ref.hint;

  box.worker.backend().settle(moved);

  CHECK(box.counts() == "2 running, 2 processed");
  CHECK(box.state(rows[0].ref.id) == "processed/1");
  CHECK(box.state(rows[1].ref.id) == "processed/1");
}

TEST_CASE("a settle that is repeated changes nothing more") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const ClaimedRows rows = claim_new(box, 6);
  const auto settle_each_way = [&] {
    for (int at = 0; at < 6; ++at) box.worker.settle(rows[at], static_cast<Action>(at), 1min);
    return box.db.sql("SELECT * FROM outbox_events ORDER BY id");
  };

  const Rows settled = settle_each_way();
  CHECK(box.db.column("SELECT attempts FROM outbox_events ORDER BY id") ==
        Row{"1", "1", "1", "0", "0", "1"});
  box.clock.advance(1s);
  CHECK(settle_each_way() == settled);
}

TEST_CASE("a settle finds a row that another client has updated") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  const EventId id = box.append(1);
  const ClaimedRows rows = box.worker.claim();
  box.db.sql("UPDATE outbox_events SET headers = '{}'");
  if (kind != StoreKind::d1) box.db.sql("VACUUM");
  box.worker.settle(rows, Action::processed);
  CHECK(box.state(id) == "processed/1");
}

TEST_CASE("a transaction's settle names the rows whose fence is stale") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 2);
  box.worker.settle(rows[1], Action::release);
  REQUIRE(box.worker.claim().size() == 1);

  const std::stop_source deadline;
  auto session = box.worker.backend().begin({.abort = deadline.get_token()});
  CHECK(session->finish(std::vector{rows[0].ref, rows[1].ref},
                        detail::Session::Finish::processed) == std::vector{rows[1].ref.id});
  session.reset();
  CHECK(box.counts() == "2 running");
}

TEST_CASE("a released row keeps its place, and a retried one goes behind") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append_all({1, 2});
  const ClaimedRows rows = box.worker.claim();
  REQUIRE(rows.size() == 2);
  box.append(3);
  box.clock.advance(1s);
  box.worker.settle(rows[0], Action::retry);
  box.worker.settle(rows[1], Action::release);

  Numbers order;
  box.worker.demand().rows = 1;
  for (int round = 0; round < 3; ++round) order.push_back(numbers_of(box.worker.claim()).at(0));
  CHECK(order == Numbers{2, 3, 1});
}

}  // namespace
}  // namespace onceward::test
