#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/dead_letter.hpp>
#include <onceward/middleware.hpp>
#include <onceward/options.hpp>
#include <onceward/pending.hpp>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace onceward {

namespace detail {

enum class HandlerKind : std::uint8_t { sets, adds, calls, calls_async };

class Delegate;

struct Handler {
  std::vector<std::string> tags;
  HandlerKind kind = HandlerKind::calls;
  bool batch = false;
  std::function<void(const Invocation&)> invoke{};
  /// Set if it is for the events of `tags` that have died. These are then its options.
  std::optional<SubscriberOptions> on_dead{};
  std::shared_ptr<Delegate> delegate{};  ///< In place of `invoke`, if it is in another program.
  /// It only runs statements, and `invoke` takes any number of events. The relay sets `batch`.
  bool is_sql = false;
};

using AddHandler = std::function<void(Handler)>;

template <class E>
decltype(auto) read_as(const Event& event) {
  if constexpr (std::is_same_v<E, Event>) {
    return event;
  } else if constexpr (std::is_same_v<E, DeadLetter>) {
    return DeadLetter::from(event);
  } else {
    return decode<E>(event);
  }
}

}  // namespace detail

/// A subscription that has its handler.
template <class Driver, class E>
class Handled {
 public:
  Handled(std::vector<std::string> tags, detail::AddHandler add)
      : tags_{std::move(tags)}, add_{std::move(add)} {}

  /// `handler(event, failure, tx)` compensates for an event that has become a dead letter, whatever
  /// the cause. It runs as an `adds` handler does, and once, however often the event is requeued.
  ///
  /// It belongs to a subscriber of its own, `NAME:on_dead`, which has these `options`, and
  /// otherwise the relay's with a `timeout` of at most 30 s. An event that cannot be decoded as `E`
  /// is a dead letter of that subscriber too.
  template <class Fn>
  void on_dead(Fn handler, SubscriberOptions options = {}) const {
    constexpr bool fits =
        std::is_invocable_v<Fn&, const E&, const DeadLetter&, Transaction<Driver>&>;
    static_assert(fits, "on_dead takes (const YourEvent&, const auto& failure, auto& tx)");
    if constexpr (fits) {
      const auto invoke = [owned = std::make_shared<Fn>(std::move(handler))](
                              const detail::Invocation& invocation) {
        const detail::DeadEvent dead = detail::read_dead_event(invocation.deliveries[0].event());
        const E& event = detail::read_as<E>(dead.event);
        Transaction<Driver> tx{*invocation.transaction};
        detail::call_for_effect(*owned, event, dead.failure, tx);
      };
      add_({tags_, detail::HandlerKind::adds, false, invoke, std::move(options)});
    }
  }

 private:
  std::vector<std::string> tags_;
  detail::AddHandler add_;
};

/// What `Relay::on` returns: say here what the handler does, and the relay makes that safe.
///
/// A handler runs on several threads at once, up to `concurrency`. It must own what it captures,
/// as one that is stuck outlives the relay. It fails an attempt by throwing; see `PermanentError`,
/// `RetryAfter` and `Snooze`. `E` is a `TypedEvent`, or `Event` for the untyped form.
template <class Driver, class E>
class [[nodiscard]] Subscription {
 public:
  Subscription(std::vector<std::string> tags, detail::AddHandler add)
      : tags_{std::move(tags)}, add_{std::move(add)} {}

  /// `handler(event, tx[, delivery])` writes a state, so that running it again changes nothing.
  /// The write and the settle commit together.
  template <class Fn>
  Handled<Driver, E> sets(Fn handler) {
    return add<detail::HandlerKind::sets, false>(std::move(handler));
  }

  /// `handler(event, tx[, delivery])` increments, inserts or appends. A receipt, the write and the
  /// settle commit together, and the handler is skipped if the receipt exists.
  template <class Fn>
  Handled<Driver, E> adds(Fn handler) {
    return add<detail::HandlerKind::adds, false>(std::move(handler));
  }

  /// `handler(event[, call])` talks to the outside world, and holds no transaction. See `Call`.
  template <class Fn>
  Handled<Driver, E> calls(Fn handler) {
    return add<detail::HandlerKind::calls, false>(std::move(handler));
  }

  /// `handler(event, pending)` starts a call and returns at once. It takes its `Pending` by value,
  /// and ends that when the call has ended. `concurrency` is how many may be unfinished.
  /// The event lives for as long as the `Pending` does.
  template <class Fn>
  Handled<Driver, E> calls_async(Fn handler) {
    return add<detail::HandlerKind::calls_async, false>(std::move(handler));
  }

