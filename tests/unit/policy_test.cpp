#include "runtime/delivery/policy.hpp"

#include <algorithm>
#include <onceward/options.hpp>

#include "runtime/base/env.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;
using namespace detail;
using Action = Settlement::Action;
using enum Outcome::Kind;

constexpr RetryPolicy policy{.max_attempts = 10, .delay = 1s, .max_delay = 2h};

ClaimedRow on_attempt(int attempt) { return {.event = {.attempt = attempt}}; }

Settlement settle(const ClaimedRow& row, const Outcome& outcome,
                  const RetryPolicy& retry = policy) {
  return settlement_for(row, outcome, retry, Jitter{}).value();
}

TEST_CASE("backoff is the delay times the fourth power of the attempts, give or take a tenth") {
  CHECK(backoff(1, policy, {}) == 1s);
  CHECK(backoff(3, policy, {}) == 81s);
  CHECK(backoff(2, policy, {-1}) == 14400ms);
  CHECK(backoff(2, policy, {1}) == 17600ms);
}

TEST_CASE("backoff is capped, and never overflows") {
  CHECK(backoff(10, policy, {1}) == 2h);
  const RetryPolicy extreme{unlimited, limits::duration, limits::duration};
  CHECK(backoff(unlimited, extreme, {1}) == limits::duration);
}

TEST_CASE("jitter spreads over its whole range") {
  std::vector<double> values(1000);
  const SharedEnv env = make_system_env();
  for (double& value : values) value = Jitter::from(env->random_bits()).value;
  const auto [least, most] = std::ranges::minmax(values);
  CHECK((least >= -1 && least < -0.5));
  CHECK((most <= 1 && most > 0.5));
}

TEST_CASE("only an outcome that is not stored yet, and still ours, is settled") {
  CHECK(settle(on_attempt(1), {returned}).action == Action::processed);
  CHECK_FALSE(settlement_for(on_attempt(1), {committed}, policy, {}).has_value());
  CHECK_FALSE(settlement_for(on_attempt(1), {taken_over}, policy, {}).has_value());
}

TEST_CASE("a failure is retried until its last attempt, and a permanent one never") {
  const Settlement second = settle(on_attempt(2), {failed, "down"});
  CHECK(second.action == Action::retry);
  CHECK(second.delay == 16s);
  CHECK(second.error == "down");
  CHECK_FALSE(second.refund);

  CHECK(settle(on_attempt(9), {failed}).action == Action::retry);
  CHECK(settle(on_attempt(10), {failed}).action == Action::dead);
  CHECK(settle(on_attempt(11), {retry_after}).action == Action::dead);
  CHECK(settle(on_attempt(1), {permanent}).action == Action::dead);
  CHECK(settle(on_attempt(unlimited), {failed}, {unlimited, 1s, 2h}).action == Action::retry);
}

TEST_CASE("a delay that a handler names is used, within the limits of a duration") {
  const Outcome::Kind kind = GENERATE(retry_after, snoozed);
  CHECK(settle(on_attempt(1), {kind, "", 3h}).delay == 3h);
  CHECK(settle(on_attempt(1), {kind, "", -1s}).delay == 0s);
  CHECK(settle(on_attempt(1), {kind, "", Duration::max()}).delay == limits::duration);
}

TEST_CASE("what is not the event's failure is refunded, even on the last attempt") {
  const Outcome::Kind kind = GENERATE(snoozed, put_off, not_started, in_hung_batch);
  const Settlement settlement = settle(on_attempt(10), {kind});
  CHECK(settlement.refund);
  CHECK(settlement.action ==
        (kind == snoozed || kind == put_off ? Action::postpone : Action::release));
  CHECK(settlement.suspect == (kind == in_hung_batch));
}

TEST_CASE("a row runs alone after its second expiry in a row, or with two attempts left") {
  const Settlement first = settle(on_attempt(1), {lease_expired});
  CHECK(first.action == Action::recover);
  CHECK_FALSE(first.suspect);
  CHECK_FALSE(first.refund);

  ClaimedRow again = on_attempt(2);
  again.expiries = 1;
  CHECK(settle(again, {lease_expired}).suspect);
  CHECK_FALSE(settle(on_attempt(7), {lease_expired}).suspect);
  CHECK(settle(on_attempt(8), {lease_expired}).suspect);
}

TEST_CASE("only a crash that a row had to itself makes a dead letter") {
  ClaimedRow row = on_attempt(10);
  const Settlement in_company = settle(row, {lease_expired});
  CHECK(in_company.action == Action::recover);
  CHECK(in_company.suspect);
  CHECK(in_company.refund);

  row.suspect = true;
  row.expiries = 1;
  CHECK(settle(row, {lease_expired}).action == Action::recover);
  row.expiries = 2;
  CHECK(settle(row, {lease_expired}).action == Action::dead);
  CHECK(settle(row, {not_started}).suspect);
  row.event.attempt = 9;
  CHECK(settle(row, {lease_expired}).action == Action::recover);
}

TEST_CASE("contention is retried a few times, with growing pauses") {
  CHECK(contention_pause(1, {-1}).value() > 0ms);
  CHECK(contention_pause(3, {}).value() > contention_pause(2, {}).value());
  CHECK_FALSE(contention_pause(10, {}).has_value());
}

TEST_CASE("recovery backs off to 30 seconds") {
  CHECK(recovery_delay(1) < 1s);
  CHECK(recovery_delay(2) > recovery_delay(1));
  CHECK(recovery_delay(20) == 30s);
  CHECK(recovery_delay(unlimited) == 30s);
}

}  // namespace
}  // namespace onceward::test
