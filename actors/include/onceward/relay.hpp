#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <onceward/options.hpp>
#include <onceward/store.hpp>
#include <onceward/subscription.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace onceward {

struct Health;

namespace detail {
class RelayConfig;

struct RelayParts {
  std::shared_ptr<StoreCore> core;
  std::shared_ptr<const RelayConfig> config;
  std::function<Health()> health;  ///< It may outlive the relay.
};
}  // namespace detail

struct Stopped {
  /// Handlers and asynchronous calls that had not ended when the grace period ended. They can
  /// commit nothing.
  std::size_t abandoned = 0;
};

struct Health {
  bool running = false;
  /// Why claims or settles are failing, while they are.
  std::optional<std::string> store_error{};
  /// Subscribers that claim nothing, because too many of their handlers are stuck.
  std::vector<std::string> stalled{};
  /// How many actors have crashed and been replaced since `start`.
  std::size_t restarts = 0;
  /// What the relay itself suffers from, while it does: an actor that keeps crashing, work that
  /// has long waited for a thread, or a database that has become unfit.
  std::optional<std::string> fault{};
  /// What the log and the observer have missed, as they blocked or were too slow.
  std::size_t dropped_log_records = 0;
  std::size_t dropped_observations = 0;
  /// By subscriber, the due events that it has room for but does not get, for no reason that the
  /// relay knows.
  std::map<std::string, std::int64_t> stalled_events{};

  [[nodiscard]] bool ok() const noexcept {
    return running && !store_error && stalled.empty() && !fault;
  }
};

/// The part of a relay that is the same on every store. Thread-safe.
class AnyRelay {
 public:
  /// Throws `InvalidInput` for options that do not fit together.
  AnyRelay(const AnyStore& store, RelayOptions options);
  AnyRelay(AnyRelay&& other) noexcept;
  AnyRelay& operator=(AnyRelay&& other) noexcept;
  /// Stops the relay.
  ~AnyRelay();

  /// Records the subscriptions in the database, and delivers in the background until `stop`.
  /// If the database is down it returns all the same, and the relay keeps trying.
  /// Throws `InvalidInput`, having changed nothing, if a subscriber has missed events and has no
  /// `start`, or if its name is another's former one. Throws `Error` if the process cannot start
  /// the few threads that a relay needs, and `UnfitDatabase` if the database lacks a table, a
  /// trigger or a right. So does `drain_once`.
  void start();

  /// Stops claiming, lets handlers finish within `shutdown_grace`, settles, and releases the rest
  /// with their attempts refunded. Returns at most a few seconds after that period, whatever
  /// handlers and the database do. A stopped relay can be started again.
  Stopped stop();

  /// Begins a stop, and returns at once. Your event loop can so go on ending `Pending`s. `stopped`
  /// is called when the stop is over, on a thread of the relay, or at once if that is not running.
  /// It should return quickly. `stop` and the destructor wait for the same end.
  void request_stop(std::function<void(Stopped)> stopped = {});

  /// In place of `start`: gives each due event one attempt, those that handlers append or unblock
  /// included, and returns. It waits for no backoff or lease. `interrupt` ends it as `stop` would.
  /// Throws `StoreError` if the database keeps failing, and `Error` if an actor keeps crashing.
  Drained drain_once(const std::stop_token& interrupt = {});

  /// Never blocks on the database.
  [[nodiscard]] Health health() const;

 protected:
  detail::AddHandler adder(std::string subscriber, SubscriberOptions options);
  void add_middleware(detail::AttemptMiddleware middleware);

 private:
  friend detail::Access;
  class State;

  [[nodiscard]] detail::RelayParts parts() const;
  std::unique_ptr<State> state_;
};

/// Delivers a store's events to subscribers. Add them all, then call `start` or `drain_once`.
///
/// A subscriber's name is its identity; to change it, give the earlier one as `formerly`. Use one
/// name for several tags to keep an ordering key's order across them.
template <class Driver>
class Relay : public AnyRelay {
 public:
  explicit Relay(const Store<Driver>& store, RelayOptions options = {})
      : AnyRelay{store, std::move(options)} {}

  /// Subscribes to the events of type `E`, a `TypedEvent`. Here and in the handler's kind, a bad
  /// name or option, a tag that the subscriber has already, or a running relay throws
  /// `InvalidInput`.
  template <class E>
  Subscription<Driver, E> on(std::string subscriber, SubscriberOptions options = {}) {
    return {{detail::tag_of<E>()}, adder(std::move(subscriber), std::move(options))};
  }

  /// Subscribes to raw events. Each of `tags` is an exact tag, or a prefix and `*`.
  Subscription<Driver, Event> on(std::string subscriber, std::vector<std::string> tags,
                                 SubscriberOptions options = {}) {
    return {std::move(tags), adder(std::move(subscriber), std::move(options))};
  }

  /// Wraps each call of a handler in `middleware(attempt, next)`, inside its transaction if it has
  /// one. It also wraps each effect that a call commits. The first that you add is the outermost.
  /// Around a `calls_async` handler, `next` returns when the call has been started.
  template <class Fn>
  void around(Fn middleware) {
    constexpr bool fits = std::is_invocable_v<Fn&, const Attempt<Driver>&, const Next&>;
    static_assert(fits, "around takes (const auto& attempt, const auto& next), and calls next()");
    if constexpr (fits) {
      add_middleware([owned = std::make_shared<Fn>(std::move(middleware))](
                         const detail::Invocation& invocation, const Next& next) {
        const Attempt<Driver> attempt{invocation};
        detail::call_for_effect(*owned, attempt, next);
      });
    }
  }
};

}  // namespace onceward
