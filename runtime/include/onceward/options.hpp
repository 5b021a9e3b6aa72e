#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <onceward/limits.hpp>
#include <onceward/log.hpp>
#include <onceward/observer.hpp>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward {

/// For `max_attempts`: retry for ever.
inline constexpr int unlimited = std::numeric_limits<int>::max();

/// Where a new subscriber, or a new tag of one, starts if retained events were routed without it.
/// It takes effect once, when the subscription is recorded.
enum class Start : std::uint8_t {
  beginning,  ///< It gets those events too, and each key's history before its newer events.
  now,        ///< It gets only the events that have not been routed yet.
};

struct RelayOptions {
  /// A handler's deadline, from the moment it starts.
  Duration timeout = std::chrono::seconds{30};
  /// How long a claim keeps other workers away. By default it is four times the timeout, and it
  /// must be at least twice. A subscriber that only calls outside may have a shorter one, which is
  /// renewed while its handlers run. Its default is at most 2 minutes.
  std::optional<Duration> lease{};
  int max_attempts = 10;
  /// A failed event waits `retry_delay` × attempts⁴ ± 10%, up to `max_retry_delay`.
  Duration retry_delay = std::chrono::seconds{1};
  Duration max_retry_delay = std::chrono::hours{2};
  /// Handlers at once, for each subscriber. Each has a thread, but those of `calls_async`.
  int concurrency = 10;
  /// How often to look for events when nothing wakes the relay: 1 s, and 10 s on D1.
  std::optional<Duration> poll_interval{};
  /// How long `stop` lets running handlers finish.
  Duration shutdown_grace = std::chrono::seconds{10};
  Duration cleanup_interval = std::chrono::hours{1};
  /// Delivers every event twice, to expose a handler that is not idempotent.
  bool deliver_twice = false;
  /// Gets the log as text. With neither it nor `log_sink`, warnings go to stderr. It runs on a
  /// thread of its own, and misses records if it falls far behind.
  std::shared_ptr<spdlog::logger> logger{};
  /// Told of every attempt once its outcome is stored, for metrics. It runs on a thread of its own.
  /// Claims wait for it while it is far behind, but for a second at most, and then it misses
  /// attempts until it has caught up. What it throws is logged and dropped.
  std::function<void(const Observation&)> observer{};
  /// For the subscribers that have no `start` of their own. It can only be `Start::now`.
  std::optional<Start> start{};
  /// Gets the log as records, in place of `logger`.
  LogSink log_sink{};
  /// An event that a handler appends gets these headers of the event that it handles, unless it has
  /// its own. It always gets `traceparent` and `tracestate`. The events of a batch agree in these.
  std::vector<std::string> inherit_headers{};
};

/// Throws `InvalidInput`, naming the cause, if a relay would refuse the options.
void validate(const RelayOptions& relay);

/// What is left unset here comes from `RelayOptions`.
struct SubscriberOptions {
  std::optional<Duration> timeout{};
  std::optional<Duration> lease{};
  std::optional<int> max_attempts{};
  std::optional<Duration> retry_delay{};
  std::optional<Duration> max_retry_delay{};
  std::optional<int> concurrency{};
  /// The most events that a batch handler gets at once: 1,000 unless set.
  std::optional<std::size_t> max_batch{};
  /// Lets quick `sets` and `adds` handlers share a commit, each under its own savepoint. On by
  /// default, but not on PostgreSQL, where it keeps the rows that they change locked for longer.
  std::optional<bool> shared_commit{};
  /// Without it or `formerly`, a relay refuses to start a subscriber that has missed events.
  std::optional<Start> start{};
  /// Its earlier name. That subscriber's rows, receipts, pause and idempotency keys become its own.
  std::optional<std::string> formerly{};
  /// What tells it from another program's subscriber of the same name, so that `doctor` can report
  /// the two. By default it is the program's name. Only its hash is stored.
  std::optional<std::string> identity{};

  // These count over all processes together, and are off unless set. Of each limit, the strictest
  // among the live workers holds for all, unless `Operations::limit` overrides it. D1 refuses them.

  /// Handlers at once.
  std::optional<int> max_running{};
  std::optional<Rate> rate{};
  /// The same two, for each group. Events with no group count as one group.
  std::optional<int> group_max_running{};
  std::optional<Rate> group_rate{};
  /// Once this many different events have failed in a row, the subscriber is held. One event at a
  /// time is then tried, at no cost in attempts, until one succeeds.
  std::optional<int> breaker_failures{};
  /// How far apart those tries are: 30 s unless set. It needs `breaker_failures`.
  std::optional<Duration> breaker_wait{};

  bool operator==(const SubscriberOptions&) const = default;
};

}  // namespace onceward