  /// `handler(span of events, tx[, span of deliveries])`. A batch that fails is split until the
  /// failing events stand alone.
  template <class Fn>
  Handled<Driver, E> sets_batch(Fn handler) {
    return add<detail::HandlerKind::sets, true>(std::move(handler));
  }

  /// As `sets_batch`, without the events that have a receipt.
  template <class Fn>
  Handled<Driver, E> adds_batch(Fn handler) {
    return add<detail::HandlerKind::adds, true>(std::move(handler));
  }

  /// `handler(span of events[, span of calls])`. A failure is a failed attempt for all of them.
  template <class Fn>
  Handled<Driver, E> calls_batch(Fn handler) {
    return add<detail::HandlerKind::calls, true>(std::move(handler));
  }

 private:
  friend struct detail::Access;

  template <detail::HandlerKind kind, bool batch, class Fn>
  Handled<Driver, E> add(Fn handler) {
    add_({tags_, kind, batch,
          [owned = std::make_shared<Fn>(std::move(handler))](const detail::Invocation& invocation) {
            if constexpr (batch) {
              invoke_batch<kind>(*owned, invocation);
            } else if constexpr (kind == detail::HandlerKind::calls_async) {
              invoke_async(*owned, invocation);
            } else {
              invoke_one<kind>(*owned, invocation);
            }
          }});
    return {tags_, add_};
  }

  template <class Fn>
  static void invoke_async(Fn& handler, const detail::Invocation& invocation) {
    constexpr bool fits = std::is_invocable_v<Fn&, const E&, Pending<Driver>>;
    static_assert(
        fits,
        "calls_async takes (YourEvent event, auto pending) by value, and the handler later calls "
        "pending.done(); for a handler that has finished when it returns, write calls");
    if constexpr (fits) {
      static_assert(std::is_void_v<std::invoke_result_t<Fn&, const E&, Pending<Driver>>>,
                    "a calls_async handler returns nothing: start a coroutine inside it, as with "
                    "co_spawn, and move the Pending into that");
      const Delivery kept = invocation.deliveries.front();
      if constexpr (std::is_same_v<E, Event>) {
        handler(kept.event(), Pending<Driver>{kept, invocation.flight});
      } else {
        const auto event = std::make_shared<const E>(read(kept));
        handler(*event, Pending<Driver>{kept, invocation.flight, event});
      }
    }
  }

  template <detail::HandlerKind kind, class Fn>
  static void invoke_one(Fn& handler, const detail::Invocation& invocation) {
    const Delivery& delivery = invocation.deliveries.front();
    const E& event = read(delivery);
    if constexpr (kind == detail::HandlerKind::calls) {
      Call<Driver> call{delivery, *invocation.committer};
      invoke(handler, call, event);
    } else {
      Transaction<Driver> tx{*invocation.transaction};
      invoke(handler, delivery, event, tx);
    }
  }

  template <detail::HandlerKind kind, class Fn>
  static void invoke_batch(Fn& handler, const detail::Invocation& invocation) {
    std::vector<E> decoded;
    decoded.reserve(invocation.deliveries.size());
    for (const Delivery& delivery : invocation.deliveries) decoded.push_back(read(delivery));
    const std::span<const E> events{decoded};
    if constexpr (kind == detail::HandlerKind::calls) {
      std::vector<std::pair<const Delivery*, detail::CallCommitter*>> parts;
      parts.reserve(events.size());
      for (const Delivery& delivery : invocation.deliveries) {
        parts.emplace_back(&delivery, invocation.committer);
      }
      std::vector<Call<Driver>> made(parts.begin(), parts.end());
      const std::span<Call<Driver>> calls{made};
      invoke(handler, calls, events);
    } else {
      Transaction<Driver> tx{*invocation.transaction};
      invoke(handler, invocation.deliveries, events, tx);
    }
  }

  template <class Fn, class Optional, class... Required>
  static void invoke(Fn& handler, Optional& last, Required&... first) {
    if constexpr (std::is_invocable_v<Fn&, Required&..., Optional&>) {
      detail::call_for_effect(handler, first..., last);
    } else if constexpr (std::is_invocable_v<Fn&, Required&...>) {
      detail::call_for_effect(handler, first...);
    } else {
      static_assert(
          std::is_invocable_v<Fn&, Required&...>,
          "sets and adds take (const YourEvent&, auto& tx), and calls takes (const YourEvent&, "
          "auto& call); the batch forms take a std::span<const YourEvent> first; for a handler "
          "that keeps a Pending, write calls_async");
    }
  }

  static decltype(auto) read(const Delivery& delivery) {
    return detail::read_as<E>(delivery.event());
  }

  std::vector<std::string> tags_;
  detail::AddHandler add_;
};

}  // namespace onceward
