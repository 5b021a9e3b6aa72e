#include "runtime/delivery/config/settings.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "runtime/base/text/text.hpp"

namespace onceward {
namespace {

using namespace std::chrono_literals;

// Deadlines are kept in nanoseconds, whose range ends within three centuries.
constexpr Duration longest_wait = std::chrono::days{365};
constexpr std::int64_t most_concurrency = 10'000;
constexpr std::int64_t largest_limit = 1'000'000'000;
// The gate lists the events that have failed.
constexpr std::int64_t most_breaker_failures = 1000;

void check_range(std::string_view name, Duration value, Duration least, Duration most) {
  if (value >= least && value <= most) return;
  throw InvalidInput{fmt::format("{} is {}; it must be from {} to {}", name, format_duration(value),
                                 format_duration(least), format_duration(most))};
}

void check_range(std::string_view name, std::int64_t value, std::int64_t most) {
  if (value >= 1 && value <= most) return;
  throw InvalidInput{fmt::format("{} is {}; it must be from 1 to {}", name, value, most)};
}

Duration default_lease(Duration timeout, Handlers handlers, Duration lock_time) {
  if (handlers == Handlers::hold_transactions) return 4 * timeout;
  return std::min(4 * timeout, std::max<Duration>(2min, 2 * lock_time));
}

void check_lease(Duration lease, Duration timeout, Handlers handlers,
                 const detail::Tuning& tuning) {
  check_range("lease", lease, 1ms, longest_wait);
  if (lease >= 2 * timeout) return;
  if (handlers == Handlers::hold_transactions) {
    throw InvalidInput{fmt::format(
        "lease is {}, which is under twice the timeout of {}; make it at least {}, or leave it "
        "unset. Only a subscriber whose handlers hold no transaction may have a shorter one",
        format_duration(lease), format_duration(timeout), format_duration(2 * timeout))};
  }
  if (lease < tuning.shortest_renewed_lease) {
    throw InvalidInput{
        fmt::format("lease is {}, which is too short to be renewed; make it at least {}",
                    format_duration(lease),
                    format_duration(std::min(tuning.shortest_renewed_lease, 2 * timeout)))};
  }
}

/// `prefix` is what the names of the two settings start with.
void check_limit(const Limit& limit, std::string_view prefix = {}) {
  if (const auto most = limit.max_running; most && (*most < 1 || *most > largest_limit)) {
    throw InvalidInput{fmt::format("{}max_running is {}; it must be from 1 to {}, such as 8",
                                   prefix, *most, largest_limit)};
  }
  if (!limit.rate) return;
  const auto [events, window] = *limit.rate;
  if (events >= 1 && events <= largest_limit && window >= 1ms && window <= longest_wait) return;
  throw InvalidInput{fmt::format(
      R"({}rate is {}; it must allow from 1 to {} events in a window from 1ms to {}, such as "5/1s")",
      prefix, format_rate(*limit.rate), largest_limit, format_duration(longest_wait))};
}

void check_breaker(std::optional<int> failures, std::optional<Duration> wait) {
  if (failures && (*failures < 1 || *failures > most_breaker_failures)) {
    throw InvalidInput{fmt::format("breaker_failures is {}; it must be from 1 to {}, such as 20",
                                   *failures, most_breaker_failures)};
  }
  if (wait && (*wait < 1ms || *wait > longest_wait)) {
    throw InvalidInput{
        fmt::format(R"(breaker_wait is {}; it must be from 1ms to {}, such as "30s")",
                    format_duration(*wait), format_duration(longest_wait))};
  }
  if (wait && !failures) {
    throw InvalidInput{
        "breaker_wait is set, but there is no breaker; add one, such as breaker_failures = 20"};
  }
}

void check_flow(const SubscriberOptions& own, const detail::Tuning& tuning) {
  for (const auto& [setting, is_set] : {std::pair{"max_running", own.max_running.has_value()},
                                        {"rate", own.rate.has_value()},
                                        {"group_max_running", own.group_max_running.has_value()},
                                        {"group_rate", own.group_rate.has_value()},
                                        {"breaker_failures", own.breaker_failures.has_value()},
                                        {"breaker_wait", own.breaker_wait.has_value()}}) {
    if (is_set) detail::require_limits(tuning, setting);
  }
  check_limit({own.max_running, own.rate});
  check_limit({own.group_max_running, own.group_rate}, "group_");
  check_breaker(own.breaker_failures, own.breaker_wait);
}

}  // namespace

void detail::require_limits(const Tuning& tuning, std::string_view setting) {
  if (tuning.has_limits) return;
  throw InvalidInput{fmt::format(
      "{} does not work on D1, which has no limits and no breaker; use SQLite or PostgreSQL, or "
      "bound each worker with concurrency",
      setting)};
}

detail::Settings detail::resolve(const RelayOptions& relay, const SubscriberOptions& own,
                                 const Tuning& tuning, Handlers handlers, Duration lock_time) {
  const Duration timeout = own.timeout.value_or(relay.timeout);
  // PostgreSQL's timeouts end at 2³¹ ms, a little under 25 days.
  check_range("timeout", timeout, 1ms, std::chrono::days{24});
  const Duration lease =
      own.lease.value_or(relay.lease.value_or(default_lease(timeout, handlers, lock_time)));
  check_lease(lease, timeout, handlers, tuning);
  const RetryPolicy retry{own.max_attempts.value_or(relay.max_attempts),
                          own.retry_delay.value_or(relay.retry_delay),
                          own.max_retry_delay.value_or(relay.max_retry_delay)};
  check_range("max_attempts", retry.max_attempts, unlimited);
  check_range("retry_delay", retry.delay, 0ms, limits::duration);
  check_range("max_retry_delay", retry.max_delay, 0ms, limits::duration);
  const int concurrency = own.concurrency.value_or(relay.concurrency);
  check_range("concurrency", concurrency, most_concurrency);
  const std::size_t max_batch = own.max_batch.value_or(most_batch_events);
  check_range("max_batch", static_cast<std::int64_t>(max_batch), most_batch_events);
  check_flow(own, tuning);
  return {
      .timeout = timeout,
      .lease = lease,
      .retry = retry,
      .concurrency = static_cast<std::size_t>(concurrency),
      .max_batch = max_batch,
      .shared_commit = !relay.deliver_twice && own.shared_commit.value_or(tuning.shared_commit)};
}

void validate(const Limits& overrides) {
  check_limit(overrides.all);
  check_limit(overrides.each_group, "group_");
  for (const auto& [group, limit] : overrides.groups) {
    detail::check_name("group", group);
    check_limit(limit);
  }
}

void validate(const RelayOptions& relay) { validate(relay, {}, Handlers::only_call); }

void validate(const RelayOptions& relay, const SubscriberOptions& subscriber, Handlers handlers) {
  if (relay.poll_interval) check_range("poll_interval", *relay.poll_interval, 1ms, longest_wait);
  check_range("shutdown_grace", relay.shutdown_grace, 0ms, longest_wait);
  check_range("cleanup_interval", relay.cleanup_interval, 1ms, longest_wait);
  if (relay.start == Start::beginning) {
    throw InvalidInput{
        "the start for all subscribers can only be \"now\"; give \"beginning\" to each that needs "
        "it"};
  }
  detail::resolve(relay, subscriber, {}, handlers);
}

}  // namespace onceward
