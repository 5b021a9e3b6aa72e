#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <onceward/transaction.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace onceward {

class Delivery;

namespace detail {

/// Commits the result of a `calls` handler.
class CallCommitter {
 public:
  CallCommitter() = default;
  CallCommitter(const CallCommitter&) = delete;
  CallCommitter& operator=(const CallCommitter&) = delete;
  virtual ~CallCommitter() = default;

  virtual Verdict commit_call(const Delivery& delivery, const Work& work) = 0;
};

/// What tells a handler to end. See the calls of `Delivery` that give these.
struct Curfew {
  std::stop_token stop{};
  std::stop_token stopping{};
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
};

}  // namespace detail

/// One attempt to hand one event to one subscriber. The one that a handler gets is valid until it
/// returns. A copy has its own copy of the event, and may be kept.
class Delivery {
 public:
  Delivery(const Event& event, std::string_view subscriber, std::stop_token stop = {}) noexcept
      : Delivery{event, subscriber, subscriber, std::move(stop)} {}

  /// For a subscriber that was renamed, and so keeps the idempotency keys of its `first_name`.
  Delivery(const Event& event, std::string_view subscriber, std::string_view first_name,
           std::stop_token stop) noexcept
      : Delivery{detail::Curfew{std::move(stop)}, event, subscriber, first_name} {}

  Delivery(detail::Curfew curfew, const Event& event, std::string_view subscriber,
           std::string_view first_name) noexcept
      : event_{&event},
        subscriber_{subscriber},
        first_name_{first_name},
        curfew_{std::move(curfew)} {}

  Delivery(const Delivery& other);
  Delivery& operator=(const Delivery& other);
  ~Delivery() = default;

  /// The id, headers, attempt and payload as it was written.
  [[nodiscard]] const Event& event() const noexcept { return *event_; }
  [[nodiscard]] std::string_view subscriber() const noexcept { return subscriber_; }

  /// A UUID that follows from the event's id and the subscriber's first name, so that it is the
  /// same on every attempt and after a rename. Pass it to whatever you call.
  [[nodiscard]] std::string idempotency_key() const;

  /// Fires at the deadline, when a renewed lease is lost, and when a stopping relay's grace period
  /// ends. From then on the handler can commit nothing. Callbacks run on a thread of the relay.
  [[nodiscard]] std::stop_token stop_token() const noexcept { return curfew_.stop; }

  /// Fires when a stopping relay's grace period starts. A long handler can still commit then, or
  /// throw `Snooze` to leave the event to another worker.
  [[nodiscard]] std::stop_token stopping() const noexcept { return curfew_.stopping; }

  /// When the attempt's `timeout` ends. It is the last time point if there is none.
  [[nodiscard]] std::chrono::steady_clock::time_point deadline() const noexcept {
    return curfew_.deadline;
  }

 protected:
  /// Refers to the event of `*other`, and does not copy it.
  explicit Delivery(const Delivery* other) noexcept
      : Delivery{other->curfew_, *other->event_, other->subscriber_, other->first_name_} {
    kept_ = other->kept_;
  }

 private:
  struct Kept;

  const Event* event_ = nullptr;
  std::string_view subscriber_;
  std::string_view first_name_;
  detail::Curfew curfew_;
  std::shared_ptr<const Kept> kept_;  ///< In a copy, what the members above refer to.
};

/// What became of the deliveries of one drain.
struct Drained {
  std::size_t processed = 0;
  std::size_t retried = 0;  ///< Failed, and due again later.
  std::size_t failed = 0;   ///< Became dead letters.
  std::size_t snoozed = 0;
};

/// The delivery that a `calls` handler gets. It can be neither copied nor moved, as the event is
/// settled when the handler returns: to finish in a callback, use `calls_async`.
template <class Driver>
class Call : public Delivery {
 public:
  Call(const Delivery& delivery, detail::CallCommitter& committer) noexcept
      : Delivery{&delivery}, committer_{&committer} {}
  /// For making a vector of them in place.
  explicit Call(std::pair<const Delivery*, detail::CallCommitter*> parts) noexcept
      : Call{*parts.first, *parts.second} {}
  Call(const Call&) = delete;  // Take it by reference, and finish with it before you return.
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  /// Records the call's result: commits a receipt, the writes of `effect(tx)` and the settle
  /// together. Gives `duplicate`, and skips `effect`, if the receipt exists. Throws if another
  /// worker has taken the event over, and `InvalidInput` if it has committed already or this is not
  /// the handler's thread.
  template <class Effect>
  Verdict commit(Effect effect) {
    return committer_->commit_call(*this, [&](detail::TransactionCore& transaction) {
      Transaction<Driver> tx{transaction};
      detail::call_for_effect(effect, tx);
    });
  }

 private:
  detail::CallCommitter* committer_;
};

}  // namespace onceward
