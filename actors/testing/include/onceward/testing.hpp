#pragma once

#include <functional>
#include <memory>
#include <onceward/failpoint.hpp>
#include <onceward/relay.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Tools for testing an application that uses Onceward, with any test framework.
namespace onceward::testing {

/// While it lives, the store takes the time from here and not from the database, and time stands
/// still until `advance`. That moves delays, timers, backoff, leases and retention, but no
/// deadline.
class ManualClock {
 public:
  /// Starts a day ahead of the real time, so that rows inserted by plain SQL are due.
  explicit ManualClock(const AnyStore& store);
  ManualClock(const AnyStore& store, Timestamp start);
  ManualClock(const ManualClock&) = delete;
  ManualClock& operator=(const ManualClock&) = delete;
  ~ManualClock();

  [[nodiscard]] Timestamp now() const;

  /// Also wakes the store's relays.
  void advance(Duration by);

 private:
  std::shared_ptr<detail::StoreCore> core_;
};

/// While it lives, runs your actions at the store's failpoints, on the thread that reaches them.
/// An action may block, kill the process or throw. A `StoreError` acts as a fault of the database;
/// inside a relay, any other exception crashes the actor that is there.
class Failpoints {
 public:
  explicit Failpoints(const AnyStore& store);
  Failpoints(const Failpoints&) = delete;
  Failpoints& operator=(const Failpoints&) = delete;
  ~Failpoints();

  /// Runs `action` each time, in place of any earlier action.
  void on(Failpoint point, std::function<void()> action);
  /// Runs `action` the next time only.
  void once(Failpoint point, std::function<void()> action);
  void clear(Failpoint point);

 private:
  std::shared_ptr<detail::StoreCore> core_;
};

/// While it lives, makes attempts end badly, in a drain or in a running relay of the store.
///
/// The handler still runs, so it calls what it would. But its stop token has fired, and it can
/// commit nothing. After a crash, move a `ManualClock` past the lease to see what follows.
class Mishaps {
 public:
  explicit Mishaps(const AnyStore& store);
  Mishaps(const Mishaps&) = delete;
  Mishaps& operator=(const Mishaps&) = delete;
  ~Mishaps();

  /// For the subscriber's next `times` attempts, in place of any earlier plan for it.
  void pass_deadline(const std::string& subscriber, int times = unlimited);
  void crash(const std::string& subscriber, int times = unlimited);

 private:
  std::shared_ptr<detail::StoreCore> core_;
};

/// Runs what is ready in your event loop, as Asio's `poll` does, and returns.
using Poll = std::function<void()>;

/// Like `drain_once`, but the relay's actors run on the calling thread, one event after another and
/// with no deadlines. The first error of the store ends it. The relay must not be running.
///
/// It waits for asynchronous calls, and meanwhile keeps calling `poll`, if that is given. A call
/// that has not ended within its `timeout` passes its deadline.
Drained drain(AnyRelay& relay, const Poll& poll = {});

/// The events that were committed and are still retained, in append order.
std::vector<Event> appended(const AnyStore& store);

/// Those of type `E`, decoded.
template <TypedEvent E>
std::vector<E> appended(const AnyStore& store) {
  std::vector<E> events;
  for (const Event& event : appended(store)) {
    if (event.tag == E::tag) events.push_back(decode<E>(event));
  }
  return events;
}

/// The event that a subscriber would get if `event` were appended.
Event make_event(const NewEvent& event);

template <TypedEvent E>
Event make_event(const E& event, AppendOptions options = {}) {
  return make_event(encode(event, std::move(options)));
}

/// A delivery for calling a handler directly. Its `commit` writes a receipt in the store.
class AnyTestDelivery : protected detail::CallCommitter {
 public:
  AnyTestDelivery(const AnyStore& store, std::string subscriber, Event event);

  /// Fires the stop token, as the deadline would.
  void request_stop() { stop_.request_stop(); }

 protected:
  [[nodiscard]] Delivery delivery() const;

 private:
  Verdict commit_call(const Delivery& delivery, const detail::Work& work) override;

  std::shared_ptr<detail::StoreCore> core_;
  std::string subscriber_;
  Event event_;
  std::stop_source stop_;
};

template <class Driver>
class TestDelivery : public AnyTestDelivery, public Call<Driver> {
 public:
  TestDelivery(const Store<Driver>& store, std::string subscriber, Event event)
      : AnyTestDelivery{store, std::move(subscriber), std::move(event)},
        Call<Driver>{delivery(), *this} {}
};

/// Hands `event` to one of the relay's subscribers on the calling thread, as the relay would,
/// middleware and receipt included, though no row holds it. Throws what the handler throws.
/// It waits for an asynchronous call as `drain` does, and throws `Error` if that fails.
void deliver(const AnyRelay& relay, std::string_view subscriber, const Event& event,
             const Poll& poll = {});

struct Verification {
  bool idempotent = true;
  /// Which repeat changed the state, and from what to what.
  std::string difference{};

  explicit operator bool() const noexcept { return idempotent; }
};

/// Delivers `event` once, then again, then on several threads at once, and compares what `state`
/// returns after each. `state` describes all that the handler may change. With `reset`, which puts
/// that back as it was, it also lets the first deliveries of such an event race.
[[nodiscard]] Verification verify_idempotent(const AnyRelay& relay, std::string_view subscriber,
                                             const Event& event,
                                             const std::function<std::string()>& state,
                                             const std::function<void()>& reset = {});

}  // namespace onceward::testing
