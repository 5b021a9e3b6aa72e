#include "runtime/delivery/config/settings.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace onceward {
namespace {

using namespace std::chrono_literals;

// Deadlines are kept in nanoseconds, whose range ends within three centuries.
constexpr Duration longest_wait = std::chrono::days{365};
constexpr std::int64_t most_concurrency = 10'000;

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

}  // namespace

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
  return {
      .timeout = timeout,
      .lease = lease,
      .retry = retry,
      .concurrency = static_cast<std::size_t>(concurrency),
      .max_batch = max_batch,
      .shared_commit = !relay.deliver_twice && own.shared_commit.value_or(tuning.shared_commit)};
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
